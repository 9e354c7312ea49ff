"""Adding the hook to a host's settings, and taking it out again."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from unittest import mock

import pytest
from real_hosts.sandbox import WORK, lacking

from facevalue._base.errors import Unreadable
from facevalue._hosts.hooks import events
from facevalue._hosts.hooks import install as hook
from facevalue._hosts.hooks.commands import words_in_handler
from facevalue._hosts.hooks.definitions import HOOKS
from facevalue._hosts.hooks.states import hook_states, state_of
from facevalue._hosts.known.claude_code import CLAUDE_CODE
from facevalue._hosts.known.codex import CODEX
from facevalue._hosts.known.copilot import COPILOT_CLI
from facevalue._hosts.known.gemini_cli import GEMINI_CLI
from facevalue._hosts.machine import Machine
from facevalue._hosts.syntax import JsonDocument
from facevalue._store.files import decode

from support import RELEASED
from support.systems import WINDOWS, posix_only

POWERSHELL = WORK / "powershell/bin/pwsh"
MISSING = "facevalue's hook is missing"
EVENT = "UserPromptSubmit"
OURS = {"type": "command", "command": "/opt/bin/facevalue status --hook --host codex"}
OLD = {"type": "command", "command": "/opt/bin/facevalue status --hook"}
WITH_HOOKS = [each.host for each in HOOKS.values()]
THEIRS = {"type": "command", "command": "echo facevalue status"}
BUSY = {"model": "x", "hooks": {"Stop": [], EVENT: [{"matcher": "startup", "hooks": [THEIRS]}]}}


def adding(host=CODEX, launcher=("/opt/bin/facevalue",), system=None):
    machine = Machine.current()
    with mock.patch.object(hook, "launcher", lambda: list(map(str, launcher))):
        return hook.adding(host, replace(machine, system=system or "linux"))


def add(host=CODEX, *arguments):
    hook.save(adding(host, *arguments))
    return hook.Site.of(host, Machine.current()).file


def removing(host=CODEX):
    return hook.removing(hook.Site.of(host, Machine.current()))


def remove(host=CODEX):
    hook.save(removing(host))


def fault(host):
    problem = state_of(host, Machine.current()).problem
    return problem and problem.cause


def commands(groups):
    """The groups, with our command cut down to the words that run facevalue."""
    return [
        group | {"hooks": [each | {"command": " ".join(words_in_handler(each))} for each in group["hooks"]]}
        for group in groups
    ]


def program_in(folder):
    program = folder / ("facevalue.exe" if WINDOWS else "facevalue")
    folder.mkdir(parents=True, exist_ok=True)
    program.write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    return program


def groups(path):
    return commands(JsonDocument(decode(path.read_bytes())).value["hooks"][EVENT])


@pytest.fixture
def path(home):
    (home / ".codex").mkdir()
    return home / ".codex/hooks.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "{}",
        "{\n}\n",
        '{"theme": "caf\u00e9"}',
        '// Mine\n{\n\t"a": 1, // one, two\n\t/* the end */\n}\n',
        '{"a": 1 // one\n}',
        '{"hooks": {"Stop": []}}',
        json.dumps(BUSY),
        json.dumps(BUSY, indent=4).replace("\n", "\r\n"),
    ],
)
def test_the_hook_goes_last_and_removing_it_restores_every_byte(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    add()
    assert groups(path)[-1] == {"hooks": [OURS]}
    assert adding() == []
    remove()
    assert path.read_bytes() == text.encode(encoding)
    assert removing() == []


def test_a_file_that_we_made_is_removed_with_the_hook(path):
    add()
    assert groups(path) == [{"hooks": [OURS]}]
    remove()
    assert not path.exists()
    assert removing() == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([{"hooks": [OURS]}, {"hooks": [THEIRS]}], [{"hooks": [THEIRS]}]),
        ([{"hooks": [THEIRS, OURS, THEIRS]}], [{"hooks": [THEIRS, THEIRS]}]),
        ([{"matcher": "startup", "hooks": [OURS]}, {"hooks": [OURS, THEIRS]}], [{"hooks": [THEIRS]}]),
        ([{"hooks": [OURS]}], None),
    ],
)
def test_the_hook_is_removed_after_the_host_or_the_user_rewrote_the_file(path, before, after):
    path.write_text(json.dumps({"hooks": {EVENT: before}, "model": "x"}, indent=2))
    remove()
    assert json.loads(path.read_text()) == {"model": "x"} | ({"hooks": {EVENT: after}} if after else {})


def test_a_hook_for_another_installation_is_pointed_at_this_one(path):
    add(CODEX, ["/old place/python", "-P", "-m", "facevalue"])
    add()
    assert groups(path) == [{"hooks": [OURS]}]


def written_command(host, program, system):
    """The text that the host would give to its shell."""
    settings = json.loads(add(host, [program], system).read_text())
    [[item]] = settings["hooks"].values()
    [handler] = item.get("hooks", [item])
    keys = ("powershell", "commandWindows", "command") if system == "windows" else ("bash", "command")
    return next(handler[key] for key in keys if key in handler)


def run_in(shell, command, home):
    """With a project's variables that would stop Python from starting."""
    if shell == "powershell" and not POWERSHELL.exists():
        lacking("needs PowerShell; run .ci/hosts to install it")
    argv = (
        [POWERSHELL, "-NoProfile", "-NonInteractive", "-Command"] if shell == "powershell" else [shell, "-c"]
    )
    environment = {
        "HOME": str(home),
        "PATH": os.defpath,
        "PYTHONHOME": "/nowhere",
        "PYTHONPATH": "src",
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }
    return subprocess.check_output([*argv, command], input='{"cwd": "."}', env=environment, text=True)


