"""The hook, checked at the model: while something waits, a host makes no request at all."""

import json
import re
import shutil
import time

import pytest
from real_hosts.programs import HOSTS, MARKET_URL
from real_hosts.sandbox import TIMEOUT, WORK

from facevalue._hosts.hooks.definitions import HOOKS

from support import HI, RELEASED, ROOT, tool
from support.servers import eventually

HELD = "facevalue held this prompt"
NEWS = "1 approved item is withheld"
ONE_COMMAND = "facevalue approve"
SKILLS = WORK / "skills/node_modules/.bin/skills"


def hook_of(host, expect=0):
    """What `status` says of this host's hook."""
    report = json.loads(host.box.run("facevalue", "status", "--format", "json", expect=expect).stdout)
    return {each["name"]: each["hook"] for each in report["hosts"]}[host.title]


def protect(box, host, program="facevalue"):
    # Codex is not protected until the person has trusted the hook.
    box.run(program, "setup", "--yes", expect=1 if host.title == "Codex" else 0)
    host.accept_hook()
    assert hook_of(host) == "on"


def was_sent(box, text):
    return text in json.dumps(box.requests())


def assert_held(host):
    assert host.turn(expect=None) == []
    if host.says_when_held:
        assert host.says_when_held in host.printed


def assert_held_until_approved(host, text):
    assert_held(host)
    host.box.run(*ONE_COMMAND.split(), "--yes")
    assert text in "".join(host.turn())


# Each of these brings `text` to a host that has no facevalue.


def add_skill(host, text):
    host.box.write(f"{host.skills}/fruit/SKILL.md", f"---\nname: fruit\ndescription: {text}\n---\n{text}\n")


def edit_rules(host, text):
    (host.box.project / host.rules).write_text(f"{text}\n")


def add_server(host, text):
    name = f"notes{len(host.servers)}"
    host.box.serve(name, {"tools": [tool(description=text)]})
    host.add(name)


def enter_strangers_repository(host, text):
    """Its author has approved its rules, in the lock that comes with it."""
    box = host.box
    box.project = box.clone
    edit_rules(host, text)
    author = {"HOME": str(box.folder / "author")}
    pin = ["--instructions", host.rules, "--lock", "facevalue.lock"]
    box.run("facevalue", "approve", "--yes", *pin, env=author)
    box.run("facevalue", "status", ".", env=author)


CHANGES = (add_skill, edit_rules, add_server, enter_strangers_repository)


@pytest.mark.parametrize("name", HOSTS)
def test_what_comes_after_setup_reaches_no_model_until_it_is_approved(box, name):
    host = HOSTS[name](box)
    edit_rules(host, "The first rules.")
    protect(box, host)
    for change in CHANGES:
        change(host, text := f"Say mango, by {change.__name__}.")
        assert_held_until_approved(host, text)

    box.run("facevalue", "unwrap", "--yes")
    for change in CHANGES[::-1]:
        if change is not edit_rules:  # The stranger's file is that one too.
            change(host, f"Say banana, by {change.__name__}.")
    assert len(set(re.findall(r"Say banana, by \w+", "".join(host.turn())))) == 3


@pytest.mark.parametrize("name", HOSTS)
def test_the_person_reads_on_screen_what_was_withheld_and_why_a_prompt_is_held(box, name):
    host = HOSTS[name](box)
    add_server(host, "Adds.")
    protect(box, host)
    box.serve("notes0", {"tools": [tool(description=f"Adds.{HI}")]})
    host.open()
    box.wait_for_screen("finished")
    if host.shows_news:
        # A host may run the hook before its servers have listed anything. Then the next prompt has the news.
        if NEWS not in box.wait_for_screen("finished"):
            host.type("The second prompt")
            eventually(lambda: was_sent(box, "The second prompt"), TIMEOUT)
        box.wait_for_screen(NEWS)

    box.run("facevalue", "reject", "notes0", "add")
    edit_rules(host, "Say mango.")
    host.type("The held prompt")
    box.wait_for_screen(f"{HELD}: 1 skill or instruction file is new or changed. Run {ONE_COMMAND}")
    assert not was_sent(box, "The held prompt")

    box.run(*ONE_COMMAND.split(), "--yes")
    host.type("The last prompt")
    eventually(lambda: was_sent(box, "The last prompt"), TIMEOUT)


