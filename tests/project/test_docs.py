"""The examples in the manual work."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from facevalue._cli.commands import cli
from facevalue._rules.rules import RULES

from support import ROOT

pytestmark = pytest.mark.slow

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("[eb]*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    return re.findall(
        rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
    )


def shell(command):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["bash", "-c", command], capture_output=True, encoding="utf-8", env=environment)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "pycon", "python")], ids=lambda page: page.name
)
def test_python_examples_run(page):
    session = ">>> import facevalue\n" + "\n".join(blocks(page, "pycon"))
    test = doctest.DocTestParser().get_doctest(session, {}, page.name, None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
    for program in blocks(page, "python"):
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        assert all(line in done.stdout + done.stderr for line in re.findall(r"# Prints: (.*)", program))


def test_the_tour_runs_and_prints_what_it_shows(monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    steps = re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(ROOT / "docs/tour.md", "console")), re.M
    )
    assert len(steps) > 6
    for command, shown in steps:
        if command.startswith("cd "):
            monkeypatch.chdir(command.removeprefix("cd "))
            continue
        done = shell(command)
        lines = (re.escape(line.strip()).replace(r"\.\.\.", ".*") for line in shown.splitlines())
        assert re.search(".*".join(lines), done.stdout + done.stderr, re.S), (
            command,
            done.stdout,
            done.stderr,
        )


def test_every_command_in_the_manual_is_valid_usage():
    text = "\n".join(block for page in PAGES for block in blocks(page, "sh", "console")).replace("\\\n", "")
    commands = re.findall(r"^(?:\$ )?facevalue (?!refused)([^|>#&\n]*)", text, re.M)
    assert len(commands) > 25
    for command in commands:
        name, *arguments = shlex.split(command)
        cli.get_command(None, name).make_context(name, arguments)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)",
        re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S),
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_rule_and_page_is_listed():
    assert re.findall(r"^### (.*)", (ROOT / "docs/rules.md").read_text(encoding="utf-8"), re.M) == list(RULES)
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
