"""Plugins and extensions: which are installed, and from which files their hosts take servers.

A host copies most plugins into a cache, but runs one from a local folder where it lies. Only the files
that it really runs from are given here. When a host's record of its plugins cannot be read, all that is
in its cache counts as installed and switched on.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from facevalue._base.errors import Unreadable
from facevalue._configs.hosts import CLAUDE_CODE, CODEX, COPILOT_CLI, EACH_ITEM, GEMINI_CLI, QWEN_CODE, Host
from facevalue._configs.settings import list_at, read_settings, table_at, table_in
from facevalue._configs.syntax.document import Route, at
from facevalue._protocol.endpoint import is_url

if TYPE_CHECKING:
    from facevalue._configs.discovery import Machine

_MANIFESTS = tuple(
    f"{folder}/plugin.json"
    for folder in (".claude-plugin", ".codex-plugin", ".github/plugin", ".plugin", ".")
)
_MARKETPLACES = tuple(manifest.replace("plugin.json", "marketplace.json") for manifest in _MANIFESTS)
_WHOLE_FILE: tuple[Route, ...] = (("mcpServers",), ())

_CLAUDE_CODE = replace(CLAUDE_CODE, variables=("${user_config.KEY}", *CLAUDE_CODE.variables), off_lists=())
_CODEX = replace(CODEX, layered=False)
# Each host that has a cache: its folder, the variable that moves that, and the plugins within it.
_CACHES = (
    (_CLAUDE_CODE, ".claude", "$CLAUDE_CONFIG_DIR", "plugins/cache/*/*/*"),
    (_CODEX, ".codex", "$CODEX_HOME", "plugins/cache/*/*/*"),
    (COPILOT_CLI, ".copilot", "$COPILOT_HOME", "installed-plugins/*/*"),
)


@dataclass(frozen=True)
class Plugin:
    """The servers that one plugin has in one file. `host.tables` says where they are in it."""

    name: str
    host: Host
    root: Path
    file: Path
    enabled: bool = True


def installed(machine: "Machine") -> Iterator[Plugin]:
    """Every installed plugin, once for each file that may give it servers."""
    for host, folder, pattern in _caches(machine):
        # A cache is laid out by marketplace, then by plugin.
        cached = [(_name_of(root, folder, pattern), root) for root in sorted(folder.glob(pattern))]
        if host is _CODEX:
            switches = table_in(folder / "config.toml", "plugins")
            for name, root in cached:
                yield from _files_of(
                    Plugin(name, host, root, root, at(switches, (name, "enabled")) is not False)
                )
        else:
            yield from _from_marketplaces(host, folder, cached, machine)
    for home in dict.fromkeys(filter(None, (machine.home, machine.folder("$GEMINI_CLI_HOME")))):
        yield from _extensions(GEMINI_CLI, home / ".gemini/extensions", "gemini-extension.json", machine)
    yield from _extensions(QWEN_CODE, machine.home / ".qwen/extensions", "qwen-extension.json", machine)


def in_a_cache(path: Path, machine: "Machine") -> Plugin | None:
    """The plugin that this file would belong to, if it lies in a host's cache."""
    for host, folder, pattern in _caches(machine):
        for root in path.parents:
            if root.is_relative_to(folder) and root.relative_to(folder).match(pattern):
                tables = _inline(()) if path.name == "plugin.json" else _WHOLE_FILE
                return Plugin(_name_of(root, folder, pattern), replace(host, tables=tables), root, path)
    return None


def _caches(machine: "Machine") -> Iterator[tuple[Host, Path, str]]:
    for host, name, variable, pattern in _CACHES:
        for folder in dict.fromkeys(filter(None, (machine.home / name, machine.folder(variable)))):
            yield host, folder, pattern


def _name_of(root: Path, folder: Path, pattern: str) -> str:
    marketplace, plugin = root.relative_to(folder).parts[pattern.split("/").index("*") :][:2]
    return f"{plugin}@{marketplace}"


