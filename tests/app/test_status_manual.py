"""The daily commands in the README and in docs/laptop.md run, and print what those show."""

import os
import re
import shlex

import pytest

from support import ROOT, finish, invoke, run, terminal, tool
from support.files import put
from support.laptop import QUESTION, configure, held, tools_through
from support.servers import Scripted

PAGE = (ROOT / "docs/laptop.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_page_prints_what_it_shows_and_its_commands_lead_to_protected_and_back(home):
    notes = Scripted(tools=[tool()])
    (home / ".claude").mkdir()
    config = configure(home / ".claude.json", notes=notes)
    assert invoke("setup", "--yes").exit_code == 0
    configure(config, wiki=Scripted(tools=[tool("search")]))
    notes.change(tools=[tool(description="Adds numbers."), tool("subtract")])
    tools_through(config, "notes")

    examples = re.findall(r"^```console\n\$ facevalue (.*?)\n(.*?)^```", PAGE, re.M | re.S)
    assert len(examples) == 2
    for command, shown in examples:
        assert run(*command.split()).stdout.replace(os.sep, "/") == shown

    (home / "notes").mkdir()
    codes = []
    for command in re.findall(r"^facevalue (.*)", PAGE, re.M):
        words = shlex.split(command, comments=True)
        assert invoke(*words, *["--yes"] * (words[0] != "trust")).exit_code < 2
        codes.append(invoke("status").exit_code)
    # The change waits through setup, until `approve`. Then come `trust` and `unwrap`.
    assert codes == [1, 0, 0, 0, 0, 1, 1]


@pytest.mark.slow
def test_the_readmes_daily_loop_is_what_a_person_sees(home, monkeypatch):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (home / ".claude").mkdir()
    monkeypatch.chdir(put("~/app/.git/HEAD").parents[1])
    put("CLAUDE.md", "Run the tests before you commit.\n")
    invoke("setup", "--yes")
    put("CLAUDE.md", "Run the tests before you commit.\nNever push to main.\n")
    assert f"\nfacevalue held this prompt: {held()}\n" in readme

    child = terminal("approve", columns=80)
    child.expect(QUESTION)
    screen = child.before + child.after
    child.sendline("y")
    screen = re.sub(r"\x1b\[[0-9;]*m|\r", "", screen + finish(child)[1])
    shown = re.search(r"^\$ facevalue approve\n(.*?)^```", readme, re.M | re.S)[1]
    for part in shown.split("...\n"):
        assert part in screen
    assert held() is None
