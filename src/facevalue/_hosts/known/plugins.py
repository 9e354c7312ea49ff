"""What hosts' plugins have in common: manifests, marketplaces, and the files that they bring.

A host copies most plugins into a cache, but runs one from a local folder where it lies. When its record
of its plugins cannot be read, all that is in its cache counts as installed and switched on.
"""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from facevalue._base.errors import Unreadable
from facevalue._hosts.known.host import (
    EACH_ITEM,
    MANIFEST_FOLDERS,
    Host,
    Keys,
    Manifest,
    Plugin,
    SettingsFiles,
)
from facevalue._hosts.machine import Machine, matching, read_settings, strings_in, table_in
from facevalue._hosts.syntax import Route, at, list_at
from facevalue._protocol.endpoint import is_url

# A file that holds nothing but servers has them under "mcpServers", or at its top level.
_WHOLE_FILE: tuple[Route, ...] = (("mcpServers",), ())
# Hosts load each other's plugins, so each of these is looked for in every plugin.
_FOLDERS = (
    *("skills", "agents", "commands", "rules", "output-styles", "automations"),
    *("com.github.copilot/agents", "com.github.copilot/commands", "com.github.copilot/rules"),
    *("GEMINI.md", "QWEN.md"),
)
_MANIFEST_KEYS = ("skills", "agents", "commands", "rules", "outputStyles", "contextFileName")
# A command may be written out inside a manifest.
MANIFESTS = SettingsFiles((), text_keys=(("commands", "*", "content"), ("commands", "*", "description")))
_SETTINGS_FILES = (
    *("hooks.json", "hooks/hooks.json", "com.github.copilot/hooks/hooks.json", "monitors/monitors.json"),
    *("settings.json", ".lsp.json", ".app.json"),
)
# Each of these holds a table, or else names files that do.
_SETTINGS_KEYS: tuple[Keys, ...] = (
    ("hooks",),
    ("monitors",),
    ("experimental", "monitors"),
    ("mcpServers",),
    ("lspServers",),
    ("apps",),
)


def server_files(plugin: Plugin) -> Iterator[tuple[Path, Plugin]]:
    """Each file that gives the plugin servers, with the plugin as it is read in that file."""
    for manifest in _manifests(plugin):
        # `mcpServers` is a table of servers, a file's name, or a list of either.
        servers = at(manifest.content, ("mcpServers",))
        items = servers if isinstance(servers, list) else [servers]
        # A bundle (.mcpb) is an archive. As a file it is reported as unreadable, and as a URL, unchecked.
        if any(isinstance(item, dict) or is_url(str(item)) for item in items):
            yield manifest.file, plugin.with_tables(_inline(manifest.route))
        for name in strings_in(items):
            path = Path(os.path.normpath(plugin.root / name))
            if os.path.isfile(path):
                yield path, plugin.with_tables(_WHOLE_FILE)
    for name in plugin.configs:
        path = plugin.root / name
        if not os.path.isfile(path):
            continue
        if name == ".mcp.json" or _has_its_hosts_own_manifest(plugin):
            yield path, plugin.with_tables(_WHOLE_FILE)
        elif os.path.isfile(plugin.root / "plugin.json"):
            yield path, _as_agent_plugin(plugin)


def _has_its_hosts_own_manifest(plugin: Plugin) -> bool:
    manifest = plugin.host.own_manifest
    return manifest is not None and os.path.isfile(plugin.root / manifest)


def _as_agent_plugin(plugin: Plugin) -> Plugin:
    """The Agent Plugins standard has one format for every host."""
    standard = replace(
        plugin.format,
        variables=("${CLAUDE_PLUGIN_ROOT}",),
        sets=("PLUGIN_ROOT", "PLUGIN_DATA"),
        starts_in_plugin=True,
        needs_bare_command=True,
        headers=("headers",),
        http_type="streamable-http",
    )
    return replace(plugin, format=standard).with_tables((("mcpServers",),))


def as_read_in(path: Path, plugin: Plugin) -> Plugin:
    """The plugin as it would be read in this file, if its host used the file."""
    if path.name == "plugin.json":
        return plugin.with_tables(_inline(()))
    return plugin.with_tables(_WHOLE_FILE)


