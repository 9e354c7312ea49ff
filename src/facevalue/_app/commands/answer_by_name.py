"""`reject` and `revoke`: answers about a server that are given by name, with no review.

A person knows a server by its entry's name, and need not know that it is `db@shop` in some lock. So a
command acts on every entry of that name here.
"""

import difflib
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from facevalue._app import migration
from facevalue._app.commands.check_targets import DEFAULT_LOCK
from facevalue._app.commands.give_trust import stop_leaving_unwrapped
from facevalue._app.questions.question import Person
from facevalue._app.servers.jobs import Planner
from facevalue._app.servers.locks import (
    editing_lock,
    keeps_own_answers,
    make_lock,
    may_have_branches,
    personal_lock,
    place_of_entry,
    project_lock,
    unless_there_is_no_home,
)
from facevalue._app.servers.server_answers import Server, ServerState, take_servers
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, counted, reveal
from facevalue._hosts.editing.namesakes import Names
from facevalue._hosts.machine import Machine, short_path
from facevalue._hosts.reading.configs import applies_here, survey
from facevalue._hosts.reading.entry import Entry
from facevalue._policy.approval import WHOLE_SERVER, Approval
from facevalue._protocol.kinds import INSTRUCTIONS, LISTING_OF, Item, Key
from facevalue._store import waiting
from facevalue._store.answers import editing_answers, read_answers
from facevalue._store.in_force import Place
from facevalue._store.lock import read_lock
from facevalue._store.own_folder import refuse_under_an_agent
from facevalue._store.personal import OwnAnswers, is_user_lock
from facevalue._store.shell import command_line
from facevalue._store.trust import Trust, Wrapped


def reject(server: str, items: Sequence[str], lock: str | None, reason: str, person: Person) -> list[Escaped]:
    """`facevalue reject`, and what to say. What is rejected need never have been listed."""
    _check_names(server, items)
    migration.upgrade()
    places = _places_of(server, lock)
    state = take_servers()
    unprotected = [] if lock else _unprotected_named(server, state)
    to_be_wrapped = _places_once_wrapped(unprotected, state, person)
    said: list[Escaped] = []
    if not (places or to_be_wrapped):
        # Nothing would read a new lock here if the person has their own, so the name must be a slip.
        if lock is None and not os.path.lexists(DEFAULT_LOCK) and os.path.lexists(personal_lock()):
            raise FacevalueError(
                f'No config or lock in use has a server "{brief(server)}". `facevalue status` lists them. '
                "To reject it all the same, give --lock."
            )
        places = [Place(lock or DEFAULT_LOCK, server)]
        said.append(f'The lock had no server "{brief(server)}". Check that name.')
    places = _each_once([*places, *to_be_wrapped])

    known = {key for place in places for key in (*_answered_keys(place), *_waiting_keys(place))}
    keys: list[Key] = []
    for item in items:
        keys += _keys_named(item, known) or [_guessed_key(item, known)]
    if any(kind == "file" for kind, _ in (*keys, *known)):
        raise FacevalueError("A host reads a file from the disk, so it cannot be rejected. Delete it.")
    unknown = [key for key in keys if key not in known]
    keys = list(dict.fromkeys(keys)) or [WHOLE_SERVER]

    _refuse_an_agent_early(places)
    labels = Escaped(", ".join(Item(*key, None).label for key in keys))
    for place in to_be_wrapped:
        make_lock(place.lock)
    for place in places:
        _reject_in(place, keys, reason)
    # Only a proxy can keep anything from the model, so the later answer replaces the earlier.
    left_unwrapped = [each.entry for each in unprotected if each.state == "trusted"]
    if left_unwrapped:
        stop_leaving_unwrapped(left_unwrapped)
    done = [Escaped(f"Rejected for {_in_words(place)}: {labels}.") for place in places]
    if unknown:
        said.append(
            f"{counted(len(unknown), 'item')} of these had no approval and did not wait. Check the names."
        )
    if to_be_wrapped:
        said.append("A host still gets it until it is wrapped. Run: facevalue approve")
    return [*done, *said]


