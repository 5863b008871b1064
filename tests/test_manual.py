"""In the manual and the experiments' pages, the links lead somewhere and the examples run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import flycircuit

ROOT = Path(__file__).parents[1]
MANUAL = {page.stem: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
FINDINGS = {
    f"experiments-{page.parent.name}": page for page in sorted(ROOT.glob("experiments/*/README.md"))
}
PAGES = MANUAL | FINDINGS
WITH_LINKS = PAGES | {
    page.name: page for page in (ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*/*.ipynb")))
}


def examples(page):
    """The code in each language, and the files, which have their name after the language."""
    found = {}
    for label, text in re.findall(r"^```(.+?)\n(.*?)^```", page.read_text(), re.M | re.S):
        name = label.split()[-1]
        if (name in ("python", "sh") or "." in name) and "-m venv" not in text:
            found[name] = found.get(name, "") + text
    return found


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", WITH_LINKS)
def test_links(name):
    page = WITH_LINKS[name]
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_each_figure_has_its_experiment_and_its_page():
    pages = "".join(page.read_text() for page in PAGES.values())
    for figure in ROOT.glob("figures/*/*.png"):
        assert figure.relative_to(ROOT).as_posix() in pages
        assert figure.with_suffix(".csv").exists()
        assert (ROOT / "experiments" / figure.parent.name / f"{figure.stem}.py").exists()


@pytest.mark.parametrize("name", FINDINGS)
def test_the_manual_links_to_each_page_of_findings_and_the_site_shows_it(name):
    manual = "".join(page.read_text() for page in MANUAL.values())
    assert FINDINGS[name].relative_to(ROOT).as_posix() in manual
    assert (ROOT / "docs" / "experiments" / f"{FINDINGS[name].parent.name}.md").exists()


def test_each_public_name_is_shown():
    pages = "".join(page.read_text() for page in PAGES.values())
    modules = (flycircuit, flycircuit.analysis, flycircuit.parts, flycircuit.plotting)
    public = {name for module in modules for name in module.__all__ if not name.startswith("_")}
    assert not public - set(re.findall(r"\w+", pages))


def test_the_map_of_the_code_names_files_that_exist():
    the_map = PAGES["contributing"].read_text().split("## Checks")[0]
    package = ROOT / "flycircuit"
    folders = (ROOT, package, package / "parts", package / "data", ROOT / "tests")
    for path in re.findall(r"`([\w/]+(?:/|\.pyi?))`", the_map):
        assert any((folder / path).exists() for folder in folders), path


@pytest.mark.manual
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
def test_examples(name, tmp_path):
    found = examples(PAGES[name])
    for file, text in found.items():
        (tmp_path / f"example.{file}" if "." not in file else tmp_path / file).write_text(text)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    for language, command in {"python": [sys.executable], "sh": ["bash", "-e"]}.items():
        if language in found:
            script = [*command, f"example.{language}"]
            done = subprocess.run(script, cwd=tmp_path, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert "warning" not in done.stderr.lower()
