"""What a user asks of one connection, and the flags of `facevalue proxy` that say it.

The proxy parses its own command line here, and so do the commands that find that line in a config.
It does not use click, because a host waits for the proxy to start. No error here quotes a value,
since any of them may be a secret.
"""

import enum
import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, cast

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._protocol.endpoint import PLACEHOLDER, Pairs, Remote

# Python obeys variables such as PYTHONHOME before any of our code runs. An entry gives them this
# prefix, and the proxy takes it off for the server.
FOR_SERVER = "FACEVALUE_SERVER_"
AFTER_DASHES = Escaped("Put a server's command last, after two dashes, as in: -- python server.py")
TRANSPORTS = ("auto", "http", "sse")
MOST_MIB = 4096

_HEADER = r"(?a)([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~\t]*)"
_ON = ("1", "true", "yes", "on")
_OFF = ("0", "false", "no", "off", "")


class Mode(enum.IntEnum):
    """What becomes of an item that has an error. Each mode includes the checks of those before it."""

    WARN = 0
    STRICT = 1
    WITHHOLD = 2
    AS_APPROVED = 3

    @property
    def label(self) -> Escaped:
        """As in a flag or a report."""
        return reveal(self.name.lower().replace("_", "-"))

    @classmethod
    def of(cls, strict: bool | None = False, withhold: bool = False, as_approved: bool = False) -> "Mode":
        """The last mode that the public switches ask for."""
        if as_approved:
            return cls.AS_APPROVED
        if withhold:
            return cls.WITHHOLD
        if strict:
            return cls.STRICT
        return cls.WARN

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Mode":
        """What FACEVALUE_STRICT asks for. A typing slip there must not switch protection off."""
        setting = environment.get("FACEVALUE_STRICT", "")
        word = setting.strip().lower()
        if word not in _ON + _OFF:
            raise FacevalueError(
                f'FACEVALUE_STRICT is "{brief(setting, 40)}". Set it to 1, true, yes or on, '
                "or to 0, false, no, off or nothing."
            )
        return cls.of(strict=word in _ON)


class Options(NamedTuple):
    """The guard, the proxy and wrapped entries all use this type."""

    mode: Mode = Mode.WARN
    content: bool = False
    lock: str | None = None
    name: str | None = None
    log: str | None = None
    # In MiB, as it was written, since in a config it may be one of the host's variables.
    max_size: str | None = None

    @property
    def enforcing(self) -> bool:
        return self.mode is not Mode.WARN

    def message_limit(self) -> int:
        """`max_size` in bytes. Raises `BadFlags`."""
        if self.max_size is None:
            return limits.PROXY_MESSAGE_BYTES
        try:
            mib = float(self.max_size)
        except ValueError:
            mib = 0
        if not 0 < mib <= MOST_MIB:
            raise BadFlags(f"--max-size must be a number above 0, and at most {MOST_MIB}.")
        return math.ceil(mib * limits.MIB)

    @classmethod
    def of(cls, values: Mapping[str, object]) -> "Options":
        """From the value of each flag, under the name that click gives it. None means not given."""

        def text(name: str) -> str | None:
            value = values.get(name)
            return None if value is None else str(value)

        mode = Mode.of(
            strict=bool(values.get("strict")),
            withhold=bool(values.get("withhold")),
            as_approved=bool(values.get("as_approved")),
        )
        return cls(
            mode,
            content=bool(values.get("content")),
            lock=text("lock"),
            name=text("name"),
            log=text("log"),
            max_size=text("max_size"),
        )


class Flag(NamedTuple):
    # The name of its value in the help, or None for a switch.
    value: str | None
    help: str
    # Whether `Options` stands for it. The others say where a remote server is.
    is_option: bool = True


FLAGS = {
    "--strict": Flag(None, "Refuse a listing that has an error, and calls that depend on it."),
    "--withhold": Flag(None, "As --strict, but leave out only the offending items."),
    "--as-approved": Flag(None, "As --withhold, but give the approved form of an item whose change is safe."),
    "--content": Flag(None, "Also check results, errors, prompts, sampling and elicitation."),
    "--lock": Flag("PATH", "Hold the server to what this lock approves."),
    "--name": Flag("NAME", "The server's name, in the lock and in the log."),
    "--log": Flag("FILE", "Also append findings to this file, as JSON Lines."),
    "--max-size": Flag(
        "MIB", f"The largest message to carry. By default, {limits.PROXY_MESSAGE_BYTES // limits.MIB}."
    ),
    "--url": Flag("URL", "A remote server, in place of COMMAND.", is_option=False),
    "--url-env": Flag(
        "VAR", "The same, with the URL in this variable, where `ps` does not show it.", is_option=False
    ),
    "--header": Flag(
        "'NAME: VALUE'",
        "Send this header to a URL. ${VAR} in it is read from the environment.",
        is_option=False,
    ),
    "--header-env": Flag(
        "'NAME: {VAR}'", "The same, written so that no shell or host expands it first.", is_option=False
    ),
    "--transport": Flag(
        "[auto|http|sse]", "For a URL: Streamable HTTP, legacy SSE, or whichever it speaks.", is_option=False
    ),
}


class BadFlags(FacevalueError):
    """A command line that the proxy would not start with."""


class Given(NamedTuple):
    """One flag as it was written. `words` are its places among the words that were parsed."""

    flag: str
    value: str
    words: range


