import json
from pathlib import Path

import pytest

from support import HI, finish, invoke, run, terminal, tool, write_json
from support.servers import Scripted

LOCK = Path("facevalue.lock")


def listing(*tools):
    return write_json(Path("s.json"), {"tools": list(tools)})


def approved(server="s"):
    tools = json.loads(LOCK.read_text(encoding="utf-8"))["servers"][server].get("tools", {})
    return {name: [form["description"] for form in forms] for name, forms in tools.items()}


def test_yes_does_not_accept_an_error():
    path = listing(tool("a", "A"), tool("b", HI))
    done = invoke("approve", path, "--yes")
    assert done.exit_code == 1 and "--accept-findings" in done.stdout and not LOCK.exists()
    assert invoke("approve", path, "--yes", "--accept-findings").exit_code == 0
    assert approved() == {"a": ["A"], "b": [HI]}
    assert invoke("approve", path, "--yes").exit_code == 0


def test_with_no_terminal_nothing_is_approved():
    done = run("approve", listing(tool()), stdin="y\n")
    assert done.returncode == 3 and "--yes" in done.stdout and not LOCK.exists()


def test_what_was_not_fully_listed_cannot_be_approved():
    done = run("approve", "--yes", "--accept-findings", "--", *Scripted(tools=[tool()], endless="same").argv)
    assert done.returncode == 3 and not LOCK.exists()


def test_what_was_too_large_to_show_cannot_be_approved():
    path = listing(tool(enum=list(range(60_000))))
    assert invoke("review", path).exit_code == 3
    assert invoke("approve", path, "--yes").exit_code == 3 and not LOCK.exists()


def test_a_crowd_under_one_name_cannot_be_approved():
    assert invoke("approve", listing(*(tool("a", str(n)) for n in range(101))), "--yes").exit_code == 3


def test_approve_names_the_lock_that_a_wrapped_entry_reads():
    command, *args = Scripted(tools=[tool()]).argv
    config = write_json(Path(".mcp.json"), {"mcpServers": {"s": {"command": command, "args": args}}})
    other = Path("team.lock").absolute()
    invoke("wrap", config, "--strict", "--lock", other, "--yes")
    done = run("approve", config, "--yes")
    assert done.returncode == 0 and f"use --lock {other}" in done.stdout and not other.exists()
    assert "another lock" not in run("approve", config, "--yes", "--lock", "team.lock").stdout


def test_wrap_names_a_server_that_the_lock_would_block():
    invoke("approve", listing(tool()), "--yes")
    config = write_json(
        Path(".mcp.json"), {"mcpServers": {name: {"command": "x"} for name in ("s", "other")}}
    )
    assert (
        "Nothing is approved for: other."
        in invoke("wrap", config, "--strict", "--lock", LOCK, "--yes").stdout
    )


def test_repeated_keys_cannot_be_approved():
    Path("s.json").write_text('{"tools": [{"name": "a", "description": "1", "description": "2"}]}')
    done = invoke("approve", "s.json", "--yes", "--accept-findings")
    assert done.exit_code == 1 and "it has a key twice" in done.stdout and not LOCK.exists()


def test_approving_again_replaces_a_form_unless_told_to_keep_it():
    invoke("approve", listing(tool("a", "1"), tool("b", "1")), "--yes")
    invoke("approve", listing(tool("a", "2")), "--yes", "--keep")
    assert approved() == {"a": ["1", "2"], "b": ["1"]}
    invoke("approve", listing(tool("a", "3")), "--yes")
    assert approved() == {"a": ["3"]}


def test_it_records_what_it_showed_and_does_not_fetch_again():
    server = Scripted(tools=[tool("a", "Shown.")])
    child = terminal("approve", "--name", "s", "--", *server.argv)
    child.expect_exact("[i]tem by item")
    assert "Shown." in child.before
    launches = len(server.pids)
    server.change(tools=[tool("a", "Swapped.")])
    child.sendline("y")
    assert finish(child)[0] == 0
    assert (approved(), len(server.pids)) == ({"a": ["Shown."]}, launches)
    declared = [
        line["params"]["capabilities"] for line in server.received if line.get("method") == "initialize"
    ]
    assert {"sampling", "elicitation", "roots"} <= set(declared[0]) and declared[1] == {}


@pytest.mark.parametrize(
    ("answers", "code", "names"),
    [
        ([""], 1, None),
        (["y", ""], 1, None),
        (["y", "y"], 0, ["a", "b", "c"]),
        (["i", "y", "y", "n", "n"], 1, ["a"]),
        (["i", "n", "y", "y", "y"], 3, ["b", "c"]),
    ],
)
def test_the_prompt(answers, code, names):
    child = terminal("approve", listing(tool("a"), tool("b", HI), tool("c")))
    for answer in answers:
        child.expect(r"tem by item: |\[y/N\]: ")
        child.sendline(answer)
    assert finish(child)[0] == code
    assert (list(approved()) if LOCK.exists() else None) == names


def test_an_interrupt_at_the_prompt_approves_nothing():
    child = terminal("approve", listing(tool()))
    child.expect_exact("tem by item")
    child.sendintr()
    assert finish(child)[0] == 130 and not LOCK.exists()


def test_revoke():
    path = listing(tool("a", "A"), tool("b", "B"))
    invoke("approve", path, "--yes")
    assert invoke("revoke", "s", "a", "nothing").exit_code == 2 and len(approved()) == 2
    assert invoke("revoke", "s", "tool:a").exit_code == 0 and list(approved()) == ["b"]
    assert invoke("scan", path, "--lock", LOCK).exit_code == 1
    assert invoke("revoke", "s").exit_code == 0 and json.loads(LOCK.read_text())["servers"] == {}
    assert invoke("revoke", "s").exit_code == 2
