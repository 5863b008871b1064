"""The manual's gallery, made from the figures that its other pages show."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGE = DOCS / "gallery.md"

# The folders of experiments/ and figures/, in the gallery's order.
QUESTIONS = (
    "streaming",
    "adult",
    "fly",
    "checks",
    "speed",
    "paper",
    "spike_codes",
    "weighted_search",
)
OPENING = """# Gallery

Every figure, by the question that it answers. Each caption leads to the method and the numbers.
[Running the experiments](experiments.md) says how to redraw them, which also writes this page.
"""


def gallery() -> str:
    pages = [page for page in sorted(DOCS.glob("*.md")) if page != PAGE]
    sections = [OPENING]
    for folder in QUESTIONS:
        question = import_module(f"experiments.{folder}").__doc__
        rows = [row for page in pages for row in _rows(page, folder)]
        sections.append("\n".join([f"## {question}\n", "| Figure | Shows |\n|---|---|", *rows, ""]))
    return "\n".join(sections)


def _rows(page: Path, folder: str) -> Iterator[str]:
    """A row for each figure of the folder that the page shows, linked to the heading above it."""
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))
    anchor = ""
    for line in prose.splitlines():
        if heading := re.fullmatch(r"#+ (.*)", line):
            anchor = re.sub(r"[^\w -]", "", heading[1].lower()).replace(" ", "-")
        for caption, name in re.findall(rf"!\[(.*?)\]\(\.\./figures/{folder}/(\w+)\.png\)", line):
            figure = f"../figures/{folder}/{name}"
            links = f"[script](../experiments/{folder}/{name}.py), [numbers]({figure}.csv)"
            yield f"| ![{name}]({figure}.png) | [{caption}]({page.name}#{anchor}) ({links}) |"
