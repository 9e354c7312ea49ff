"""What the proxy keeps for people: its stderr, its private logs, and the pages that wait for review.

Stderr gets our own words alone, since a host may pass it to a model. The server's text goes to the logs
and the pages, with the secrets of the proxy's settings masked. Nothing here ever stops traffic.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief, counted, reveal, reveal_again, to_json
from facevalue._enforce.checker import Report
from facevalue._enforce.exchange import Page
from facevalue._policy.options import Options
from facevalue._policy.session_state import fingerprint
from facevalue._protocol.endpoint import Endpoint
from facevalue._protocol.kinds import Key, items_of, kinds_in
from facevalue._rules.findings import ItemFinding, TextFinding, as_record
from facevalue._store.files import private_folder
from facevalue._transport.process import write_all

if TYPE_CHECKING:
    from facevalue._secrets.secrets import Secrets

FINDINGS = "proxy.jsonl"
SERVER_STDERR = "stderr.jsonl"
# A log of this size is renamed, which replaces the one that was renamed before.
_FULL = limits.MIB
_LONGEST_NOTE = 4_000


def say(text: str) -> None:
    """Write a line to stderr. `text` holds none of a server's text."""
    with contextlib.suppress(OSError):
        write_all(2, f"facevalue: {text}\n".encode())


class _Kept(NamedTuple):
    """A page that has errors, with its secrets masked."""

    result: dict[str, Any]
    # What became of each item that has an error, such as "withheld".
    actions: dict[Key, str]


