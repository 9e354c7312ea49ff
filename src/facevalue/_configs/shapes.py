"""From a parsed config to its entries as they are written, with no variable resolved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from facevalue._configs.entry import EntryProblem
from facevalue._configs.hosts import HOSTS, UNKNOWN, Host, Keys, Transport
from facevalue._configs.syntax.document import Route, at
from facevalue._core.endpoint import Endpoint, Local, Pairs, Remote
from facevalue._core.errors import Unreadable
from facevalue._core.reveal import brief

MAX_ENTRIES = 1000

Fields = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Slot:
    """An entry's place in its file. `fields` is whatever stands there."""

    name: str
    route: Route
    fields: object
    project: str | None
    disabled: bool


def _is_server(fields: object, host: Host) -> bool:
    if not isinstance(fields, dict):
        return False
    keys = (host.command, *host.urls, "uses")
    given = any(
        isinstance(at(fields, (*nest, key)), str | list) for key in keys for nest in ((), ("transport",))
    )
    return given or isinstance(at(fields, ("command", "path")), str) or fields.get("type") in host.built_in


def _tables(root: Fields, keys: Keys) -> Iterator[tuple[Route, str | None]]:
    if "*" not in keys:
        yield keys, None
    elif isinstance(projects := at(root, keys[: keys.index("*")]), dict):
        for project in projects:
            route = tuple(project if key == "*" else key for key in keys)
            if at(root, route) is not None:
                yield route, project


def _members(table: object) -> Iterator[tuple[str | int, object]]:
    if isinstance(table, dict):
        yield from table.items()
    elif isinstance(table, list):
        yield from enumerate(table)


def slots(root: Fields, host: Host) -> list[Slot]:
    found: list[Slot] = []
    for keys in host.tables:
        # The top level, or a table that holds another, has settings among its servers.
        mixed = any(other != keys and other[: len(keys)] == keys for other in host.tables)
        for route, project in _tables(root, keys):
            table = at(root, route)
            if not isinstance(table, dict | list | None):
                raise Unreadable(f'its "{keys[-1]}" is not a table of servers; correct that')
            if _is_server(table, host) and route[-1:] == ("servers",):
                continue
            lists = [at(root, (*route[:-1], *off)) for off in host.off_lists]
            off = {
                name for names in lists if isinstance(names, list) for name in names if isinstance(name, str)
            }
            for key, fields in _members(table):
                if mixed and not _is_server(fields, host) and not _is_stub(fields, host):
                    continue
                if len(found) == MAX_ENTRIES:
                    raise Unreadable(f"it has more than {MAX_ENTRIES:,} servers; split it into several files")
                label = key if isinstance(key, str) else at(fields, ("name",)) or at(fields, ("uses",))
                name = label if isinstance(label, str) else f"server {len(found) + 1}"
                disabled = (
                    name in off or at(fields, ("disabled",)) is True or at(fields, ("enabled",)) is False
                )
                nest = ("transport",) if isinstance(at(fields, ("transport",)), dict) else ()
                nest = () if isinstance(at(fields, (host.command,)), str) else nest
                found.append(Slot(name, (*route, key, *nest), at(fields, nest), project, disabled))
    return found


def _is_stub(fields: object, host: Host) -> bool:
    return isinstance(fields, dict) and any(key in fields for key in (*host.built_in, "type", host.command))


def host_by_content(root: Fields) -> Host | None:
    """The host whose shape this is, for a file whose path says nothing."""
    named = {host.name: host for host in reversed(HOSTS)}
    if isinstance(root.get("mcpServers"), list):
        return named["Continue"]
    projects = named["Claude Code"].tables[1]
    if any(_tables(root, projects)):
        return named["Claude Code"]
    for host in (UNKNOWN, named["Codex"], named["Zed"]):
        if isinstance(at(root, host.tables[0]), dict):
            return host
    # These keep their servers under everyday words, so an entry has to look the part.
    for host in (named["opencode"], named["VS Code"], named["Goose"], named["Continue"]):
        for keys in host.tables:
            table = at(root, keys)
            if isinstance(table, list) != (host.name == "Continue"):
                continue
            for _, fields in _members(table):
                typed = host.args or at(fields, ("type",)) in (host.stdio_type, host.http_type)
                if typed and _is_server(fields, host):
                    return host
    if root.get("servers") == {} and root.keys() <= {"servers", "inputs"}:
        return named["VS Code"]
    if root and all(
        isinstance(at(fields, ("command",)), str) or _is_typed_url(fields) for fields in root.values()
    ):
        return replace(UNKNOWN, tables=((),))
    return None