class ProxyFlags(NamedTuple):
    """The words after `facevalue proxy`, parsed."""

    given: tuple[Given, ...]
    # The server's command, which is empty for a URL.
    command: tuple[str, ...]

    def __repr__(self) -> str:
        return "ProxyFlags(...)"

    def all(self, flag: str) -> list[str]:
        return [given.value for given in self.given if given.flag == flag]

    def get(self, flag: str) -> str | None:
        """The last value of a flag, "" for a switch, or None if it was not given."""
        return next(reversed(self.all(flag)), None)

    @property
    def options(self) -> Options:
        values: dict[str, object] = {}
        for given in self.given:
            name = given.flag.removeprefix("--").replace("-", "_")
            is_a_switch = FLAGS[given.flag].value is None
            if is_a_switch:
                values[name] = True
            else:
                values[name] = given.value
        return Options.of(values)

    @property
    def transport(self) -> Literal["auto", "http", "sse"]:
        return cast(Literal["auto", "http", "sse"], self.get("--transport") or "auto")

    def remote(self, environment: Mapping[str, str]) -> tuple[Remote, tuple[str, ...]]:
        """The server of a line with no command, and the values that its headers took from `environment`."""
        variable = self.get("--url-env")
        if variable is None:
            url = self.get("--url") or ""
        elif variable in environment:
            url = environment[variable].strip()
        else:
            raise BadFlags(f"--url-env needs the variable {brief(variable)}, which is not set.")
        if not url.lower().startswith(("http://", "https://")):
            raise BadFlags("--url must begin with http:// or https://.")
        headers, taken = headers_from(self.all("--header"), self.all("--header-env"), environment)
        return Remote(url, headers, self.transport), taken


def parse(words: Sequence[str]) -> ProxyFlags:
    """Read the words after `facevalue proxy`, or raise `BadFlags`."""
    given = []
    index = 0
    while index < len(words) and words[index] != "--":
        flag, equals, value = words[index].partition("=")
        if not flag.startswith("-"):
            raise BadFlags(AFTER_DASHES)
        if flag not in FLAGS:
            raise BadFlags(f"No such option: {brief(flag, 40)}. See `facevalue proxy --help`.")
        takes_value = FLAGS[flag].value is not None
        if equals and not takes_value:
            raise BadFlags(f"{reveal(flag)} takes no value.")
        end = index + 1
        if takes_value and not equals:
            if end == len(words) or words[end] == "--":
                raise BadFlags(f"{reveal(flag)} needs a value.")
            value = words[end]
            end += 1
        given.append(Given(flag, value, range(index, end)))
        index = end
    flags = ProxyFlags(tuple(given), tuple(words[index + 1 :]))
    if index < len(words) and not flags.command:
        raise BadFlags("Give the server's command after --.")
    _check(flags)
    return flags


def given_twice(flag: str) -> Escaped:
    return Escaped(f"{reveal(flag)} is given more than once, and only one can count. Give it once.")


def _check(flags: ProxyFlags) -> None:
    for flag in FLAGS.keys() - {"--header", "--header-env"}:
        if len(set(flags.all(flag))) > 1:
            raise BadFlags(given_twice(flag))
    servers = [given for given in (flags.command, flags.get("--url"), flags.get("--url-env")) if given]
    if len(servers) != 1:
        raise BadFlags("Give either -- COMMAND or --url URL.")
    if flags.command and (flags.all("--header") or flags.all("--header-env")):
        raise BadFlags("Headers are for --url. A command gets the proxy's own environment.")
    if flags.transport not in TRANSPORTS:
        raise BadFlags("--transport must be auto, http or sse.")
    options = flags.options
    if options.mode is Mode.AS_APPROVED and options.lock is None:
        raise BadFlags("--as-approved needs --lock, the lock that holds what was approved.")
    if options.lock is not None and options.name is None:
        raise BadFlags("--lock needs --name, the name that the server was approved under.")


def words_for(options: Options) -> list[str]:
    """The flags that parse back to these options."""
    words = []
    if options.enforcing:
        words.append(f"--{options.mode.label}")
    if options.content:
        words.append("--content")
    values = {
        "--lock": options.lock,
        "--name": options.name,
        "--log": options.log,
        "--max-size": options.max_size,
    }
    for flag, value in values.items():
        if value is not None:
            words += [flag, value]
    return words


def headers_from(
    literal: Sequence[str], templates: Sequence[str], environment: Mapping[str, str]
) -> tuple[Pairs, tuple[str, ...]]:
    """The headers of `--header` and `--header-env`, and the values that were taken from `environment`."""
    taken: list[str] = []

    def variable(match: re.Match[str]) -> str:
        if match[1] not in environment:
            raise BadFlags(f"A header needs the variable {brief(match[1])}, which is not set.")
        taken.append(environment[match[1]].strip())
        return taken[-1]

    texts = [re.sub(rf"\${PLACEHOLDER.pattern}", variable, text) for text in literal]
    texts += [PLACEHOLDER.sub(variable, text) for text in templates]
    headers = []
    for text in texts:
        header = re.fullmatch(_HEADER, text.strip())
        if header is None:
            raise BadFlags("Write each header as 'Name: value', in ASCII and on one line.")
        headers.append((header[1], header[2]))
    return tuple(headers), tuple(taken)


def server_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """What a proxy with this environment gives its server. A variable with our prefix loses it, and wins."""
    plain = {name: value for name, value in environment.items() if not name.startswith(FOR_SERVER)}
    renamed = {name: value for name, value in environment.items() if name not in plain}
    return plain | {name.removeprefix(FOR_SERVER): value for name, value in renamed.items()}
