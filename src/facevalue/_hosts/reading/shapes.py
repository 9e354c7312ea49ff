"""From a parsed config to its entries as they are written, with no variable resolved."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import brief, reveal
from facevalue._hosts.known.catalog import ANY_FORMAT, HOSTS, UNKNOWN
from facevalue._hosts.known.host import EACH_ITEM, EACH_PROJECT, EntryProblem, Format, Host, Keys, Transport
from facevalue._hosts.syntax import Route, at
from facevalue._protocol.endpoint import Endpoint, Local, Pairs, Remote, is_url

MAX_ENTRIES = 1000
_MAX_MEMBERS = 20_000
_MAX_WORDS = 1000

Fields = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Slot:
    """An entry's place in its file. `fields` is whatever stands there."""

    name: str
    route: Route
    fields: object
    project: str | None
    disabled: bool
    # It stands by itself, outside any table of servers.
    lone: bool = False


def has_address(fields: object, format: Format) -> bool:
    """Whether it gives a command or a URL."""
    keys = ((format.command,), ("command", "path"), *((key,) for key in format.urls))
    return any(isinstance(at(fields, key), str | list) for key in keys)


def _is_server(fields: object, format: Format) -> bool:
    return (
        has_address(fields, format) or _is_nested(fields, format) or at(fields, ("type",)) in format.built_in
    )


def _tables(root: Fields, keys: Route) -> Iterator[tuple[Route, str | None]]:
    """The route to each table that `keys` stands for, and the project that it belongs to."""
    wildcard = next((key for key in keys if key in (EACH_PROJECT, EACH_ITEM)), None)
    if wildcard is None:
        yield keys, None
        return
    outer = at(root, keys[: keys.index(wildcard)])
    expected_type = dict if wildcard == EACH_PROJECT else list
    if not isinstance(outer, expected_type):
        return
    # A member is a project's folder, or an index in a list.
    for member, _ in _members(outer):
        route = tuple(member if key == wildcard else key for key in keys)
        if at(root, route) is not None:
            project = member if isinstance(member, str) else None
            yield route, project


def _members(table: object) -> Iterator[tuple[str | int, object]]:
    if isinstance(table, dict | list) and len(table) > _MAX_MEMBERS:
        raise Unreadable(f"one of its tables has more than {_MAX_MEMBERS:,} members", "split the file")
    if isinstance(table, dict):
        yield from table.items()
    elif isinstance(table, list):
        yield from enumerate(table)


def is_off(fields: object, format: Format) -> bool:
    """Whether the entry has a switch that its host obeys, and it is off."""
    if "enabled" in format.off_switches and at(fields, ("enabled",)) is False:
        return True
    return "disabled" in format.off_switches and at(fields, ("disabled",)) is True


def _names_off(root: Fields, table: Route, format: Format) -> set[str]:
    lists = (at(root, (*table[:-1], *keys)) for keys in format.off_lists)
    return {name for names in lists for _, name in _members(names) if isinstance(name, str)}


def slots(root: Fields, format: Format) -> list[Slot]:
    """Every entry that the host finds in a parsed file."""
    found: list[Slot] = []
    for keys in format.tables:
        for route, project in _tables(root, keys):
            table = at(root, route)
            # Where a list of tables is allowed, a string names a file, another server, or a bundle's URL.
            if isinstance(table, str) and _allows_a_list(keys, format):
                if is_url(table):
                    found.append(Slot("bundle", route, {"uses": table}, project=None, disabled=False))
                continue
            off = _names_off(root, route, format)
            for key, fields in _entries_in(table, keys, format):
                if len(found) == MAX_ENTRIES:
                    raise Unreadable(
                        f"it has more than {MAX_ENTRIES:,} servers", "split it into several files"
                    )
                name = _name_of(key, fields, number=len(found) + 1)
                # Cline's newer form, and Continue's older one, keep the address under "transport".
                nest = ("transport",) if _is_nested(fields, format) else ()
                disabled = name in off or is_off(fields, format)
                found.append(Slot(name, (*route, key, *nest), at(fields, nest), project, disabled=disabled))
    if format.lone and at(root, format.lone):
        found.append(_lone_slot(root, format.lone))
    return found


