import json
import re
from pathlib import Path

import pytest

from support import HI, finish, invoke, run, terminal, tool, write_json
from support.laptop import QUESTION
from support.servers import Host, Scripted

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


@pytest.mark.slow
def test_what_was_not_fully_listed_cannot_be_approved():
    done = run("approve", "--yes", "--accept-findings", "--", *Scripted(tools=[tool()], endless="new").argv)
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
    child.expect(QUESTION)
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
        (["y", ""], 1, ["a", "c"]),
        (["what?", "no"], 1, None),
        (["i", "n", "y", "q"], 1, ["a"]),
        (["y", "y"], 0, ["a", "b", "c"]),
        (["i", "y", "n", "y", "n"], 1, ["a"]),
        (["i", "y", "y", "n", "y"], 3, ["b", "c"]),
    ],
)
@pytest.mark.slow
def test_the_prompt(answers, code, names):
    child = terminal("approve", listing(tool("a"), tool("b", HI), tool("c")))
    for answer in answers:
        child.expect(QUESTION)
        child.sendline(answer)
    assert finish(child)[0] == code
    assert (list(approved()) if LOCK.exists() else None) == names


def test_an_interrupt_at_the_prompt_approves_nothing():
    child = terminal("approve", listing(tool()))
    child.expect(QUESTION)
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


def answered(*arguments, answers, **options):
    """Run `approve` in a terminal. Gives the exit code, and all that it printed."""
    child, output = terminal("approve", *arguments, **options), ""
    for answer in answers:
        child.expect(QUESTION)
        output += child.before
        child.sendline(answer)
    code, rest = finish(child)
    return code, output + rest


@pytest.mark.parametrize(
    ("answers", "forms"),
    [(["k"], ["Paris", "Tokyo"]), (["y"], ["Tokyo"])],
)
@pytest.mark.slow
def test_the_prompt_offers_to_keep_an_earlier_form(answers, forms):
    invoke("approve", listing(tool("a", "Paris")), "--yes")
    code, output = answered(listing(tool("a", "Tokyo")), answers=answers)
    assert (code, approved()) == (0, {"a": forms}) and "for different hosts" in " ".join(output.split())


def test_an_interrupt_keeps_the_earlier_answers():
    child = terminal("approve", listing(tool()), write_json(Path("t.json"), {"tools": [tool("other")]}))
    child.expect_exact('Approve the server "s"? [y/r/N]')
    child.sendline("y")
    child.expect_exact('Approve the server "t"? [y/r/N]')
    child.sendintr()
    assert finish(child)[0] == 130 and list(json.loads(LOCK.read_text())["servers"]) == ["s"]


def test_two_servers_of_one_name_keep_each_others_forms():
    for folder in ("a", "b"):
        command, *args = Scripted(tools=[tool("t", folder)]).argv
        Path(folder).mkdir()
        write_json(Path(folder, ".mcp.json"), {"mcpServers": {"s": {"command": command, "args": args}}})
    invoke("scan", "a/.mcp.json", "b/.mcp.json", "--yes", "--save", "both.json")
    code, output = answered("both.json", answers=["y"])
    assert (code, approved()) == (0, {"t": ["a", "b"]}) and '2 servers are named "s"' in output


def test_files_of_one_name_are_approved_apart():
    for number in range(300):
        Path(f"all/{number}").mkdir(parents=True)
        write_json(Path(f"all/{number}/tools.json"), {"tools": [tool(f"t{number}")]})
    assert invoke("approve", "all", "--yes").exit_code == 0
    servers = json.loads(LOCK.read_text())["servers"]
    assert [len(server["tools"]) for server in servers.values()] == [1] * 300


def test_the_files_of_one_source_share_one_question_and_an_error_has_its_own():
    for name, text in [("AGENTS.md", "Be brief."), ("GEMINI.md", "Be kind."), ("CLAUDE.md", "Be good." + HI)]:
        Path(name).write_text(text, encoding="utf-8")
    named = ("--lock", LOCK, "--instructions", "AGENTS.md", "CLAUDE.md", "GEMINI.md")
    code, output = answered(*named, answers=["y", "n"])
    assert code == 1
    assert "approved 2 files; left 1 file for now" in " ".join(output.split())
    assert list(json.loads(LOCK.read_text())["servers"]) == ["AGENTS.md", "GEMINI.md"]