class Journal:
    """The logs and the waiting pages of one proxy. Any thread may call it."""

    def __init__(self, options: Options, endpoint: Endpoint, also_secret: set[str]) -> None:
        """Tokens may be added to `also_secret` later."""
        self._name = options.name or ""
        self._lock = options.lock
        self._endpoint = endpoint
        self._also_secret = also_secret
        # A cache: a copy of `also_secret`, and the secrets that were worked out from it. They are kept as one
        # value, so that no thread sees one half replaced without the other.
        self._secrets: tuple[set[str], Secrets] | None = None
        self._one_page = threading.RLock()
        # The pages that wait, by what they list and then by their fingerprint.
        # It is None until the first page comes, and we load what an earlier run kept.
        self._pages: dict[object, dict[int, _Kept]] | None = None
        self._host = ""
        self._is_masked = False
        self._is_unsaved = False
        self._has_complained = False
        self._second_log = None
        if options.log:
            try:
                self._second_log = os.open(options.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            except OSError as error:
                raise FacevalueError(
                    f"The log {reveal(options.log)} cannot be opened: {error.strerror}."
                ) from None

    def tell(self, report: Report) -> None:
        """Log what is new in a decision."""
        if report.decision.for_the_log:
            self._note_in_log("the server answered with an error", report.decision.for_the_log)
        if not report.new:
            return
        secrets = self._known_secrets()
        lines = self._as_lines(
            {"action": report.action_on(each), **as_record(_masked(each, secrets))} for each in report.new
        )
        append(FINDINGS, lines)
        if self._second_log is not None:
            with contextlib.suppress(OSError):
                write_all(self._second_log, lines)
        sentences = [
            f"{report.action_on(each)}: {each.severity}[{each.rule}] in {each.item.position}"
            for each in report.new
        ]
        if report.left_out:
            sentences.append(f"and {counted(report.left_out, 'more finding')}")
        for sentence in (*dict.fromkeys(sentences), f"the details are in {place_of(FINDINGS)}"):
            say(f"{brief(self._name, 60)}: {sentence}")

    def note(self, words: str, server_text: str = "") -> None:
        """Report something that is not a finding. Only the log gets `server_text`."""
        say(f"{brief(self._name, 60)}: {words}")
        self._note_in_log(words, server_text)

    def keep_stderr(self, text: str) -> None:
        """Whole lines that the server wrote to its stderr."""
        lines = self._known_secrets().scrub(text).splitlines()
        append(SERVER_STDERR, self._as_lines({"text": line[:_LONGEST_NOTE]} for line in lines))

    def _note_in_log(self, words: str, server_text: str) -> None:
        # Masked before it is cut, since part of a secret cannot be recognised.
        text = self._known_secrets().scrub(server_text)[:_LONGEST_NOTE]
        append(FINDINGS, self._as_lines([{"action": "noted", "message": words, "text": text}]))

    def _known_secrets(self) -> "Secrets":
        from facevalue._secrets.secrets import Secrets

        tokens = self._also_secret.copy()
        if self._secrets is not None:
            known_tokens, secrets = self._secrets
            if known_tokens == tokens:
                return secrets
        secrets = Secrets.of(self._endpoint, tokens)
        self._secrets = tokens, secrets
        return secrets

    def _as_lines(self, records: Iterable[Mapping[str, object]]) -> bytes:
        """JSON Lines, in which each record also has the time and the server's name."""
        stamp = {"time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "server": self._name}
        return "".join(to_json({**stamp, **record}) + "\n" for record in records).encode()

    # What waits

    def keep(self, page: Page) -> None:
        """Keep this page if it has an error. The first page of a list replaces all that was kept of it."""
        result = page.decision.page
        outcomes = page.decision.outcomes
        assert result is not None
        with self._one_page:
            if self._pages is None:
                self._host = page.host
                self._pages = {}
                self._recall()
            if page.is_first and _subject(result) in self._pages:
                del self._pages[_subject(result)]
                self._is_unsaved = True
            if outcomes:
                masker = self._known_secrets().masker()
                actions = {(item.kind, masker.apply(item.name)): action for item, action in outcomes.items()}
                self._add(_Kept(masker.apply(_within_limit(result)), actions))
                self._is_masked |= masker.used
                self._is_unsaved = True
            # To write the whole file for each page of a long list would take quadratic time.
            if result.get("nextCursor") is None or page.decision.refusal:
                self.save()

    def _add(self, kept: _Kept) -> None:
        assert self._pages is not None
        pages = self._pages.setdefault(_subject(kept.result), {})
        pages[fingerprint(kept.result)] = kept
        if len(pages) > limits.PAGES:
            del pages[next(iter(pages))]
        if len(self._pages) > limits.PAGES:
            del self._pages[next(iter(self._pages))]

    def _recall(self) -> None:
        """What an earlier run kept stays until this run sees that list again."""
        from facevalue._store import waiting

        earlier = waiting.kept_by(self._name, self._lock, self._host)
        if earlier is None:
            return
        self._is_masked = earlier.snapshot.masked
        for result in earlier.snapshot.results:
            keys = {item.key for item in items_of(result)} & earlier.actions.keys()
            self._add(_Kept(result, {key: earlier.actions[key] for key in keys}))

    def save(self) -> None:
        """Write the pages that wait, if they have changed. Call this now and then, and at the end."""
        with self._one_page:
            if not (self._is_unsaved and self._pages is not None):
                return
            self._is_unsaved = False
            pages = [kept for subject in self._pages.values() for kept in subject.values()]
            try:
                # While they are too large, drop the older half.
                while not self._write(pages):
                    pages = pages[(len(pages) + 1) // 2 :]
            except (OSError, MemoryError) as error:
                if not self._has_complained:
                    self._has_complained = True
                    cause = getattr(error, "strerror", "out of memory")
                    say(f"what waits could not be kept ({cause}); review the server itself")

    def _write(self, pages: list[_Kept]) -> bool:
        """False if they are too large."""
        from facevalue._policy.snapshot import Snapshot
        from facevalue._store import waiting

        snapshot = Snapshot(self._name, [page.result for page in pages], whole=False, masked=self._is_masked)
        actions = {key: action for page in pages for key, action in page.actions.items()}
        return waiting.keep(waiting.Record(self._lock, snapshot, actions), self._host)


def place_of(name: str) -> str:
    """Where a log is, for a message."""
    try:
        return reveal(str(private_folder("log") / name))
    except OSError:
        return "no log, because the state folder cannot be written"


def append(name: str, lines: bytes) -> None:
    """Add to a log."""
    with contextlib.suppress(OSError):
        path = private_folder("log") / name
        with contextlib.suppress(OSError):  # Windows cannot rename it while someone reads it.
            if path.stat().st_size >= _FULL:
                path.replace(path.with_suffix(".old.jsonl"))
        # Opened each time, since any of the proxies that share it may have renamed it.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
        with open(os.open(path, flags, 0o600), "wb") as file:
            file.write(lines)


def _within_limit(result: dict[str, Any]) -> dict[str, Any]:
    """The result with each list of items cut short, since no review reads past the limit.

    One item too many stays, so that a review still reports the list as too long.
    """
    cut = {}
    for key, part in result.items():
        is_a_list_of_items = type(part) is list and bool(kinds_in({key: part}))
        if is_a_list_of_items and len(part) > limits.ITEMS:
            cut[key] = part[: limits.ITEMS + 1]
    return result | cut


def _subject(result: dict[str, Any]) -> object:
    """What a page speaks of: the handshake, one kind of item, or a single skill."""
    return tuple(kinds_in(result) or [item.key for item in items_of(result) if item.kind == "skill"])


def _masked(finding: ItemFinding, secrets: "Secrets") -> ItemFinding:
    masker = secrets.masker()
    what = reveal_again(masker.apply(finding.what))
    # This can be the whole text of a server's error, which often repeats the request's URL and headers.
    decoded = finding.decoded and secrets.scrub(masker.apply(finding.decoded))
    return ItemFinding(
        TextFinding(finding.rule, what, finding.start, finding.end, decoded),
        finding.item.but(name=masker.apply(finding.item.name)),
        tuple(map(masker.apply, finding.path)),
        finding.in_key,
    )