def _is_typed_url(fields: object) -> bool:
    return isinstance(at(fields, ("url",)), str) and at(fields, ("type",)) in ("http", "sse")


def _text(value: object, key: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise EntryProblem(f'its "{key}" has a value that is not text; correct the entry')
    return str(value)


def text_of(fields: Fields, key: str | None) -> str | None:
    return None if key is None or fields.get(key) in (None, "") else _text(fields[key], key)


def list_of(fields: Fields, key: str | None) -> tuple[str, ...]:
    if key is None or fields.get(key) is None:
        return ()
    if not isinstance(fields[key], list):
        raise EntryProblem(f'its "{key}" is not a list; write each word as an item of a list')
    return tuple(_text(item, key) for item in fields[key])


def pairs_of(fields: Fields, *keys: str) -> Pairs:
    table = at(fields, keys)
    if table is None:
        return ()
    if not isinstance(table, dict):
        raise EntryProblem(f'its "{keys[-1]}" is not a table of names and values; correct the entry')
    return tuple((name, _text(value, keys[-1])) for name, value in table.items() if value is not None)


def passed_names(fields: Fields, host: Host) -> tuple[str, ...]:
    # Codex also takes `{name = "X", source = "local"}` for a name.
    names = fields.get(host.passed or "")
    if isinstance(names, list):
        fields = {host.passed or "": [at(name, ("name",)) or name for name in names]}
    return list_of(fields, host.passed)


def header_keys(fields: Fields, host: Host) -> Keys:
    return ("headers",) if "headers" in fields and len(host.headers) > 1 else host.headers


def url_key(fields: Fields, host: Host) -> str | None:
    return next((key for key in host.urls if fields.get(key)), None)


def type_key(fields: Fields) -> str | None:
    return next(
        (key for key in ("type", "transportType", "transport") if isinstance(fields.get(key), str)), None
    )


def _transport(kind: str | None, default: Transport) -> Transport:
    if kind in (None, "remote"):
        return default
    if kind == "sse":
        return "sse"
    if kind and kind.lower().replace("-", "").replace("_", "") in ("http", "streamablehttp"):
        return "http"
    raise EntryProblem(f'its type, "{brief(kind or "", 20)}", is not one for a URL; use "http" or "sse"')


def as_written(fields: object, host: Host) -> Endpoint | None:
    """An entry's command or URL, with its variables as they stand. `None` for a built-in."""
    if not isinstance(fields, dict):
        raise EntryProblem("it is not a table with a command or a URL; correct the entry")
    kind = fields[key] if (key := type_key(fields)) else None
    url = url_key(fields, host)
    command = fields.get(host.command)
    if url and (not command or kind not in (None, "stdio", "local")):
        headers = pairs_of(fields, *header_keys(fields, host))
        return Remote(_text(fields[url], url), headers, _transport(kind, host.urls[url]))
    if url and kind is None:
        # Hosts differ on which wins, and checking the other would call an unchecked server clean.
        raise EntryProblem('it has both a command and a URL; remove one, or give it a "type"')
    if isinstance(command, dict):
        fields, command = {**command, "command": command.get("path")}, command.get("path")
    if not command:
        if kind in host.built_in or any(key in fields for key in host.built_in):
            return None
        if "uses" in fields:
            raise EntryProblem("it is defined in another file, or by a hub; check that definition instead")
        raise EntryProblem(f'it has no "{host.command}" and no "{next(iter(host.urls))}"; give it one')
    if host.args is None:
        argv = list_of(fields, host.command)
    else:
        argv = (_text(command, host.command), *list_of(fields, host.args))
    return Local(argv, pairs_of(fields, host.env), text_of(fields, "cwd"))