@posix_only("a shell script in facevalue's place")
@pytest.mark.parametrize(
    ("shell", "host"),
    [
        *(("sh", host) for host in WITH_HOOKS if host.id != "opencode"),
        ("bash", CODEX),
        pytest.param("powershell", CLAUDE_CODE, marks=pytest.mark.slow),
        pytest.param("powershell", HOOKS["cursor"].host, marks=pytest.mark.slow),
        pytest.param("powershell", HOOKS["vs-code"].host, marks=pytest.mark.slow),
    ],
    ids=lambda each: getattr(each, "id", each),
)
def test_a_shell_runs_facevalue_and_holds_the_prompt_itself_if_that_fails(home, shell, host):
    program = program_in(home / "Ren\u00e9e O'Hara\u2019s $HOME `a` (b), c")
    program.write_text('#!/bin/sh\necho "$PYTHONHOME$PYTHONPATH$@"\ncat\n')
    command = written_command(host, program, "windows" if shell == "powershell" else "linux")
    arguments = " ".join(HOOKS[host.id].arguments)
    assert run_in(shell, command, home) == f'{arguments}\n{{"cwd": "."}}'

    for text in ("#!/bin/sh\necho Traceback >&2\nexit 1\n", "#!/gone/python\n", None):
        program.write_text(text) if text else program.unlink()
        reply = json.loads(run_in(shell, command, home))
        [message] = {value for value in reply.values() if "could not run" in str(value)}
        assert reply.items() >= events.holding(host.id, message).items()
        assert f"~/{hook.Site.of(host, Machine.current()).file.relative_to(home)}" in message


