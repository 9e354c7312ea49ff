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
from facevalue._base.reveal import Escaped
from facevalue._hosts.known.host import EntryProblem
from facevalue._hosts.machine import Machine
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

_OUR_PACKAGE = re.compile(r"(?i)mcp[-_.]facevalue(?:\[\w+\])?(?:@latest|[=<>~@]=?\d[\w.=<>,*]*)?")
_PACKAGE_RUNNER = re.compile(r"(?i)(?:uvx?|pipx)(?:\.exe)?$")


def launcher(*, isolated: bool = False) -> list[str]:
    """This installation of facevalue, by a path that works with no PATH and from any folder.

    An `isolated` one ignores the variables that steer Python, and still passes them to its server.
    """
    script = Path(sysconfig.get_path("scripts"), "facevalue")
    if os.name == "nt":
        script = script.with_suffix(".exe")
    # Without -P, a folder named facevalue in the project would be run instead.
    if isolated:
        return [sys.executable, "-E", "-P", "-m", "facevalue"]
    if script.is_file():
        return [str(_lasting(script))]
    return [sys.executable, "-P", "-m", "facevalue"]


def _lasting(script: Path) -> Path:
    """The link or copy of our script that pipx, uv or Homebrew keeps when it moves the environment."""
    folders = (*os.get_exec_path(), os.path.dirname(sys.argv[0]), os.path.expanduser("~/.local/bin"))
    for folder in filter(os.path.isabs, folders):
        file = Path(folder, script.name)
        if file == script or file.is_relative_to(sys.prefix):
            continue
        with contextlib.suppress(OSError):
            if filecmp.cmp(file, script, shallow=False):
                return file
    return script


def not_ours(command: Local, project: Path | None) -> Escaped | None:
    """Why these words, which end in our name, would start another program than an installed facevalue."""
    if _is_projects_own(command, project):
        return Escaped("its facevalue is the project's own, and not an installed one")
    if not all(_OUR_PACKAGE.fullmatch(package) for package in _packages_fetched(command.argv)):
        return Escaped("it fetches another package than mcp-facevalue, which is ours")
    return None


def _is_projects_own(command: Local, project: Path | None) -> bool:
    """Whether a checkout could supply the program."""
    program, *rest = command.argv
    path = dict(command.env).get("PATH")
    has_relative_folder = path is not None and not all(map(os.path.isabs, path.split(os.pathsep)))
    if is_bare(program) and has_relative_folder:
        return True
    if _lies_in_project(command, project):
        return True
    if not rest:
        return False
    if rest[-2:-1] == ["-m"]:  # It is `python -m facevalue`.
        # Without one of these flags, Python looks in the working folder first.
        if {"-P", "-I"} & set(rest):
            return False
        cwd = Path(command.cwd or ".")
        return os.path.exists(cwd / "facevalue") or os.path.exists(cwd / "facevalue.py")
    # Python takes any last word for a script. uv and pipx take only a path for one.
    return not is_bare(rest[-1]) or not _PACKAGE_RUNNER.search(program)


def _lies_in_project(command: Local, project: Path | None) -> bool:
    program, found = command.argv[0], _program_of(command)
    file = Path(os.path.abspath(found or program))
    # The environment that we run from may itself be inside the project.
    if os.path.realpath(file.parent) == os.path.realpath(sysconfig.get_path("scripts")):
        return False
    if not is_bare(program) and not os.path.isabs(program):
        return True
    if not (found and project):
        return False
    top = git.top_of(project) or project
    return file.is_relative_to(top) and not Machine.current().home.is_relative_to(top)