def _from_marketplaces(
    host: Host, folder: Path, cached: list[tuple[str, Path]], machine: "Machine"
) -> Iterator[Plugin]:
    """Claude Code's plugins, or Copilot CLI's, which follow the same conventions."""
    own = table_in(folder / "settings.json")
    switches = table_at(own, ("enabledPlugins",)).copy()
    marketplaces = table_at(own, ("extraKnownMarketplaces",)) | table_in(
        folder / "plugins/known_marketplaces.json"
    )
    if records := table_in(folder / "plugins/installed_plugins.json", "plugins"):
        paths = (
            (name, at(record, ("installPath",))) for name in records for record in list_at(records, (name,))
        )
        cached = [(name, Path(str(path))) for name, path in paths if os.path.isdir(str(path))] or cached
    for record in list_at(table_in(folder / "config.json"), ("installedPlugins",)):
        for name, root in cached:
            if at(record, ("cache_path",)) == str(root):
                switches.setdefault(name, at(record, ("enabled",)))
    # A project can switch a plugin on. It is not believed when it switches one off.
    for path in machine.files_at(["<project>/.claude/settings*.json"] if host is _CLAUDE_CODE else []):
        switches |= {name: True for name, on in table_in(path, "enabledPlugins").items() if on}

    uncached = [(name, None) for name in switches if name not in dict(cached)]
    catalogues: dict[str, tuple[Path, Path, list[object]] | None] = {}
    for name, copy in (*cached, *uncached):
        short, _, market = name.rpartition("@")
        if market not in catalogues:
            catalogues[market] = _catalogue(marketplaces.get(market))
        top, file, listed = catalogues[market] or (folder, folder, [])
        index = next((i for i, item in enumerate(listed) if at(item, ("name",)) == short), len(listed))
        source = at(listed, (index, "source"))
        is_local = at(marketplaces, (market, "source", "source")) in ("directory", "file")
        if runs_from := (
            Path(os.path.normpath(top / source)) if is_local and isinstance(source, str) else copy
        ):
            plugin = Plugin(name, host, runs_from, file, switches.get(name) is not False)
            yield from _declared(plugin, ("plugins", index), at(listed, (index, "mcpServers")))
            yield from _files_of(plugin)


def _catalogue(marketplace: object) -> tuple[Path, Path, list[object]] | None:
    """A marketplace's folder, its file, and the plugins that it lists."""
    place = at(marketplace, ("installLocation",)) or at(marketplace, ("source", "path"))
    if not isinstance(place, str):
        return None
    top = Path(place)
    for file in filter(os.path.isfile, (top / name for name in _MARKETPLACES)):
        return top, file, list_at(table_in(file), ("plugins",))
    return None


def _files_of(plugin: Plugin) -> Iterator[Plugin]:
    named: dict[Path, Plugin] = {}
    for manifest in (plugin.root / name for name in _MANIFESTS):
        try:
            servers = at(read_settings(manifest), ("mcpServers",))
        except Unreadable:
            servers = {}  # It is then read as a config, and reported as unreadable.
        named |= {found.file: found for found in _declared(replace(plugin, file=manifest), (), servers)}
    named |= {found.file: found for found in _declared(plugin, (), ".mcp.json")}
    yield from named.values()


def _inline(route: Route) -> tuple[Route, ...]:
    return (*route, "mcpServers"), (*route, "mcpServers", EACH_ITEM)


def _declared(plugin: Plugin, route: Route, servers: object) -> Iterator[Plugin]:
    """`servers` is what a manifest says: a table of servers, the name of a file, or a list of either."""
    items = servers if isinstance(servers, list) else [servers]
    # A bundle (.mcpb) is an archive. Given as a file it is reported as unreadable, and as a URL, unchecked.
    if any(isinstance(item, dict) or is_url(str(item)) for item in items):
        yield replace(plugin, host=replace(plugin.host, tables=_inline(route)))
    for name in items:
        if isinstance(name, str) and os.path.isfile(file := Path(os.path.normpath(plugin.root / name))):
            yield replace(plugin, host=replace(plugin.host, tables=_WHOLE_FILE), file=file)


def _extensions(host: Host, folder: Path, manifest: str, machine: "Machine") -> Iterator[Plugin]:
    """Gemini CLI's extensions, or those of a fork of it."""
    host = replace(host, variables=("${extensionPath}", *host.variables), lone=None, off_lists=())
    switches = table_in(folder / "extension-enablement.json")
    for root in sorted(folder.glob("*/")):
        record = table_in(root / f".{manifest.removesuffix('.json')}-install.json")
        linked = record.get("source") if record.get("type") == "link" else None
        source = Path(linked) if isinstance(linked, str) else root
        # The last rule that covers the working folder decides. One that begins with "!" switches it off.
        rules = [str(rule) for rule in list_at(switches, (root.name, "overrides"))]
        rules = [rule for rule in rules if fnmatchcase(f"{machine.cwd.as_posix()}/", rule.removeprefix("!"))]
        if os.path.isfile(source / manifest):
            yield Plugin(
                root.name, host, source, source / manifest, not (rules and rules[-1].startswith("!"))
            )
