"""The command line of `facevalue proxy`, as it stands in a config."""

import re
from dataclasses import dataclass
from pathlib import Path

from facevalue._configs.entry import EntryProblem, Wrapped
from facevalue._configs.hosts import Transport
from facevalue._protocol.endpoint import Pairs

_PROGRAM = re.compile(r"(?i)(?:^|[/\\])facevalue(?:\.exe)?$")
# Only these start our own proxy here. Behind `docker` or `ssh`, the command after `--` runs elsewhere.
_LAUNCHER = re.compile(r"(?i)(?:^|[/\\])(?:pythonw?[\d.]*|pypy[\d.]*|py|uvx?|pipx)(?:\.exe)?$")
_SWITCHES = ("--strict", "--withhold", "--content")
_POLICY = ("--lock", "--name", "--log")
_OPTIONS = (*_POLICY, "--max-size", "--url", "--transport", "--header", "--header-env")
_TRANSPORTS: dict[str, Transport] = {"auto": "auto", "http": "http", "sse": "sse"}


@dataclass(frozen=True, repr=False)
class ProxyLine:
    argv: tuple[str, ...]
    # The number of words up to and including "proxy".
    launcher: int
    # Each option, with its value and the range of words that it takes up.
    options: tuple[tuple[str, str, range], ...]
    # Where the server's command begins. It is the end of the line for a URL.
    command: int

    def get(self, flag: str) -> str | None:
        return next((value for name, value, _ in reversed(self.options) if name == flag), None)

    def headers(self, flag: str) -> Pairs:
        parts = (value.partition(":") for name, value, _ in self.options if name == flag)
        return tuple((name.strip(), value.strip()) for name, _, value in parts)

    @property
    def transport(self) -> Transport:
        return _TRANSPORTS[self.get("--transport") or "auto"]

    @property
    def flags(self) -> Wrapped:
        strict, withhold, content = (self.get(switch) is not None for switch in _SWITCHES)
        lock, name, log = map(self.get, _POLICY)
        return Wrapped(
            strict or withhold,
            withhold,
            content,
            Path(lock) if lock else None,
            name,
            Path(log) if log else None,
        )

    def through_policy(self) -> tuple[int, list[str]]:
        """How many words reach to the last that `policy_words` would give, and the other options there."""
        policy = [words for name, _, words in self.options if name in (*_SWITCHES, *_POLICY)]
        end = policy[-1].stop if policy else self.launcher
        taken = {index for words in policy for index in words}
        return end, [self.argv[index] for index in range(self.launcher, end) if index not in taken]


def parse(argv: tuple[str, ...]) -> ProxyLine | None:
    """`None` if this command is not our proxy."""
    last = min(len(argv) - 1, 12 if _LAUNCHER.search(argv[0]) else 1)
    start = next((i + 2 for i in range(last) if _PROGRAM.search(argv[i]) and argv[i + 1] == "proxy"), None)
    if start is None:
        return None
    options = []
    index = start
    while index < len(argv) and argv[index].startswith("-") and argv[index] != "--":
        flag, joined, value = argv[index].partition("=")
        size = 2 if flag in _OPTIONS and not joined else 1
        if flag not in (*_SWITCHES, *_OPTIONS) or index + size > len(argv):
            raise EntryProblem("its facevalue proxy has an unknown or unfinished option; correct the entry")
        options.append((flag, argv[index + 1] if size == 2 else value, range(index, index + size)))
        index += size
    line = ProxyLine(argv, start, tuple(options), index + (argv[index : index + 1] == ("--",)))
    if (line.command < len(argv)) == bool(line.get("--url")):
        raise EntryProblem("its facevalue proxy needs either --url or a command after --; correct the entry")
    if (line.get("--transport") or "auto") not in _TRANSPORTS:
        raise EntryProblem("its facevalue proxy has an unknown --transport; use auto, http or sse")
    return line


def policy_words(flags: Wrapped) -> list[str]:
    switches = (flags.strict and not flags.withhold, flags.withhold, flags.content)
    words = [switch for switch, given in zip(_SWITCHES, switches, strict=True) if given]
    for flag, value in zip(_POLICY, (flags.lock, flags.name, flags.log), strict=True):
        if value is not None:
            words += flag, str(value)
    return words
