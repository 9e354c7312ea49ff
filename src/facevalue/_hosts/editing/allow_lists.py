"""Administrators' lists of the servers that a host may run."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from facevalue._base.errors import Problem, Unreadable
from facevalue._hosts.known.claude_code import CLAUDE_CODE, MANAGED_SETTINGS
from facevalue._hosts.known.codex import CODEX, SYSTEM
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine, read_settings, under
from facevalue._hosts.reading.launcher import launcher
from facevalue._hosts.syntax import at, list_at, table_at
from facevalue._protocol.endpoint import Endpoint, Local


class _Rules:
    """An administrator's rules on which servers may run. Each method may raise `Unreadable`.

    A host matches them against an entry's command or URL, which wrapping replaces. So a denied server would
    start to run, and an allowed one would stop. The rules only ever keep `wrap` away from an entry: one that
    they block is not called switched off, in case the host reads a rule differently.
    """

    def denies(self, name: str, endpoint: Endpoint) -> bool:
        """Whether a rule names this server as one that must not run."""
        return False

    def allows(self, name: str, endpoint: Endpoint) -> bool:
        """Whether this server is on the list of those that may run, or there is no such list."""
        return True


@dataclass
class _ClaudeCodeLists(_Rules):
    machine: Machine

    @cached_property
    def _files(self) -> list[object]:
        """The host obeys these lists in a user's and a project's settings too."""
        managed = map(read_settings, self.machine.files_at(MANAGED_SETTINGS))
        return [*managed, *CLAUDE_CODE.settings(self.machine).values()]

    def denies(self, name: str, endpoint: Endpoint) -> bool:
        rules = (rule for file in self._files for rule in list_at(file, ("deniedMcpServers",)))
        return any(at(rule, ("serverName",)) == name or _matches(rule, endpoint) for rule in rules)

    def allows(self, name: str, endpoint: Endpoint) -> bool:
        lists = [at(file, ("allowedMcpServers",)) for file in self._files]
        if not any(isinstance(rules, list) for rules in lists):
            return True
        rules = [rule for rules in lists for rule in list_at(rules, ())]
        # Once any rule gives a command, or a URL, a name is not enough for a server of that kind.
        if any(
            at(rule, ("serverCommand" if isinstance(endpoint, Local) else "serverUrl",)) for rule in rules
        ):
            return any(_matches(rule, endpoint) for rule in rules)
        return any(at(rule, ("serverName",)) == name for rule in rules)


def _matches(rule: object, endpoint: Endpoint) -> bool:
    if isinstance(endpoint, Local):
        return at(rule, ("serverCommand",)) == list(endpoint.argv)
    pattern = at(rule, ("serverUrl",))
    if not isinstance(pattern, str):
        return False
    # A pattern with no path covers the whole site.
    pattern = pattern if "/" in pattern.partition("://")[2] else f"{pattern}/*"
    urls = (endpoint.url.lower(), f"{endpoint.url.lower()}/", endpoint.url.lower().partition("?")[0])
    return any(fnmatchcase(url, re.sub(r"[?[]", r"[\g<0>]", pattern.lower())) for url in urls)


@dataclass
class _Requirements(_Rules):
    machine: Machine

    def allows(self, name: str, endpoint: Endpoint) -> bool:
        for file in map(read_settings, self.machine.files_at(under(SYSTEM, "requirements.toml"))):
            if isinstance(at(file, ("mcp_servers",)), dict):
                identity = table_at(file, ("mcp_servers", name, "identity"))
                if isinstance(endpoint, Local):
                    return identity.get("command") == endpoint.argv[0]
                return identity.get("url") == endpoint.url
        return True


class AllowLists:
    """The lists that apply to one config's entries."""

    def __init__(self, host: Host, machine: Machine, *, in_plugin: bool) -> None:
        self._rules = _Rules()
        if host is CLAUDE_CODE:
            self._rules = _ClaudeCodeLists(machine)
        elif host is CODEX and not in_plugin:
            self._rules = _Requirements(machine)

    def problem(self, name: str, started: Endpoint, server: Endpoint) -> Problem | None:
        """Why the entry must not be wrapped. `started` is what the host runs: the server, or its proxy."""
        rules, is_wrapped = self._rules, started != server
        try:
            if is_wrapped and rules.denies(name, server) and not rules.denies(name, started):
                return Problem("the proxy takes it past a policy that denies it", "unwrap it")
            if rules.denies(name, started) or not rules.allows(name, started):
                if is_wrapped and rules.allows(name, server):
                    return Problem(
                        "its host's policy does not let it run", "unwrap it, or ask your administrator"
                    )
                return Problem(
                    "its host's policy does not let it run", "remove it, or ask your administrator"
                )
            if not is_wrapped and not rules.allows(name, Local((*launcher(), "proxy"))):
                return Problem("its host's policy allows it only as it is written", "ask your administrator")
        except Unreadable:
            return Problem("its host's policy cannot be read", "ask your administrator")
        return None