def _allows_a_list(keys: Route, format: Format) -> bool:
    """Whether `keys` lead to an item of a list of tables, or to where such a list may stand."""
    return keys[-1] == EACH_ITEM or (*keys, EACH_ITEM) in format.tables


def _entries_in(table: object, keys: Route, format: Format) -> Iterator[tuple[str | int, object]]:
    """The members of a table that are servers. `keys` is the one of the format's tables that it is."""
    if not isinstance(table, dict | list | None):
        raise Unreadable(f'its "{brief(str(keys[-1]))}" is not a table of servers', "correct that")
    # In opencode's `mcp`, "servers" is either the newer table or just a server's name.
    if keys[:-1] in format.tables and has_address(table, format):
        return
    # The top level, or a table that holds another, has settings among its servers.
    holds_another = any(other != keys and other[: len(keys)] == keys for other in format.tables)
    is_mixed = not keys or holds_another
    for key, fields in _members(table):
        if not is_mixed or _is_server(fields, format) or _is_stub(fields, format):
            yield key, fields


def _name_of(key: str | int, fields: object, number: int) -> str:
    if isinstance(key, str):
        return key
    label = at(fields, ("name",)) or at(fields, ("uses",))
    if isinstance(label, str):
        return label
    return f"server {number}"


def _lone_slot(root: Fields, keys: Keys) -> Slot:
    lone = at(root, keys)
    if isinstance(lone, str):  # Gemini CLI's is a bare command line, which it calls "mcp".
        return Slot("mcp", keys, {"command": lone}, project=None, disabled=False, lone=True)
    return Slot(str(root.get("name")), keys, lone, project=None, disabled=False, lone=True)


def _is_nested(fields: object, format: Format) -> bool:
    """Whether its command or URL is one level down, under "transport"."""
    return not has_address(fields, format) and has_address(at(fields, ("transport",)), format)


def _is_stub(fields: object, format: Format) -> bool:
    """Whether it has a key of an entry, though no usable address. It is built in, or is a faulty entry."""
    keys = (*format.built_in, "type", format.command)
    return any(at(fields, (key,)) is not None and not isinstance(at(fields, (key,)), dict) for key in keys)


def told_by_shape(root: Fields) -> tuple[Host, Format] | None:
    """The host and format of a file whose path says nothing."""
    known = [(host, format) for host in (*HOSTS, UNKNOWN) for format in host.formats if format.told_by]
    known.sort(key=lambda pair: _vagueness(pair[1]))
    # An empty table says little, so it counts only if nothing else does.
    by_an_empty_table = None
    for host, format in known:
        for table in _telling_tables(root, host, format):
            if table and (format.told_by == "key" or _has_a_server(table, format)):
                return host, format
            is_empty_vs_code = table == {} and root.keys() <= {"servers", "inputs"}
            if by_an_empty_table is None and (format.told_by == "key" or is_empty_vs_code):
                by_an_empty_table = host, format
        if format.lone and at(root, format.lone):
            return host, format
    # The servers may stand at the top level, with no table around them.
    tables = [fields for fields in root.values() if isinstance(fields, dict)]
    if tables and all(isinstance(fields.get("command"), str) or _is_typed_url(fields) for fields in tables):
        return UNKNOWN, replace(ANY_FORMAT, tables=((),))
    return by_an_empty_table


def _vagueness(format: Format) -> tuple[bool, bool]:
    """A sort key that puts the formats which are easiest to recognise first.

    Those have a name of their own for their table. Next come those that write a command as one list.
    """
    has_everyday_name = format.told_by != "key"
    has_usual_command = format.args is not None
    return has_everyday_name, has_usual_command


