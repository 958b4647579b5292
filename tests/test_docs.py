"""The manual's examples run, and its tables and links are complete."""

import re
from pathlib import Path

import pytest

from neuronet.layers.base import CLASSES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/training.md"])
def test_the_first_example_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", text(page), re.S)[0], {})
    assert capsys.readouterr().out


def test_every_class_is_listed():
    listed = text("docs/layers.md") + text("docs/classic.md")
    assert [cls.__name__ for cls in CLASSES.values() if f"`{cls.__name__}`" not in listed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
