"""The server of `approve --browser` answers only the page that it served."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from facevalue import FacevalueError
from facevalue._app.questions import page_server as browser
from facevalue._app.questions.per_source import by_source
from facevalue._app.questions.question import Outcome, questions_about
from facevalue._policy.approval import Approval
from facevalue._policy.snapshot import Snapshot

from support import HI, tool

# Its items are numbered in this order, and the last is not pinned.
LISTED = {"tools": [tool("hides", HI), tool("plain")], "resources": [{"uri": "file:///a", "name": "a"}]}
PLAIN = {"item-1-2": "approve"}


class Visitor:
    def __init__(self, address, result, recorded):
        self.host, self.invitation = urlsplit(address)[1:3]
        self.result, self.recorded = result, recorded

    def send(self, method, path, body=None, **headers):
        with closing(HTTPConnection(self.host, timeout=30)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def enter(self):
        self.path = self.send("GET", self.invitation).headers["Location"]
        return self

    def answer(self, answers, action="finish", **headers):
        headers = {"Origin": f"http://{self.host}"} | headers
        return self.send("POST", self.path + action, json.dumps(answers), **headers)

    def chosen(self):
        self.result.result(30)
        return [item.name for choice in self.recorded for item in choice.items]


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(browser.webbrowser, "open", lambda address: None)

    def serve(before_recording=lambda: None):
        addresses, recorded = queue.Queue(), []
        [question] = questions_about(
            [Snapshot("s", [LISTED])], "a.lock", {"s": Approval(pin_resources=False)}
        )

        def record(choices, trusted):
            before_recording()
            recorded.extend(choices)
            return [Outcome(question, choice) for choice in choices]

        result = pool.submit(
            browser.ask_in_browser,
            by_source([question]),
            record,
            on_ready=addresses.put,
            on_recorded=list,
            keeps_ticks=bool,
        )
        return Visitor(addresses.get(timeout=30), result, recorded)

    with ThreadPoolExecutor() as pool:
        yield serve
        monkeypatch.setattr(browser, "IDLE_SECONDS", 0)


def test_the_page_needs_the_secret_which_admits_one_browser(serve):
    visitor = serve()
    assert visitor.host.startswith("127.0.0.1:")
    for path in ("/", "/favicon.ico", visitor.invitation[:-1], visitor.invitation + "/"):
        assert visitor.send("GET", path).status == 403
    assert visitor.send("GET", visitor.invitation, Host="localhost").status == 403
    assert visitor.send("GET", visitor.invitation, **{"Sec-Purpose": "prefetch"}).status == 503
    page = visitor.send("GET", visitor.enter().path)
    assert "tool plain" in page.text and visitor.invitation[1:] not in visitor.path
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    again = visitor.send("GET", visitor.invitation)
    assert again.status == 403 and visitor.path.strip("/") not in again.text + str(again.headers)
    assert visitor.send("GET", visitor.path, Host="localhost").status == 403


@pytest.mark.parametrize("action", ["answers", "finish"])
def test_an_answer_needs_the_secret_the_host_and_the_origin(serve, action):
    visitor = serve().enter()
    body, origin = json.dumps(PLAIN), f"http://{visitor.host}"
    refused = [
        visitor.send("POST", f"/{action}", body, Origin=origin),
        visitor.send("POST", f"{visitor.invitation}/{action}", body, Origin=origin),
        visitor.send("POST", visitor.path + action, body),
        visitor.answer(PLAIN, action, Origin="null"),
        visitor.answer(PLAIN, action, Origin="http://127.0.0.1"),
        visitor.answer(PLAIN, action, Host="localhost"),
    ]
    assert {response.status for response in refused} == {403} and visitor.answer({}, "answers").text == "{}"
    assert visitor.answer(PLAIN).status == 200 and visitor.chosen() == ["plain"]


def test_only_what_was_offered_can_be_answered(serve):
    visitor = serve().enter()
    unoffered = [
        {"item-1-1": "approve"},
        {"item-1-3": "approve"},
        {"item-2-1": "approve"},
        {"trust-1": "trust"},
    ]
    for answers in (*unoffered, {"item-1-2": {}}, ["item-1-2"], None):
        assert visitor.answer(answers).status == visitor.answer(answers, "answers").status == 400
    for body in (b"", b"\xff", b"[" * 100_000):
        assert (
            visitor.send("POST", f"{visitor.path}finish", body, Origin=f"http://{visitor.host}").status == 400
        )
    assert visitor.answer({"item-1-1": "accept"}).status == 200 and visitor.chosen() == ["hides"]


def test_answers_add_up_and_the_last_request_says_which_count(serve):
    visitor = serve().enter()
    visitor.answer({"item-1-1": "accept"}, "answers")
    assert json.loads(visitor.answer(PLAIN, "answers").text) == {"item-1-1": "accept", **PLAIN}
    assert json.loads(visitor.answer({"item-1-2": None}, "answers").text) == {"item-1-1": "accept"}
    assert visitor.answer(PLAIN).status == 200 and visitor.chosen() == ["plain"]


def test_only_the_first_finish_counts(serve):
    recording, go_on = threading.Event(), threading.Event()
    visitor = serve(lambda: (recording.set(), go_on.wait(30))).enter()
    threading.Thread(target=visitor.answer, args=(PLAIN,)).start()
    assert recording.wait(30)
    with closing(HTTPConnection(visitor.host, timeout=30)) as second:
        second.request(
            "POST", f"{visitor.path}finish", '{"item-1-1": "accept"}', {"Origin": f"http://{visitor.host}"}
        )
        assert visitor.send("GET", visitor.path).status == 200  # So the second request has been taken too.
        go_on.set()
        assert second.getresponse().status == 410
    assert visitor.chosen() == ["plain"]


def test_a_lock_that_cannot_be_written_loses_no_answer(serve):
    failures = [FacevalueError("The lock is read-only.")]

    def fail_once():
        if failures:
            raise failures.pop()

    visitor = serve(fail_once).enter()
    response = visitor.answer(PLAIN)
    assert response.status == 409 and "The lock is read-only." in response.text
    assert json.loads(visitor.answer({}, "answers").text) == PLAIN
    assert visitor.answer(PLAIN).status == 200 and visitor.chosen() == ["plain"]


def test_it_ends_when_idle_unless_an_answer_would_be_lost(serve, monkeypatch):
    visitor = serve().enter()
    visitor.answer(PLAIN, "answers")
    monkeypatch.setattr(browser, "IDLE_SECONDS", 0)
    with pytest.raises(TimeoutError):
        visitor.result.result(0.5)
    visitor.answer({"item-1-2": None}, "answers")
    assert visitor.chosen() == []
    with pytest.raises(ConnectionRefusedError):
        visitor.answer(PLAIN)


@pytest.mark.parametrize("variable", ["DISPLAY", None])
def test_a_browser_is_opened_only_where_there_is_a_desktop(serve, monkeypatch, variable):
    opened = queue.Queue()
    monkeypatch.setattr(browser.webbrowser, "open", opened.put)
    monkeypatch.setattr(browser.sys, "platform", "linux")
    for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.setenv(name, "1" if name == variable else "")
    visitor = serve().enter()
    visitor.answer({})
    assert visitor.chosen() == []
    assert opened.get(timeout=30).endswith(visitor.invitation) if variable else opened.empty()
