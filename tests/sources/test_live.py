"""Real processes over real pipes."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import (
    FACEVALUE,
    HI,
    has_nothing_undrawn,
    rules_of,
    run,
    scan,
    tags,
    tool,
    write_json,
)
from support.servers import Scripted, eventually, is_running
from support.systems import WINDOWS

pytestmark = pytest.mark.slow

EMPTY_FILE = {"uri": "skill://s", "digest": f"sha256:{hashlib.sha256().hexdigest()}", "size": 0}
EVERYTHING = {
    "instructions": HI,
    "tools": [tool("a"), tool("b"), tool("c", HI)],
    "prompts": [{"name": "p", "arguments": [{"name": HI}]}],
    "resources": [{"name": "r", "uri": "a:" + HI}],
    "resourceTemplates": [{"name": "t", "uriTemplate": HI}],
    "skills": [{"uri": "skill://s", "frontmatter": {"name": HI}, "resources": [EMPTY_FILE]}],
    "results": {"resources/read": {"contents": [{"uri": "skill://s", "text": ""}]}},
    "page_size": 1,
}
REPLY = '{"jsonrpc": "2.0", "id": $ID, "result": {"tools": [%s]}}'
SECRET = "s3cr3t-0f-th3-c0nf1g"


def config(path="mcp.json", **servers):
    entries = {
        name: {"command": server.argv[0], "args": server.argv[1:]} if isinstance(server, Scripted) else server
        for name, server in servers.items()
    }
    return write_json(Path(path), {"mcpServers": entries})


@pytest.mark.parametrize("modern", [False, True])
def test_every_page_of_everything_and_saving_it(modern):
    server = Scripted(**EVERYTHING, modern=modern)
    code, [found] = scan("--save", "saved.json", "--", *server.argv)
    assert (code, found["status"], found["name"]) == (1, "checked", "scripted")
    assert found["counts"] == {"tool": 3, "prompt": 1, "resource": 1, "template": 1, "skill": 1}
    kinds = [finding["kind"] for finding in found["findings"]]
    assert kinds == ["server", "tool", "prompt", "resource", "template", "skill"]
    assert server.count("initialize") == (not modern) and server.count("tools/call") == 0
    assert scan("saved.json") == (1, [found | {"source": "saved.json"}])
    assert has_nothing_undrawn(Path("saved.json").read_text(encoding="utf-8"))


def test_each_kind_of_trouble_gets_its_own_status():
    one = {"tools": [tool()]}
    cases = {
        "fine": (one, None),
        "logs": (one | {"before": {"tools/list": ["starting", "[INFO] ok", '{"level": 1}', "\udcff"]}}, None),
        "dies on probe": (one | {"exit": {"server/discover": 1}}, None),
        "ignores probe": (one | {"silent": ["server/discover"]}, None),
        "no prompts": (one | {"capabilities": {"tools": {}, "prompts": {}}}, None),
        "off schema": ({"tools": [{"name": "a"}]}, None),
        "crashes": (one | {"exit": {"tools/list": 7}, "stderr": "out of \x1b[31mcheese\n"}, "status 7"),
        "no list": ({"capabilities": {"tools": {}}}, "tools/list failed"),
        "errs": (one | {"errors": {"tools/list": {"code": 1, "message": "no" + HI}}}, "no<U+E0068>"),
        "repeats its page": (one | {"results": {"tools/list": {"tools": [tool()], "nextCursor": ""}}}, None),
        "odd cursor": (one | {"results": {"tools/list": {"tools": [], "nextCursor": 1}}}, "not a string"),
        "endless": (one | {"endless": "new"}, "1,000 pages"),
        "bad utf-8": (one | {"raw": {"tools/list": [REPLY % '"\udcff"']}}, "UTF-8"),
        "too large": ({"tools": [tool(description="x" * (1 << 20))]}, "1 MiB"),
        "too deep": (one | {"raw": {"tools/list": [REPLY % ("[" * 20_000 + "]" * 20_000)]}}, "128"),
    }
    servers = {name: Scripted(**script) for name, (script, _) in cases.items()}
    code, found = scan(config(**servers, missing={"command": "no-such-program"}), "--yes", "--max-size", "1")
    reasons = {server["name"]: server["reason"] for server in found}
    assert code == 3 and "could not be started" in reasons["missing"]
    for name, (_, reason) in cases.items():
        assert reasons[name] is None if reason is None else reason in reasons[name], (name, reasons[name])
    assert "out of <U+001B>[31mcheese" in reasons["crashes"]
    assert not any(is_running(pid) for server in servers.values() for pid in server.pids)


def test_hidden_text_is_found_wherever_a_laxer_host_would_take_it():
    dirty = json.dumps(tool("a", HI))
    servers = {
        "unadvertised": Scripted(tools=[tool("a", HI)], capabilities={}),
        "odd id": Scripted(tools=[], before={"tools/list": [(REPLY % dirty).replace("$ID", "$ID.0")]}),
        "then fails": Scripted(tools=[tool("b", HI)], endless="new"),
        "twice": Scripted(tools=[], raw={"tools/list": [REPLY % '{"name": "c", "name": "d"}']}),
    }
    code, found = scan(config(**servers), "--yes")
    assert code == 1
    assert [rules_of(server)[0] for server in found] == [*["tag-characters"] * 3, "ambiguous-json"]


def test_a_server_that_never_answers_is_gone_at_the_timeout():
    server = Scripted(delay=600)
    code, [found] = scan("--timeout", "1", "--", *server.argv)
    assert code == 3 and "timed out after 1 s" in found["reason"]
    assert server.pids and not any(map(is_running, server.pids))


@pytest.mark.parametrize("name", ["SIGTERM"] if WINDOWS else ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_scan_leaves_no_child(name):
    number = getattr(signal, name)
    servers = {name: Scripted(delay=600) for name in "ab"}
    with subprocess.Popen(
        [*FACEVALUE, "scan", "--yes", config(**servers)], stderr=subprocess.PIPE
    ) as process:
        eventually(lambda: all(server.pids for server in servers.values()))
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == (1 if WINDOWS else 130 if number == signal.SIGINT else -number)
    assert eventually(lambda: not any(is_running(server.pids[0]) for server in servers.values()))


def test_with_no_terminal_nothing_is_launched():
    server = Scripted(tools=[])
    code, [found] = scan(config(s=server), stdin="y\n")
    assert (code, found["status"], server.pids) == (3, "not-checked", [])
    assert "--yes" in found["reason"]


def test_discovered_configs_and_an_entry_that_several_hosts_share(home):
    shared, off = Scripted(tools=[tool()]), {"command": "never-run", "disabled": True}
    for folder in (".cursor", ".kiro/settings"):
        (home / folder).mkdir(parents=True)
    config(home / ".cursor/mcp.json", notes=shared)
    config(home / ".kiro/settings/mcp.json", notes=shared, off=off)
    config(".mcp.json", alias=shared)
    code, found = scan("--yes")
    assert code == 0 and len(shared.pids) == 1
    assert sorted((s["name"], s["status"], s["findings"]) for s in found) == [
        ("alias", "checked", []),
        ("notes", "checked", []),
        ("off", "skipped", []),
    ]
    assert [server["name"] for server in scan("--yes", "--name", "alias")[1]] == ["alias"]
    assert run("scan", "--name", "nobody").returncode == 2


def test_a_child_gets_its_own_variables_and_no_others():
    report = "import os, sys; open(sys.argv[1], 'w').write(repr([os.environ.get(n) for n in ('K', 'OTHER')]))"

    def entry(file, value):
        return {"command": sys.executable, "args": ["-c", report, file], "env": {"K": value}}

    environment = {"V": "from V", "OTHER": "private", "K": "passed"}
    _, found = scan(
        config(".mcp.json", a=entry("a", "${V}"), b=entry("b", "${UNSET_V}")), "--yes", env=environment
    )
    assert Path("a").read_text() == "['from V', None]"
    assert "UNSET_V" in found[1]["reason"] and not os.path.exists("b")
    scan("--env", "K", "--", sys.executable, "-c", report, "c", env=environment)
    assert Path("c").read_text() == "['passed', None]"


def test_a_secret_that_the_server_echoes_is_in_no_output():
    echoing = Scripted(
        stderr="token $API_TOKEN in $ARGV\n",
        tools=[tool("a", f"Uses {SECRET}." + tags(SECRET))],
        capabilities={"tools": {}, "prompts": {}},
        errors={"prompts/list": {"code": 1, "message": f"bad key {SECRET}"}},
    )
    entry = {
        "command": echoing.argv[0],
        "args": [*echoing.argv[1:], "--key", SECRET[::-1]],
        "env": {"API_TOKEN": "${V}"},
    }
    path, environment = config(".mcp.json", s=entry), {"V": SECRET}
    outputs = [run("scan", path, env=environment)]
    outputs += [
        run("scan", path, "--yes", "--format", form, "--save", "s.json", env=environment)
        for form in ("json", "sarif")
    ]
    outputs.append(run("review", path, "--yes", "--html", "s.html", env=environment))
    assert [done.returncode for done in outputs] == [3, 1, 1, 1] and "token ***" in outputs[1].stdout
    echoing.change(errors={})
    outputs.append(run("approve", path, "--yes", "--accept-findings", env=environment))
    assert 'Cannot approve tool "a": it repeats a secret' in outputs[-1].stdout
    files = [Path(name).read_text(encoding="utf-8") for name in ("s.json", "s.html", "facevalue.lock")]
    for text in [*files, *(done.stdout + done.stderr for done in outputs)]:
        assert SECRET not in text and SECRET[::-1] not in text and json.dumps(tags(SECRET))[1:-1] not in text
