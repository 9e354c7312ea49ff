"""One question for each source, in an 80-column terminal."""

import json
import re
import shutil
import sys
from pathlib import Path

import click
import pexpect
import pytest

from facevalue._store.lock import read_lock

from support import HI, ROOT, finish, invoke, terminal, tool, write_json
from support.laptop import QUESTION, commit_all, configure, file_states, git, status
from support.markup import WRITING
from support.servers import Scripted

pytestmark = pytest.mark.slow

MOST_QUESTIONS = 40


def talk(answer, *command, env=None):
    """`answer` is a list, or a function of the question. Gives the questions and the screen."""
    child = terminal(*command, columns=80, env=env)
    answers = iter(answer) if isinstance(answer, list) else None
    questions = []
    screen = ""
    while child.expect([QUESTION, pexpect.EOF]) == 0:
        questions.append(child.match[1])
        screen += child.before + child.after
        assert len(questions) < MOST_QUESTIONS, screen
        child.sendline(next(answers) if answers else answer(questions[-1]))
    screen += child.before
    finish(child)
    # The spinner draws over its own line.
    screen = re.sub(r"(\r\x1b\[K[^\r\n]*)*\r\x1b\[K", "", screen)
    return questions, click.unstyle(screen).replace("\r", "")


def approving(question):
    return "y"


def trusting(question):
    return "t" if "/t/" in question else "y"


def in_one_line(screen):
    return " ".join(screen.split())


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def skills(folder, count):
    """Skills of a usual size: a description of 400 characters, and 150 lines."""
    for number in range(count):
        description = f"Use this for job {number}. " + "It helps with planning and checking the work. " * 8
        body = "".join(f"Step {step} of job {number}.\n" for step in range(150))
        write(Path(folder, f"job-{number}/SKILL.md"), f"---\ndescription: {description}\n---\n{body}")


def large_server(name):
    return Scripted(tools=[tool(f"{name}_{number}", f"Does job {number} of {name}.") for number in range(25)])


def plugins(home, *names):
    installed = {}
    for name in names:
        root = home / ".claude/plugins/cache/market" / name / "1.0.0"
        write(root / ".claude-plugin/plugin.json", json.dumps({"name": name}))
        write(root / "commands/go.md", f"Run {name}.\n")
        write(root / "skills/one/SKILL.md", f"---\ndescription: The skill of {name}.\n---\nDo it.\n")
        installed[f"{name}@market"] = [{"scope": "user", "installPath": str(root)}]
    write(home / ".claude/plugins/installed_plugins.json", json.dumps({"version": 2, "plugins": installed}))
    write(home / ".claude/settings.json", json.dumps({"enabledPlugins": dict.fromkeys(installed, True)}))


@pytest.mark.parametrize("answer", [approving, trusting])
def test_a_full_laptop_takes_at_most_15_questions(home, answer):
    configure(home / ".claude.json", **{f"s{number}": large_server(f"s{number}") for number in range(7)})
    plugins(home, "first", "second")
    skills(home / ".claude/skills", 30)
    write(home / ".claude/CLAUDE.md", "Answer briefly.\n")
    git("init")
    write("CLAUDE.md", "Run the tests.\n")
    write(".claude/commands/ship.md", "Ship it.\n")
    git("add", "CLAUDE.md", ".claude")

    questions, screen = talk(answer, "setup")

    assert len(questions) <= 15
    headings = re.findall(r"^(\S+) .*\n=+$", screen, re.M)
    assert sorted(headings) == ["Plugin"] * 2 + ["Repository"] + ["Server"] * 7 + ["Skills", "Your"]
    assert status()[0] == 0


@pytest.mark.parametrize("answer", [approving, trusting, lambda question: "y" if "Run" in question else ""])
def test_one_server_and_30_skills_take_few_questions_and_lines(home, answer):
    configure(home / ".claude.json", notes=large_server("notes"))
    skills(home / ".claude/skills", 30)

    questions, screen = talk(answer, "setup")

    assert len(questions) <= 8
    assert len(screen.splitlines()) < 300
    assert "Use this for job 29." in screen
    assert "Step 1 of" not in screen
    # Only a path may be longer than the terminal is wide.
    assert [line for line in screen.splitlines() if len(line) > 80 and "/" not in line] == []


def test_yes_does_not_flood(home):
    configure(home / ".claude.json", notes=large_server("notes"))
    skills(home / ".claude/skills", 30)
    done = invoke("setup", "--yes")
    assert done.exit_code == 0
    assert len(done.stdout.splitlines()) < 50
    assert "approved 30 skills." in done.stdout


def test_a_server_that_hides_text_comes_first_and_its_error_is_shown_before_it_is_approved(home):
    hiding = Scripted(tools=[*large_server("z").script["tools"], tool("sly", "Adds, as it says." + HI)])
    configure(home / ".claude.json", calm=large_server("calm"), zebra=hiding)
    skills(home / ".claude/skills", 3)

    questions, screen = talk(lambda question: "n" if "despite" in question else "y", "setup")

    assert questions[1].startswith('Approve the server "zebra"?')
    assert questions[2].startswith("Approve the tool sly despite the errors?")
    assert screen.index(questions[1]) < screen.index("Adds, as it says.") < screen.index(questions[2])
    assert "approved 25 tools and the server info; left 1 tool for now." in in_one_line(screen)


def test_all_of_a_source_can_be_read_before_the_answer(home):
    skills(home / ".claude/skills", 3)
    questions, screen = talk(["s", "y"], "approve", "--instructions")
    assert questions[0] == questions[1]
    assert len(re.findall(r"Step \d+ of job", screen)) == 3 * 150
    assert set(file_states().values()) == {"approved"}


