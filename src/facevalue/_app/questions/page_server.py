"""The local server of `--browser`. It shows every question on one page, and keeps the answers until the end.

Anything on this machine can reach a loopback port, and any web page can make a browser send to one. So:

- The address that is handed out holds a secret, and admits one browser. It leads on to a second secret,
  which only that browser learns. The first can be seen in the list of processes, and the second cannot.
- That browser finds its way back through its own storage for this origin. A cookie would go to every port.
- A request must name this server as its Host, and an answer must name it as its Origin.
- An answer only picks among what was offered. What is recorded is what the page shows.
"""

import json
import os
import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from facevalue._app.questions import per_source
from facevalue._app.questions.per_source import SourceQuestion, Tally, outcomes_by_source, totals_of
from facevalue._app.questions.question import Outcome, Question, Recorder
from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, reveal, to_json
from facevalue._policy.choice import Choice
from facevalue._policy.review import ReviewItem
from facevalue._reports.page import Offer, Subject, content_policy, page_of, way_back
from facevalue._reports.summary import loss_warning
from facevalue._reports.view import Unit, View

# The answer that is ticked, by the name of its box.
Ticks = Mapping[str, str]

IDLE_SECONDS = 30 * 60.0
_NOT_OURS = Escaped(
    "This address works only in the browser that first opened it. Run the command again for a new one."
)


def ask_in_browser(
    sources: Sequence[SourceQuestion],
    record: Recorder,
    *,
    on_ready: Callable[[Escaped], None],
    on_recorded: Callable[[Sequence[Outcome]], None],
    keeps_ticks: Callable[[int], bool],
    keep: bool = False,
) -> None:
    """Open the questions in a browser, and return once the answers are recorded or the page is left idle.

    `on_ready` is given the page's address. After Ctrl-C, `keeps_ticks` is given the number of answers that
    were ticked, and says whether to record them. With `keep`, no answer takes anything out of a lock.
    """
    form = _Form(sources, keep)
    html = page_of([source.summary for source in sources], offers=form.offers)
    with _Server(form, html, record) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            address = reveal(f"{server.origin}/{server.invitation}")
            on_ready(address)
            _open(address)
            server.wait()
        except KeyboardInterrupt:
            server.end()
            if server.answers and not server.outcomes and keeps_ticks(len(server.answers)):
                server.outcomes = form.record(server.answers, record)
            raise
        finally:
            server.shutdown()
            on_recorded(server.outcomes)