def _telling_tables(root: Fields, host: Host, format: Format) -> Iterator[object]:
    """The file's tables that have this format's names and shapes."""
    for keys in format.tables:
        # Most hosts have a table called mcpServers, so that one points to none of them.
        if keys in ANY_FORMAT.tables and host is not UNKNOWN and not format.lists_servers:
            continue
        for route, _ in _tables(root, keys):
            table = at(root, route)
            if table is not None and isinstance(table, list) == format.lists_servers:
                yield table


def _has_a_server(table: object, format: Format) -> bool:
    types = (format.stdio_type, format.http_type)
    for _, fields in _members(table):
        if not _is_server(fields, format):
            continue
        # A format that writes a command as one list is recognised only by its own words for the types.
        if format.args or at(fields, ("type",)) in types:
            return True
    return False


def server_keys(root: Fields) -> set[str]:
    """The top-level keys of a parsed file under which any host would find a server.

    A file that has one is a config, whatever else it holds: a host ignores the keys that it does not know.
    """
    keys: set[str] = set()
    for format in (format for host in (*HOSTS, UNKNOWN) for format in host.formats):
        if format.lone and at(root, format.lone):
            keys.add(format.lone[0])
        for table in format.tables:
            for route, _ in _tables(root, table):
                members = at(root, route)
                if isinstance(members, dict) or (isinstance(members, list) and format.lists_servers):
                    for key, fields in _members(members):
                        if _is_server(fields, format):
                            # A server at the top level is under no key but its own name.
                            keys.add(str(route[0] if route else key))
    return keys


def _is_typed_url(fields: object) -> bool:
    return isinstance(at(fields, ("url",)), str) and at(fields, ("type",)) in ("http", "sse")


def _text(value: object, key: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float) or (isinstance(value, int) and value.bit_length() > 64):
        raise EntryProblem(f'its "{brief(key)}" has a value that is not text', "correct the entry")
    return str(value)


def _refuse_long(length: int, key: str) -> None:
    if length > _MAX_WORDS:
        raise EntryProblem(f'its "{brief(key)}" has more than {_MAX_WORDS:,} items', "shorten it")


def text_of(fields: Fields, key: str | None) -> str | None:
    """The text at `key`, or `None` if it is absent or empty."""
    if key is None or fields.get(key) in (None, ""):
        return None
    return _text(fields[key], key)


def list_of(fields: Fields, key: str | None) -> tuple[str, ...]:
    """The list of words at `key`, which may be absent."""
    if key is None or fields.get(key) is None:
        return ()
    if not isinstance(fields[key], list):
        raise EntryProblem(f'its "{brief(key)}" is not a list', "write each word as an item of a list")
    _refuse_long(len(fields[key]), key)
    return tuple(_text(item, key) for item in fields[key])


def pairs_of(fields: Fields, *keys: str) -> Pairs:
    """The names and values in the table at `keys`, which may be absent."""
    table = at(fields, keys)
    if table is None:
        return ()
    if not isinstance(table, dict):
        raise EntryProblem(f'its "{brief(keys[-1])}" is not a table of names and values', "correct the entry")
    _refuse_long(len(table), keys[-1])
    return tuple((name, _text(value, keys[-1])) for name, value in table.items() if value is not None)


def passed_names(fields: Fields, format: Format) -> tuple[str, ...]:
    """The variables that the entry asks its host to pass on."""
    if format.passed is None:
        return ()
    names = fields.get(format.passed)
    if isinstance(names, list) and len(names) <= _MAX_WORDS:
        # Codex also takes `{name = "X", source = "local"}` for a name.
        names = [at(name, ("name",)) or name for name in names]
    return list_of({format.passed: names}, format.passed)


def header_keys(fields: Fields, format: Format) -> Keys:
    """Where this entry keeps its headers."""
    # A host that nests its headers also takes them at the top of the entry.
    if len(format.headers) > 1 and "headers" in fields:
        return ("headers",)
    return format.headers


