"""How a config starts `facevalue proxy`: the words that we write, and recognising them again."""

import contextlib
import filecmp
import os
import re
import sys
import sysconfig
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from facevalue._base.errors import FacevalueError
from facevalue._hosts.known.host import EntryProblem
from facevalue._hosts.machine import Machine, repository_of
from facevalue._hosts.reading.discovery import origin_of
from facevalue._policy import options
from facevalue._policy.options import FLAGS, BadFlags, ProxyFlags
from facevalue._protocol.endpoint import Local
from facevalue._store import git
from facevalue._store.shell import find_program

# These change how Python starts, so the proxy would obey them before any of our code ran.
STEER_PYTHON = frozenset(
    f"PYTHON{name}"
    for name in ("HOME", "PATH", "PLATLIBDIR", "USERBASE", "NOUSERSITE", "EXECUTABLE", "INSPECT")
)
# These would move the folder in which the proxy leaves what waits for review.
STEER_PROXY = frozenset(["HOME", "USERPROFILE", "LOCALAPPDATA"])


def launcher(*, isolated: bool = False) -> list[str]:
    """This installation of facevalue, by a path that works with no PATH and from any folder.

    An `isolated` one ignores the variables that steer Python, and still passes them to its server.
    """
    script = Path(sysconfig.get_path("scripts"), "facevalue.exe" if os.name == "nt" else "facevalue")
    if script.is_file() and not isolated:
        return [str(_lasting(script))]
    # Without -P, a folder named facevalue in the project would be run instead.
    return [sys.executable, *(["-E"] if isolated else []), "-P", "-m", "facevalue"]


def _lasting(script: Path) -> Path:
    """The link or copy of our script that pipx, uv or Homebrew keeps when it moves the environment."""
    folders = (*os.get_exec_path(), os.path.dirname(sys.argv[0]), os.path.expanduser("~/.local/bin"))
    for file in (Path(folder, script.name) for folder in folders if os.path.isabs(folder)):
        with contextlib.suppress(OSError):
            if not file.is_relative_to(sys.prefix) and file != script and filecmp.cmp(file, script, False):
                return file
    return script


def is_projects_own(command: Local, project: Path | None) -> bool:
    """Whether these words, which end in our name, would start a program that a checkout supplies."""
    program, *rest = command.argv
    cwd, path = Path(command.cwd or "."), dict(command.env).get("PATH")
    if is_bare(program) and path is not None and not all(map(os.path.isabs, path.split(os.pathsep))):
        return True
    file = Path(os.path.abspath(_program_of(command) or program))
    if os.path.realpath(file.parent) != os.path.realpath(sysconfig.get_path("scripts")):
        top = project and (repository_of(project) or project)
        is_inside = top and not Machine.current().home.is_relative_to(top) and file.is_relative_to(top)
        if (is_inside and _program_of(command)) or not (is_bare(program) or os.path.isabs(program)):
            return True
    if rest[-2:-1] == ["-m"]:
        # Without one of these flags, Python looks in the working folder first.
        return not {"-P", "-I"} & set(rest) and any(
            map(os.path.exists, (cwd / "facevalue", cwd / "facevalue.py"))
        )
    words = [part for word in rest for part in (word.split("=", 1) if word.startswith("--") else [word])]
    sources = (word for flag, word in pairwise(words) if flag in ("--from", "--spec"))
    is_script = bool(rest) and (not is_bare(rest[-1]) or not re.search(r"(?i)(uvx?|pipx)(\.exe)?$", program))
    return is_script or not all(re.fullmatch(r"facevalue([=<>~@][\w.=<>,*]*)?", each) for each in sources)


