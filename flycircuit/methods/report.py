"""A methods section, and its text in Markdown and LaTeX."""

import re
from dataclasses import dataclass

import pandas as pd

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # which would be an argument of the line break before it
    "*": "{*}",
    "→": r"$\rightarrow$",
    "×": r"$\times$",
}
_WIDTHS = {  # of each table's columns, as shares of the line
    "Equations": (0.14, 0.22, 0.54),
    "Parameters": (0.25, 0.15, 0.05, 0.12, 0.28),
    "Citations": (0.3, 0.62),
}


@dataclass(frozen=True, eq=False, repr=False)
class Methods:
    """What `methods_section` gives. A notebook shows it as text and tables.

    Attributes
    ----------
    summary : a paragraph on the cells, the engine and any training.
    equations : a table with a `group`, a `role` and an `equation` in Brian2's language.
    parameters : a table with a `parameter`, its `value`, `unit` and `provenance`, and a `note`.
    citations : a table with a `part` and its `citation`.
    notes : what the symbols mean, and the caveats of the named circuit's file.
    """

    summary: str
    equations: pd.DataFrame
    parameters: pd.DataFrame
    citations: pd.DataFrame
    notes: tuple[str, ...]

    def to_markdown(self) -> str:
        """The whole section as Markdown, which Pandoc turns into a Word file."""
        blocks = [_markdown(self.summary)]
        for title, table in self._tables().items():
            head, *body = ("|".join(map(_markdown, row)) for row in _rows(table))
            lines = [head, "|".join(["---"] * table.shape[1]), *body]
            blocks += [f"**{title}**", "\n".join(f"|{line}|" for line in lines)]
        return "\n\n".join([*blocks, *map(_markdown, self.notes)]) + "\n"

    def to_latex(self) -> str:
        """The whole section as LaTeX, which needs the packages booktabs and longtable."""
        blocks = [_latex(self.summary)]
        for title, table in self._tables().items():
            head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in _rows(table))
            columns = "".join(rf"p{{{width}\linewidth}}" for width in _WIDTHS[title])
            begin = [rf"\begin{{longtable}}{{{columns}}}", rf"\caption{{{title}}} \\", r"\toprule"]
            lines = [*begin, head, r"\midrule", *body, r"\bottomrule", r"\end{longtable}"]
            blocks.append("\n".join(lines))
        return "\n\n".join([*blocks, *map(_latex, self.notes)]) + "\n"

    def __repr__(self) -> str:
        sizes = (f"{len(table)} {title.lower()}" for title, table in self._tables().items())
        return f"<Methods: {', '.join(sizes)}>"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _tables(self) -> dict[str, pd.DataFrame]:
        return dict(zip(_WIDTHS, (self.equations, self.parameters, self.citations), strict=True))


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [list(table.columns), *table.to_numpy().tolist()]


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~^@#])", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))