class _Form:
    """The boxes of the page, and what ticking them means."""

    def __init__(self, sources: Sequence[SourceQuestion], keep: bool) -> None:
        self._sources = sources
        self._keep = keep
        self.offers: dict[Subject, list[Offer]] = {}
        for place, source in enumerate(sources, 1):
            summary = source.summary
            self.offers[summary] = []
            if source.trust_label:
                self.offers[summary].append(Offer(f"trust-{place}", "trust", source.trust_label))
            for number, view in enumerate(summary.views, 1):
                self.offers[view] = list(self._for_server(source.question_of(view), f"{place}-{number}"))
            for number, unit in enumerate(summary.units, 1):
                question = source.question_of(unit.view)
                self.offers[unit] = list(self._for_unit(question, unit, f"item-{place}-{number}"))
        self._offered = {(offer.name, offer.answer) for offers in self.offers.values() for offer in offers}

    def _for_server(self, question: Question, place: str) -> Iterator[Offer]:
        if per_source.may_keep_both(question) and not self._keep:
            yield Offer(f"keep-{place}", "keep", f"When I approve a change, {per_source.KEEP_BOTH}")
        if per_source.may_be_data(question):
            yield Offer(f"data-{place}", "data", per_source.as_sentence(per_source.AS_DATA))
        if per_source.may_reject_whole(question):
            yield Offer(f"server-{place}", "reject", per_source.REJECT_SERVER)

    def _for_unit(self, question: Question, unit: Unit, name: str) -> Iterator[Offer]:
        if unit.pending and unit.is_gone:
            if not (self._keep or question.of_lock):
                yield Offer(name, "drop", "Drop its approval")
        elif unit.pending and unit.has_errors:
            yield Offer(name, "accept", "Approve despite errors")
        elif unit.pending:
            yield Offer(name, "approve", "Approve")
        first = unit.entries[0]
        if per_source.may_reject(question) and first.can_be_rejected:
            yield Offer(name, "reject", "Reject", warning=loss_warning([first]))

    def merged(self, answers: Ticks, body: bytes) -> Ticks:
        """The answers, with the changes in a request. Raises ValueError for anything that was not offered."""
        changes = json.loads(body)
        if not isinstance(changes, dict):
            raise ValueError("not an answer")
        merged = dict(answers)
        for name, answer in changes.items():
            if answer is None:
                merged.pop(name, None)
            elif isinstance(answer, str) and (name, answer) in self._offered:
                merged[name] = answer
            else:
                raise ValueError("not offered")
        return merged

    def record(self, answers: Ticks, record: Recorder) -> list[Outcome]:
        """Record the answers, and give the outcome of every question."""
        choices = []
        trusted = []
        for source in self._sources:
            for view in source.summary.views:
                choice = self._choice(view, answers)
                if choice:
                    choices.append(choice)
            if self._ticked(source.summary, answers):
                rejected = [choice.review for choice in choices if choice.rejects_server]
                trusted += [question for question in source.trustable if question.review not in rejected]
        settled = {outcome.question: outcome for outcome in record(choices, trusted)}
        questions = [question for source in self._sources for question in source.questions]
        return [settled.get(question) or Outcome(question, None) for question in questions]

    def _ticked(self, subject: Subject, answers: Ticks) -> set[str]:
        return {offer.answer for offer in self.offers[subject] if answers.get(offer.name) == offer.answer}

    def _choice(self, view: View, answers: Ticks) -> Choice | None:
        for_server = self._ticked(view, answers)
        if "reject" in for_server:
            return Choice(view.review, rejects_server=True)
        items: list[ReviewItem] = []
        rejected: list[ReviewItem] = []
        for unit in view.units:
            ticked = self._ticked(unit, answers)
            if "reject" in ticked:
                rejected.append(unit.entries[0])
            elif ticked:
                items += unit.pending
        # A server may list two versions of an item, and a rejection is of every version.
        refused = {item.key for item in rejected}
        items = [item for item in items if item.key not in refused]
        as_data = "data" in for_server
        if not (items or rejected or as_data):
            return None
        return Choice(
            view.review,
            items,
            keep=self._keep,
            kept=items if "keep" in for_server else (),
            # The only box that approves a unit with errors is the one that accepts them.
            accepted=items,
            rejected=rejected,
            pin_resources=False if as_data else None,
        )


def _closing(outcomes: Sequence[Outcome]) -> dict[str, object]:
    """What the last page says. It comes from what was recorded, and never from what was ticked."""
    tallies = [(title, Tally(group)) for title, group in outcomes_by_source(outcomes)]
    closing: dict[str, object] = {
        "look": "",
        "title": "Nothing was approved",
        "lines": [(title, tally.sentence) for title, tally in tallies if tally.sentence],
        "next": "You can close this tab and go back to the terminal.",
    }
    if any(tally.is_recorded for _, tally in tallies):
        closing["look"] = "recorded"
        closing["title"] = totals_of([tally for _, tally in tallies]) or "Recorded"
    return closing


