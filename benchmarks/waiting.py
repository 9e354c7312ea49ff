"""Where a person waits

Each figure is a ratio to a baseline in the same run. The hook is the command that `setup` wrote into the
host's settings, from launch to exit, for a user with 1,000 real skills and eight real servers' listings.
"""

import itertools
import json
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import common, proxy
from benchmarks.common import COMMAND, install, launch, medians, ratio_row

from support import ROOT, write_json
from support.servers import Scripted

RELEASE_1_2_0 = "26d6488"
# Each host's file of hooks, and its event before a prompt.
HOSTS = {
    "Claude Code": (".claude/settings.json", "UserPromptSubmit"),
    "Codex": (".codex/hooks.json", "UserPromptSubmit"),
    "Gemini CLI": (".gemini/settings.json", "BeforeAgent"),
}
# Many file systems keep times too coarsely for the hook to rely on one that is newer than this.
SETTLING_SECONDS = 2.5


class Laptop:
    """A home with three hosts, which all load the same skills, and one repository."""

    def __init__(self):
        self.home = Path.home()
        self.repository = self.home / "repository"
        self._numbers = itertools.count()
        launch("git", "init", "--quiet", self.repository)
        common.write_skills(self.home / ".claude/skills", 1000)
        for folder in (".agents", ".codex", ".gemini"):
            (self.home / folder).mkdir()
        (self.home / ".agents/skills").symlink_to(self.home / ".claude/skills")
        # The eight largest of the first hundred.
        listings = sorted((row["result"]["tools"] for row in common.rows_in("listings")[:100]), key=len)[-8:]
        self._servers = [Scripted(tools=tools).argv for tools in listings]

    def facevalue(self, *arguments, codes=(0,)):
        launch(COMMAND, *arguments, cwd=self.repository, codes=codes)

    def set_up_afresh(self):
        """Forget all that facevalue stored, give the hosts plain configs, and run `setup`."""
        for folder in (".cache", ".config", ".local"):
            shutil.rmtree(self.home / folder, ignore_errors=True)
        for hooks, _ in HOSTS.values():
            (self.home / hooks).unlink(missing_ok=True)
        entries = [
            (f"server{number}", {"command": argv[0], "args": argv[1:]})
            for number, argv in enumerate(self._servers)
        ]
        write_json(self.home / ".claude.json", {"mcpServers": dict(entries[:4])})
        write_json(self.home / ".gemini/settings.json", {"mcpServers": dict(entries[4:6])})
        with open(self.home / ".codex/config.toml", "w") as toml:
            for name, entry in entries[6:]:
                toml.write(f"[mcp_servers.{name}]\n")
                toml.writelines(f"{key} = {json.dumps(value)}\n" for key, value in entry.items())
        # It exits 1 until a person has let Codex run the hook. Each prompt shows that nothing else waits.
        self.facevalue("setup", "--yes", codes=(0, 1))

    def hook(self, host="Claude Code"):
        """A function that sends one prompt through this host's hook, and checks that it was not held."""
        hooks, event = HOSTS[host]
        command = json.loads((self.home / hooks).read_text())["hooks"][event][0]["hooks"][0]["command"]
        prompt = {"hook_event_name": event, "session_id": "s", "cwd": str(self.repository), "prompt": "Hi."}

        def send():
            said = launch("sh", "-c", command, stdin=json.dumps(prompt).encode(), cwd=self.repository)
            assert said.strip() in (b"", b"{}"), said

        return send

    def edit(self):
        (self.repository / "CLAUDE.md").write_text(f"Edit {next(self._numbers)}.")

    def trust_a_new_file(self):
        path = self.repository / f".claude/rules/{next(self._numbers)}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"The rule in {path.name}.")
        self.facevalue("trust", path)

    def add_files(self, count):
        for number in range(0, count, 10):
            folder = self.repository / f"part{number // 1000}" / str(number)
            folder.mkdir(parents=True)
            for index in range(10):
                (folder / f"{index}.c").touch()


def bare_interpreter():
    launch(sys.executable, "-c", "")


def slowest_first_prompt(laptop):
    """A prompt can be the first only once, so each host has its own `setup`, and one sample after it."""
    times = []
    for host in HOSTS:
        laptop.set_up_afresh()
        times += medians(laptop.hook(host), rounds=1)
    for host in HOSTS:
        times += medians(laptop.hook(host), rounds=3, before=laptop.trust_a_new_file)
    return max(times), *medians(bare_interpreter, rounds=21)


def with_nothing_changed(hook):
    time.sleep(SETTLING_SECONDS)
    hook()
    return medians(hook, bare_interpreter, rounds=15)


def hook_rows():
    laptop = Laptop()
    first_prompt = slowest_first_prompt(laptop)
    laptop.edit()
    laptop.facevalue("trust", laptop.repository)
    hook = laptop.hook()
    yield ratio_row(
        "The hook with 1,000 skills, nothing changed / a bare interpreter",
        *with_nothing_changed(hook),
        limit=15,
    )
    after_an_edit = medians(hook, bare_interpreter, rounds=9, before=laptop.edit)
    yield ratio_row("The same, after one file is edited", *after_an_edit, limit=30)
    yield ratio_row("The first prompt in any host after `setup` or `trust`", *first_prompt, limit=45)
    laptop.add_files(200_000)
    yield ratio_row("The hook among 200,000 files, nothing changed", *with_nothing_changed(hook), limit=30)


def command_of_1_2_0():
    """Build that release from Git's history, into an environment of its own."""
    archive = Path("facevalue-1.2.0.tar.gz").absolute()
    environment = Path("facevalue-1.2.0").absolute()
    install("git", "-C", ROOT, "archive", "--prefix=facevalue/", f"--output={archive}", RELEASE_1_2_0)
    install(sys.executable, "-m", "venv", environment)
    # The first scan writes the bytecode that it needs, and the median leaves that scan out.
    install(environment / "bin/python", "-m", "pip", "install", "--no-compile", archive)
    return environment / "bin/facevalue"


def scan_in_a_new_home(command):
    home = tempfile.mkdtemp(dir=".")
    launch(command, "scan", "--instructions", "skills", env=os.environ | {"HOME": os.path.abspath(home)})


def scan_rows():
    common.write_skills("skills", len(common.real_skills()))
    old = command_of_1_2_0()
    times = medians(partial(scan_in_a_new_home, COMMAND), partial(scan_in_a_new_home, old), rounds=5)
    yield ratio_row(
        "`scan --instructions` on real skills, with nothing remembered / 1.2.0", *times, limit=0.5
    )


def call_rows():
    name = "A call to a real SDK server through `--as-approved` / the same call direct"
    yield ratio_row(name, *proxy.call_against_direct(proxy.as_approved()), limit=1.2, unit="µs")


def rows():
    for title, measure in (("The hook", hook_rows), ("The scan", scan_rows), ("The call", call_rows)):
        try:
            yield from measure()
        except common.Skipped as reason:
            yield [f"{title} is skipped: {reason}", "", "", "", "", ""]


def run():
    common.table(common.RATIO_HEADER, rows())
