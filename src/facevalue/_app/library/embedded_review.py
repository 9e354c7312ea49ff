"""The public review, for a host that asks its own user and for a server's own tests."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief
from facevalue._policy import review as core
from facevalue._policy.approval import Approval
from facevalue._policy.choice import Choice, ErrorsNotAccepted, apply
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.wire import as_json
from facevalue._reports.json_reports import item_record, listed, server_record
from facevalue._rules.public import Finding, as_finding, as_findings
from facevalue._sources.listings import read_listings
from facevalue._store.lock import editing, read_lock

_State = Literal["approved", "unapproved", "changed", "removed"]


@dataclass(frozen=True)
class FieldChange:
    """One difference from the approved form. `action` tells a missing side from one that is None."""

    pointer: str
    action: Literal["added", "removed", "changed"]
    old: Any
    new: Any


@dataclass(frozen=True, eq=False, repr=False)
class ReviewItem:
    """One thing that a person approves: a tool, a prompt, the instructions, and so on.

    `name`, `value` and `changes` are exactly what the server sent, so `reveal` their text before you
    show it. A change has `pointer`, `action`, `old` and `new`. A removed item has its approved `value`.
    `findings` are about its text, and leave out what `state` and `changes` say.
    """

    kind: str
    name: str
    state: _State
    value: Any
    changes: tuple[FieldChange, ...]
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        return f'<ReviewItem {self.kind} "{brief(self.name, 80)}": {self.state}>'


@dataclass(frozen=True, eq=False)
class Review:
    """What one server lists, beside what a lock approves. `review` and `review_server` make one.

    `findings` has every finding that the lock does not accept. If anything could not be checked, the
    last is an `unreadable` error, so a review with no findings is a clean one.
    """

    items: tuple[ReviewItem, ...]
    findings: tuple[Finding, ...]
    _core: core.Review = field(repr=False)
    _core_items: dict[ReviewItem, core.ReviewItem] = field(repr=False)
    _lock: str | None = field(repr=False)

    def to_html(self) -> str:
        """The self-contained page that `facevalue review --html` writes."""
        # The template engine is slow to import, and most callers never draw a page.
        from facevalue._reports.page import page

        return page([self._core])

    def to_json(self) -> dict[str, Any]:
        """What `facevalue review --format json` prints for this server."""
        return cast("dict[str, Any]", _copy(server_record(self._core)))

    def approve(
        self,
        items: Iterable[ReviewItem] | None = None,
        *,
        accept_findings: bool = False,
        pin_resources: bool | None = None,
    ) -> None:
        """Record all the items in the lock, or just these. Approving a removed item drops it.

        `pin_resources=False` lets the server's resources through as data, and True pins them again.
        Raises `FacevalueError`, and writes nothing, if the server was not fully read, if one of the
        items cannot be approved, or if one has an error and `accept_findings` is not set.
        """
        if self._lock is None:
            raise FacevalueError("There is no lock to approve in. Make the review with lock= and name=.")
        wanted = self.items if items is None else tuple(items)
        if not all(item in self._core_items for item in wanted):
            raise FacevalueError("approve takes items from this review's own `items`.")
        core_items = [self._core_items[item] for item in wanted]
        # A skill's files are not pinnable, since they are approved with it. One that has an obstacle is
        # chosen all the same, so that `Choice` refuses it and says why.
        chosen = [
            each for each in core_items if each.needs_approval and (each.item.pinnable or each.obstacle)
        ]
        accepted = chosen if accept_findings else []
        try:
            choice = Choice(self._core, items=chosen, accepted=accepted, pin_resources=pin_resources)
        except ErrorsNotAccepted as error:
            raise FacevalueError(f"{error} Leave that out, or pass accept_findings=True.") from None
        is_an_empty_answer = items is not None and not wanted and pin_resources is None
        if not is_an_empty_answer:
            with editing(self._lock) as servers:
                apply([choice], servers)


def review(
    metadata: object, /, *, lock: str | os.PathLike[str] | None = None, name: str | None = None
) -> Review:
    """Review a result such as that of `tools/list`, a list of results, or the SDK's models of these.

    With `lock`, the items are compared with what it approves under `name`. A missing lock is empty.
    """
    approval = _approval(lock, name)
    snapshots = read_listings(_as_text(metadata), name or "").snapshots
    if len(snapshots) != 1:
        raise FacevalueError("review takes what one server lists, such as the result of tools/list.")
    return _public(snapshots[0], approval, lock, name)


async def review_server(
    server: object, /, *, lock: str | os.PathLike[str] | None = None, name: str | None = None
) -> Review:
    """Review a whole server: its instructions and every list. `lock` and `name` are as for `review`.

    `server` is whatever `mcp.Client` takes, or a connected client. Raises `FacevalueError` if it
    gives no answer at all.
    """
    # This imports the SDK, which `review` does not need.
    from facevalue._sources.clients import snapshot_of

    approval = _approval(lock, name)
    snapshot = await snapshot_of(server)
    if not snapshot.results:
        raise FacevalueError(f"The server could not be listed: {snapshot.reason}.")
    return _public(snapshot, approval, lock, name)


def _approval(lock: str | os.PathLike[str] | None, name: str | None) -> Approval | None:
    if lock is None:
        return None
    if name is None:
        raise FacevalueError("A review with lock= needs name=, the name to approve the server under.")
    return read_lock(lock, missing_ok=True).get(name, Approval())


def _public(
    snapshot: Snapshot, approval: Approval | None, lock: str | os.PathLike[str] | None, name: str | None
) -> Review:
    named = replace(snapshot, name="server" if name is None else name)
    core_review = core.Review(named, approval, all_resources=True)
    items = {}
    for each in listed(core_review):
        if each.kind == "server" and not (each.item.pinnable or each.findings):
            continue  # The rest of a result is never pinned, so there is nothing to ask about it.
        items[_public_item(core_review, each)] = each
    findings = as_findings(core_review.findings)
    if core_review.reason:
        message = f"the server was not fully checked: {core_review.reason}"
        findings += (Finding("unreadable", "error", message),)
    # The program may change its working folder before it approves.
    path = None if lock is None else os.path.join(os.getcwd(), lock)
    return Review(items=tuple(items), findings=findings, _core=core_review, _core_items=items, _lock=path)


def _public_item(core_review: core.Review, item: core.ReviewItem) -> ReviewItem:
    # The caller gets copies, so that nothing it does to them can change what is approved.
    record = _copy(item_record(core_review, item))
    return ReviewItem(
        kind=item.kind,
        name=item.name,
        state=record["state"],
        value=record["value"],
        changes=tuple(FieldChange(**change) for change in record["changes"]),
        findings=tuple(map(as_finding, item.own_findings)),
    )


def _as_text(metadata: object) -> str:
    """As JSON text, which is then read just as a saved listing is."""

    def dump_model(value: object) -> object:
        plain = as_json(value)
        if plain is value:
            raise TypeError(f"review takes JSON values and SDK models, not a {type(value).__name__}")
        return plain

    try:
        return json.dumps(metadata, default=dump_model)
    except (RecursionError, ValueError):
        raise FacevalueError("The metadata is nested too deeply to review.") from None


def _copy(value: object) -> Any:
    return json.loads(json.dumps(value))
