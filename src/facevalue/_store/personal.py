"""What a lock cannot say, because it is shared or holds no command: the person's own notes about it.

- Which forms of a repository's lock this person has accepted. The rest are only its authors' answer.
- Which entries of hosts' configs each name in a lock belongs to.

A note that is lost or damaged counts as empty. That makes facevalue ask again, and never accepts more.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from facevalue._policy.approval import Approval
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import Item
from facevalue._store.files import personal_folder
from facevalue._store.git import main_checkout
from facevalue._store.state import noting, recall

LOCK_NAME = "facevalue.lock"
# Among the digests of accepted forms: the person knows that the server's resources pass unread.
_AS_DATA = "resources as data"


def user_lock() -> Path:
    """Where `setup` keeps what this user approves, whatever the project."""
    return personal_folder() / LOCK_NAME


def is_user_lock(lock: str) -> bool:
    return os.path.realpath(lock) == os.path.realpath(user_lock())


def items_in(approval: Approval) -> list[Item]:
    """Each approved form, as an item."""
    return [Item(*key, form) for key, forms in approval.forms.items() for form in forms]


def accept(
    lock: str, held: Mapping[str, Approval], read: Mapping[str, Iterable[Item]], as_data: Collection[str] = ()
) -> None:
    """Note that this person approved these items, by name, which the lock now holds. Raises `OSError`.

    For the names in `as_data`, they also agreed to the lock's setting for resources.
    """
    with noting("accepted", _project_of(lock)) as note:
        before = dict(note)
        for name, items in read.items():
            # The lock may have an older spelling of the same form, and that is what will be looked up.
            approved = Approval()
            approved.add(list(items), (), keep=True)
            own = filter(approved.covers, items_in(held.get(name, Approval())))
            setting = [_AS_DATA] if name in as_data and not held[name].pin_resources else []
            note[name] = sorted({*_texts(note.get(name)), *map(_digest, own), *setting})
    if any(note[name] != before.get(name, []) for name in read):
        _touch(lock)


def has_answered(lock: str, name: str) -> bool:
    """Whether this person has ever accepted something under this name in a repository's lock."""
    return bool(recall("accepted", _project_of(lock)).get(name))


def take_back(lock: str, name: str, left: Approval) -> None:
    """After a revocation. If a teammate approves the same again, that is their answer."""
    if name in recall("accepted", _project_of(lock)):
        with noting("accepted", _project_of(lock)) as note:
            note[name] = sorted(set(_texts(note.get(name))).intersection(map(_digest, items_in(left))))


def as_accepted(lock: str, servers: Mapping[str, Approval], *, trusted: bool) -> dict[str, Approval]:
    """What counts for this person in a repository's lock: what they accepted, and if `trusted`, all else
    that has no error. An approval that counts whole is the same object.
    """
    note, counted = recall("accepted", _project_of(lock)), {}
    for name, approval in servers.items():
        accepted, items = set(_texts(note.get(name))), items_in(approval)
        others = [item for item in items if not accepted or _digest(item) not in accepted]
        if trusted and others:
            others = [error.item for error in judge(others, relisted=set(others)).findings.first_errors]
        counted[name] = _without(approval, items, set(others)) if others else approval
        if not (trusted or approval.pin_resources or _AS_DATA in accepted):
            counted[name] = counted[name].but(pin_resources=True)
    return counted


def _without(approval: Approval, items: list[Item], left_out: Collection[Item]) -> Approval:
    rest = approval.but(forms={})
    for item in items:
        if item not in left_out:
            rest.forms.setdefault(item.key, []).append(item.value)
    return rest


def _project_of(lock: str) -> str:
    """Every worktree of a repository shares the person's answers."""
    return os.path.normcase(main_checkout(Path(os.path.realpath(lock)).parent))


def _digest(item: Item) -> str:
    return hashlib.sha256(json.dumps([item.key, item.value], sort_keys=True).encode()).hexdigest()[:32]


class Claim(NamedTuple):
    """Whose approval one name in a lock is."""

    # Digests of what the server runs, and of where each of its entries stands.
    server: str
    places: list[str]
    # "inherited" if the name was in the lock before there was a claim, so that it may hold several servers'
    # forms, as release 1.1 let it. "pooled" once that is known.
    state: Literal["own", "inherited", "pooled"]


def claims_in(lock: str | None) -> dict[str, Claim]:
    """By name. Proxies that have no lock are told apart by name too, for their logins and what waits."""
    return {
        name: Claim(str(claim[0]), _texts(claim[1]), claim[2])
        for name, claim in recall("names", _key_of(lock)).items()
        if isinstance(claim, list) and claim[2:] in (["own"], ["inherited"], ["pooled"])
    }


def save_claims(lock: str | None, claims: Mapping[str, Claim | None]) -> None:
    """Replace these claims. `None` frees a name. Raises `OSError`."""
    with noting("names", _key_of(lock)) as note:
        note.update(claims)
    if lock and any(claim and claim.state == "pooled" for claim in claims.values()):
        _touch(lock)


def has_rival_forms(approval: Approval) -> bool:
    """Whether some item has several forms, as pooling two servers leaves it."""
    return any(len(forms) > 1 for forms in approval.forms.values())


def for_proxy(lock: str, name: str, approval: Approval, *, is_repositorys: bool) -> Approval:
    """The approval that a proxy enforces: without hidden text that only others accepted, and with no
    form standing in for another where it may be a namesake's.
    """
    if is_repositorys:
        approval = as_accepted(lock, {name: approval}, trusted=True)[name]
    claim = claims_in(lock).get(name)
    if claim.state == "pooled" if claim else has_rival_forms(approval) and is_user_lock(lock):
        return approval.but(unclear=frozenset(approval.forms))
    several = () if claim else (key for key, forms in approval.forms.items() if len(forms) > 1)
    return approval.but(unclear=frozenset(several))


def _key_of(lock: str | None) -> str:
    return os.path.normcase(os.path.realpath(lock)) if lock else ""


def _texts(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _touch(lock: str) -> None:
    """Running proxies follow the lock, and so they read these notes again too."""
    with contextlib.suppress(OSError):
        os.utime(lock)
