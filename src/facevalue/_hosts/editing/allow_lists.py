"""Administrators' lists of the servers that a host may run.

A host matches such a list against an entry's command or URL, which wrapping replaces. So an allowed server
would stop, and a denied one would start. We do not work out what the host would decide. Where wrapping could
change that, the entry is left as it is. It is never called switched off, since the host may still run it.
"""

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from facevalue._base.errors import Problem, Unreadable
from facevalue._base.reveal import Escaped
from facevalue._hosts.known import claude_code, codex
from facevalue._hosts.known.claude_code import CLAUDE_CODE
from facevalue._hosts.known.codex import CODEX
from facevalue._hosts.known.copilot import COPILOT_CLI
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine, read_settings, system_folders, under
from facevalue._hosts.syntax import at, list_at
from facevalue._protocol.endpoint import Endpoint, Local, Remote

COPILOT_MANAGED_SETTINGS = under(
    system_folders("GitHubCopilot", "github-copilot", "$ProgramFiles/GitHubCopilot"), "managed-settings.json"
)


class AllowLists:
    """The lists that apply to one config's entries."""

    def __init__(self, host: Host, machine: Machine, *, in_plugin: bool, config: Path) -> None:
        self._host, self._machine, self._in_plugin = host, machine, in_plugin
        # Copilot CLI runs a project's .mcp.json too.
        is_shared = not in_plugin and config.name == ".mcp.json"
        self._is_run_by_copilot = host is COPILOT_CLI or is_shared

    def problem(self, name: str, started: Endpoint, server: Endpoint) -> Problem | None:
        """Why the entry must not be wrapped. `started` is what the host runs: the server, or its proxy."""
        is_wrapped = started != server
        advice = Escaped("ask your administrator")
        if is_wrapped:
            advice = Escaped("unwrap it, or ask your administrator")
        try:
            if any(_denies(rule, name, server) for rule in self._rules("deniedMcpServers")):
                return Problem("its host's policy denies it", advice)
            if not self._goes_by_address(server):
                return None
            if is_wrapped and self._names_this_proxy(name, started):
                return None
        except Unreadable:
            return Problem("its host's policy cannot be read", "ask your administrator")
        return Problem("its host's policy allows servers by command or URL, which the proxy replaces", advice)

    def _goes_by_address(self, server: Endpoint) -> bool:
        """Whether a list of allowed servers would judge this one, or its proxy, by more than its name."""
        if self._codex_lists:
            return True
        for rule in self._rules("allowedMcpServers"):
            if at(rule, ("serverCommand",)) or (isinstance(server, Remote) and at(rule, ("serverUrl",))):
                return True
        return False

    def _names_this_proxy(self, name: str, proxy: Endpoint) -> bool:
        """An administrator may have allowed the wrapped command itself."""
        assert isinstance(proxy, Local)
        if any(at(each, (name, "identity", "command")) == proxy.argv[0] for each in self._codex_lists):
            return True
        commands = [at(rule, ("serverCommand",)) for rule in self._rules("allowedMcpServers")]
        return list(proxy.argv) in commands

    def _rules(self, key: str) -> list[object]:
        return [rule for settings in self._settings for rule in list_at(settings, (key,))]

    @cached_property
    def _settings(self) -> list[object]:
        """Claude Code and Copilot CLI have lists of the same shape."""
        found: list[object] = []
        if self._host is CLAUDE_CODE:
            found += map(read_settings, self._machine.files_at(claude_code.MANAGED_SETTINGS))
            # It obeys these lists in a user's and a project's settings too.
            found += CLAUDE_CODE.settings(self._machine).values()
        if self._is_run_by_copilot:
            found += map(read_settings, self._machine.files_at(COPILOT_MANAGED_SETTINGS))
        return found

    @cached_property
    def _codex_lists(self) -> list[object]:
        """Each of its rules gives a command or a URL. They do not apply to plugins."""
        if self._host is not CODEX or self._in_plugin:
            return []
        files = self._machine.files_at(under(codex.SYSTEM, "requirements.toml"))
        tables = [at(read_settings(file), ("mcp_servers",)) for file in files]
        return [table for table in tables if isinstance(table, dict)]


def _denies(rule: object, name: str, server: Endpoint) -> bool:
    """A rule for some of a site's URLs counts for them all, in case the host reads its pattern otherwise."""
    if at(rule, ("serverName",)) == name:
        return True
    if isinstance(server, Local):
        return at(rule, ("serverCommand",)) == list(server.argv)
    pattern = at(rule, ("serverUrl",))
    return isinstance(pattern, str) and fnmatchcase(_site_of(server.url), _site_of(pattern))


def _site_of(url: str) -> str:
    """The name of the machine, with no user or port. `url` may be a pattern, which `urlsplit` refuses."""
    address = url.lower().split("://", 1)[-1]
    for separator in "/?#":
        address = address.partition(separator)[0]
    return address.rpartition("@")[2].partition(":")[0].lstrip("[").rstrip(".")
