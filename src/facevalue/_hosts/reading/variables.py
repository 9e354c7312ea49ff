"""Variables and env files, resolved as each host resolves them."""

import contextlib
import functools
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, brief
from facevalue._hosts.known.host import EntryProblem, Format, Host, Plugin
from facevalue._hosts.machine import Machine
from facevalue._protocol.endpoint import Local
from facevalue._store.files import decode

_NAME = r"[A-Za-z_]\w{0,200}"


class Spelling(NamedTuple):
    """One way in which hosts write a value that they fill in."""

    # Where the value comes from. Only the host itself knows one from "host".
    source: Literal["folder", "variable", "file", "host"]
    # Its one group is the name.
    pattern: str


# A `Format` lists those that its host expands, by these keys.
SPELLINGS = {
    "${workspaceFolder}": Spelling(
        "folder",
        r"\$\{(workspaceFolder|workspaceRoot|workspaceFolderBasename|userHome|pathSeparator|/)\}",
    ),
    "${CLAUDE_PLUGIN_ROOT}": Spelling(
        "folder",
        r"\$\{((?:CLAUDE_|COPILOT_|CURSOR_)?PLUGIN_(?:ROOT|DATA)|CLAUDE_PROJECT_DIR)\}",
    ),
    "${extensionPath}": Spelling("folder", r"\$\{(extensionPath|workspacePath|__dirname|pathSeparator|/)\}"),
    "${VAR}": Spelling("variable", rf"\$\{{({_NAME}(?::-[^{{}}]*+)?)\}}"),
    "$VAR": Spelling("variable", rf"\$({_NAME})"),
    "${env:VAR}": Spelling("variable", r"\$\{env:([^{}:]++)\}"),
    "{env:VAR}": Spelling("variable", r"\{env:([^{}:]++)\}"),
    "${{ secrets.NAME }}": Spelling("variable", r"\$\{\{ *+secrets\.([^{} :]++) *+\}\}"),
    "${file:PATH}": Spelling("file", r"\$\{file:([^{}]++)\}"),
    "{file:PATH}": Spelling("file", r"\{file:([^{}]++)\}"),
    "${input:ID}": Spelling("host", r"\$\{((?:input|command|config|workspaceFolder):[^{}]++)\}"),
    "${user_config.KEY}": Spelling("host", r"\$\{(user_config\.[^{}]++)\}"),
    "${{ inputs.NAME }}": Spelling("host", r"\$\{\{ *+(inputs\.[^{} ]++) *+\}\}"),
}

# These are no secret, and masking them would hide which file a command runs.
_PATH_VARIABLES = ("HOME", "USERPROFILE", "PWD", "APPDATA", "LOCALAPPDATA", "PATH")

_MAX_FILE = 64 << 10
# The work that one file may cause, counted in characters of expanded text. A step that gives little text,
# such as looking for a file, is charged a rough fixed price as well.
_BUDGET = 16 << 20


@functools.cache
def pattern_of(spellings: tuple[str, ...]) -> re.Pattern[str]:
    """Matches a use of any of these spellings."""
    return re.compile("|".join(SPELLINGS[each].pattern for each in spellings) or "(?!)", re.ASCII)


def reference(name: str, format: Format) -> str | None:
    """How this host writes a use of the variable `name`."""
    for spelling in format.variables:
        if SPELLINGS[spelling].source == "variable":
            before, after = re.split("VAR|NAME", spelling)
            return before + name + after
    return None


