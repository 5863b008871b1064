"""The manual's settings. Build it with `sphinx-build -W docs docs/_build`."""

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


def links_for_sphinx(app: Sphinx, page: str, source: list[str]) -> None:
    """The pages are read in the repository too, where they can link to a folder or the README."""

    def link(match: re.Match[str]) -> str:
        target = Path(app.srcdir, match[2])
        if target.name == "README.md":
            return f"[{match[1]}](index.md)"
        return match[1] if target.is_dir() else match[0]

    source[0] = re.sub(r"\[([^\]]*)\]\((\.\./[^)#]*)[^)]*\)", link, source[0])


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
    app.connect("source-read", links_for_sphinx)
    app.connect("autodoc-process-docstring", docstrings_for_sphinx, priority=100)
