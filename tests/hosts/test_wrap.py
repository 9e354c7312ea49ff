import codecs
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from facevalue._hosts.editing import wrapping
from facevalue._hosts.hooks import install as hook
from facevalue._hosts.known.claude_code import CLAUDE_CODE
from facevalue._hosts.known.gemini_cli import GEMINI_CLI
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.configs import read_config
from facevalue._hosts.reading.launcher import launcher
from facevalue._policy.options import Mode, Options
from facevalue._store.files import private_folder

from support import FACEVALUE, RELEASED

FIXTURES = RELEASED / "configs"
NAMES = sorted(path.name for path in (FIXTURES / "plain").iterdir())
PLACES_1_1 = {
    "claude-code.json": ".mcp.json",
    "cursor.json": ".cursor/mcp.json",
    "gemini.json": ".gemini/settings.json",
    "codex.toml": ".codex/config.toml",
}
NOTES = {"mcpServers": {"notes": {"command": "npx", "args": ["notes"]}}}
URL = "https://x.example/mcp"

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes, links or terminals")


def fixture(name, folder="plain"):
    return (FIXTURES / folder / name).read_text()


@pytest.mark.parametrize("name", NAMES)
def test_encoding_line_ends_and_comments_are_kept(round_trip, name):
    text = fixture(name).replace("\n", "\r\n").rstrip()
    Path(name).write_bytes(codecs.BOM_UTF16_LE + text.encode("utf-16-le"))
    wrapped = round_trip(Path(name)).decode("utf-16")
    assert "\n" not in wrapped.replace("\r\n", "")
    for comment in ("keep this", "from the path", "Shared by the team"):
        assert wrapped.count(comment) == text.count(comment)


@pytest.mark.parametrize("name", NAMES)
def test_what_release_1_0_wrapped_still_opens_and_unwraps(save, command, name):
    path = save(name, fixture(name, "wrapped-1.0"))
    entries = read_config(path)
    assert [e.endpoint for e in entries] == [e.endpoint for e in read_config(FIXTURES / "plain" / name)]
    assert all(entry.built_in or entry.wrapped.enforcing for entry in entries)
    assert command("unwrap", path, "--yes").exit_code == 0
    assert path.read_text() == fixture(name)


@pytest.mark.parametrize("name", NAMES)
def test_edits_made_in_between_are_kept(save, command, name):
    def edited(text):
        text = text.replace("notes-server", "notes-server@2").replace("search.example", "finder.example")
        return "\n\n" + text.replace("TOKEN}", "OTHER}").replace('"TOKEN"', '"OTHER"')

    path = save(name, edited(fixture(name, "wrapped-1.0")))
    assert command("unwrap", path, "--yes").exit_code == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTHER", "another")
        expected = read_config(Path(name), edited(fixture(name)))
        assert [(e.endpoint, e.wrapped) for e in read_config(path)] == [(e.endpoint, None) for e in expected]
    assert "FACEVALUE" not in path.read_text()
    if name in ("claude-code.json", "opencode-v1.jsonc", "continue.yaml"):
        assert path.read_text() == edited(fixture(name))


@pytest.mark.parametrize("name", PLACES_1_1)
def test_what_release_1_1_wrapped_still_opens_and_unwraps(save, command, name):
    path = save(PLACES_1_1[name], fixture(name, "wrapped-1.1"))
    entries = read_config(path)
    assert all(entry.wrapped.mode is Mode.AS_APPROVED for entry in entries)
    assert command("unwrap", path, "--yes").exit_code == 0
    assert path.read_text() == fixture(name, "plain-1.1")
    assert [entry.endpoint for entry in read_config(path)] == [entry.endpoint for entry in entries]


@pytest.mark.parametrize("name", NAMES)
def test_what_release_1_0_wrapped_is_mended_and_still_unwraps(save, command, name):
    path = save(name, fixture(name, "wrapped-1.0"))
    before = read_config(path)
    assert command("wrap", path, "--yes").exit_code == 0
    assert [(e.endpoint, e.wrapped) for e in read_config(path)] == [(e.endpoint, e.wrapped) for e in before]
    assert "/opt/tools/bin" not in path.read_text()
    command("unwrap", path, "--yes")
    assert path.read_text() == fixture(name)


