"""The manual's examples run as a reader would run them.

Each page gets a folder and a Python process of its own, and each of its commands a further process. A block that
starts with '# name.yaml' or '# name.py' is a file to write. Blocks marked 'text' are output, or need a server.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from fspipe.stages.reference import markdown

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w./]+\.(?:yaml|py))\n")

# What a Python block imports or sets in the environment reaches neither this script's names nor a command.
SCRIPT = """
import os, subprocess, sys
from pathlib import Path

names, environment = {{"__name__": "__main__"}}, dict(os.environ)
for kind, content in {steps!r}:
    if kind == "file":
        Path(content[0]).parent.mkdir(parents=True, exist_ok=True)
        Path(content[0]).write_text(content[1], encoding="utf-8")
    elif kind == "python":
        exec(content, names)
    else:
        print("$ fspipe", *content, flush=True)
        subprocess.run([sys.executable, "-P", "-m", "fspipe", *content], env=environment, check=True)
"""


def steps(page):
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := FILE_NAME.match(text):
            yield "file", (named[1], text)
        elif language == "python":
            yield "python", text
        elif language == "sh":
            lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
            yield from (("command", words[1:]) for words in lines if words[:1] == ["fspipe"])


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_examples_run(page, folder):
    # The pages run side by side, so each keeps to one core.
    environment = os.environ | {"PYTHONPATH": str(ROOT), "LOKY_MAX_CPU_COUNT": "1"}
    script = SCRIPT.format(steps=list(steps(page)))
    assert subprocess.run([sys.executable, "-c", script], env=environment, timeout=900).returncode == 0
    saved = re.findall(r'savefig\("(.+?)"', page.read_text(encoding="utf-8"))
    assert [name for name in saved if not (folder / name).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(PAGES[0])} == set()


def test_the_method_reference_is_current():
    assert (ROOT / "docs" / "methods.md").read_text(encoding="utf-8") == markdown(), "run: make docs"
