"""The flags of `facevalue proxy`: their one table, parser and printer.

The proxy reads its own command line with this, and so do the commands that find that line in a
config. It does not use click, because a host waits for the proxy to start. No error here quotes a
value, since any of them may be a secret.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, cast

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief
from facevalue._policy.options import Options
from facevalue._protocol.endpoint import PLACEHOLDER, Pairs, Remote

# Python obeys variables such as PYTHONHOME before any of our code runs. An entry gives them this
# prefix, and the proxy takes it off for the server.
FOR_SERVER = "FACEVALUE_SERVER_"
AFTER_DASHES = "Put a server's command last, after two dashes, as in: -- python server.py"
TRANSPORTS = ("auto", "http", "sse")
MOST_MIB = 4096

# Each flag, the name of its value (None for a switch), and its help.
FLAGS: dict[str, tuple[str | None, str]] = {
    "--strict": (None, "Refuse a listing that has an error, and calls that depend on it."),
    "--withhold": (None, "As --strict, but leave out only the offending items."),
    "--as-approved": (None, "As --withhold, but give the approved form of an item whose change is safe."),
    "--content": (None, "Also check results, errors, prompts, sampling and elicitation."),
    "--lock": ("PATH", "Hold the server to what this lock approves."),
    "--name": ("NAME", "The server's name, in the lock and in the log."),
    "--log": ("FILE", "Also append findings to this file, as JSON Lines."),
    "--url": ("URL", "A remote server, in place of COMMAND."),
    "--url-env": ("VAR", "The same, with the URL in this variable, where `ps` does not show it."),
    "--header": ("'NAME: VALUE'", "Send this header to a URL. ${VAR} in it is read from the environment."),
    "--header-env": ("'NAME: {VAR}'", "The same, written so that no shell or host expands it first."),
    "--transport": ("[auto|http|sse]", "For a URL: Streamable HTTP, legacy SSE, or whichever it speaks."),
    "--max-size": ("MIB", f"The largest message to read. By default, {limits.MESSAGE_BYTES // limits.MIB}."),
}
# The flags that `Options` stands for, in the order of its fields.
OPTION_FLAGS = tuple("--" + field.replace("_", "-") for field in Options._fields)

_HEADER = r"(?a)([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~\t]*)"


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
        return Options(
            strict=True if self.all("--strict") else None,
            withhold=bool(self.all("--withhold")),
            as_approved=bool(self.all("--as-approved")),
            content=bool(self.all("--content")),
            lock=self.get("--lock"),
            name=self.get("--name"),
            log=self.get("--log"),
        )

    @property
    def transport(self) -> Literal["auto", "http", "sse"]:
        return cast(Literal["auto", "http", "sse"], self.get("--transport") or "auto")

    @property
    def max_size(self) -> int:
        """In bytes."""
        text = self.get("--max-size")
        try:
            mib = limits.MESSAGE_BYTES / limits.MIB if text is None else float(text)
        except ValueError:
            mib = 0
        if not 0 < mib <= MOST_MIB:
            raise BadFlags(f"--max-size must be a number above 0, and at most {MOST_MIB}.")
        return math.ceil(mib * limits.MIB)

    def remote(self, environment: Mapping[str, str]) -> tuple[Remote, tuple[str, ...]]:
        """The server of a line with no command, and the values that its headers took from `environment`."""
        variable = self.get("--url-env")
        if variable is not None and variable not in environment:
            raise BadFlags(f"--url-env needs the variable {brief(variable)}, which is not set.")
        url = environment[variable].strip() if variable is not None else self.get("--url") or ""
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
        takes_value = FLAGS[flag][0] is not None
        if equals and not takes_value:
            raise BadFlags(f"{flag} takes no value.")
        end = index + 1
        if takes_value and not equals:
            if end == len(words) or words[end] == "--":
                raise BadFlags(f"{flag} needs a value.")
            value, end = words[end], end + 1
        given.append(Given(flag, value, range(index, end)))
        index = end
    flags = ProxyFlags(tuple(given), tuple(words[index + 1 :]))
    if index < len(words) and not flags.command:
        raise BadFlags("Give the server's command after --.")
    _check(flags)
    return flags


def _check(flags: ProxyFlags) -> None:
    if sum(map(bool, (flags.command, flags.get("--url"), flags.get("--url-env")))) != 1:
        raise BadFlags("Give either -- COMMAND or --url URL.")
    if flags.command and (flags.all("--header") or flags.all("--header-env")):
        raise BadFlags("Headers are for --url. A command gets the proxy's own environment.")
    if flags.transport not in TRANSPORTS:
        raise BadFlags("--transport must be auto, http or sse.")
    options = flags.options
    if options.as_approved and options.lock is None:
        raise BadFlags("--as-approved needs --lock, the lock that holds what was approved.")
    if options.lock is not None and options.name is None:
        raise BadFlags("--lock needs --name, the name that the server was approved under.")


def words_for(options: Options) -> list[str]:
    """The flags that parse back to the same mode, lock, name and log."""
    words = [f"--{options.mode}"] if options.enforcing else []
    if options.content:
        words.append("--content")
    for flag, value in (("--lock", options.lock), ("--name", options.name), ("--log", options.log)):
        if value is not None:
            words += flag, value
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
    matches = [re.fullmatch(_HEADER, text.strip()) for text in texts]
    if not all(matches):
        raise BadFlags("Write each header as 'Name: value', in ASCII and on one line.")
    return tuple((match[1], match[2]) for match in matches if match), tuple(taken)


def server_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """What a proxy with this environment gives its server."""
    plain = {name: value for name, value in environment.items() if not name.startswith(FOR_SERVER)}
    renamed = {name: value for name, value in environment.items() if name not in plain}
    return plain | {name.removeprefix(FOR_SERVER): value for name, value in renamed.items()}
