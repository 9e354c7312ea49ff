"""Choosing a server's name in a lock, so that two servers called `db` never share an approval.

The name is chosen once, when an entry is wrapped, and is written in the entry. From then on it is the
server's identity: its approval, its login and what waits for it all go by that name. The first server keeps
its plain name, and a namesake gets one such as `db@shop`.

A lock holds no command, and another project's config cannot be seen from here. So facevalue remembers which
entries it gave each name to. That keeps a name from a newcomer, and gives it back after `unwrap`.

An entry that is replaced keeps its name, and so its approval and its rejections. But trust would let the
newcomer through unseen, so that ends unless the name has had this command before.
"""

import contextlib
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from facevalue._hosts.known.catalog import host_with_id
from facevalue._hosts.known.host import Plugin
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.entry import Entry
from facevalue._protocol.endpoint import Local, Remote
from facevalue._store.answers import editing_answers, read_answers
from facevalue._store.git import main_checkout, origin_of, top_of
from facevalue._store.own_folder import NotRecorded
from facevalue._store.personal import GivenNames, is_user_lock
from facevalue._store.state import digest
from facevalue._store.trust import Trust, Wrapped, editing_trust, lasting_path


def lock_of(entry: Entry) -> str | None:
    """The real path of the lock that the entry's proxy reads."""
    if entry.wrapped and entry.wrapped.lock:
        return os.path.realpath(entry.wrapped.lock)
    return None


class Names:
    """The names in one lock. `held` are those that it has, and `entries` are all that can be seen here."""

    def __init__(self, lock: str, held: Collection[str], entries: Iterable[Entry]) -> None:
        self._lock = os.path.realpath(lock)
        self._held = held
        self._is_personal = is_user_lock(lock)
        self._given = GivenNames(read_answers(), lock)
        self._trusted = Trust.read().wrapped
        # The trusted names that `choose` gave to another command. `save` ends their trust.
        self.no_longer_trusted: set[Wrapped] = set()
        # What `save` has to remember: a name, with the place or the plugin's origin that it was given to.
        self._chosen: list[tuple[str, str]] = []
        # The entries that go by each name in this lock.
        self._entries_by_name: dict[str, list[Entry]] = defaultdict(list)
        self._entries = list(entries)
        for entry in self._entries:
            if lock_of(entry) == self._lock:
                self._entries_by_name[entry.lock_name].append(entry)

    def choose(self, entry: Entry) -> str:
        """The entry's name in this lock. No other server gets it, and after `save` none will later."""
        if lock_of(entry) == self._lock and not self._is_another_plugins(entry.lock_name, entry):
            return entry.lock_name
        name = self.given_before(entry) or self._of_a_twin(entry)
        if name is None or self._is_another_plugins(name, entry):
            name = self._free_name(entry)
        if self._would_borrow_trust(name, entry):
            self.no_longer_trusted.add(Wrapped.of(self._lock, name))
        self._entries_by_name[name].append(entry)
        self._chosen.append((name, place_of(entry)))
        origin = _plugin_origin_of(entry)
        if origin:
            self._chosen.append((name, " ".join(origin)))
        return name

    def given_before(self, entry: Entry) -> str | None:
        """The name that this entry had when it was last wrapped, unless another server uses that now."""
        place = place_of(entry)
        for name in dict.fromkeys(
            [entry.lock_name, self._qualified(entry), *self._held, *self._entries_by_name]
        ):
            if place not in self._given.places_of(name) or self._is_another_plugins(name, entry):
                continue
            if all(self._is_same_server(entry, other) for other in self._entries_by_name.get(name, ())):
                return name
        return None

    def save(self) -> None:
        """Remember the names that were chosen, and those of entries that an earlier release wrapped."""
        if self.no_longer_trusted:
            with editing_trust(is_new_answer=False) as trust:
                trust.wrapped -= self.no_longer_trusted
        # `GivenNames` calls each of these a place: where an entry stands, its plugin's origin, its command.
        given = list(self._chosen)
        for name, entries in self._entries_by_name.items():
            if not self._given.places_of(name):
                given += [(name, place_of(entry)) for entry in entries]
            given += [(name, _command_of(entry)) for entry in entries]
        new = [(name, place) for name, place in given if place not in self._given.places_of(name)]
        if not new:
            return
        # A name is no answer. If it cannot be kept, the entry gets a new one next time, and is asked about.
        with contextlib.suppress(NotRecorded), editing_answers(is_new_answer=False) as answers:
            names = GivenNames(answers, self._lock)
            for name, place in new:
                names.give(name, place)

    def _is_another_plugins(self, name: str, entry: Entry) -> bool:
        """Whether the name went to a plugin that has the same key as this entry's, but another source."""
        origin = _plugin_origin_of(entry)
        if origin is None:
            return False
        plugin, source = origin
        known = {place for place in self._given.places_of(name) if place.startswith(f"{plugin} ")}
        return bool(known) and f"{plugin} {source}" not in known

    def _would_borrow_trust(self, name: str, entry: Entry) -> bool:
        # A plugin's command changes with each update, and its source is compared instead.
        if entry.plugin or Wrapped.of(self._lock, name) not in self._trusted:
            return False
        return _command_of(entry) not in self._given.places_of(name)

    def _of_a_twin(self, entry: Entry) -> str | None:
        """The name of another entry that runs the same server, as in a second host."""
        for name, entries in self._entries_by_name.items():
            if any(self._are_twins(entry, other) for other in entries):
                return name
        for other in self._entries:
            if self._are_twins(entry, other) and self.given_before(other):
                return self.given_before(other)
        return None

    def _are_twins(self, one: Entry, other: Entry) -> bool:
        return _is_skipped_as_a_copy(one, other) or (
            one.name == other.name and self._is_same_server(one, other)
        )

    def _free_name(self, entry: Entry) -> str:
        # A name that the lock holds and that was given to nobody here is a teammate's answer for this entry.
        # The person's own lock serves every project, so there it may belong to an entry that we cannot see.
        may_adopt = not self._is_personal
        for name in self._candidates(entry):
            if self._entries_by_name.get(name) or self._given.places_of(name):
                continue
            if may_adopt or name not in self._held:
                return name
        raise AssertionError("the candidates never end")

    def _candidates(self, entry: Entry) -> Iterator[str]:
        """The names to try, in order: `db`, `db@shop`, `db@shop-2` and so on without end."""
        qualified = self._qualified(entry)
        # If a team's lock holds `db@shop`, a teammate chose that for this entry, and `db` is another server.
        if qualified not in self._held or self._is_personal:
            yield entry.lock_name
        yield qualified
        for number in itertools.count(2):
            yield f"{qualified}-{number}"

    def _qualified(self, entry: Entry) -> str:
        """In a lock that lies beside its configs, this name is the same on every teammate's machine."""
        config = Path(os.path.realpath(entry.path))
        folder = Path(self._lock).parent
        if entry.plugin:
            scope = entry.plugin.partition("@")[0]
        elif not self._is_personal and config.is_relative_to(folder) and not entry.project:
            scope = config.relative_to(folder).as_posix()
        elif entry.folder:
            scope = main_checkout(entry.folder).name
        else:
            scope = entry.host.lower()
        # A host would take some other characters for a variable.
        return f"{entry.lock_name}@" + re.sub(r"[^\w./-]", "-", scope)

    def _is_same_server(self, one: Entry, other: Entry) -> bool:
        if place_of(one) == place_of(other) or _is_skipped_as_a_copy(one, other):
            return True
        first = one.endpoint
        second = other.endpoint
        if isinstance(first, Remote) and isinstance(second, Remote):
            is_alike = first.url == second.url and dict(first.headers) == dict(second.headers)
            return is_alike and (one.folder == other.folder or not self._is_personal)
        if isinstance(first, Local) and isinstance(second, Local):
            # One command may run other files in another folder.
            is_alike = first.argv == second.argv and dict(first.env) == dict(second.env)
            return is_alike and first.cwd == second.cwd
        return False


