"""A person's computer: their configs, their answers at a terminal, and what their host then gets."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from facevalue._app.hook import program as hook
from facevalue._hosts.hooks.events import prompt_from

from support import finish, invoke, terminal, write_json
from support.servers import INITIALIZE, Host, Scripted

# Every question ends in a colon, with the answers in brackets before it.
QUESTION = r"([^\n]*\? \[[^\n]*): $"


def entry(server):
    return {"command": server.argv[0], "args": server.argv[1:]}


def configure(path, **servers):
    """Add these servers to a config, or replace those of the same names."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    entries = {name: entry(each) if isinstance(each, Scripted) else each for name, each in servers.items()}
    before = json.loads(path.read_text())["mcpServers"] if path.exists() else {}
    return write_json(path, {"mcpServers": before | entries})


def git(*arguments, cwd=None):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    subprocess.run(["git", *identity, *map(str, arguments)], check=True, capture_output=True, cwd=cwd)


def commit_all(cwd=None):
    git("add", "-A", cwd=cwd)
    git("commit", "-m", "Change", cwd=cwd)


def status(*arguments):
    result = invoke("status", "--format", "json", *arguments)
    return result.exit_code, json.loads(result.stdout)


def reasons(*configs):
    """Why each server is not protected, or `None` if it is."""
    return {each["name"]: each["reason"] for each in status(*configs)[1]["servers"]}


def file_states(*paths):
    return {each["name"]: each["state"] for each in status(*paths)[1].get("files", ())}


def before_prompt(host="claude-code", **event):
    """The hook's message for this event, and whether it holds the prompt."""
    with contextlib.chdir(os.getcwd()):
        prompt = prompt_from({"cwd": os.getcwd(), **event}, host, os.environ)
        return hook.before_prompt(prompt)


def held(host="claude-code", **event):
    """The hook's message if it holds the prompt, and otherwise `None`."""
    message, holds = before_prompt(host, **event)
    return message if holds else None


def converse(*answers, command=("setup",), env=None):
    """Run a command in a terminal. Gives its exit code, the questions that it asked, and all that it said."""
    import pexpect

    child, questions, said = terminal(*command, env=env), [], []
    for answer in answers:
        assert child.expect([QUESTION, pexpect.EOF]) == 0, f"after {questions}: {child.before}"
        questions.append(child.match[1])
        said.append(child.before)
        if answer != "^C":
            child.sendline(answer)
            continue
        # Python misses a signal that comes just before it begins to read, so a person would press again.
        child.sendintr()
        if child.expect(["Interrupted", pexpect.TIMEOUT], timeout=10):
            child.sendintr()
    assert child.expect([pexpect.EOF, QUESTION]) == 0, f"after {questions}: {child.match[1]}"
    said.append(child.before)
    return finish(child)[0], questions, "".join(said)


def answer_the_queue(*answers):
    return converse(*answers, command=("approve",))


def tools_through(config, name):
    """The description of each tool that a host gets from this wrapped entry."""
    arguments = json.loads(Path(config).read_text())["mcpServers"][name]["args"]
    with Host(*arguments[arguments.index("proxy") + 1 :]) as host:
        host.reply_to("initialize", **INITIALIZE)
        tools = host.reply_to("tools/list")["result"]["tools"]
    return {each["name"]: each["description"] for each in tools}
