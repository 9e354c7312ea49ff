"""`reject` and `revoke`: answers that are given by name, with no review."""

import contextlib
import difflib
import os
from collections.abc import Iterable, Sequence

from facevalue._app.approving import Person
from facevalue._app.checking import DEFAULT_LOCK
from facevalue._app.inventory import ONE_COMMAND
from facevalue._app.locks import make_lock
from facevalue._app.protecting import Protecting
from facevalue._app.servers import answers_named
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, counted, reveal
from facevalue._policy.approval import WHOLE_SERVER, Approval
from facevalue._protocol.kinds import INSTRUCTIONS, LISTING_OF, Item, Key
from facevalue._store import personal, waiting
from facevalue._store.lock import editing, read_lock
from facevalue._store.shell import command_line


def reject(server: str, items: Sequence[str], lock: str | None, reason: str, person: Person) -> list[Escaped]:
    """`facevalue reject`. A server that is not wrapped yet is rejected in the lock that `setup` will use."""
    if "" in (server, *items):
        raise FacevalueError("A name is empty. Nothing was changed.")
    places = [] if lock else Protecting(person, name=server).places_before_wrapping()
    if places and server in read_lock(DEFAULT_LOCK, missing_ok=True):
        places.insert(0, (os.path.realpath(DEFAULT_LOCK), server))  # `approve` wrote this one.
    said: list[Escaped] = []
    for its_lock, name in dict.fromkeys(places):
        make_lock(its_lock)
        said += _reject_in(name, items, its_lock, reason, is_configured=True)
    if places:
        return [*said, f"A host still gets it until it is wrapped. Run: {ONE_COMMAND}"]
    return _reject_in(server, items, lock, reason)


def revoke(server: str, items: Sequence[str], lock: str | None) -> list[Escaped]:
    """`facevalue revoke`, and what to say. With no `items`, the whole server leaves the lock."""
    lock, server, other_locks = _lock_with(server, lock)
    read_lock(lock)
    with editing(lock) as servers:
        if server not in servers:
            known = Escaped(", ".join(brief(name, 40) for name in sorted(servers)[:20]) or "none")
            raise FacevalueError(f'The lock has no server "{brief(server)}". Its servers: {known}.')
        approval = servers[server]
        answered = {*approval.forms, *approval.rejected}
        keys = {key for item in items for key in _keys_named(item, answered)} if items else answered
        if unknown := [item for item in items if not _keys_named(item, answered)]:
            raise FacevalueError(
                f'"{brief(unknown[0])}" is not approved or rejected for this server. Nothing was changed.'
            )
        approved, rejected = keys & approval.forms.keys(), keys & approval.rejected.keys()
        for key in keys:
            approval.forms.pop(key, None)
            approval.rejected.pop(key, None)
        if not items:
            del servers[server]
    with contextlib.suppress(OSError):
        personal.take_back(lock, server, approval)
    where = Escaped(f'of "{brief(server)}" in {reveal(lock)}')
    said = [Escaped(f"Revoked {counted(len(approved), 'item')} {where}.")] if approved or not rejected else []
    if rejected:
        said.append(f"Took back {counted(len(rejected), 'rejection')} {where}. That approves nothing yet.")
    return [*said, *_hints_for(other_locks, "revoke", server, items)]


def _reject_in(
    server: str, items: Sequence[str], lock: str | None, reason: str, *, is_configured: bool = False
) -> list[Escaped]:
    """Record a rejection, and give what to say. What is rejected need never have been listed."""
    is_chosen = lock is not None
    lock, server, other_locks = _lock_with(server, lock)
    if not (is_chosen or os.path.lexists(lock)) and os.path.lexists(personal.user_lock()):
        # Nothing would read a new lock here, so this is a slip.
        raise FacevalueError(
            f'No config or lock in use has a server "{brief(server)}". `facevalue status` lists them. '
            "To reject it all the same, give --lock."
        )
    kept = (each for each in waiting.records() if (each.name, each.lock) == (server, os.path.realpath(lock)))
    waits = {key for record in kept for key in record.actions}
    with editing(lock) as servers:
        said: list[Escaped] = []
        if server not in servers and not is_configured:
            said.append(f'The lock had no server "{brief(server)}". Check that name.')
        approval = servers.setdefault(server, Approval())
        known = {*approval.forms, *approval.rejected, *waits}
        keys = [key for item in items for key in _keys_named(item, known) or [_guessed_key(item, known)]]
        if any(kind == "file" for kind, _ in (*keys, *approval.forms)):
            raise FacevalueError("A host reads a file from the disk, so it cannot be rejected. Delete it.")
        approval.reject(keys or [WHOLE_SERVER], reason)
    labels = Escaped(", ".join(Item(*key, None).label for key in dict.fromkeys(keys or [WHOLE_SERVER])))
    done = Escaped(f'Rejected for "{brief(server)}" in {reveal(lock)}: {labels}.')
    if unseen := [key for key in keys if key not in known]:
        said.append(
            f"{counted(len(unseen), 'item')} of these had no approval and did not wait. Check the names."
        )
    return [done, *said, *_hints_for(other_locks, "reject", server, items)]


def _lock_with(server: str, lock: str | None) -> tuple[str, str, list[str]]:
    """The lock to answer in, the server's name there, and the other locks in use that have it."""
    if lock is not None:
        return lock, server, []
    # Setup chooses the lock and the name, such as `db@shop`, so a person need not know either.
    in_use = answers_named(server)
    is_here = server in read_lock(DEFAULT_LOCK, missing_ok=True)
    lock = DEFAULT_LOCK if is_here else next(iter(in_use), DEFAULT_LOCK)
    return lock, in_use.pop(os.path.realpath(lock), server), list(in_use)


def _hints_for(locks: Sequence[str], verb: Escaped, server: str, items: Sequence[str]) -> list[Escaped]:
    commands = (command_line(["facevalue", verb, server, *items, "--lock", lock]) for lock in locks)
    return [
        f"Another lock approves a server of that name too. To {verb} that, run: {each}" for each in commands
    ]


def _keys_named(item: str, keys: Iterable[Key]) -> list[Key]:
    return sorted(key for key in keys if item in (key[1], ":".join(key)))


def _guessed_key(item: str, known: Iterable[Key]) -> Key:
    """What a name stands for that is not known here. A slip of the finger must not pass for a rejection."""
    kind, _, name = item.partition(":")
    if name and not name.startswith("//") and (kind in LISTING_OF or (kind, name) == INSTRUCTIONS):
        return kind, name
    key = ("resource" if "://" in item else "tool", item)
    if near := difflib.get_close_matches(item, [name for _, name in known], n=1, cutoff=0.8):
        raise FacevalueError(
            f'This server has no "{brief(item)}". Did you mean "{brief(near[0])}"? '
            f"If not, write {command_line([':'.join(key)])}. Nothing was changed."
        )
    return key