def instruction_paths(plugin: Plugin, machine: Machine) -> Iterator[Path]:
    """The files and folders from which a host takes the plugin's skills and instructions."""
    if any(matching(plugin.root, "SKILL.md")):
        yield plugin.root
    for name in _FOLDERS:
        yield from matching(plugin.root, name)
    for manifest in _manifests(plugin):
        for key in _MANIFEST_KEYS:
            named = at(manifest.content, (key,))
            if isinstance(named, dict):  # Commands by name, each with its file.
                named = [at(each, ("source",)) for each in named.values()]
            yield from machine.named_in_setting(named, plugin.root)


def settings_paths(plugin: Plugin, machine: Machine) -> Iterator[Path]:
    """The plugin's manifests, and the files that give it hooks, servers or other settings."""
    names = [*plugin.manifests, *plugin.configs, *_SETTINGS_FILES]
    for manifest in _manifests(plugin):
        for keys in _SETTINGS_KEYS:
            names += strings_in(at(manifest.content, keys))
    if plugin.listed:
        yield plugin.listed.file
    for path in machine.named_in_setting(names, plugin.root):
        if path.suffix.lower() not in (".mcpb", ".dxt") and os.path.isfile(path):
            yield path


def source_in(record: object) -> str:
    """Where a host's record says that a marketplace or a plugin came from, with no credentials."""
    source = at(record, ("source",))
    if isinstance(source, dict):
        source = source.get("repo") or source.get("url") or source.get("package") or source.get("path")
    if not isinstance(source, str):
        return ""
    if "://" not in source:
        return source
    without_user = re.sub(r"://[^/]*@", "://", source, count=1)
    return re.split(r"[?#]", without_user)[0]


def _manifests(plugin: Plugin) -> Iterator[Manifest]:
    if plugin.listed:
        yield plugin.listed
    for name in plugin.manifests:
        file = plugin.root / name
        try:
            content = read_settings(file)
        except Unreadable:
            # Say that it has servers, so that it is read as a config and reported as unreadable.
            content = {"mcpServers": {}}
        yield Manifest(file, (), content)


def _inline(route: Route) -> tuple[Route, ...]:
    """The tables of servers that are written out in the manifest at `route`: one, or a list of them."""
    return (*route, "mcpServers"), (*route, "mcpServers", EACH_ITEM)


def from_marketplaces(
    host: Host, copies: Iterable[Plugin], switches: Mapping[str, object], marketplaces: Mapping[str, object]
) -> Iterator[Plugin]:
    """The plugins, with what their marketplaces say of them. One from a local folder may have no copy."""
    copies = list(copies)
    names_with_no_copy = sorted(switches.keys() - {plugin.name for plugin in copies})
    # These have no folder until their marketplace gives them one.
    uncopied = [Plugin(name, host, Path(os.devnull), host.plugin_format) for name in names_with_no_copy]
    read_once = functools.cache(table_in)
    for plugin in (*copies, *uncopied):
        marketplace = marketplaces.get(plugin.name.rpartition("@")[2])
        found = _as_listed(plugin, marketplace, read_once)
        if os.path.isdir(found.root):
            yield replace(
                found,
                enabled=plugin.enabled and switches.get(plugin.name) is not False,
                source=plugin.source or source_in(marketplace),
            )


def _as_listed(plugin: Plugin, marketplace: object, read: Callable[[Path], object]) -> Plugin:
    """The plugin with its entry in its marketplace's file. `marketplace` is the host's record of that."""
    top = at(marketplace, ("installLocation",)) or at(marketplace, ("source", "path"))
    if not isinstance(top, str):
        return plugin
    is_local = at(marketplace, ("source", "source")) in ("directory", "file")
    name = plugin.name.rpartition("@")[0]
    for folder in MANIFEST_FOLDERS:
        file = Path(top, folder, "marketplace.json")
        for index, item in enumerate(list_at(read(file), ("plugins",))):
            if at(item, ("name",)) != name:
                continue
            listed = Manifest(file, ("plugins", index), item)
            source = Path(os.path.normpath(os.path.join(top, str(item.get("source")))))
            # The host runs a plugin of a local marketplace where it lies.
            if is_local and os.path.isdir(source) and source != plugin.root:
                return replace(plugin, root=source, is_copy=False, listed=listed)
            return replace(plugin, listed=listed)
    return plugin