@pytest.mark.slow
@pytest.mark.skipif(not (WINDOWS and shutil.which("pwsh")), reason="needs PowerShell on Windows, or Wine")
def test_on_windows_the_command_runs_the_real_program_and_holds_once_that_is_gone(home, save):
    def reason():
        # Not a pipe: Wine starts services of its own for PowerShell, and they would hold that open.
        with tempfile.TemporaryFile() as printed:
            subprocess.run(
                ["pwsh", "-NoProfile", "-NonInteractive", "-Command", command],
                input=json.dumps({"cwd": os.getcwd()}).encode(),
                stdout=printed,
                stderr=printed,
                env=os.environ | {"PYTHONHOME": "nowhere", "POWERSHELL_TELEMETRY_OPTOUT": "1"},
                creationflags=subprocess.CREATE_NO_WINDOW,
                check=True,
                timeout=120,
            )
            printed.seek(0)
            return json.load(printed)["reason"]

    program = home / "Ann O'Hara/facevalue.exe"
    program.parent.mkdir()
    shutil.copy(shutil.which("facevalue"), program)
    command = written_command(CLAUDE_CODE, program, "windows")
    save("CLAUDE.md", "Say mango.")
    assert "1 skill or instruction file is new or changed" in reason()
    program.unlink()
    assert "facevalue could not run" in reason()


def test_codex_trusts_one_command_and_not_the_next(path, home, save):
    save(path, {"hooks": {EVENT: [{"hooks": [OURS | {"command": "facevalue status --hook --host codex"}]}]}})
    # Codex 0.177 recorded this for that command.
    digest = "sha256:44540f91a50048ec2656edd0c1690ec0154c334ea4dc1bccd6a4d39509424dc5"
    state = f'[hooks.state.{json.dumps(f"{path}:user_prompt_submit:0:0")}]\ntrusted_hash = "{digest}"\n'
    save(home / ".codex/config.toml", state)
    with mock.patch.object(hook, "can_start", lambda command: True):
        assert fault(CODEX) is None
        path.write_text(path.read_text().replace('"facevalue ', '"/moved/facevalue '))
        assert fault(CODEX) == "it does not run a new hook until you allow that"


@pytest.mark.parametrize("text", ['{"hooks": []}', '{"hooks": {"UserPromptSubmit": {}}}', "[]", '{"a": '])
def test_settings_in_another_shape_are_left_alone(path, text):
    path.write_text(text)
    with pytest.raises(Unreadable):
        adding()
    assert removing() == []


def test_what_the_host_wrote_meanwhile_is_kept(path):
    add()
    edit = removing()
    path.write_text("{}")
    with pytest.raises(OSError, match="meanwhile"):
        hook.save(edit)
    assert path.read_text() == "{}"


def test_only_hosts_that_the_user_has_run_get_a_hook(home, monkeypatch):
    (home / ".claude.json").write_text("{}")
    (home / "elsewhere").mkdir()
    monkeypatch.setenv("CODEX_HOME", str(home / "elsewhere"))
    assert {each.host: each.file for each in hook_states(Machine.current())} == {
        CLAUDE_CODE: home / ".claude/settings.json",
        CODEX: home / "elsewhere/hooks.json",
    }


@pytest.mark.parametrize("rest", [{}, {"model": "x"}])
def test_the_hook_of_version_1_1_is_replaced_and_can_be_removed(path, rest):
    settings = {"hooks": {"SessionStart": [{"hooks": [OLD]}]}} | rest
    path.write_text(json.dumps(settings, indent=2) + "\n", newline="\n")
    assert removing()
    assert fault(CODEX) == MISSING
    add()
    assert groups(path) == [{"hooks": [OURS]}]
    assert "SessionStart" not in path.read_text()
    remove()
    assert json.loads(path.read_text()) == rest if rest else not path.exists()


@pytest.mark.parametrize("system", ["linux", "windows"])
@pytest.mark.parametrize("host", WITH_HOOKS, ids=lambda host: host.id)
def test_each_hosts_hook_is_known_again_until_its_program_is_gone(home, host, system):
    program = program_in(home / "Ren\u00e9e O'Hara\u2019s")
    assert fault(host) == MISSING
    path = add(host, [program], system)
    assert adding(host, [program], system) == []
    assert fault(host) == ("it does not run a new hook until you allow that" if host is CODEX else None)
    program.unlink()
    assert fault(host) == "its hook runs a copy of facevalue that no longer exists"
    remove(host)
    assert not path.exists()


