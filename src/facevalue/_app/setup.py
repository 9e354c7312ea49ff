"""`facevalue setup`: offer trust once, work through the queue, and add the hook."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from facevalue._app import inventory
from facevalue._app.approving import Person, tidy_lock
from facevalue._app.instructions import is_personal
from facevalue._app.inventory import Inventory
from facevalue._app.locks import personal_lock, project_lock
from facevalue._app.queue import Queue
from facevalue._app.trusting import TrustOffer, offer_for
from facevalue._base.errors import FacevalueError, Unreadable, UnusableLock
from facevalue._base.reveal import Escaped, names_of, reveal
from facevalue._hosts.hooks import install as hook
from facevalue._hosts.hooks.definitions import HOOKS
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine, repository_of, short_path
from facevalue._store.files import private_folder
from facevalue._store.state import digest


def setup(configs: Sequence[Path], person: Person, *, unattended: bool) -> Inventory:
    """Gives the inventory as it then is. If the run is `unattended`, nobody reads the reviews."""
    refuse_throw_away(Path(sys.prefix))
    if not configs:
        for lock in (personal_lock(), project_lock()):
            with contextlib.suppress(UnusableLock):  # The queue deals with that.
                tidy_lock(lock, person.warn)
        if person.is_present:
            _offer_trust(person)
    Queue(person, configs, only_new=unattended).run()
    _add_hooks(person)
    return inventory.take(configs)


def refuse_throw_away(environment: Path) -> None:
    """Hosts will start facevalue by its path, and every server would stop once that was cleaned away."""
    # uv and pipx mark their caches with this file. uv puts one in every virtual environment too.
    if cache := next((folder for folder in environment.parents if (folder / "CACHEDIR.TAG").exists()), None):
        raise FacevalueError(
            f"This facevalue is in the cache {reveal(str(cache))}, as under uvx or `pipx run`. "
            "Your servers would stop when that is cleaned. "
            "Install it with `uv tool install` or `pipx install`, and run `facevalue setup` again."
        )


def _offer_trust(person: Person) -> None:
    """The repository has a question of its own, since it may be a stranger's."""
    found = inventory.take()
    if found.locks.policy.exclusive:
        return
    repository = repository_of(Path.cwd())
    files = [file for file in found.waiting_files if file.own and file.to_trust]
    outside = (file for file in files if file.to_trust != repository and is_personal(file.name))
    mine = {file.name: offer for file in outside if (offer := offer_for(file))}
    if mine and _is_first_time("own files"):
        person.say(f"Models read these files: {names_of(mine)}.")
        _ask(person, "own files", "Are they your own? Trust them", list(mine.values()))
    is_worth_it = found.repositories or any(file.to_trust == repository for file in files)
    # To trust a home that is a repository of dotfiles would cover every download.
    if repository and is_worth_it and not Machine.current().home.is_relative_to(repository):
        offer = offer_for(repository)
        if offer and not found.locks.trust.covers(repository) and _is_first_time(offer.words):
            _ask(person, offer.words, f"Is {offer.words} yours, or your team's? Trust it", [offer])


def _ask(person: Person, subject: str, question: Escaped, offers: list[TrustOffer]) -> None:
    if person.agrees(f"{question}, so that an edit is only checked for hidden text?"):
        for offer in offers:
            offer.give()
    _remember(subject)


def _add_hooks(person: Person) -> None:
    machine, missing = Machine.current(), dict[Host, Path]()
    for host, path in hook.installable(machine).items():
        try:
            if hook.adding(host, machine):
                missing[host] = path
        except Unreadable as error:
            person.warn(f"Skipped {reveal(short_path(path))}: {error}.")
    if not missing:
        return
    person.say(
        f"A hook in {names_of(host.name for host in missing)} will hold your prompt while a file or a server "
        "waits for your answer, so that no model gets it."
    )
    if not person.agrees("Add the hook?", default=True):
        return
    for host, path in missing.items():
        shown = reveal(short_path(path))
        try:
            if edit := hook.adding(host, machine):
                hook.save(edit)
                asks = Escaped(" Its host will ask you to trust it." if HOOKS[host.id].needs_trust else "")
                person.say(f"Added the hook to {shown}.{asks}")
        except Unreadable as error:
            person.warn(f"Skipped {shown}: {error}.")
        except OSError as error:
            person.warn(f"Skipped {shown}: it cannot be written ({error.strerror}).")
    person.say("Restart each host for this to take effect. To undo it all, run `facevalue unwrap`.\n")


def _is_first_time(offer: str) -> bool:
    with contextlib.suppress(OSError):
        return not (private_folder("declined") / digest(offer)).exists()
    return True


def _remember(offer: str) -> None:
    # In a home that cannot be written, the only loss is that the question comes again.
    with contextlib.suppress(OSError):
        (private_folder("declined") / digest(offer)).touch()