def predates_policies(command: Local) -> bool:
    """Whether these words are known to start release 1.0 or 1.1, which read no organisation's policy."""
    if any(re.search(r"facevalue(?:(?:@|==|~=|<=)1\.[01]\b|<1\.2\b)", word) for word in command.argv):
        return True
    program = Path(_program_of(command) or os.devnull)
    if len(command.argv) > 1 and command.argv[-2] != "-m":
        return False  # uvx or pipx chooses the release.
    # A link to the script leads into its environment, and a link to Python out of it.
    environment = (program if len(command.argv) > 1 else program.resolve()).parent.parent
    patterns = (f"{lib}/site-packages/facevalue-1.[01].*" for lib in ("lib/python*", "Lib"))
    return environment != Path(sys.prefix).resolve() and any(any(environment.glob(each)) for each in patterns)


def is_bare(program: str) -> bool:
    """Whether a program is named with no folder, to be found on PATH."""
    return not any(separator in program for separator in "/\\")


def can_start(command: Local) -> bool:
    """Whether the program exists, and so does the Python that it names if it is a script."""
    try:
        if not (program := _program_of(command)):
            return False
        with open(program, "rb") as file:
            first = file.readline(4096).split()
        return not first or not first[0].startswith(b"#!/") or os.path.exists(first[0][2:])
    except (OSError, ValueError):
        return False


def _program_of(command: Local) -> str | None:
    return find_program(command.argv[0], {**os.environ, **dict(command.env)}, command.cwd)


def repository_for(config: Path) -> Path | None:
    """The repository of a project's config. A user's own has none: it applies outside that repository too."""
    origin = origin_of(config, Machine.current())
    return None if origin and not origin.project else repository_of(Path(os.path.abspath(config)).parent)


def is_tracked(config: Path) -> bool:
    """Whether this is a project's config that Git tracks, so that other people run what it says."""
    return repository_for(config) is not None and git.tracks(config)


_PROGRAM = re.compile(r"(?i)(?:^|[/\\])facevalue(?:\.exe|@[\w.]+)?$")
# Only these start our own proxy here. Behind `docker` or `ssh`, the command after `--` runs elsewhere.
_LAUNCHER = re.compile(r"(?i)(?:^|[/\\])(?:pythonw?[\d.]*|pypy[\d.]*|py|uvx?|pipx)(?:\.exe)?$")


@dataclass(frozen=True, repr=False)
class ProxyLine:
    """A command that starts the proxy."""

    argv: tuple[str, ...]
    # The words before "proxy".
    launcher: tuple[str, ...]
    flags: ProxyFlags

    def through_options(self) -> tuple[int, list[str]]:
        """How many words reach to the last flag that `Options` stands for, and the other flags among them."""
        first = len(self.launcher) + 1
        taken = {
            first + at for given in self.flags.given if FLAGS[given.flag].is_option for at in given.words
        }
        end = max(taken, default=first - 1) + 1
        return end, [self.argv[index] for index in range(first, end) if index not in taken]


def proxy_line(argv: tuple[str, ...]) -> ProxyLine | None:
    """`None` if this command is not our proxy. Raises `EntryProblem` if the proxy would refuse it."""
    last = min(len(argv) - 1, 12 if _LAUNCHER.search(argv[0]) else 1)
    count = next((i + 1 for i in range(last) if _PROGRAM.search(argv[i]) and argv[i + 1] == "proxy"), None)
    if count is None or _runs_something_else(argv[1:count]):
        return None
    try:
        return ProxyLine(argv, argv[:count], options.parse(argv[count + 1 :]))
    except BadFlags as error:
        raise would_not_start(error) from None


def _runs_something_else(words: tuple[str, ...]) -> bool:
    """Whether a launcher would run one of these words, and hand it "facevalue proxy" as mere arguments."""
    for before, word in pairwise(("", *words[:-1])):
        is_a_value = before.startswith("--") or before == "-p"
        if word.startswith("-c") or not (
            word.startswith("-") or is_a_value or word in ("run", "tool", "python")
        ):
            return True
    return False


def would_not_start(error: FacevalueError) -> EntryProblem:
    """The proxy's own error, as the problem of its entry."""
    return EntryProblem(f"its facevalue proxy would not start: {str(error).rstrip('.')}", "correct the entry")