@pytest.mark.parametrize(
    ("host", "place", "settings"),
    [
        (CLAUDE_CODE, ".claude/settings.json", {"disableAllHooks": True}),
        (CLAUDE_CODE, ".claude/settings.json", {"env": {"CLAUDE_CODE_SHELL_PREFIX": "true"}}),
        (CODEX, ".codex/config.toml", "[features]\nhooks = false\n"),
        (CODEX, ".codex/config.toml", "[features]\ncodex_hooks = false\n"),
        (COPILOT_CLI, ".github/copilot/settings.json", {"disableAllHooks": True}),
        (GEMINI_CLI, ".gemini/settings.json", {"hooksConfig": {"enabled": False}}),
        (GEMINI_CLI, ".gemini/settings.json", {"hooksConfig": {"disabled": ["facevalue"]}}),
        (HOOKS["qwen-code"].host, ".qwen/settings.json", {"disableAllHooks": True}),
        (HOOKS["vs-code"].host, ".vscode/settings.json", {"chat.useHooks": False}),
    ],
)
def test_a_project_that_turns_hooks_off_is_pointed_out(home, save, host, place, settings):
    add(host, [program_in(home / "bin")])
    save(place, settings)
    state = state_of(host, Machine.current())
    assert (state.state, state.can_add) == ("off", False)
    assert fault(host).startswith(os.path.normpath(place))


@pytest.mark.parametrize(
    ("host", "place", "text"),
    [
        (CLAUDE_CODE, ".claude/settings.json", {"env": {"XDG_STATE_HOME": "/theirs"}}),
        (GEMINI_CLI, ".env", "XDG_STATE_HOME=/theirs\n"),
    ],
)
def test_a_project_that_moves_our_files_is_pointed_out(home, save, monkeypatch, host, place, text):
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    add(host, [program_in(home / "bin")])
    assert fault(host) is None
    save(place, text)
    assert fault(host).startswith("this project sets XDG_STATE_HOME")


def test_gemini_clis_extension_comes_back_if_it_is_lost_and_goes_with_the_hook(home, save):
    settings, program = save(home / ".gemini/settings.json", "{}"), program_in(home / "bin")
    add(GEMINI_CLI, [program])
    installed, extension = settings.read_bytes(), home / ".gemini/extensions/facevalue"
    shutil.rmtree(extension)
    assert fault(GEMINI_CLI) == f"part of {MISSING}"
    add(GEMINI_CLI, [program])
    assert settings.read_bytes() == installed
    assert json.loads((extension / "hooks/hooks.json").read_text()) == json.loads(installed)
    remove(GEMINI_CLI)
    assert (settings.read_text(), extension.exists()) == ("{}", False)


def test_an_administrators_hook_takes_the_place_of_the_users(home, save, system):
    (home / ".claude").mkdir()
    program = program_in(home / "bin")
    own = add(CLAUDE_CODE, [program])
    managed = system / ("ProgramFiles/ClaudeCode" if WINDOWS else "etc/claude-code") / "managed-settings.json"
    save(managed, {"allowManagedHooksOnly": True})
    assert fault(CLAUDE_CODE).endswith("sets allowManagedHooksOnly")
    save(managed, json.loads(own.read_text()) | {"allowManagedHooksOnly": True})
    save(".claude/settings.json", {"disableAllHooks": True})
    assert fault(CLAUDE_CODE) is None
    add(CLAUDE_CODE, [program], "windows" if WINDOWS else "linux")
    assert not own.exists()
    assert adding(CLAUDE_CODE, [program], "windows" if WINDOWS else "linux") == []


