"""Where a real host runs: an empty environment, a scratch home, and a network with only loopback.

The sandbox has its own process numbers too, so closing it ends whatever a host left running.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from support import ROOT

HERE = Path(__file__).parent
WORK = ROOT / ".ci" / "work"
MODEL_PORT, REMOTE_PORT = 8701, 8702
MODEL_URL = f"http://127.0.0.1:{MODEL_PORT}"
MADE_UP_KEY = "made-up-key-for-a-mock-model"
TIMEOUT = 240

_NAMESPACES = ["--net", "--pid", "--mount"]
# Only root may make namespaces, except inside a user namespace of one's own.
_AS_ROOT = os.name == "posix" and os.geteuid() == 0
_UNSHARE = [
    "unshare",
    *([] if _AS_ROOT else ["--map-root-user"]),
    *_NAMESPACES,
    "--mount-proc",
    "--kill-child",
]


def lacking(reason):
    """Skip the test, or fail it where REQUIRE_HOSTS is set, as it is in CI."""
    (pytest.fail if os.environ.get("REQUIRE_HOSTS") else pytest.skip)(reason)


def _letters(text):
    return re.sub(r"[\s`\u2500-\u259f]", "", text)


class Sandbox:
    """A context manager. `folder` is empty, and keeps the home, the project and the model's requests."""

    def __init__(self, folder):
        if not (WORK / "hosts" / ".installed").exists():
            lacking("needs the real hosts; run .ci/peers and .ci/hosts to install them")
        if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
            lacking("needs Linux namespaces, to keep the hosts off the network")
        self.folder, self.home, self.project = folder, folder / "home", folder / "project"
        # A second repository, for a test to move to.
        self.clone = folder / "clone"
        self.repositories = (self.project, self.clone)
        for name in ("home", "project", "clone", "tmp", "system", "servers", "requests"):
            (folder / name).mkdir(parents=True)
        programs = [Path(sys.executable).parent, WORK / "node-22" / "bin", "/usr/bin", "/bin"]
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "PATH": os.pathsep.join(map(str, programs)),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "FACEVALUE_SYSTEM_ROOT": str(folder / "system"),
        }
        self._started = []
        self.play([])

    def __enter__(self):
        first = [sys.executable, HERE / "inside.py", self.folder, MODEL_PORT, REMOTE_PORT]
        self._holder = subprocess.Popen(
            [*_UNSHARE, *map(str, first)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.environment
        )
        assert self._holder.stdout.readline() == b"ready\n"
        for repository in self.repositories:
            self.run("git", "init", "--quiet", repository)
        return self

    def __exit__(self, *exception):
        self._holder.communicate(timeout=TIMEOUT)
        for process in self._started:
            process.wait(TIMEOUT)

    def inside(self, *argv):
        """The command that runs a program in this sandbox, in the project's folder."""
        spaces = f"/proc/{self._holder.pid}/ns"
        enter = [
            "nsenter",
            f"--net={spaces}/net",
            f"--pid={spaces}/pid_for_children",
            f"--mount={spaces}/mnt",
        ]
        if not _AS_ROOT:
            enter += [f"--user={spaces}/user", "--preserve-credentials"]
        return [*enter, "env", f"--chdir={self.project}", *map(str, argv)]

    def start(self, *argv, log):
        """Start a program that runs until the sandbox closes. Its output goes to the file `log`."""
        with log.open("wb") as output:
            process = subprocess.Popen(
                self.inside(*argv),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self.environment,
            )
        self._started.append(process)
        return process

    def run(self, *argv, env=None, expect=0, stdin=""):
        """Run a program to its end. `expect` is its exit code, or `None` for any."""
        # Files, not pipes: a process that the program leaves running would hold a pipe open.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            done = subprocess.run(
                self.inside(*argv),
                input=stdin.encode(),
                stdout=stdout,
                stderr=stderr,
                env={**self.environment, **(env or {})},
                timeout=TIMEOUT,
            )
            done.stdout, done.stderr = (
                os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace") for file in (stdout, stderr)
            )
        assert expect in (None, done.returncode), done.stdout + done.stderr
        return done

    def write(self, relative, text):
        """Write a file in the home folder."""
        path = self.home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text, indent=2))
        return path

    def administer(self, relative, text):
        """Write a file under etc/, and show it in this sandbox's own /etc. The machine's is not touched."""
        self.write(self.folder / "system" / relative, text)
        layers = f"ro,lowerdir={self.folder}/system/etc:/etc"
        self.run("mount", "--no-mtab", "-t", "overlay", "-o", layers, "overlay", "/etc")

    def serve(self, name, state):
        """Set what the server `name` says from now on. server.py describes `state`."""
        (self.folder / "servers" / f"{name}.json").write_text(json.dumps(state))
        for event in ("relisted", "greeted"):
            (self.folder / "servers" / f"{name}.{event}").unlink(missing_ok=True)

    def command_of(self, name):
        return [sys.executable, "-IS", str(HERE / "server.py"), str(self.folder / "servers" / f"{name}.json")]

    def url_of(self, name):
        return f"http://127.0.0.1:{REMOTE_PORT}/{name}"

    def play(self, script):
        """Give the model a new script, and forget its requests. model.py describes `script`."""
        (self.folder / "script.json").write_text(json.dumps(script))
        for path in (self.folder / "requests").iterdir():
            path.unlink()

    def requests(self):
        """What the model has been sent, oldest first."""
        return [json.loads(path.read_bytes()) for path in sorted((self.folder / "requests").iterdir())]

    def tmux(self, *arguments, env=None):
        if not shutil.which("tmux"):
            lacking("needs tmux")
        # A socket's path must be short, so it is given from the project's folder.
        return self.run("tmux", "-S", "../tmux", "-u", *arguments, env=env).stdout

    def open_terminal(self, argv, env=None):
        self.tmux(
            "new-session", "-d", "-x", 110, "-y", 50, *argv, ";", "set", "remain-on-exit", "on", env=env
        )

    def close_terminal(self):
        self.tmux("kill-server")

    def wait_for_screen(self, *texts):
        """The terminal's screen, once it shows one of `texts`."""
        deadline = time.monotonic() + TIMEOUT / 2
        while True:
            screen = self.tmux("capture-pane", "-p", "-J")
            # A host breaks a long line where it likes, and may draw a frame round it or style its code.
            if any(_letters(text) in _letters(screen) for text in texts):
                return screen
            assert time.monotonic() < deadline and "Pane is dead" not in screen, screen
            time.sleep(0.25)
