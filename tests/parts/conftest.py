import re
import runpy
from pathlib import Path

import pytest

from flycircuit.parts import Population, Projection

MANUAL = (Path(__file__).parents[2] / "docs" / "parts.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"^```python (\w+)\.py\n(.*?)^```", MANUAL, re.M | re.S))


@pytest.fixture
def example(tmp_path):
    """Writes one of the manual's files of parts, and gives its parts by slot."""

    def parts(name):
        assert len(EXAMPLES[name].splitlines()) < 25
        (tmp_path / f"{name}.py").write_text(EXAMPLES[name], encoding="utf-8")
        return {
            slot: part
            for slot, part in runpy.run_path(str(tmp_path / f"{name}.py")).items()
            if slot in ("kc", "apl", "plasticity") or isinstance(part, Population | Projection)
        }

    return parts