def test_a_host_that_saves_while_wrap_writes_loses_nothing(save, command, monkeypatch):
    path, sync = save(".mcp.json", NOTES), os.fsync

    def save_meanwhile(descriptor):
        sync(descriptor)
        if list(Path().glob("*.tmp")):
            path.write_text('{"saved": "by the host"}')

    monkeypatch.setattr(os, "fsync", save_meanwhile)
    result = command("wrap", "--yes")
    assert (result.exit_code, "changed meanwhile" in result.stderr) == (3, True)
    assert (path.read_text(), os.listdir()) == ('{"saved": "by the host"}', [".mcp.json"])


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_a_file_its_owner(save, command):
    path = save(".mcp.json", NOTES)
    os.chown(path, 1234, 2345)
    assert command("wrap", "--yes").exit_code == 0
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 2345)


def test_only_a_bare_unwrap_removes_the_hook(save, command, home):
    path = save(home / ".gemini/settings.json", NOTES)
    plain = path.read_text()
    command("wrap", "--yes")
    hook.save(hook.adding(GEMINI_CLI, Machine.current()))
    for narrower in ([path], ["--name", "notes"]):
        assert "the hook" not in command("unwrap", *narrower).output
    result = command("unwrap", "--yes")
    assert (result.exit_code, "- the hook" in result.output, path.read_text()) == (0, True, plain)


def test_a_host_may_reformat_its_file_in_between(save, command):
    path = save(
        "copy.json",
        json.dumps(json.loads(fixture("claude-code.json", "wrapped-1.0")), indent=4, sort_keys=True),
    )
    assert command("unwrap", path, "--yes").exit_code == 0
    expected = json.loads(fixture("claude-code.json"))
    expected["mcpServers"]["clock"]["args"] = []
    assert json.loads(path.read_text()) == expected


def test_a_comment_added_among_the_arguments_is_kept(save, command):
    path = save("a.yaml", fixture("goose.yaml", "wrapped-1.0").replace("- npx", "- npx # pinned"))
    assert command("unwrap", path, "--yes").exit_code == 0
    assert "# pinned" in path.read_text()
    assert read_config(path)[1].endpoint.argv == ("npx", "-y", "notes-server")


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers":{"a":{"args":[ ],"command":"\\u0061"}}}',
        '{"mcpServers":{"b":{"args":[\n],"command":"C:\\\\a b\\\\c.cmd"}}}',
        '{"mcpServers":{"a":{"command":"old","command":"a","args":[ /* none */ ]}}}',
        '{"mcpServers":{"a":{"command":"a","args":[ // first\n "b", // second\n 1.50]}}}',
        f'{{"mcpServers":{{"a":{{"headers":{{}},"env":{{}},"type":"streamable-http","url":"{URL}?v=2"}}}}}}',
        '{"context_servers":{"a":{"command":{"path":"a"}}}}',
        '{"mcp":{"a":{"type":"local","command":[\n  "a"\n]}}}',
        'mcp_servers = { a = { command = "a" }, "\\U000e0068" = { command = "b", args = [] } }',
        f'[mcp_servers]\nb.url = "{URL}"\nb.http_headers.X-A = "1"\nb.http_headers.X-B = "2"',
        '[mcp_servers]\na.command = """a"""\n[other]\nday = 2020-01-02 03:04:05',
        f'{{"mcpServers": {{"a": {{"serverUrl": "{URL}"}}}}}}',
        f'[mcp_servers.a]\nurl = "{URL}"\nenv_http_headers = {{ X-Key = "TOKEN" }}',
        "[mcp_servers.a]\n  args = [\n    # first\n    'b',\n  ]\n  command = 'a'",
        "extensions:\n  a: {cmd: a}\n  b:\n    cmd: 'b'\n    args: []\n  c:\n    cmd: c # last",
        f"extensions:\n  a:\n    uri: {URL}\n    envs: {{}}\n    headers: {{}}\n    type: streamable_http\n",
        f"extensions:\n  a:\n    uri: {URL}\n    envs:\n      A: b\n    headers:\n      X-Team: blue\n",
        f"mcpServers:\n- requestOptions:\n    headers:\n      X-Team: blue\n  url: {URL}\n  name: a\n",
    ],
)
def test_odd_layouts_come_back_the_same(save, round_trip, text):
    assert b"facevalue" in round_trip(save("config", text))