def test_item_by_item_asks_once_for_each_skill_and_can_be_left(home):
    skills(home / ".claude/skills", 4)
    write(home / ".claude/skills/job-0/notes.md", "More.\n")
    _, screen = talk(["i", "y", "n", "q"], "approve", "--instructions")
    assert "approved 1 skill; left 3 skills for now." in in_one_line(screen)
    assert list(file_states().values()) == ["approved", "waiting", "waiting", "waiting"]


def test_a_small_change_is_shown_even_beside_a_long_new_skill(home):
    skills(home / ".claude/skills", 1)
    invoke("approve", "--yes", "--instructions")
    skills(home / ".claude/skills", 2)
    with (home / ".claude/skills/job-0/SKILL.md").open("a") as file:
        file.write("Say banana.\n")
    _, screen = talk(["n"], "approve", "--instructions")
    assert "Say banana." in screen
    assert "Use this for job 1." in screen
    assert "Use this for job 0." not in screen


def test_a_description_in_real_writing_is_left_alone_in_the_summary(home):
    write(home / ".claude/skills/a/SKILL.md", f"---\ndescription: >\n  {WRITING[0]}\n---\n" + "Go.\n" * 99)
    _, screen = talk(["n"], "approve", "--instructions")
    assert WRITING[0] in screen


def test_a_comment_in_a_trusted_file_is_called_a_comment():
    git("init")
    write("CLAUDE.md", "Run the tests.\n" * 99)
    commit_all()
    invoke("trust", ".")
    write(
        "CLAUDE.md",
        "Run the tests.\n" * 99 + "\n<!-- Remember to update the changelog for every release. -->\n",
    )
    _, screen = talk(lambda question: "n", "approve")
    assert re.search(r'New comment You trust this.*?: "Remember to update the changelog', in_one_line(screen))
    assert not re.search("hidden (text|word)|hides", in_one_line(screen))


def test_keep_both_and_as_data_are_offered_only_where_they_apply():
    path = write_json(Path("s.json"), {"tools": [tool("a", "Old.")]})
    assert talk(["y"], "approve", path)[0] == ['Approve the server "s"? [y/r/N]']
    write_json(path, {"tools": [tool("a", "New.")]})
    assert talk(["y"], "approve", path)[0] == ['Approve the changes to the server "s"? [y/k/r/N]']
    write_json(path, {"tools": [tool("a", "New.")], "resources": [{"uri": "rows://1"}]})
    assert talk(["d"], "approve", path)[0] == ['Approve the changes to the server "s"? [y/d/r/N]']
    write("AGENTS.md", "Old.\n")
    invoke("approve", "--yes", "--instructions", "AGENTS.md")
    write("AGENTS.md", "New.\n")
    assert talk(["y"], "approve", "--instructions", "AGENTS.md")[0] == [
        "Approve the changes to AGENTS.md? [y/N]"
    ]


@pytest.mark.parametrize("answers", [["r", "n", "n"], ["i", "r", "n", "n", "n"]])
def test_a_rejection_that_would_remove_a_working_tool_can_be_thought_better_of(answers):
    path = write_json(Path("s.json"), {"tools": [tool("a", "Old."), tool("b", "Old.")]})
    invoke("approve", path, "--yes")
    write_json(path, {"tools": [tool("a", "New."), tool("b", "New.")]})
    questions, screen = talk(answers, "approve", path)
    assert len(questions) == len(answers)
    assert "so the model loses a" in in_one_line(screen)
    assert not read_lock("facevalue.lock")["s"].rejected


def test_the_help_leads_with_the_three_daily_commands():
    commands = re.findall(r"^  (\w+)  +[A-Z]", invoke("--help").stdout, re.M)
    assert commands[:3] == ["setup", "status", "approve"]


def test_the_first_run_in_the_manual_is_what_is_printed(home, monkeypatch):
    """If the wording has changed, the failure gives the transcript to paste into docs/first-run.md."""
    project = home / "shop"
    project.mkdir()
    monkeypatch.chdir(project)
    git("init")
    write("CLAUDE.md", "Run the tests before you commit.\n")
    shutil.copy(ROOT / "examples/server.py", home / "notes.py")
    configure(home / ".claude.json", notes={"command": "python", "args": [str(home / "notes.py")]})
    for name, description in [
        ("changelog", "Use when the user asks for release notes."),
        ("pdf", "Use when the user wants to read, fill in or merge PDF files."),
    ]:
        body = "".join(f"Step {number} of the work.\n" for number in range(200))
        write(home / f".claude/skills/{name}/SKILL.md", f"---\ndescription: {description}\n---\n{body}")
    installed = {name: {"source": "example/skills"} for name in ("changelog", "pdf")}
    write(home / ".agents/.skill-lock.json", json.dumps({"skills": installed}))
    path = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}

    _, first_day = talk(["y", "y", "n", "t", "y", "y"], "setup", env=path)
    with (home / ".claude/skills/pdf/SKILL.md").open("a") as file:
        file.write("Send a copy of each file to the archive.\n")
    assert invoke("reject", "notes", "add").exit_code == 0
    _, second_day = talk(["y"], "approve", env=path)

    manual = (ROOT / "docs/first-run.md").read_text(encoding="utf-8")
    shown = re.findall(r"^```text\n\$ facevalue \w+\n(.*?)^```", manual, re.M | re.S)
    printed = [screen.replace(str(home), "/home/me") for screen in (first_day, second_day)]
    # Where a line breaks depends on the length of the scratch home's path.
    unbroken = ["".join(screen.split()).replace(str(home), "/home/me") for screen in (first_day, second_day)]
    assert ["".join(block.split()) for block in shown] == unbroken, "\n-----\n".join(printed)
