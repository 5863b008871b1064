"""The manual's gallery, made from the figures that its other pages show."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "gallery.md"

# The question that a page's figures answer. Any other page with figures goes by its title.
QUESTIONS = {
    "checks": "Do the spikes follow the mathematics, and how fast does it run?",
    "paper": "Which of the SoftHash paper's claims hold?",
    "spike-codes": "What do spike codes keep, lose and cost?",
    "fly": "Which of the fly's measurements does the model match?",
    "weighted-search": "What do weights for each bit add to a search?",
}
OPENING = """# Gallery

Every figure, by the question that it answers. Each caption leads to the method and the numbers.
[Running the experiments](experiments.md) says how to redraw them, which also writes this page.
"""


def gallery() -> str:
    others = sorted({page.stem for page in DOCS.glob("*.md")} - {*QUESTIONS, PAGE.stem})
    sections = [OPENING]
    for name in [*QUESTIONS, *others]:
        text = re.sub(r"(?ms)^```.*?^```", "", (DOCS / f"{name}.md").read_text(encoding="utf-8"))
        if rows := _rows(name, text):
            question = QUESTIONS.get(name) or text.splitlines()[0].removeprefix("# ")
            sections.append(
                "\n".join([f"## {question}\n", "| Figure | Shows |\n|---|---|", *rows, ""])
            )
    return "\n".join(sections)


def _rows(page: str, text: str) -> list[str]:
    rows, anchor = [], ""
    for line in text.splitlines():
        if heading := re.fullmatch(r"#+ (.*)", line):
            anchor = re.sub(r"[^\w -]", "", heading[1].lower()).replace(" ", "-")
        for caption, name in re.findall(r"!\[(.*?)\]\(\.\./figures/(\w+)\.png\)", line):
            links = f"[script](../experiments/{name}.py), [numbers](../figures/{name}.csv)"
            links = f" ({links})" if (DOCS.parent / "experiments" / f"{name}.py").exists() else ""
            picture = f"![{name}](../figures/{name}.png)"
            rows.append(f"| {picture} | [{caption}]({page}.md#{anchor}){links} |")
    return rows