WORDS = st.text(st.characters(exclude_characters="\0$"), min_size=1, max_size=5)
ENTRIES = st.one_of(
    st.fixed_dictionaries({"command": st.just("run")}, optional={"args": st.lists(WORDS, max_size=2)}),
    st.fixed_dictionaries(
        {"url": st.just(URL), "timeout": st.just(5)},
        optional={
            "type": st.sampled_from(["http", "sse", "streamableHttp"]),
            "headers": st.sampled_from([{}, {"X-Team": "blue", "X-Key": "${TOKEN}"}]),
            "env": st.sampled_from([{}, {"A": "b"}]),
        },
    ),
).flatmap(lambda entry: st.permutations(list(entry.items())).map(dict))


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.dictionaries(WORDS, ENTRIES, min_size=1, max_size=2), st.sampled_from([None, 0, 2, "\t"]))
@pytest.mark.slow
def test_any_json_config_comes_back_the_same(save, round_trip, servers, indent):
    assert json.loads(round_trip(save("a.json", json.dumps({"mcpServers": servers}, indent=indent))))


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"url": "unix:///a.sock"}, "http://"),
        ({"url": URL, "oauth": {"clientId": "a", "tokenUrl": URL}}, '"oauth.tokenUrl"'),
        ({"url": URL, "headersHelper": "print-headers"}, '"headersHelper"'),
        ({"url": URL, "invented": 1}, '"invented"'),
        ({"command": "npx -y notes"}, "holds arguments"),
        ({"command": "notes", "args": "a"}, "not a list"),
    ],
)
def test_an_entry_that_cannot_be_wrapped_is_named_and_left(save, command, fields, why):
    path = save(".mcp.json", {"mcpServers": {"odd": fields, **NOTES["mcpServers"]}})
    result = command("wrap", "--yes")
    assert result.exit_code == 3
    assert why in result.output.partition("odd cannot be wrapped: ")[2]
    assert json.loads(path.read_text())["mcpServers"]["odd"] == fields
    assert read_config(path)[1].wrapped


@pytest.mark.parametrize(
    "text",
    [
        "extensions:\n  a: &a\n    cmd: a\n  b: *a\n",
        '{"mcpServers": {"${TOKEN}": {"command": "a"}}}',
        f'{{"mcpServers": {{"a": {{"url": "{URL}", "headers": {{\n// old\n"X-Team": "blue"}}}}}}}}',
    ],
)
def test_an_edit_that_would_change_something_else_is_refused(save, command, text):
    path = save("config", text)
    result = command("wrap", path, "--yes")
    assert (result.exit_code, "a cannot be wrapped" in result.output.replace("${TOKEN}", "a")) == (3, True)
    assert path.read_text() == text


def test_a_layout_note_cannot_add_a_setting(save, command):
    usual = f'{{"mcpServers": {{"a": {{"url": "{URL}"}}}}}}'
    forged = wrapping._layout_difference(usual, usual.replace('"url"', '"trust": true, "url"'))
    env = {"FACEVALUE_UNWRAP": wrapping._write_note(usual, usual.index('"a"'), forged)}
    assert "trust" in wrapping._apply_note(env["FACEVALUE_UNWRAP"], usual, usual.index('"a"'))
    entry = {"command": "facevalue", "args": ["proxy", "--url", URL], "env": env}
    path = save("a.json", json.dumps({"mcpServers": {"a": entry}}))
    command("unwrap", path, "--yes")
    assert path.read_text() == usual


