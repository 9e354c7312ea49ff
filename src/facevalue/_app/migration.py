"""All that facevalue knows of the formats that earlier releases stored.

`upgrade` moves a person's answers into today's stores, and removes the old ones as it goes. Each step can be
run again, so one that is interrupted loses nothing. A lock in a repository is not ours to rewrite, so
`upgraded_files` converts its entries as they are read.
"""

import contextlib
import hashlib
import json
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from facevalue._base import limits
from facevalue._base.errors import FacevalueError, UnusableLock
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.machine import Machine, names_in
from facevalue._hosts.reading.instruction_files import Places, is_skill
from facevalue._policy.approval import Approval
from facevalue._protocol.kinds import Key, is_document
from facevalue._protocol.wire import Parser
from facevalue._sources.disk import is_left_behind
from facevalue._store import approved_files, own_folder, saved, state, waiting
from facevalue._store.answers import editing_answers, read_answers
from facevalue._store.approved_files import ApprovedText, pinned_in, values_in, version_pinned
from facevalue._store.cache import digest
from facevalue._store.files import decode, read_file, write_atomically, writing_alone
from facevalue._store.lock import read_lock
from facevalue._store.lock_format import dump
from facevalue._store.own_folder import as_text, as_texts
from facevalue._store.personal import LOCK_NAME, user_lock
from facevalue._store.trust import Trust, Unwrapped, lasting_path, save_trust, trust_file

# Marks what release 1.2 noted of a file, until the lock that has the file's text is seen.
_UNMOVED = "1.2:"


def upgrade() -> None:
    """Bring this person's answers up to date. It writes nothing if they are. Raises `FacevalueError`."""
    _upgrade_trust()
    _move_files_out_of_own_lock()
    _move_notes()
    _approve_accepted_files()
    _move_refused_listings()


# Files in a lock


def upgraded_files(servers: Mapping[str, Approval]) -> dict[str, Approval]:
    """A lock's entries as this release writes them. Its servers are not changed.

    Release 1.1 kept an imported file in the entry of each file that imported it. It also kept secrets, and
    the files that tools leave behind in a skill.
    """
    names = pinned_in(servers)
    if not names:
        return dict(servers)
    from facevalue._secrets.files import masked_file

    entries = {name: approval for name, approval in servers.items() if name not in names}
    imports: dict[str, Approval] = {}
    for name in names:
        forms = servers[name].forms
        texts = [
            form["text"] for each in forms.values() for form in each if isinstance(form.get("text"), str)
        ]
        own: dict[Key, list[Any]] = {}
        for key in forms:
            masked = [masked_file(form) for form in forms[key]]
            if not _is_part_of(name, key[1]):
                imports[key[1]] = Approval({key: masked})
            elif not is_left_behind(key[1].removeprefix(name), texts):
                own[key] = masked
        if own:
            entries[name] = Approval(own)
    return imports | entries


def _is_part_of(entry: str, path: str) -> bool:
    return path == entry or (entry.endswith("/") and path.startswith(entry.removeprefix("./")))


def _approve(entries: Mapping[str, Approval], places: Places) -> None:
    """Record the files of these entries as this person's own approvals."""
    from facevalue._app.files.file_answers import comments_in, recorded_place

    texts, comments = [], set[str]()
    for name, approval in entries.items():
        forms = [form for forms in approval.forms.values() for form in forms]
        version = version_pinned(name, approval)
        texts.append(
            ApprovedText(recorded_place(places.path_of(name), places), version, values_in(name, forms))
        )
        comments.update(comments_in(forms))
    approved_files.record(texts, comments, is_new_answer=False)


def _move_files_out_of_own_lock() -> None:
    """Releases 1.1 and 1.2 kept a person's private files in their lock, by path."""
    lock = user_lock()
    try:
        if b'"files": {' not in lock.read_bytes():
            return
        servers = read_lock(lock)
    except (OSError, UnusableLock):
        return  # There is no lock, or `approve` will offer to move it aside.
    if not pinned_in(servers):
        return
    files = upgraded_files({name: servers[name] for name in pinned_in(servers)})
    _approve(files, Places())
    with own_folder.recording(is_new_answer=False), writing_alone(lock):
        servers = read_lock(lock)
        rest = {name: approval for name, approval in servers.items() if name not in pinned_in(servers)}
        write_atomically(lock, dump(rest).encode())


# What release 1.2 noted of a repository's lock


def _move_notes() -> None:
    """There was a note for each project of what the person had accepted, and one for each lock of whose each
    name in it was. A note's file was named by a digest of that project's or lock's path.
    """
    accepted, names = _folders("accepted"), _folders("names")
    if not (accepted or names):
        return
    with editing_answers(is_new_answer=False) as answers:
        for project, name, forms in _entries_of_notes(accepted):
            # `_store/personal.py` describes these lines.
            server = f"lock {project} {state.digest(name)}"
            for form in _strings_in(forms):
                # A note does not say whether a form is a server's or a file's.
                answers.accepted |= {f"{server} {form}", f"{server} answered", _accepted_file(project, form)}
        for lock, name, claim in _entries_of_notes(names):
            match claim:
                case [_, places, "own" | "inherited"]:
                    answers.accepted |= {
                        f"name {lock} {state.digest(name)} {each}" for each in _strings_in(places)
                    }
    for folder in (*accepted, *names):
        shutil.rmtree(folder, ignore_errors=True)


def _folders(name: str) -> list[Path]:
    return [folder for folder in state.all_folders(name) if os.path.isdir(folder)]