def _packages_fetched(argv: tuple[str, ...]) -> list[str]:
    """What uvx or pipx would install to run these words. Unless told, that is the command's namesake."""
    program, *rest = argv
    if not rest or not _PACKAGE_RUNNER.search(program):
        return []
    words: list[str] = []
    for word in rest:
        if word.startswith("--"):
            words += word.split("=", 1)
        else:
            words.append(word)
    named = [word for flag, word in pairwise(words) if flag in ("--from", "--spec")]
    # `uv run` takes the command from the project's own dependencies.
    is_uv_run = Path(program.lower()).stem == "uv" and "tool" not in words
    if named or is_uv_run:
        return named
    return [rest[-1]]


def is_bare(program: str) -> bool:
    """Whether a program is named with no folder, to be found on PATH."""
    return not any(separator in program for separator in "/\\")


def can_start(command: Local) -> bool:
    """Whether the program exists, and so does the Python that it names if it is a script."""
    try:
        program = _program_of(command)
        if not program:
            return False
        with open(program, "rb") as file:
            first_line = file.readline(4096)
        if first_line.startswith(b"#!/"):
            return os.path.exists(first_line.split()[0].removeprefix(b"#!"))
        return True
    except (OSError, ValueError):
        return False


def _program_of(command: Local) -> str | None:
    return find_program(command.argv[0], {**os.environ, **dict(command.env)}, command.cwd)


def repository_for(config: Path) -> Path | None:
    """The repository of a project's config. A user's own has none: it applies outside that repository too."""
    origin = origin_of(config, Machine.current())
    if origin and not origin.project:
        return None
    return git.top_of(Path(os.path.abspath(config)).parent)


def is_tracked(config: Path) -> bool:
    """Whether this is a project's config that Git tracks, so that other people run what it says."""
    return repository_for(config) is not None and may_be_tracked(config)


def may_be_tracked(file: Path) -> bool:
    """If Git cannot say, assume that it is, so that a shared file never gets a path of this machine."""
    try:
        return git.tracks(file)
    except git.GitCannotSay:
        return True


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
        """What to replace in order to give the proxy other `Options`.

        That is the start of the command, as far as the last flag that `Options` stands for. This gives its
        length in words, and the words of the other flags in it, such as `--url`, which have to be kept.
        """
        first = len(self.launcher) + 1
        taken: set[int] = set()
        for given in self.flags.given:
            if FLAGS[given.flag].is_option:
                taken.update(first + position for position in given.words)
        end = max(taken, default=first - 1) + 1
        return end, [self.argv[index] for index in range(first, end) if index not in taken]


def proxy_line(argv: tuple[str, ...]) -> ProxyLine | None:
    """`None` if this command is not our proxy. Raises `EntryProblem` if the proxy would refuse it."""
    count = _length_of_launcher(argv)
    if count is None or _runs_something_else(argv[1:count]):
        return None
    try:
        return ProxyLine(argv, argv[:count], options.parse(argv[count + 1 :]))
    except BadFlags as error:
        raise would_not_start(error) from None


def _length_of_launcher(argv: tuple[str, ...]) -> int | None:
    """How many words come before "proxy", if the last of them is our name."""
    # Our name is the first word, unless Python, uv or pipx comes before it with some flags of its own.
    most = 1
    if _LAUNCHER.search(argv[0]):
        most = 12
    for count, (word, following) in enumerate(pairwise(argv[: most + 1]), start=1):
        if _PROGRAM.search(word) and following == "proxy":
            return count
    return None


def _runs_something_else(words: tuple[str, ...]) -> bool:
    """Whether a launcher would run one of these words, and hand it "facevalue proxy" as mere arguments."""
    for before, word in pairwise(("", *words[:-1])):
        if word.startswith("-c"):
            return True
        is_a_value = before.startswith("--") or before == "-p"
        if not (word.startswith("-") or is_a_value or word in ("run", "tool", "python")):
            return True
    return False


def would_not_start(error: FacevalueError) -> EntryProblem:
    """The proxy's own error, as the problem of its entry."""
    return EntryProblem(f"its facevalue proxy would not start: {str(error).rstrip('.')}", "correct the entry")