def _reject_in(place: Place, keys: Sequence[Key], reason: str) -> None:
    with editing_lock(place.lock) as servers:
        servers.setdefault(place.name, Approval()).reject(keys, reason)
    if keeps_own_answers(place.lock) and may_have_branches(place.lock):
        with unless_there_is_no_home(), editing_answers() as answers:
            OwnAnswers(answers, place.lock, place.name).reject(keys, reason)


def revoke(server: str, items: Sequence[str], lock: str | None) -> list[Escaped]:
    """`facevalue revoke`, and what to say. With no `items`, the whole server leaves the lock."""
    _check_names(server, items)
    migration.upgrade()
    places = [place for place in _places_of(server, lock) if _has_an_answer(place)]
    if not places:
        raise _no_such_server(server, lock)
    known = {key for place in places for key in _answered_keys(place)}
    for item in items:
        if not _keys_named(item, known):
            raise FacevalueError(
                f'"{brief(item)}" is not approved or rejected for this server. Nothing was changed.'
            )
    _refuse_an_agent_early(places)
    return [line for place in places for line in _revoke_in(place, items)]


def is_in_a_lock(name: str) -> bool:
    """Whether `revoke` would find this name in a lock that is in use here."""
    return any(map(_has_an_answer, _places_of(name, None)))


def _revoke_in(place: Place, items: Sequence[str]) -> list[Escaped]:
    keys = _answered_keys(place)
    if items:
        keys = {key for item in items for key in _keys_named(item, keys)}
    own_rejections = _own_rejections(place)
    if keys & own_rejections:
        refuse_under_an_agent()

    with editing_lock(place.lock) as servers:
        approval = servers.get(place.name, Approval())
        approved = keys & approval.forms.keys()
        rejected = keys & (approval.rejected.keys() | own_rejections)
        for key in keys:
            approval.forms.pop(key, None)
            approval.rejected.pop(key, None)
        if not items:
            servers.pop(place.name, None)
    if keeps_own_answers(place.lock):
        with unless_there_is_no_home(), editing_answers() as answers:
            own = OwnAnswers(answers, place.lock, place.name)
            own.accept_only(approval if items else Approval())
            own.take_back_rejections(keys)

    said: list[Escaped] = []
    if approved or not rejected:
        said.append(f"Revoked {counted(len(approved), 'item')} of {_in_words(place)}.")
    if rejected:
        count = counted(len(rejected), "rejection")
        said.append(f"Took back {count} of {_in_words(place)}. That approves nothing yet.")
    if Wrapped.of(place.lock, place.name) in Trust.read().wrapped:
        undo = command_line(["facevalue", "trust", "--undo", "--server", place.name])
        said.append(f"You still trust this server, so its items still pass. To stop that, run: {undo}")
    return said


def _no_such_server(server: str, lock: str | None) -> FacevalueError:
    if lock:
        locks = [lock]
    else:
        # If there is no lock at all, reading the default one raises an error that says so.
        locks = list(filter(os.path.lexists, _locks_in_use())) or [DEFAULT_LOCK]
    names = sorted({name for each in locks for name in read_lock(each)})
    known = Escaped(", ".join(brief(name, 40) for name in names[:20]) or "none")
    return FacevalueError(f'The lock has no server "{brief(server)}". Its servers: {known}.')


# From a name to the places that it stands for


def _places_of(server: str, lock: str | None) -> list[Place]:
    """Where the answers about a server of this name are kept. With `lock`, only those in that lock."""
    machine = Machine.current()
    entries = [entry for entry in survey(()).entries if applies_here(entry, machine)]
    named = [entry for entry in entries if server in (entry.name, entry.lock_name)]
    places = list(filter(None, map(place_of_entry, named)))
    if lock is not None:
        names = [place.name for place in places if place.lock == os.path.realpath(lock)]
        if not names and server in read_lock(lock, missing_ok=True):
            names = [server]
        return _each_once(Place(lock, name) for name in names)
    for each in _locks_in_use():
        if not any(place.lock == each for place in places):
            places += _places_in(each, server, named)
    return _each_once(places)