def url_key(fields: Fields, format: Format) -> str | None:
    """The key that holds this entry's URL, if it has one."""
    return next((key for key in format.urls if fields.get(key)), None)


def type_key(fields: Fields) -> str | None:
    """The key that holds this entry's type, if it has one."""
    return next(
        (key for key in ("type", "transportType", "transport") if isinstance(fields.get(key), str)), None
    )


def _transport(kind: str, format: Format) -> Transport:
    if kind == format.http_type:
        return format.http_means
    if kind == "sse":
        return "sse"
    if kind.lower().replace("-", "").replace("_", "") in ("http", "streamablehttp"):
        return "http"
    raise EntryProblem(f'its type, "{brief(kind, 20)}", is not one for a URL', 'use "http" or "sse"')


def require_http(url: str) -> None:
    """Raise `EntryProblem` for a URL that we cannot contact."""
    if not is_url(url):
        raise EntryProblem("its URL does not begin with http:// or https://", "give one that does")


def as_written(fields: object, format: Format) -> Endpoint | None:
    """An entry's command or URL, with its variables as they stand. `None` for a built-in."""
    if not isinstance(fields, dict):
        raise EntryProblem("it is not a table with a command or a URL", "correct the entry")
    key = type_key(fields)
    kind = fields[key] if key else None
    url = url_key(fields, format)
    # Hosts differ on which of two wins, whatever the type says, and only one would be checked or wrapped.
    if fields.get(format.command) and any(map(fields.get, (*format.urls, *ANY_FORMAT.urls))):
        raise EntryProblem("it has both a command and a URL", "remove one")
    has_two_urls = url and any(fields.get(other) not in (None, "", fields[url]) for other in format.urls)
    if has_two_urls or has_address(fields.get("transport"), format):
        raise EntryProblem("it gives its server in two places", "remove one")
    if url:
        headers = _headers_of(fields, format)
        address = _text(fields[url], url)
        return Remote(address, headers, _transport(kind, format) if kind else format.urls[url])
    if local := command_of(fields, format):
        return local
    if kind in format.built_in or any(key in fields for key in format.built_in):
        return None
    if "uses" in fields:
        raise EntryProblem("it is defined in another file, or by a hub", "check that definition instead")
    raise EntryProblem(
        f'it has no "{reveal(format.command)}" and no "{reveal(next(iter(format.urls)))}"', "give it one"
    )


def _headers_of(fields: Fields, format: Format) -> Pairs:
    headers = pairs_of(fields, *header_keys(fields, format))
    token = text_of(fields, format.bearer_token)
    if token and not any(name.lower() == "authorization" for name, _ in headers):
        return ("Authorization", f"Bearer {token}"), *headers
    return headers


def command_of(fields: Fields, format: Format) -> Local | None:
    """An entry's command, if it has one, whatever else it has."""
    command = fields.get(format.command)
    if isinstance(command, dict):  # Zed's older form keeps the path, arguments and variables in one table.
        fields = command
        command = command.get("path")
    if not command:
        return None
    if format.args is None:
        argv = list_of({format.command: command}, format.command)
    else:
        program = _text(command, format.command)
        words = _split(program) if format.splits_command else [program]
        argv = (*words, *list_of(fields, format.args))
    env = pairs_of(fields, format.env)
    if format.obeys_cwd:
        return Local(argv, env, text_of(fields, "cwd"))
    return Local(argv, env, None)


def _split(command: str) -> list[str]:
    # A program's own path may hold a space, as under "Program Files".
    if not re.search(r"\s", command) or os.path.isfile(command):
        return [command]
    words = shlex.shlex(command, posix=True)
    # A backslash is part of a Windows path, and "#" part of a URL.
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    try:
        return list(words) or [""]
    except ValueError:
        raise EntryProblem("its command has a quote that is not closed", "correct the entry") from None