def _is_skipped_as_a_copy(one: Entry, other: Entry) -> bool:
    """Whether one of these is a plugin's entry with the command or URL of the other, in the same host.

    Claude Code then runs only the person's own. With one name their wrapped commands are equal too, so it
    goes on doing that.
    """
    if one.host != other.host or one.host != "Claude Code" or bool(one.plugin) == bool(other.plugin):
        return False
    first = one.endpoint
    second = other.endpoint
    if isinstance(first, Local) and isinstance(second, Local):
        return first.argv == second.argv
    return isinstance(first, Remote) and isinstance(second, Remote) and first.url == second.url


def plugin_of(entry: Entry) -> Plugin | None:
    """The installed plugin that an entry comes with, or stands in for."""
    if entry.plugin_key is None:
        return None
    host = host_with_id(entry.plugin_key.partition(":")[0])
    plugins = host.plugins(Machine.current()) if host else ()
    return next((plugin for plugin in plugins if plugin.key == entry.plugin_key), None)


def came_with_plugin(server: Wrapped, key: str) -> bool:
    """Whether this name was given to a server of that plugin, even one that is no longer installed."""
    places = GivenNames(read_answers(), server.lock).places_of(server.name)
    return any(place.startswith(f"{digest(key)} ") for place in places)


def _plugin_origin_of(entry: Entry) -> tuple[str, str] | None:
    """For a plugin's entry: digests of the plugin's key, and of where it was installed from."""
    plugin = plugin_of(entry)
    if plugin is None:
        return None
    return digest(plugin.key), digest(plugin.source)


def _command_of(entry: Entry) -> str:
    """A digest of what the entry runs or contacts, without its secrets, and of whose repository it is in."""
    from facevalue._secrets.secrets import show  # The hook imports this module, and never needs that one.

    words = ""
    if isinstance(entry.endpoint, Local):
        words = show(entry.endpoint._replace(cwd=None))
    elif isinstance(entry.endpoint, Remote):
        words = show(Remote(entry.endpoint.url, entry.endpoint.headers))
    top = entry.folder and top_of(entry.folder)
    return "runs-" + digest(json.dumps([words, top and origin_of(top)]))


def place_of(entry: Entry) -> str:
    """A digest of where the entry stands. It is the same in every worktree, and after a plugin's update."""
    source = entry.plugin_key or _lasting(entry.path)
    project = entry.project and _lasting(Path(entry.project))
    return digest(json.dumps([source, project, entry.name]))


def _lasting(path: Path) -> str:
    return os.path.normcase(lasting_path(path))
