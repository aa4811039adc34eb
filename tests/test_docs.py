"""The manual's examples run. Each page gets an empty folder, and its blocks run in order."""

import re
import shlex
from pathlib import Path

import pytest

from fspipe.stages.reference import markdown

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w./]+\.(?:yaml|py))\n")


def steps(page):
    """A block that starts with '# name.yaml' or '# name.py' is a file; others are Python or commands."""
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := FILE_NAME.match(text):
            yield "file", (named[1], text)
        elif language == "python":
            yield "python", text
        elif language == "sh":
            lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
            yield from (("command", words[1:]) for words in lines if words[:1] == ["fspipe"])


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_examples_run(page, folder, command, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    names = {"__name__": "manual"}
    for kind, content in steps(page):
        if kind == "file":
            (folder / content[0]).parent.mkdir(parents=True, exist_ok=True)
            (folder / content[0]).write_text(content[1], encoding="utf-8")
        elif kind == "python":
            exec(content, names)
        else:
            done = command(*content)
            assert done.status == 0, (content, done.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_method_reference_is_current():
    assert (ROOT / "docs" / "methods.md").read_text(encoding="utf-8") == markdown(), "run: make docs"