def _open(address: str) -> None:
    # With no desktop, Python would start a text browser, which would take both the terminal and the address.
    has_desktop = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if has_desktop or sys.platform in ("darwin", "win32"):
        # Some browsers are waited for until they quit.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, form: _Form, html: str, record: Recorder) -> None:
        try:
            super().__init__(("127.0.0.1", 0), _Handler)
        except OSError as error:
            raise FacevalueError(
                f"The page could not be served on this machine ({error.strerror}). Leave out --browser."
            ) from None
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.origin = f"http://{self.host}"
        self.invitation, self.session = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self.form, self.html, self.record = form, html, record
        self.answers: Ticks = {}
        self.outcomes: list[Outcome] = []  # Empty until the answers are recorded.
        self.last_heard = time.monotonic()
        self.first_visit = threading.Lock()  # Taken once, and never released.
        self.answering = threading.Lock()  # Held from reading an answer until the reply is sent.
        self.ended = threading.Event()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that drops a connection is no news."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def end(self) -> None:
        """Take no more answers. One that is being recorded is finished first."""
        with self.answering:
            self.ended.set()

    def wait(self) -> None:
        """Until the answers are recorded. An idle page ends the wait only if no answer would be lost."""
        # Short waits let Ctrl-C through on Windows.
        while not self.ended.wait(0.2):
            with self.answering:
                if time.monotonic() - self.last_heard > IDLE_SECONDS and not self.answers:
                    self.ended.set()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def do_GET(self) -> None:
        server = self.server
        if self._is_for(f"/{server.session}/"):
            server.last_heard = time.monotonic()
            self._send(HTTPStatus.OK, server.html, "text/html")
        elif "Sec-Purpose" in self.headers:
            # A browser that fetches ahead, while an address is being pasted, must not use it up.
            self._send(HTTPStatus.SERVICE_UNAVAILABLE, "")
        elif not self._is_for(f"/{server.invitation}"):
            self._send(HTTPStatus.FORBIDDEN, _NOT_OURS)
        elif server.first_visit.acquire(blocking=False):
            self._send(HTTPStatus.SEE_OTHER, "", Location=f"/{server.session}/")
        else:
            self._send(HTTPStatus.FORBIDDEN, way_back(_NOT_OURS), "text/html")

    def do_POST(self) -> None:
        server = self.server
        is_last = self._is_for(f"/{server.session}/finish")
        is_our_page = self.headers.get_all("Origin") == [server.origin]
        if not (is_our_page and (is_last or self._is_for(f"/{server.session}/answers"))):
            self._send(HTTPStatus.FORBIDDEN, _NOT_OURS)
            return
        try:
            length = int(self.headers.get("Content-Length", ""))
            body = self.rfile.read(min(max(length, 0), limits.MESSAGE_BYTES))
            with server.answering:
                self._answer(body, is_last)
        except (ValueError, RecursionError):
            self._send(HTTPStatus.BAD_REQUEST, "The answer does not fit the page. Reload it, and try again.")
        except FacevalueError as error:
            self._send(HTTPStatus.CONFLICT, f"Not everything was recorded. {error}")

    def _answer(self, body: bytes, is_last: bool) -> None:
        server = self.server
        if server.ended.is_set():
            self._send(HTTPStatus.GONE, "This review has ended. The terminal says what was recorded.")
            return
        server.last_heard = time.monotonic()
        # The last request holds every answer, so that what is recorded is what its page showed.
        server.answers = server.form.merged({} if is_last else server.answers, body)
        if not is_last:
            self._send(HTTPStatus.OK, to_json(server.answers), "application/json")
            return
        server.outcomes = server.form.record(server.answers, server.record)
        try:
            self._send(HTTPStatus.OK, to_json(_closing(server.outcomes)), "application/json")
        finally:
            server.ended.set()

    def _is_for(self, path: str) -> bool:
        is_our_host = self.headers.get_all("Host") == [self.server.host]
        return is_our_host and secrets.compare_digest(self.path.encode(), path.encode())

    def _send(self, status: HTTPStatus, text: str, kind: str = "text/plain", **more: str) -> None:
        body = text.encode()
        self.send_response(status)
        headers = {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": f"{content_policy(has_server=True)}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        for name, value in (headers | more).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A request's path holds a secret, so nothing is logged."""