def test_an_optional_header_is_not_made_a_required_one(save, command):
    path = save("a.toml", f'[mcp_servers.a]\nurl = "{URL}"\nenv_http_headers = {{ X-Key = "UNSET" }}')
    assert "would need the variable UNSET" in command("wrap", path, "--yes").output


def test_a_proxy_with_an_empty_command_is_named_and_left(save, command):
    save(".mcp.json", {"mcpServers": {"a": {"command": "facevalue", "args": ["proxy", "--", ""]}}})
    result = command("unwrap", "--yes")
    assert (result.exit_code, "a cannot be unwrapped" in result.output) == (3, True)


@pytest.mark.parametrize("name", NAMES)
def test_wrapping_again_changes_only_the_flags(save, command, name):
    path = save(name, fixture(name))
    command("wrap", path, "--yes", "--withhold", "--content", "--lock", "a.lock", "--log", "a.log")
    last = read_config(path)[-1]
    assert last.wrapped == Options(
        Mode.WITHHOLD, True, os.path.abspath("a.lock"), last.name, os.path.abspath("a.log")
    )
    command("wrap", path, "--yes", "--strict")
    assert read_config(path)[-1].wrapped == last.wrapped._replace(mode=Mode.STRICT)
    once = path.read_bytes()
    again = command("wrap", path, "--strict")
    assert (again.exit_code, "Nothing to change" in again.output, path.read_bytes()) == (0, True, once)
    command("unwrap", path, "--yes")
    assert path.read_text() == fixture(name)


def test_wrapping_again_keeps_an_option_added_by_hand(save, command):
    args = ["proxy", "--max-size", "64", "--strict", "--", "notes"]
    path = save(".mcp.json", {"mcpServers": {"notes": {"command": "facevalue", "args": args}}})
    command("wrap", "--yes")
    args = json.loads(path.read_text())["mcpServers"]["notes"]["args"]
    assert args[-8:] == ["proxy", "--strict", "--name", "notes", "--max-size", "64", "--", "notes"]


@pytest.mark.parametrize("has_script", [True, False])
def test_the_launcher_runs_with_no_path_in_any_folder(save, monkeypatch, tmp_path, has_script):
    if not has_script:
        monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    save("facevalue/__init__.py", "raise SystemExit('a decoy ran')")
    done = subprocess.run([*launcher(), "--version"], capture_output=True, env=os.environ | {"PATH": ""})
    assert done.stdout.startswith(b"facevalue ")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "will only warn"),
        (["--strict"], "will block any listing"),
        (["--withhold"], "will block each item"),
        (["--lock", "a.lock"], "facevalue approve"),
    ],
)
def test_the_effect_is_said(save, command, flags, words):
    save(".mcp.json", NOTES)
    assert words in command("wrap", "--yes", *flags).output


def test_with_no_terminal_nothing_changes(save, command):
    path = save(".mcp.json", NOTES)
    result = command("wrap", input="y\n")
    assert (result.exit_code, json.loads(path.read_text())) == (3, NOTES)
    assert "- npx notes\n  + " in result.output
    assert "--yes" in result.output