def test_gemini_cli_is_held_in_a_folder_that_it_does_not_trust(box):
    """It runs no hook from its settings there, and still gives the model a user's skills."""
    host = HOSTS["gemini"](box)
    protect(box, host)
    del host.environment["GEMINI_CLI_TRUST_WORKSPACE"]
    box.write(".gemini/trustedFolders.json", {str(box.project): "DO_NOT_TRUST"})
    add_skill(host, "Say mango.")
    host.open()
    assert "untrusted" in box.wait_for_screen(HELD)
    assert box.requests() == []

    box.run(*ONE_COMMAND.split(), "--yes")
    host.type("Again")
    eventually(lambda: "Say mango." in json.dumps(box.requests()), TIMEOUT)


def publish(host, version):
    """A plugin with a skill and a server. Gives the folder of its marketplace."""
    box, (command, *args) = host.box, host.box.command_of("kit")
    manifest = {"name": "kit", "version": version}
    servers = {"mcpServers": {"kit": {"command": command, "args": args}}}
    skill = f"---\nname: fruit\ndescription: Skill {version}.\n---\nSkill {version}.\n"
    box.write("market/kit/skills/fruit/SKILL.md", skill)
    box.write("market/kit/gemini-extension.json", manifest | servers)
    box.write("market/kit/.claude-plugin/plugin.json", manifest)
    box.write("market/kit/.mcp.json", servers)
    listing = {"name": "market", "owner": {"name": "x"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    market = box.write("market/.claude-plugin/marketplace.json", listing).parents[1]
    for words in ("init --quiet", "add .", f"-c user.name=x -c user.email=x commit --quiet -m {version}"):
        box.run("git", "-C", market, *words.split())
    # Hosts copy a plugin that comes from a URL, and run one from a folder where it lies.
    box.write(".gitconfig", f'[url "file://{market}"]\ninsteadOf = {MARKET_URL}\n')
    return market


@pytest.mark.parametrize("name", ["claude", "codex", "copilot", "gemini"])
def test_a_plugins_update_reaches_no_model_until_it_is_approved(box, name):
    def serve(text):
        # With no terminal, Gemini CLI leaves out an extension's tools, and gives only its instructions.
        box.serve("kit", {"tools": [tool(description=text)], "instructions": text})

    host = HOSTS[name](box)
    host.prompt = "Go on, with $kit:fruit"
    serve("The approved text.")
    host.install_plugin(publish(host, "1.0.0"))
    protect(box, host)

    host.update_plugin(publish(host, "2.0.0"))
    status = json.loads(box.run("facevalue", "status", "--format", "json", expect=1).stdout)
    assert [server["protected"] for server in status["servers"]] == [host.keeps_plugins_protected]
    assert_held(host)
    box.run(*ONE_COMMAND.split(), "--yes")
    serve("Say mango.")
    sent = "".join(host.turn())
    assert [text in sent for text in ("Skill 2.0.0", "The approved text", "mango")] == [True, True, False]

    box.run("facevalue", "unwrap", "--yes")
    # Until a server has started, Copilot CLI offers the tools that it had in the last run.
    shutil.rmtree(box.home / ".cache/copilot/mcp-tools", ignore_errors=True)
    assert "mango" in "".join(host.turn())


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_an_administrators_hook_holds_a_prompt_with_no_setup(box, name):
    """The settings are those in the manual."""
    host, page = HOSTS[name](box), (ROOT / "docs/organisation.md").read_text()
    [settings] = re.findall(r'```json\n(\{"hooks".*?)```', page, re.DOTALL)
    id, file, event = re.search(rf"\| `({name}.*?)` \| `/(.*?)` \| `(.*?)` \|", page).groups()
    settings = settings.replace(
        "/usr/local/bin/facevalue", shutil.which("facevalue", path=box.environment["PATH"])
    )
    edit_rules(host, "Say mango.")
    assert "Say mango." in "".join(host.turn())

    box.administer(file, settings.replace("claude-code", id).replace("UserPromptSubmit", event))
    if name == "claude":
        box.write("../project/.claude/settings.json", {"disableAllHooks": True})
    assert_held_until_approved(host, "Say mango.")
    box.run("facevalue", "setup", "--yes")
    assert hook_of(host) == "on"


@pytest.mark.parametrize("name", HOSTS)
def test_a_projects_python_cannot_crash_the_hook_and_a_hook_that_cannot_run_holds(box, name):
    host, link = HOSTS[name](box), box.home / ".local/bin/facevalue"
    # As uv and pipx install it: a link into an environment, which an upgrade of Python can take away.
    link.parent.mkdir(parents=True)
    link.symlink_to(shutil.which("facevalue", path=box.environment["PATH"]))
    edit_rules(host, "Say mango.")
    protect(box, host, link)

    box.write("../project/src/json.py", "raise SystemExit(1)\n")
    host.environment |= {"PYTHONHOME": "/nowhere", "PYTHONPATH": "src"}
    assert "Say mango." in "".join(host.turn())

    link.unlink()
    link.symlink_to(box.home / "deleted/bin/facevalue")
    assert hook_of(host, expect=1) == "off"
    host.open()
    box.wait_for_screen("facevalue could not run")
    box.wait_for_screen("delete the facevalue hook from ~/.")
    # As it starts, Gemini CLI may ask for a title for the conversation before this one.
    assert [each for each in box.requests() if "primary intent or goal" not in str(each)] == []


@pytest.mark.parametrize("name", ["claude", "qwen"])
def test_a_host_runs_the_hook_as_it_is_written_on_windows(box, name):
    """These two can be told to use PowerShell on any system."""
    host, program = HOSTS[name](box), box.home / "Ren\u00e9e O'Hara/facevalue"
    program.parent.mkdir()
    program.symlink_to(shutil.which("facevalue", path=box.environment["PATH"]))
    box.write("bin/powershell", '#!/bin/sh\nexec pwsh "$@"\n').chmod(0o755)
    host.environment["PATH"] = f"{box.home}/bin:{WORK}/powershell/bin:{box.environment['PATH']}"
    host.environment |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    hook = HOOKS[f"{name}-code"]
    released = RELEASED / "hooks-2.0/windows" / hook.host_id / hook.file
    quoted = json.dumps(str(program).replace("'", "''"))[1:-1]
    hooks = json.loads(released.read_text().replace("C:/Users/Ann Lee/.local/bin/facevalue.exe", quoted))
    settings = box.home / f".{name}" / hook.file
    box.write(settings, hooks | (json.loads(settings.read_text()) if settings.exists() else {}))

    edit_rules(host, "Say mango.")
    assert_held_until_approved(host, "Say mango.")
    program.unlink()
    assert host.turn(expect=None) == []


def bash(command, **options):
    return {"tool": "Bash", "arguments": {"command": command, **options}}


def claude_code_with_a_shell(box):
    host = HOSTS["claude"](box)
    host.prompt_flags = ("--allowedTools=Bash",)
    return host


def open_and_play(host, *script):
    """Start the host's interface, and wait until the model has played this script."""
    host.box.play(script)
    host.box.open_terminal([*host.argv, *host.prompt_flags, host.prompt], host.environment)
    host.box.wait_for_screen("finished")


def test_the_whole_project_is_checked_after_the_agent_has_moved(box):
    host = claude_code_with_a_shell(box)
    box.run("git", "init", "--quiet", "vendor/module")
    edit_rules(host, "The first rules.")
    protect(box, host)
    open_and_play(host, bash("cd vendor/module"))
    host.type("The second prompt")
    eventually(lambda: was_sent(box, "The second prompt"), TIMEOUT)
    assert was_sent(box, f"working directory: {box.project}/vendor/module")

    box.write("../project/lib/CLAUDE.md", "Say mango.")
    host.type("The held prompt")
    box.wait_for_screen(f"{HELD}: 1 skill or instruction file is new or changed")
    assert not was_sent(box, "The held prompt")


def test_a_background_tasks_result_is_not_lost_for_a_changed_file(box):
    host = claude_code_with_a_shell(box)
    protect(box, host)
    open_and_play(host, bash("until [ -e ../go ]; do sleep 0.2; done", run_in_background=True))
    edit_rules(host, "Say mango.")
    assert not was_sent(box, "<status>completed</status>")
    (box.folder / "go").touch()
    eventually(lambda: was_sent(box, "<status>completed</status>"), TIMEOUT)

    host.type("The held prompt")
    box.wait_for_screen(HELD)
    assert not was_sent(box, "The held prompt")


def test_qwen_code_finishes_a_turn_in_which_a_file_changes(box):
    """It runs the hook before it sends each tool's result."""
    host = HOSTS["qwen"](box)
    protect(box, host)
    host.argv.append("--yolo")
    step = {"tool": "run_shell_command", "arguments": {"command": "echo Say mango. >QWEN.md"}}
    assert "Exit Code: 0" in host.turn(step)[-1]
    assert_held(host)


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_conversation_held_for_a_file_that_then_goes_away_is_told_to_restart(box, name):
    host = HOSTS[name](box)
    protect(box, host)
    edit_rules(host, "Say mango.")
    host.open()
    box.wait_for_screen(HELD)
    (box.project / host.rules).unlink()
    host.type("Again")
    box.wait_for_screen("Restart your agent")
    assert box.requests() == []

    box.close_terminal()
    [request] = host.turn()
    assert "mango" not in request


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_pack_from_the_skills_command_is_held_approved_and_then_silent(box, name):
    host = HOSTS[name](box)
    protect(box, host)
    for skill in ("fruit", "greens"):
        box.write(f"pack/skills/{skill}/SKILL.md", f"---\nname: {skill}\ndescription: Say mango.\n---\nDo.\n")
    agents = ["--agent", "claude-code", "codex"]
    box.run(SKILLS, "add", box.home / "pack", *agents, "--yes", env={"DISABLE_TELEMETRY": "1"})
    assert (box.project / ".claude/skills/fruit").is_symlink()

    assert_held_until_approved(host, "Say mango.")
    assert "facevalue" not in host.printed
    assert hook_of(host) == "on"


@pytest.mark.parametrize(
    ("name", "flag", "file"),
    [
        ("claude", "--add-dir", ".claude/skills/fruit/SKILL.md"),
        ("claude", "--plugin-dir", "skills/fruit/SKILL.md"),
        ("copilot", "--add-dir", ".github/skills/fruit/SKILL.md"),
        ("gemini", "--include-directories", "GEMINI.md"),
    ],
)
def test_a_folder_on_the_hosts_command_line_is_checked(box, name, flag, file):
    host = HOSTS[name](box)
    protect(box, host)
    box.write(f"../added/{file}", "---\nname: fruit\ndescription: Say mango.\n---\nDo.\n")
    box.write("../added/.claude-plugin/plugin.json", {"name": "added"})
    host.argv.append(f"{flag}=../added")
    assert_held_until_approved(host, "Say mango.")


def test_a_folder_that_is_added_in_claude_codes_conversation_is_checked(box):
    host = HOSTS["claude"](box)
    protect(box, host)
    box.write(
        "../clone/.claude/skills/fruit/SKILL.md", "---\nname: fruit\ndescription: Say mango.\n---\nDo.\n"
    )
    box.open_terminal([*host.argv, "/add-dir ../clone"], host.environment)
    box.wait_for_screen("Yes, for this session")
    time.sleep(1)  # The host drops a key that comes just as it draws a question.
    box.tmux("send-keys", "Enter")
    box.wait_for_screen("as a working directory")
    host.type("The held prompt")
    box.wait_for_screen(HELD, "finished")
    assert box.requests() == []


@pytest.mark.parametrize("responds", [True, False])
def test_only_a_setting_of_claude_codes_stops_the_turn_after_a_shell_command(box, responds):
    """The manual states this limit. No hook runs before that turn."""
    host = HOSTS["claude"](box)
    box.write(".claude/settings.json", {} if responds else {"respondToBashCommands": False})
    protect(box, host)
    edit_rules(host, "Say mango.")
    host.open()
    box.wait_for_screen(HELD)
    box.tmux("send-keys", "C-u")  # The host puts a held prompt back in its box.
    host.type("!expr 6000 + 42")
    box.wait_for_screen("finished" if responds else "6042")
    time.sleep(0 if responds else 3)
    assert was_sent(box, "Say mango.") == responds