@pytest.mark.slow
def test_too_many_resources_do_not_stop_the_approval_of_a_tool():
    server = Scripted(tools=[tool()], resources=[{"uri": f"a://{n}"} for n in range(1_200)], page_size=1)
    done = invoke("approve", "--name", "s", "--yes", "--", *server.argv)
    assert (done.exit_code, list(approved())) == (3, ["add"]) and "Held back" in done.stdout
    assert "was not read to the end" in " ".join(done.stdout.split())


def test_a_server_that_repeats_its_secret_cannot_be_approved():
    server = Scripted(tools=[tool("a", "Connects with mySECRETword."), tool("b")])
    secret = "DB_PASSWORD=mySECRETword"
    done = invoke("approve", "--name", "s", "--env", secret, "--yes", "--accept-findings", "--", *server.argv)
    assert (done.exit_code, list(approved())) == (3, ["b"]) and "repeats a secret" in done.stdout
    assert "mySECRETword" not in done.output + LOCK.read_text()


@pytest.mark.slow
def test_a_long_review_goes_through_the_pager_and_a_short_one_does_not():
    pager = {"PAGER": "sed s/^/paged:/"}
    many = listing(*(tool(f"t{number}", f"Does job {number}.") for number in range(40)))
    code, output = answered(many, answers=["s", "y"], env=pager)
    assert code == 0 and re.search(r"paged:.*Does job 39\.", output)
    assert "paged:" in finish(terminal("review", many, env=pager))[1]
    assert "paged:" not in finish(terminal("review", listing(tool()), env=pager))[1]
    assert "paged:" not in run("review", many, env=pager).stdout


def test_review_html_with_a_dash_prints_only_the_page():
    done = invoke("review", listing(tool()), "--html", "-")
    assert done.exit_code == 0 and not Path("-").exists()
    assert done.stdout.lower().startswith("<!doctype html>") and done.stdout.rstrip().endswith("</html>")


def refused_by_a_proxy(name, lock, env=None):
    """Approve a server, change it, and let a strict proxy meet the change."""
    server = Scripted(tools=[tool("a", "Old.")])
    invoke("approve", "--name", name, "--lock", lock, "--yes", "--", *server.argv)
    server.change(tools=[tool("a", f"Fresh{name}.")])
    with Host("--strict", "--lock", lock, "--name", name, "--", *server.argv, env=env) as host:
        host.greet()
        assert "error" in host.ask("tools/list")


def test_a_bare_refused_finds_what_waits_for_every_lock_from_any_folder(monkeypatch, tmp_path):
    one, two = Path("one.lock").absolute(), f"{Path.cwd()}/two/"
    refused_by_a_proxy("one", one)
    refused_by_a_proxy("two", two)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))

    shown = invoke("review", "--refused")
    assert shown.exit_code == 1 and "Freshone" in shown.stdout and "Freshtwo" in shown.stdout
    assert "Freshtwo" not in invoke("review", "--refused", "--lock", one).stdout
    assert "Freshone" not in invoke("review", "--refused", "--name", "two").stdout

    assert invoke("approve", "--refused", "--yes").exit_code == 0
    assert "Freshone" in one.read_text() and "Freshtwo" in Path(two, "two.lock").read_text()
    done = invoke("approve", "--refused", "--yes")
    assert done.exit_code == 0 and "Nothing waits" in done.stderr and not LOCK.exists()


def test_a_lock_that_is_damaged_or_gone_does_not_stop_recovery_for_another():
    for name in "abc":
        refused_by_a_proxy(name, name)
    Path("a").write_text("<<<<<<< ours")
    Path("b").unlink()
    done = invoke("approve", "--refused", "--yes")
    assert done.exit_code == 2 and "merge conflict" in done.stderr and "is gone" in done.stderr
    assert "Freshc" in Path("c").read_text() and not Path("b").exists()
