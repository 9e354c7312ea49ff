"""A host, an `Exchange` and a scripted server, all in memory."""

import json
from collections import Counter, deque

from facevalue._enforce.exchange import Exchange, ToHost, ToServer
from facevalue._protocol.wire import encode
from facevalue._store.in_force import LockWatcher

from support.scripted import result_of
from support.servers import INITIALIZE


class InMemory:
    """A scripted server with no process."""

    def __init__(self, **script):
        self.script, self._counts = script, Counter()

    def change(self, **script):
        self.script |= script

    def count(self, method):
        return self._counts[method]

    def answer(self, request):
        """The lines that it sends."""
        method = request["method"]
        self._counts[method] += 1
        if "id" not in request:
            return []
        lines = [*self.script.get("before", {}).get(method, ()), *self.script.get("raw", {}).get(method, ())]
        if method not in self.script.get("raw", {}):
            error = self.script.get("errors", {}).get(method)
            result = None if error else result_of(self.script, method, request.get("params") or {})
            reply = {"error": error or {"code": -32601, "message": "Method not found"}}
            reply = reply if result is None else {"result": result}
            lines.append(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply))
        identifier = json.dumps(request["id"])
        return [line.replace("$ID", identifier).encode("utf-8", "surrogateescape") + b"\n" for line in lines]


class Wired:
    """Takes an exchange's steps. The server answers only in `run`, and the test sets the time."""

    def __init__(self, options, server):
        self.server, self.now, self._id = server, 0, 0
        lock = options.lock and LockWatcher(options.lock, options.name, print).current
        self.exchange = Exchange(options, lock, clock=lambda: self.now)
        # What has reached each side, and the steps that are for neither.
        self.at_host, self.at_server, self.other_steps = deque(), deque(), []

    def take(self, steps):
        for step in steps:
            if isinstance(step, ToHost):
                self.at_host.append(step.line)
            elif isinstance(step, ToServer):
                self.at_server.append(step.value)
            else:
                self.other_steps.append(step)

    def request(self, method, **params):
        self._id += 1
        message = {"jsonrpc": "2.0", "id": self._id, "method": method, "params": params}
        self.take(self.exchange.from_host(encode(message)))

    def run(self):
        """Let the server answer all that it has been asked."""
        while self.at_server and "method" in self.at_server[0]:
            for line in self.server.answer(self.at_server.popleft()):
                self.take(self.exchange.from_server(line))

    def wait(self, seconds):
        self.now += seconds
        self.take(self.exchange.tick())

    def reply_to(self, method, **params):
        self.request(method, **params)
        self.run()
        while "method" in (message := json.loads(self.at_host.popleft())):
            pass
        return message

    def greet(self):
        return self.reply_to("initialize", **INITIALIZE)