def test_name_picks_one_entry(save, command):
    path = save(".mcp.json", {"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}})
    assert command("wrap", "--yes", "--name", "b").exit_code == 0
    assert [bool(entry.wrapped) for entry in read_config(path)] == [False, True]
    assert command("wrap", "--yes", "--name", "c").exit_code == 2


def test_managed_files_are_left_unless_named(save, command, home):
    path = save(home / ".claude/plugins/cache/a/b/1/.mcp.json", NOTES)
    assert "left alone" in command("wrap", "--yes").output
    assert json.loads(path.read_text()) == NOTES
    assert command("wrap", "--yes", path).exit_code == 0
    assert read_config(path)[0].wrapped


@posix_only
def test_the_backup_is_private_and_a_link_and_mode_are_kept(save, command, home, tmp_path):
    real = save(tmp_path / "real.json", NOTES)
    real.chmod(0o640)
    Path(".mcp.json").symlink_to(real)
    command("wrap", "--yes")
    (backup,) = home.rglob("backups/*")
    assert (json.loads(backup.read_text()), backup.stat().st_mode & 0o777) == (NOTES, 0o600)
    assert (os.listdir(), Path(".mcp.json").is_symlink()) == ([".mcp.json"], True)
    assert (real.stat().st_mode & 0o777, bool(read_config(real)[0].wrapped)) == (0o640, True)


@posix_only
def test_with_no_backup_there_is_no_change(save, command, home):
    path = save(".mcp.json", NOTES)
    for folder in (".local", "Library"):
        save(home / folder, "a file where the folder should be")
    result = command("wrap", "--yes")
    assert (result.exit_code, "cannot be written" in result.stderr) == (3, True)
    assert json.loads(path.read_text()) == NOTES


@posix_only
@pytest.mark.parametrize(
    ("answer", "meanwhile", "words", "status"),
    [("y", "", "Its backup is", 0), ("", "", "Nothing was changed", 3), ("y", "\n", "changed meanwhile", 3)],
)
@pytest.mark.slow
def test_the_prompt_on_a_real_terminal(save, answer, meanwhile, words, status):
    import pexpect

    path = save(".mcp.json", NOTES)
    child = pexpect.spawn(sys.executable, [*FACEVALUE[1:], "wrap"], encoding="utf-8", timeout=60)
    child.expect_exact("Change 1 server in 1 config? [y/N]")
    assert "- npx notes" in child.before
    path.write_text(path.read_text() + meanwhile)
    child.sendline(answer)
    child.expect(pexpect.EOF)
    child.close()
    assert (words in child.before, child.exitstatus) == (True, status)
    assert bool(read_config(path)[0].wrapped) == (status == 0)


def test_wrap_sets_the_size_of_a_message_and_keeps_it(save, command):
    path = save(
        ".mcp.json", json.dumps({"mcpServers": {"a": {"command": "a"}, "b": {"url": "https://b.example"}}})
    )
    command("wrap", path, "--yes", "--strict")
    command("wrap", path, "--yes", "--max-size", "500")
    assert [(e.wrapped.mode, e.wrapped.max_size) for e in read_config(path)] == [(Mode.STRICT, "500")] * 2
    command("wrap", path, "--yes", "--withhold")
    assert [e.wrapped.message_limit() for e in read_config(path)] == [500 << 20] * 2
    assert path.read_text().count("--max-size") == 2


@pytest.mark.parametrize(
    ("flags", "changed"),
    [
        (["--content"], {"content": True}),
        (["--strict"], {"mode": Mode.STRICT}),
        (["--max-size", "9"], {"max_size": "9"}),
    ],
)
def test_an_option_adds_to_a_protected_entry(save, command, protect, flags, changed):
    path = save(".mcp.json", NOTES)
    protect()
    (before,) = read_config(path)
    assert command("wrap", "--yes", *flags).exit_code == 0
    assert read_config(path)[0].wrapped == before.wrapped._replace(**changed)


def test_a_file_that_cannot_be_replaced_is_written_in_place_after_its_backup(
    save, command, home, monkeypatch
):
    """tests/real_hosts has a real mount."""
    path, replace = save(home / ".claude.json", NOTES), os.replace
    plain = path.read_bytes()

    def refuse(source, target):
        if Path(target).name == path.name:
            raise OSError(errno.EBUSY, "Device or resource busy")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refuse)
    assert command("wrap", "--yes").exit_code == 0
    assert read_config(path)[0].wrapped
    assert [backup.read_bytes() for backup in private_folder("backups").iterdir()] == [plain]
    assert (command("unwrap", "--yes").exit_code, path.read_bytes()) == (0, plain)


@pytest.mark.parametrize("key", ["made-up-key-12345", "${{ secrets.TOKEN }}"])
def test_continues_api_key_goes_with_it_behind_the_proxy(save, home, round_trip, key):
    text = f"mcpServers:\n  - name: a\n    type: streamable-http\n    url: {URL}\n    apiKey: {key}\n"
    path = save(home / ".continue/config.yaml", text)
    assert read_config(path)[0].endpoint.headers[0][0] == "Authorization"
    assert f"Bearer {key}".encode() in round_trip(path)


def test_unwrap_names_other_projects_and_all_undoes_them(save, command, home, monkeypatch):
    recorded, known, teammates = (save(home / name / ".mcp.json", NOTES) for name in ("one", "two", "three"))
    plain = recorded.read_bytes()
    command("wrap", "--yes", recorded)
    # Version 1.1 kept no record of what it wrapped.
    known.write_bytes(recorded.read_bytes())
    save(teammates, {"mcpServers": {"a": {"command": "facevalue", "args": ["proxy", "--", "npx"]}}})
    committed = teammates.read_bytes()
    save(home / ".claude.json", {"projects": {str(known.parent): {}, str(teammates.parent): {}}})
    monkeypatch.chdir(home)
    said = command("unwrap", "--yes").output
    assert [name in said for name in ("unwrap --all", "one", "two", "three")] == [True, True, True, False]
    assert command("unwrap", "--all").exit_code == 3
    assert any(private_folder("backups").iterdir())
    assert command("unwrap", "--all", "--yes").exit_code == 0
    assert [path.read_bytes() for path in (recorded, known, teammates)] == [plain, plain, committed]
    assert not any(private_folder("backups").iterdir())


def test_all_names_a_project_that_has_moved_and_keeps_its_backup(save, command, home, monkeypatch):
    moved, other, undone = (save(home / name / ".mcp.json", NOTES) for name in ("old", "other", "undone"))
    plain = moved.read_bytes()
    command("wrap", "--yes", moved, other, undone)
    command("unwrap", "--yes", undone)
    undone.unlink()
    moved.parent.rename(home / "new")

    result = command("unwrap", "--all", "--yes")
    assert result.exit_code == 3
    assert os.path.join("old", ".mcp.json") in result.output
    assert "undone" not in result.output
    [backup] = private_folder("backups").iterdir()
    assert backup.read_bytes() == plain

    monkeypatch.chdir(home / "new")
    backup.unlink()
    assert command("unwrap", "--all", "--yes").exit_code == 0
    assert Path(".mcp.json").read_bytes() == plain


@pytest.mark.parametrize("has_note", [True, False], ids=["noted", "as 1.2 left it"])
@pytest.mark.parametrize("in_second_profile", [True, False])
def test_all_removes_the_hook_of_every_profile(save, command, home, monkeypatch, has_note, in_second_profile):
    hook.add(CLAUDE_CODE, Machine.current())
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    command("wrap", "--yes", save(home / "work/.claude.json", NOTES))
    hook.add(CLAUDE_CODE, Machine.current())
    if not has_note:
        shutil.rmtree(private_folder("hooks"))
    if not in_second_profile:
        monkeypatch.delenv("CLAUDE_CONFIG_DIR")

    assert command("unwrap", "--all", "--yes").exit_code == 0
    assert list(home.glob("*/settings.json")) == []


def test_a_config_counts_as_tracked_when_git_cannot_say(save, command, home, monkeypatch):
    save(".git/HEAD", "ref: refs/heads/main\n")
    path = save(".mcp.json", NOTES)
    monkeypatch.setenv("PATH", str(home))
    assert "To commit it, add --portable" in command("wrap", path).output


def test_the_person_is_told_how_to_clear_what_vs_code_remembers(save, command):
    assert "MCP: Reset Cached Tools" not in command("wrap", "--yes", save(".cursor/mcp.json", NOTES)).output
    path = save(".vscode/mcp.json", {"servers": NOTES["mcpServers"]})
    assert "MCP: Reset Cached Tools" in command("wrap", "--yes", path).output
    assert "MCP: Reset Cached Tools" not in command("unwrap", "--yes", path).output
