"""Reading what hosts load: from a thing that was found, to the content that a person answers for."""

import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from facevalue._base.errors import FacevalueError, Unreadable
from facevalue._base.reveal import Escaped
from facevalue._hosts.reading import settings
from facevalue._hosts.reading.instruction_files import Found, Kind, Places
from facevalue._sources.disk import Content, read_content
from facevalue._store.approved_files import digest_of
from facevalue._store.cache import Pieces
from facevalue._store.files import read_file

_READ_IN_PART = (Kind.SETTINGS, Kind.OWN_SETTINGS, Kind.SCRIPT)


class Loaded(NamedTuple):
    """Some content that a host may give to a model."""

    content: Content
    # What was found. For an imported file, it is the thing that brought it in.
    origin: Found
    # If not, the content waits only when it has an error or could not be checked.
    needs_approval: bool


class Outline(NamedTuple):
    """Enough of some content to tell whether it has an answer. It is plain data, so that it can be kept."""

    name: str
    real_path: str
    # The digest of each file, by its name within the skill.
    digests: dict[str, str]
    imports: list[str]
    has_problem: bool

    @classmethod
    def of(cls, content: Content, places: Places) -> "Outline":
        name = content.name(places.name_of)
        return cls(
            name=name,
            real_path=os.path.realpath(content.path),
            digests={within: digest_of(name, within, value) for within, value in content.by_name().items()},
            imports=list(map(str, content.imports)),
            has_problem=content.problem is not None,
        )


class Outlined(NamedTuple):
    """As `Loaded`, but the text is read only if it is asked for."""

    path: Path
    outline: Outline
    origin: Found
    needs_approval: bool
    read: Callable[[], Content]


def read_found(found: Iterable[Found], places: Places) -> Iterator[Loaded]:
    """The content of these things, and of each file that they import.

    Settings and scripts come last, and only if they have something to show. So a config that an instruction
    file imports is given twice: whole, and then as settings.
    """
    for each in outline_found(found, places, kept=None):
        yield Loaded(each.read(), each.origin, each.needs_approval)


def outline_found(found: Iterable[Found], places: Places, kept: Pieces | None) -> Iterator[Outlined]:
    """The same, without reading again what `kept` has an outline of."""
    found = list(found)
    whole = [each for each in found if each.kind not in _READ_IN_PART]
    # A second path to one file is read too. Its name may hide text, and its imports start from its folder.
    given: set[tuple[str, ...]] = set()
    followed: set[tuple[str, str]] = set()
    real_folder = functools.cache(os.path.realpath)
    # What needs approval comes first, so that it does not count as merely checked if a memory imports it too.
    for needs_approval in (True, False):
        group = [each for each in whole if (each.kind is Kind.INSTRUCTIONS) == needs_approval]
        queue = [(path, each) for each in group for path in (each.path, *sorted(each.also_at))]
        for path, origin in queue:  # The list grows as imports bring in others.
            reader = _Reader(path, places)
            outline = reader.outline(kept)
            start = outline.real_path, real_folder(os.path.dirname(path))
            if start not in followed:
                followed.add(start)
                queue += [(Path(imported), origin) for imported in outline.imports]
            text = outline.real_path, *outline.digests.values()
            if text not in given:
                given.add(text)
                yield Outlined(path, outline, origin, needs_approval, reader.read)
    for each in found:
        if each.kind in _READ_IN_PART:
            for loaded in _read_in_part(each, places):
                yield _outlined(loaded, places)


def _outlined(loaded: Loaded, places: Places) -> Outlined:
    content = loaded.content
    outline = Outline.of(content, places)
    return Outlined(content.path, outline, loaded.origin, loaded.needs_approval, lambda: content)


class _Reader:
    """Reads one skill or file at most once, and never gives a text that differs from its outline."""

    def __init__(self, path: Path, places: Places) -> None:
        self._path, self._places = path, places
        self._content: Content | None = None
        self._outline: Outline | None = None

    def outline(self, kept: Pieces | None) -> Outline:
        if kept is None:
            return self._read_outline()
        # Its name and its boundary depend on the project, and on which version of a plugin is in use.
        places = self._places
        key = json.dumps([str(self._path), places.name_of(self._path), str(places.boundary_of(self._path))])
        self._outline = Outline(*kept.get(key, self._read_outline))
        return self._outline

    def read(self) -> Content:
        if self._content is None:
            # The outline came from the cache, so the text is read now and must still match it.
            fresh = self._read_outline()
            if fresh != self._outline:
                raise FacevalueError("A file changed while it was being read. Run the command again.")
        assert self._content is not None
        return self._content

    def _read_outline(self) -> Outline:
        self._content = read_content(self._path, self._places.boundary_of(self._path), self._places.name_of)
        return Outline.of(self._content, self._places)


def _read_in_part(found: Found, places: Places) -> Iterator[Loaded]:
    try:
        to_approve, hidden = _passages_of(found, places)
    except Unreadable as error:
        if not _is_reported_as_a_config(found, places):
            problem = Escaped(f"it cannot be checked: {error}")
            content = Content(found.path, is_folder=False, files={}, imports=[], problem=problem)
            yield Loaded(content, found, needs_approval=False)
        return
    if to_approve or hidden:
        files = {found.path: {"text": "\n".join([*to_approve, *hidden])}}
        content = Content(found.path, is_folder=False, files=files, imports=[], problem=None)
        yield Loaded(content, found, needs_approval=bool(to_approve))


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
