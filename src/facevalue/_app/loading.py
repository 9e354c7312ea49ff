"""Reading what hosts load: from a thing that was found, to the content that a person answers for."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped
from facevalue._hosts.reading import settings
from facevalue._hosts.reading.instruction_files import Found, Kind, Places
from facevalue._sources.disk import Content, read_content
from facevalue._store.files import read_file

_READ_IN_PART = (Kind.SETTINGS, Kind.OWN_SETTINGS, Kind.SCRIPT)


class Loaded(NamedTuple):
    """Some content that a host may give to a model."""

    content: Content
    # What was found. For an imported file, it is the thing that brought it in.
    origin: Found
    # If not, the content waits only when it has an error or could not be checked.
    needs_approval: bool


def read_found(found: Iterable[Found], places: Places) -> Iterator[Loaded]:
    """The content of these things, and of each file that they import.

    Settings and scripts come last, and only if they have something to show. So a config that an instruction
    file imports is given twice: whole, and then as settings.
    """
    found = list(found)
    yield from _read_whole([each for each in found if each.kind not in _READ_IN_PART], places)
    for each in found:
        if each.kind in _READ_IN_PART:
            yield from _read_in_part(each, places)


def _read_whole(found: list[Found], places: Places) -> Iterator[Loaded]:
    # A file that needs approval must not count as merely checked because a memory imports it too.
    seen: set[str] = set()
    for needs_approval in (True, False):
        queue = [(each.path, each) for each in found if (each.kind is Kind.INSTRUCTIONS) == needs_approval]
        queue = [(path, origin) for path, origin in queue if _is_first_sight(path, seen)]
        for path, origin in queue:  # The list grows as imports bring in others.
            content = read_content(path, places.boundary_of(path), places.name_of)
            queue += [(imported, origin) for imported in content.imports if _is_first_sight(imported, seen)]
            yield Loaded(content, origin, needs_approval)


def _is_first_sight(path: Path, seen: set[str]) -> bool:
    real = os.path.realpath(path)
    if real in seen:
        return False
    seen.add(real)
    return True


def _read_in_part(found: Found, places: Places) -> Iterator[Loaded]:
    try:
        to_approve, hidden = _passages_of(found, places)
    except Unreadable as error:
        if not _is_reported_as_a_config(found, places):
            problem = Escaped(f"it cannot be checked: {error}")
            yield Loaded(Content(found.path, False, {}, [], problem), found, needs_approval=False)
        return
    if to_approve or hidden:
        files = {found.path: {"text": "\n".join([*to_approve, *hidden])}}
        yield Loaded(Content(found.path, False, files, [], None), found, needs_approval=bool(to_approve))


def _passages_of(found: Found, places: Places) -> tuple[list[str], list[str]]:
    """The passages that need approval, and those with hidden characters."""
    if found.kind is Kind.SCRIPT:
        return [], settings.hidden_in_script(read_file(found.path))
    parsed = places.settings_in(found)
    texts = settings.text_keys_in(parsed, found.settings_files)
    if found.kind is Kind.OWN_SETTINGS:
        return texts, []
    return [*texts, *settings.hooks_in(parsed)], settings.hidden_in_settings(parsed)


def _is_reported_as_a_config(found: Found, places: Places) -> bool:
    """A config of servers that cannot be read already waits, and the person must not be asked twice."""
    from facevalue._hosts.reading.discovery import discover

    configs = [path for host in found.hosts for path in discover(places.machine, host)]
    return os.path.realpath(found.path) in map(os.path.realpath, configs)
