"""Runs the manual's Python and commands. The blocks of a page share one namespace, in order."""

import re
import shlex
from pathlib import Path

import pytest
from echocast._cli.arguments import main
from echocast.plots import pyplot
from echocast.weights.registry import RECURRENT

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_page(page):
    namespace = {}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(block, str(page), "exec"), namespace)
        for command in re.findall("^echocast (.*)", block, re.MULTILINE):
            assert main(shlex.split(command)) == 0
    pyplot().close("all")
    return namespace


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name != "leak-rate.md"], ids=lambda p: p.name
)
def test_snippets_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(RECURRENT), "builders", dict(RECURRENT.builders))  # a page adds one
    run_page(page)
    for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_the_leak_rate_tutorial_shows_what_it_says():
    results = run_page(ROOT / "docs" / "leak-rate.md")
    sweep = results["sweep"]
    assert max(sweep[0.5], sweep[0.3]) > max(sweep[1.0], sweep[0.05])
    assert results["horizon"](results["esn"]) > 2.5
    assert results["esn"].leak_rate < 0.8
