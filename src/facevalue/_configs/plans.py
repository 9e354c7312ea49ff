"""What `wrap` or `unwrap` would do to a file, worked out in full before anything is written."""

import hashlib
import os
import sys
import sysconfig
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief
from facevalue._configs import proxy_line, shapes, wrapping
from facevalue._configs.discovery import Machine
from facevalue._configs.entry import EntryProblem, Wrapped
from facevalue._configs.hosts import Host
from facevalue._configs.reading import open_config
from facevalue._configs.shapes import Slot
from facevalue._configs.syntax.document import Document, at
from facevalue._protocol.endpoint import Remote
from facevalue._secrets.secrets import show
from facevalue._store.files import decode, encoding_of, private_folder, read_file, write_atomically

_BACKUPS_KEPT = 10


class NotSaved(FacevalueError):
    """The file is as it was. The message does not name it."""


@dataclass(frozen=True)
class Change:
    """One entry's command or URL before and after, masked and escaped."""

    name: str
    line: int
    before: str
    after: str
    remote: bool


@dataclass(repr=False)
class Plan:
    path: Path
    host: str
    old: bytes
    new: bytes = b""
    changes: list[Change] = field(default_factory=list)
    # Names of entries that need no change, that have no command or URL, and that cannot be changed.
    settled: list[str] = field(default_factory=list)
    built_in: list[str] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)


def launcher() -> list[str]:
    """This installation of facevalue, by a path that works with no PATH and from any folder."""
    script = Path(sysconfig.get_path("scripts"), "facevalue.exe" if os.name == "nt" else "facevalue")
    # Without -P, a folder named facevalue in the project would be run instead.
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "facevalue"]


def plan(path: Path, flags: Wrapped | None, only: str | None) -> Plan:
    """To wrap with `flags`, or to unwrap for `None`; every entry, or those named `only`."""
    data = read_file(path)
    config = open_config(path, decode(data), Machine.current())
    result, document = Plan(path, config.host.name, data), config.document
    for slot in config.slots:
        if only not in (None, slot.name):
            continue
        try:
            edited = _edit(document, slot, config.host, flags)
            if edited is None:
                result.built_in.append(slot.name)
            elif edited is document:
                result.settled.append(slot.name)
            else:
                result.changes.append(_change(slot, config.document.line(slot.route), edited, config.host))
                document = edited
        except EntryProblem as problem:
            result.refused.append((slot.name, str(problem)))
    mark, codec = encoding_of(data)
    result.new = mark + document.text.encode(codec)
    return result


def _edit(document: Document, slot: Slot, host: Host, flags: Wrapped | None) -> Document | None:
    if flags is None:
        return wrapping.unwrap(document, slot.route, host)
    written = shapes.as_written(slot.fields, host)
    if written is None:
        return None
    if host.header_variables and isinstance(slot.fields, dict):
        # The host leaves such a header out while its variable is unset. The proxy would not start.
        for _, variable in shapes.pairs_of(slot.fields, host.header_variables):
            if variable not in set(os.environ):
                raise EntryProblem(f"the proxy would need the variable {brief(variable, 60)}; set it first")
    words = [*launcher(), "proxy", *proxy_line.policy_words(replace(flags, name=slot.name))]
    return wrapping.wrap(document, slot.route, host, written, words)


def _change(slot: Slot, line: int, edited: Document, host: Host) -> Change:
    # The file's own lines are never shown: any of them may hold a secret that nothing marks as one.
    ends = [shapes.as_written(fields, host) for fields in (slot.fields, at(edited.value, slot.route))]
    before, after = (show(end) if end else "" for end in ends)
    return Change(slot.name, line, before, after, isinstance(ends[0], Remote))


def save(plan: Plan) -> Path:
    """Write the plan's file, and give the path of its backup."""
    try:
        if not os.path.isfile(plan.path) or not os.access(plan.path, os.W_OK):
            raise NotSaved("it is not a file that you may write; change its permissions, or run as its owner")
        backup = _back_up(plan.path, plan.old)
        # Hosts write to these files while they run, and a person may have taken a while to answer.
        if plan.path.read_bytes() != plan.old:
            raise NotSaved("it was changed meanwhile; run this again")
        write_atomically(plan.path, plan.new)
    except OSError as error:
        raise NotSaved(
            f"it or its backup cannot be written ({error.strerror}); fix that and try again"
        ) from None
    return backup


def _back_up(path: Path, data: bytes) -> Path:
    folder = private_folder("backups")
    key = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:8]
    backup = folder / f"{key}-{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{path.name[-100:]}"
    write_atomically(backup, data, private=True)
    for old in sorted(folder.glob(f"{key}-*"))[:-_BACKUPS_KEPT]:
        old.unlink(missing_ok=True)
    return backup