class Resolver:
    """Resolves the entries of one file. They share a budget, since a variable may be used without end.

    What cannot be resolved is left as written, and the first such fault is kept in `problem`. So the rest
    of an entry can be read where its secrets are not set, as in CI.
    """

    def __init__(self, host: Host, format: Format, path: Path, machine: Machine) -> None:
        self._host, self._format, self._path, self._machine = host, format, path, machine
        self._set_variables = functools.cache(lambda project: host.set_variables(project, machine))
        self._left = _BUDGET
        self._env_files: dict[Path, dict[str, str]] = {}
        self.begin(machine.cwd)

    def begin(self, project: Path, plugin: Plugin | None = None) -> None:
        """Start on an entry that belongs to `project`."""
        self._project, self._plugin = project, plugin
        # The values that were filled in, which count as secrets. This and `sent` are sets that keep order.
        self.expanded: dict[str, None] = {}
        self.problem: EntryProblem | None = None
        # The variables that went into a URL or a header, and those that the host keeps out of them.
        self.sent: dict[str, None] = {}
        self.kept_back: list[str] = []

    def spend(self, size: int) -> None:
        """Count work against the file's budget. Raises `Unreadable` once that is used up."""
        self._left -= size
        if self._left < 0:
            raise Unreadable("its entries are too large once expanded", "split it into several files")

    def expand(self, text: str, own: Mapping[str, str] | None = None, *, to_send: bool = False) -> str:
        """`own` holds variables that come before all others. `to_send` is for a URL or a header."""

        def value_of(match: re.Match[str]) -> str:
            # The pattern has one group for each of the format's spellings, in their order.
            index = match.lastindex or 1
            source = SPELLINGS[self._format.variables[index - 1]].source
            name = match[index]
            if to_send and source in ("variable", "file"):
                without_default = name.partition(":-")[0]
                if not self.may_send(without_default):
                    return ""
            try:
                value = self._value(source, name, own)
            except EntryProblem as problem:
                self.problem = self.problem or problem
                value = match[0]
            self.spend(len(value) + 64)
            return value

        return pattern_of(self._format.variables).sub(value_of, text)

    def may_send(self, name: str) -> bool:
        """Whether the host would put this variable in a URL or a header. The answer is recorded."""
        if re.fullmatch(self._format.never_sent, name):
            self.kept_back.append(name)
            return False
        self.sent[name] = None
        return True

    def _value(self, source: str, name: str, own: Mapping[str, str] | None) -> str:
        if source == "host":
            raise EntryProblem(
                f"it uses {brief(name, 60)}, which only its host can fill in",
                "use an environment variable, or check the server by its command or URL",
            )
        if name in self._format.sets and not self._plugin:
            # Outside a plugin the host leaves it as written, and sets it for the server's own shell.
            return self.lookup(name) or f"${{{name}}}"
        if source == "folder":
            return self.folder(name)
        if source == "file":
            return self._secret(self._read(self.path(name, self._path.parent)).strip())
        name, has_default, default = name.partition(":-")
        value = self.lookup(name, own)
        is_unset = value is None or (not value and self._format.empty_is_unset)
        if has_default and is_unset:
            return default
        return self.variable(name, own)

    def lookup(self, name: str, own: Mapping[str, str] | None = None) -> str | None:
        """A variable's value where the host would find it, or `None`."""
        if own and name in own:
            return own[name]
        value = self._set_variables(self._project).get(name)
        if isinstance(value, str):
            return value
        for place in self._format.dotenv:
            self.spend(256)
            file = self.path(place.removeprefix("<project>/"))
            if os.path.isfile(file) and name in self._env_file(file):
                return self._env_file(file)[name]
        with contextlib.suppress(KeyError, UnicodeError):
            return self._machine.environ[name]
        if self._nearest_dotenv:
            return self._env_file(self._nearest_dotenv).get(name)
        return None

    @functools.cached_property
    def _nearest_dotenv(self) -> Path | None:
        folders = (self._project, *self._project.parents, self._machine.home)
        files = (folder / name for folder in folders for name in self._format.nearest_dotenv)
        return next(filter(os.path.isfile, files), None)

    def variable(self, name: str, own: Mapping[str, str] | None = None) -> str:
        """A variable that has to be set. Its value counts as a secret."""
        value = self.lookup(name, own)
        if value is None:
            raise EntryProblem(f"the variable {brief(name, 60)} is not set", "set it and run this again")
        self.spend(len(value) + 64)
        if name in _PATH_VARIABLES and not own:
            return value
        return self._secret(value)

    def env_file(self, name: str) -> dict[str, str]:
        """The variables in an entry's `envFile`."""
        try:
            values = self._env_file(self.path(self.expand(name)))
        except EntryProblem as problem:
            self.problem = self.problem or problem
            return {}
        self.spend(sum(len(value) + 64 for value in values.values()))
        return {name: self._secret(value) for name, value in values.items()}

    def path(self, name: str, base: Path | None = None) -> Path:
        """A path from an entry. A relative one starts at `base`, or else in the project."""
        if name == "~" or name.startswith(("~/", "~\\")):
            return self._machine.home / name[2:]
        return (base or self._project) / name

    def _secret(self, value: str) -> str:
        self.expanded[value] = None
        return value

    def folder(self, name: str) -> str:
        """The value of a variable that a host fills with a path."""
        # A plugin's own repository has the same files as the installed plugin.
        root = self._plugin.root if self._plugin else self._path.parent
        # A manifest in a folder such as .claude-plugin describes the folder above that.
        if root.name.startswith(".") and root.name.endswith("-plugin"):
            root = root.parent
        if name.endswith("PLUGIN_ROOT") or name in ("extensionPath", "__dirname"):
            return str(root)
        if name.endswith("PLUGIN_DATA"):
            own = self._plugin.name if self._plugin else f"{root.name}@inline"
            return str(self._host.plugin_data(own, self._machine))
        if name == "userHome":
            return str(self._machine.home)
        if name == "workspaceFolderBasename":
            return self._project.name
        if name in ("pathSeparator", "/"):
            return "\\" if self._machine.system == "windows" else "/"
        return str(self._project)

    def _env_file(self, file: Path) -> dict[str, str]:
        if file not in self._env_files:
            # `dotenv_values` would log each line that it cannot parse.
            from dotenv.parser import parse_stream

            text = self._read(file)
            self.spend(len(text) * 32)
            lines = parse_stream(io.StringIO(text))
            self._env_files[file] = {
                line.key: line.value for line in lines if line.key and line.value is not None
            }
        return self._env_files[file]

    def _read(self, file: Path) -> str:
        self.spend(1024)
        try:
            # A pipe or a device would never finish.
            if not os.path.isfile(file):
                raise self._bad_file(file, "is missing or not a file", "create it")
            with file.open("rb") as stream:
                data = stream.read(_MAX_FILE + 1)
            if len(data) > _MAX_FILE:
                raise self._bad_file(file, "is over 64 KiB", "shorten it")
            text = decode(data)
        except (OSError, Unreadable):
            raise self._bad_file(file, "cannot be read as text", "check it") from None
        self.spend(len(text))
        return text

    def _bad_file(self, file: Path, fault: Escaped, advice: Escaped) -> EntryProblem:
        from facevalue._secrets.secrets import Secrets

        whole = str(file)[:4096]
        # Part of the name may have come from a variable.
        name = Secrets.of(Local(()), [value for value in self.expanded if value in whole]).scrub(whole)
        return EntryProblem(f"it needs the file {brief(name, 200)}, which {fault}", advice)
