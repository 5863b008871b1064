"""The manual's settings. Build it with `sphinx-build -W docs docs/_build`."""

import os
import re
from pathlib import Path
from typing import Any

from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

import flycircuit

project, release = "flycircuit", flycircuit.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
html_theme, html_show_copyright = "furo", False

myst_heading_anchors = 4
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_output_stderr = "error"  # so that a warning in a tutorial fails the build

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give shapes and units, which say more
napoleon_use_ivar = True
napoleon_custom_sections = ["Result"]

DOCS = Path(__file__).resolve().parent
# Each group of experiments has its findings in a README, which the site shows as one of its pages.
SITE_PAGES = {
    readme: DOCS / "experiments" / f"{readme.parent.name}.md"
    for readme in DOCS.parent.glob("experiments/*/README.md")
}
READMES = {page: readme for readme, page in SITE_PAGES.items()}


def pages_for_sphinx(app: Sphinx, name: str, source: list[str]) -> None:
    """Fill in the experiments' pages, and turn links within the repository into the site's."""
    page = written_in = DOCS / f"{name}.md"
    if page in READMES:
        written_in = READMES[page]
        source[0] = written_in.read_text(encoding="utf-8")
        app.env.note_dependency(str(written_in))

    def link(match: re.Match[str]) -> str:
        text, path, anchor = match.groups()
        target = (written_in.parent / path).resolve()
        if not target.exists():
            return match[0]
        if target.is_dir():  # a site cannot show a folder
            return text
        return f"[{text}]({os.path.relpath(SITE_PAGES.get(target, target), page.parent)}{anchor})"

    source[0] = re.sub(r"\[([^\]]*)\]\(([\w./-]+)(#[\w-]+|)\)", link, source[0])


def docstrings_for_sphinx(app: Sphinx, *about: Any) -> None:
    """Ours have "name : meaning" where NumPy's have "name : type", and bars for a magnitude."""
    lines: list[str] = about[-1]
    rewritten, section = [], ""
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if re.fullmatch("-{3,}", following):
            # Under "Returns", napoleon would take our sentence for a type.
            line = section = "Result" if line == "Returns" else line
        elif section in ("Parameters", "Attributes"):
            line = re.sub(r"^(\S.*?) : ", r"\1\n    ", line)
        rewritten += (line if line.startswith((">>>", "...")) else _bars(line)).split("\n")
    lines[:] = rewritten


def _bars(line: str) -> str:
    """Escape each bar outside backticks."""
    return re.sub(r"`[^`]*`|\|", lambda match: r"\|" if match[0] == "|" else match[0], line)


def skip_routing(app: Sphinx, kind: str, name: str, *_: object) -> bool | None:
    """scikit-learn adds a set_fit_request and the like to each estimator."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("autodoc-skip-member", skip_routing)
    app.connect("source-read", pages_for_sphinx)
    app.connect("autodoc-process-docstring", docstrings_for_sphinx, priority=100)
