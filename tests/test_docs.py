"""The examples, and the code in the README and the manual, run, and print what is shown."""

import importlib
import pkgutil
import re
import runpy
import sys
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastlr

pytestmark = [pytest.mark.system, pytest.mark.filterwarnings("error::UserWarning")]

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"\s*^```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)")


def text_of(path):
    return path.read_text(encoding="utf-8")


def lines_of(text):
    return [line.rstrip() for line in text.splitlines()]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if CODE.search(text_of(p))], ids=lambda p: p.name
)
def test_page(page, capsys):
    text, namespace = text_of(page), {"__name__": "__main__"}
    for block in CODE.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # for true line numbers
        exec(compile(padding + block[1], str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if shown := OUTPUT.match(text, block.end()):
            assert lines_of(printed) == lines_of(shown[1])


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_example(script, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or any(tmp_path.iterdir())


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for file, anchor in LINK.findall(CODE.sub("", text_of(page))):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", h).lower().replace(" ", "-") for h in headings
            ]


def test_reference_has_each_public_name_once():
    modules = [fastlr] + [
        importlib.import_module(f"fastlr.{module.name}")
        for module in pkgutil.iter_modules(fastlr.__path__)
        if not module.name.startswith("_")
    ]
    public = {getattr(module, name) for module in modules for name in module.__all__}
    reference = "".join(map(text_of, ROOT.glob("docs/reference/*.md")))
    listed = map(pkgutil.resolve_name, re.findall(r"^::: (\S+)", reference, re.MULTILINE))
    assert Counter(listed) == Counter(public)
