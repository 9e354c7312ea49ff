"""Reading a host's config. Whatever the file holds, the only error is `Unreadable`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from facevalue._base.errors import Unreadable
from facevalue._configs import proxy_line, shapes
from facevalue._configs.discovery import Machine, origin_of
from facevalue._configs.entry import Entry, EntryProblem, Wrapped
from facevalue._configs.hosts import Host
from facevalue._configs.shapes import Fields, Slot
from facevalue._configs.syntax import parse
from facevalue._configs.syntax.document import Document
from facevalue._configs.variables import Resolver
from facevalue._protocol.endpoint import PLACEHOLDER, Endpoint, Local, Pairs, Remote
from facevalue._store.files import decode, read_file


class NotAConfig(Unreadable):
    """Valid syntax, but no host keeps its servers in this shape."""


@dataclass(frozen=True, repr=False)
class Config:
    document: Document
    host: Host
    slots: list[Slot]
    # The project that the whole file belongs to, if its path says so.
    project: Path | None


def open_config(path: Path, text: str, machine: Machine) -> Config:
    document = parse(text, path.suffix.lower())
    root = document.value
    if isinstance(root, dict):
        origin = origin_of(path, machine)
        project = origin.project if origin else None
        if origin and (found := shapes.slots(root, origin.host)):
            return Config(document, origin.host, found, project)
        if host := shapes.host_by_content(root):
            return Config(document, host, shapes.slots(root, host), project)
        # Text that happens to parse in another syntax is not a host's settings.
        if origin and path.suffix.lower() in document.suffixes:
            return Config(document, origin.host, [], project)
    raise NotAConfig('it is not the config of an MCP host; give a file with a table such as "mcpServers"')


def read_config(path: Path, text: str | None = None, *, machine: Machine | None = None) -> list[Entry]:
    """The entries of the config at `path`, or of `text` when that is given."""
    machine = machine or Machine.current()
    text = decode(read_file(path)) if text is None else text.removeprefix("\ufeff")
    config = open_config(path, text, machine)
    resolver = Resolver(config.host, machine.cwd / path, machine)
    return [_entry(slot, config, path, resolver, machine) for slot in config.slots]


def _entry(slot: Slot, config: Config, path: Path, resolver: Resolver, machine: Machine) -> Entry:
    line = config.document.line(slot.route)
    entry = Entry(slot.name, config.host.name, path, line, slot.project, disabled=slot.disabled)
    project = Path(slot.project) if slot.project and os.path.isdir(slot.project) else config.project
    resolver.begin(project or machine.cwd)
    try:
        endpoint = shapes.as_written(slot.fields, config.host)
        if endpoint is None or not isinstance(slot.fields, dict):
            return replace(entry, built_in=True)
        if isinstance(endpoint, Remote):
            endpoint = _remote(endpoint, slot.fields, config.host, resolver)
        else:
            # Taken first as written, so that an entry with an unset variable is still known to be wrapped.
            if proxy := proxy_line.parse(endpoint.argv):
                entry = replace(entry, wrapped=proxy.flags)
            endpoint = _local(endpoint, slot.fields, config.host, resolver, project)
            if proxy := proxy_line.parse(endpoint.argv):
                entry = replace(entry, wrapped=_located(proxy.flags, endpoint.cwd))
                endpoint = _behind(proxy, endpoint, resolver)
        entry = replace(entry, endpoint=_usable(endpoint))
    except EntryProblem as problem:
        entry = replace(entry, problem=str(problem))
    return replace(entry, expanded=tuple(filter(None, resolver.expanded)))


def _local(written: Local, fields: Fields, host: Host, resolver: Resolver, project: Path | None) -> Local:
    resolver.spend(16 * (len(written.argv) + len(written.env)))
    expand = str if host.expands_remote_only else resolver.expand
    env = _passed(fields, host, resolver)
    if file := shapes.text_of(fields, host.env_file):
        env |= resolver.env_file(file)
    env |= {name: expand(value) for name, value in written.env}
    cwd = resolver.path(expand(written.cwd)) if written.cwd else project
    return Local(tuple(map(expand, written.argv)), tuple(env.items()), str(cwd) if cwd else None)


def _passed(fields: Fields, host: Host, resolver: Resolver) -> dict[str, str]:
    # One that is not set is left out: the host does the same, or has it in a keychain that we do not open.
    names = shapes.passed_names(fields, host)
    resolver.spend(64 * len(names))
    return {name: resolver.variable(name) for name in names if resolver.lookup(name) is not None}


def _remote(written: Remote, fields: Fields, host: Host, resolver: Resolver) -> Remote:
    if fields.get("headersHelper"):
        raise EntryProblem("its headers come from a command (headersHelper); check its URL with --header")
    own = dict(shapes.pairs_of(fields, host.env)) if host.expands_remote_only else None
    headers = [(name, resolver.expand(value, own)) for name, value in written.headers]
    if host.header_variables:
        named = shapes.pairs_of(fields, host.header_variables)
        headers += [(name, resolver.variable(var)) for name, var in named if resolver.lookup(var)]
    if variable := shapes.text_of(fields, host.bearer_variable):
        headers.append(("Authorization", f"Bearer {resolver.variable(variable)}"))
    return Remote(resolver.expand(written.url, own), tuple(headers), written.transport)


def _located(flags: Wrapped, cwd: str | None) -> Wrapped:
    lock, log = (path and Path(cwd or "", path) for path in (flags.lock, flags.log))
    return replace(flags, lock=lock, log=log)


def _behind(proxy: proxy_line.ProxyLine, outer: Local, resolver: Resolver) -> Endpoint:
    url = proxy.get("--url")
    if not url:
        return outer._replace(argv=outer.argv[proxy.command :])
    own = dict(outer.env)
    filled: Pairs = tuple(
        (name, PLACEHOLDER.sub(lambda match: resolver.variable(match[1], own), template))
        for name, template in proxy.headers("--header-env")
    )
    return Remote(url, proxy.headers("--header") + filled, proxy.transport)


def _usable(endpoint: Endpoint) -> Endpoint:
    if isinstance(endpoint, Remote):
        shapes.require_http(endpoint.url)
        return endpoint
    words = [*endpoint.argv, *(word for pair in endpoint.env for word in pair), endpoint.cwd or ""]
    if not endpoint.argv[0] or any("\0" in word for word in words):
        raise EntryProblem("its command is empty, or holds a NUL character; correct the entry")
    if any(not name or "=" in name for name, _ in endpoint.env):
        raise EntryProblem('one of its variables has no name, or "=" in its name; correct the entry')
    return endpoint