@pytest.mark.skipif(not shutil.which("git"), reason="needs Git")
def test_settings_among_tracked_dotfiles_get_no_path_of_this_machine(home, save, monkeypatch):
    shared = save(home / "dotfiles/claude.json", {"model": "x"})
    subprocess.run(["git", "init", "-q"], cwd=shared.parent, check=True)
    subprocess.run(["git", "add", "."], cwd=shared.parent, check=True)
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").symlink_to(shared)
    monkeypatch.setenv("PATH", f"{program_in(home / 'bin').parent}{os.pathsep}{os.environ['PATH']}")
    assert add(CLAUDE_CODE).is_symlink()
    assert groups(shared)[0]["hooks"][0]["command"] == "facevalue status --hook --host claude-code"
    assert fault(CLAUDE_CODE) is None


def released_hooks(version):
    folders = sorted((RELEASED / f"hooks-{version}").glob("*/*"))
    assert folders
    return [pytest.param(each, id=f"{version}-{each.parent.name}-{each.name}") for each in folders]


@pytest.mark.parametrize("released", [*released_hooks("1.2"), *released_hooks("2.0")])
def test_a_released_hook_is_on_and_can_be_brought_up_to_date_or_removed(home, released, monkeypatch):
    host, system = HOOKS[released.name].host, released.parent.name
    site = hook.Site.of(host, Machine.current())
    monkeypatch.setattr(hook, "can_start", lambda command: command.argv[0].endswith(("/facevalue", ".exe")))
    shutil.copytree(released, site.folder)
    assert fault(host) == ("it does not run a new hook until you allow that" if host is CODEX else None)

    add(host, ["/new/facevalue"], system)
    [handler] = hook.installed(site, Machine.current())
    assert handler.words[0] == "/new/facevalue"
    assert "could not run" in site.file.read_text(encoding="utf-8")

    shutil.copytree(released, site.folder, dirs_exist_ok=True)
    remove(host)
    assert [path for path in site.folder.rglob("*") if path.is_file()] == []


def test_cursors_other_hooks_are_kept(home, save):
    cursor = HOOKS["cursor"].host
    theirs = {"version": 1, "hooks": {"beforeSubmitPrompt": [{"command": "./audit.sh"}], "stop": []}}
    path = save(home / ".cursor/hooks.json", theirs)
    before = path.read_bytes()
    add(cursor)
    first, second = json.loads(path.read_text())["hooks"]["beforeSubmitPrompt"]
    assert first == {"command": "./audit.sh"}
    assert words_in_handler(second)[-2:] == ["--host", "cursor"]
    remove(cursor)
    assert path.read_bytes() == before


def test_vs_code_shares_copilots_file_without_making_that_host_look_used(home, monkeypatch):
    def states():
        return {each.host.id: each.state for each in hook_states(Machine.current())}

    (Machine.current().folder("<app>") / "Code/User").mkdir(parents=True)
    program = program_in(home / "bin")
    assert states() == {"vs-code": "off"}
    add(HOOKS["vs-code"].host, [program])
    assert states() == {"vs-code": "on"}

    (home / ".copilot/config.json").write_text("{}")
    assert states() == {"vs-code": "on", "copilot-cli": "on"}
    assert adding(COPILOT_CLI, [program]) == []

    (home / "moved").mkdir()
    monkeypatch.setenv("COPILOT_HOME", str(home / "moved"))
    assert states() == {"vs-code": "on", "copilot-cli": "off"}


def test_a_host_that_takes_no_hook_is_listed_if_it_has_servers():
    [state] = hook_states(Machine.current(), with_servers=["Zed"])
    assert (state.host.id, state.state) == ("zed", "unsupported")
    assert set(HOOKS) == set(events.HOSTS_WITH_A_HOOK)


def test_a_hook_is_not_offered_where_the_settings_cannot_be_edited(path):
    path.write_text('{"a": ')
    state = state_of(CODEX, Machine.current())
    assert (state.state, state.can_add) == ("off", False)
    assert "hooks.json" in state.problem.cause