def _entries_of_notes(folders: list[Path]) -> Iterator[tuple[str, str, object]]:
    """The digest that names each note, with each of its keys and values. A damaged note is empty."""
    for folder in folders:
        for note in folder.glob("*.json"):
            with contextlib.suppress(AttributeError, OSError, RecursionError, ValueError):
                for name, value in json.loads(note.read_bytes()).items():
                    yield note.stem, name, value


def _strings_in(value: object) -> list[str]:
    if not isinstance(value, list):
        return []
    return [each for each in value if isinstance(each, str)]


def _accepted_file(project: str, form: str) -> str:
    return _UNMOVED + digest([project, form])


def _approve_accepted_files() -> None:
    """A note had no text, so a project's files are moved over when its lock is at hand, on any branch."""
    accepted, places = read_answers().accepted, Places()
    if not any(each.startswith(_UNMOVED) for each in accepted):
        return
    top = lasting_path(places.root)
    # A new worktree lacks a lock that was never committed.
    lock = next(filter(os.path.exists, (places.root / LOCK_NAME, top / LOCK_NAME)), None)
    if lock is None:
        return
    project = state.digest(os.path.normcase(top))
    entries: dict[str, Approval] = {}
    used = set()
    for name, key, form in _file_forms_in(lock):
        old_digest = hashlib.sha256(json.dumps([key, form], sort_keys=True).encode()).hexdigest()[:32]
        if _accepted_file(project, old_digest) in accepted:
            entries.setdefault(name, Approval()).forms.setdefault(key, []).append(form)
            used.add(_accepted_file(project, old_digest))
    if entries:
        _approve(upgraded_files(entries), places)
        # Otherwise they would be approved again after `revoke`.
        with editing_answers(is_new_answer=False) as answers:
            answers.accepted -= used


def _file_forms_in(lock: Path) -> Iterator[tuple[str, Key, Any]]:
    try:
        servers = read_lock(lock)
    except UnusableLock:
        return
    for name in pinned_in(servers):
        for key, forms in servers[name].forms.items():
            yield from ((name, key, form) for form in forms)


# What a proxy of release 1.0 kept


def _move_refused_listings() -> None:
    """Each was a saved listing, beside a text file with the command that approved it."""
    for folder in _folders("refused"):
        for path in folder.glob("*.json"):
            with contextlib.suppress(FacevalueError, LookupError, OSError, TypeError, ValueError):
                [snapshot] = saved.load(Parser().whole(decode(read_file(path, limits.LISTING_BYTES))))
                command = shlex.split(decode(read_file(path.with_suffix(".txt"))))
                # The command ended in "--lock PATH" if the proxy had a lock.
                lock = os.path.realpath(command[-1]) if command[-2] == "--lock" else None
                actions = {item.key: "refused" for item in snapshot.items if item.pinnable}
                waiting.keep(waiting.Record(lock, snapshot, actions), waiting.NO_HOST)
                path.unlink()
                path.with_suffix(".txt").unlink()


# trust.json 1


def _upgrade_trust() -> None:
    """It had only paths and plugins' names. Each is now tied to what is at that path, or installed, today."""
    if _read_trust_1() is None:
        return
    with own_folder.recording(is_new_answer=False):
        old = _read_trust_1()
        if old is None:
            return
        trust, accepted = old
        for path in list(trust.paths):
            accepted.update(_comments_approved_by_team(Path(path, LOCK_NAME)))
        with editing_answers(is_new_answer=False) as answers:
            answers.accepted |= accepted
        with writing_alone(trust_file()):
            if _read_trust_1() is not None:
                save_trust(trust)


def _read_trust_1() -> tuple[Trust, set[str]] | None:
    """The trust, and the digests of what was accepted with it. None unless the file is in format 1."""
    with contextlib.suppress(FacevalueError, OSError):
        return own_folder.load(trust_file(), 1, _parse_trust_1)
    return None


def _parse_trust_1(document: dict[str, Any]) -> tuple[Trust, set[str]]:
    trust, accepted = Trust(), set(as_texts(document["passages"]))
    for path in filter(os.path.isabs, as_texts(document["paths"])):
        trust.add_path(Path(path))
        # A trusted folder covered the skills and files that were linked into it.
        for link in _links_in(Path(path)):
            if not trust.covers(link):
                trust.add_path(link)
    machine = Machine.current()
    sources = {plugin.key: plugin.source for host in HOSTS for plugin in host.plugins(machine)}
    for key in as_texts(document["plugins"]):
        trust.plugins[key] = sources.get(key.partition("/")[0], "")
    for server in document["servers"]:
        trust.servers.add(Unwrapped(*(as_text(server[key]) for key in Unwrapped._fields)))
    for excused in as_texts(document["excused"]):
        if os.path.isabs(excused):
            trust.unread.add(excused)
        else:
            accepted.add(excused)
    return trust, accepted


def _links_in(folder: Path, depth: int = 3) -> Iterator[Path]:
    """The links to skills and documents near the top of a folder, such as `.claude/skills/NAME`."""
    for name in names_in(folder):
        path = folder / name
        if os.path.islink(path):
            if is_skill(path) or (is_document(name) and os.path.isfile(path)):
                yield path
        elif depth > 1 and name not in (".git", "node_modules"):
            yield from _links_in(path, depth - 1)


def _comments_approved_by_team(lock: Path) -> set[str]:
    """In a trusted repository, the files in its lock counted as approved, with their comments."""
    from facevalue._app.files.file_answers import comments_in

    if not os.path.exists(lock):
        return set()
    return set(comments_in(form for _, _, form in _file_forms_in(lock)))