def _places_in(lock: str, server: str, entries: Sequence[Entry]) -> list[Place]:
    """For a lock that none of these entries reads now, as after `approve CONFIG` or `unwrap`."""
    held = read_lock(lock, missing_ok=True)
    given = Names(lock, held, ())
    names = list(filter(None, map(given.given_before, entries)))
    # In the person's own lock, the plain name may be that of another project's server.
    if not names and not (entries and is_user_lock(lock)):
        names = [server]
    return [place for place in (Place(lock, name) for name in names) if _has_an_answer(place)]


def _unprotected_named(name: str, state: ServerState) -> list[Server]:
    """The entries of this name that wrapping would protect."""
    named = [each for each in state.servers if each.entry.name == name]
    return [each for each in named if each.is_open and each.gap and each.gap.command]


def _places_once_wrapped(servers: Sequence[Server], state: ServerState, person: Person) -> list[Place]:
    """The lock and the name that `setup` will use for each of these."""
    if not servers:
        return []
    planner = Planner(state, person)
    places = [planner.job_for(each.entry).place for each in servers]
    planner.save_names()
    return places


def _locks_in_use() -> list[str]:
    return list(dict.fromkeys([os.path.realpath(DEFAULT_LOCK), project_lock(), personal_lock()]))


def _each_once(places: Iterable[Place]) -> list[Place]:
    return list({(os.path.realpath(place.lock), place.name): place for place in places}.values())


def _in_words(place: Place) -> Escaped:
    return f'"{brief(place.name)}" in {reveal(short_path(Path(place.lock)))}'


def _check_names(server: str, items: Sequence[str]) -> None:
    if "" in (server, *items):
        raise FacevalueError("A name is empty. Nothing was changed.")


def _refuse_an_agent_early(places: Sequence[Place]) -> None:
    """Otherwise the first locks would be changed, and the person's own refused."""
    if any(is_user_lock(place.lock) for place in places):
        refuse_under_an_agent()


# From an item's name to its keys


def _has_an_answer(place: Place) -> bool:
    return place.name in read_lock(place.lock, missing_ok=True) or bool(_own_rejections(place))


def _own_rejections(place: Place) -> set[Key]:
    return set(OwnAnswers(read_answers(), place.lock, place.name).rejected)


def _answered_keys(place: Place) -> set[Key]:
    approval = read_lock(place.lock, missing_ok=True).get(place.name, Approval())
    return {*approval.forms, *approval.rejected, *_own_rejections(place)}


def _waiting_keys(place: Place) -> set[Key]:
    lock = os.path.realpath(place.lock)
    records = [record for record in waiting.records() if (record.lock, record.name) == (lock, place.name)]
    return {key for record in records for key in record.actions}


def _keys_named(item: str, keys: Iterable[Key]) -> list[Key]:
    """An item is named by its own name, or as KIND:NAME."""
    return sorted(key for key in keys if item in (key[1], ":".join(key)))


def _guessed_key(item: str, known: Collection[Key]) -> Key:
    """What a name stands for that is not known here. A slip of the finger must not pass for a rejection."""
    kind, _, name = item.partition(":")
    if name and not name.startswith("//") and (kind in LISTING_OF or (kind, name) == INSTRUCTIONS):
        return kind, name
    key = ("resource" if "://" in item else "tool", item)
    near = difflib.get_close_matches(item, [name for _, name in known], n=1, cutoff=0.8)
    if near:
        raise FacevalueError(
            f'This server has no "{brief(item)}". Did you mean "{brief(near[0])}"? '
            f"If not, write {command_line([':'.join(key)])}. Nothing was changed."
        )
    return key
