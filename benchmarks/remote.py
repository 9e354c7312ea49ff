"""The proxy in front of a URL

The server is a few lines of Python on loopback. It is already running, and answers at once.
"""

import json
import re
import subprocess
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks import common
from benchmarks.common import COMMAND, medians
from benchmarks.proxy import first_reply

MEGABYTE = json.dumps({"content": [{"type": "text", "text": "x" * 1_000_000}]}).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = MEGABYTE if request["method"] == "tools/call" else b'{"protocolVersion":"2025-11-25"}'
        body = b'{"jsonrpc":"2.0","id":%d,"result":%s}' % (request["id"], result)
        if self.path == "/events":
            body = b"data: %s\n\n" % body
        self.send_response(200)
        self.send_header(
            "Content-Type", "text/event-stream" if self.path == "/events" else "application/json"
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def start(url):
    return subprocess.Popen([COMMAND, "proxy", "--url", url], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(proxy, number, method):
    proxy.stdin.write(b'{"jsonrpc":"2.0","id":%d,"method":"%s","params":{"name":"a"}}\n' % (number, method))
    proxy.stdin.flush()
    assert b'"result"' in proxy.stdout.readline()


def first_answer(url):
    """From launch until a handshake has been answered."""
    proxy = start(url)
    ask(proxy, 1, b"initialize")
    return proxy.communicate


def memory(url):
    """The most megabytes resident so far, after 100 results and after 1,000."""
    peaks = []
    with start(url) as proxy:
        for number in range(1, 1001):
            ask(proxy, number, b"tools/call")
            if number in (100, 1000):
                status = Path(f"/proc/{proxy.pid}/status").read_text()
                peaks.append(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024)
    return peaks


def rows(origin):
    remote, local = medians(
        partial(first_answer, origin), partial(first_reply, COMMAND, "proxy", "--"), rounds=21
    )
    figure = f"{remote * 1000:.0f} against {local * 1000:.0f} ms, {remote / local:.1f}x"
    yield (
        "First answer against the stdio proxy's (4x)",
        figure,
        common.require("remote start", remote <= 4 * local),
    )
    for form, path in (("JSON", "/json"), ("events", "/events")):
        early, late = memory(origin + path)
        measure = f"Peak memory after 100 and 1,000 results of 1 MB, as {form} (5 MB apart)"
        yield measure, f"{early:.1f}, then {late:.1f} MB", common.require(f"remote {form}", late - early < 5)


def run():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        common.table(["Measure", "Result", "Met"], rows(f"http://127.0.0.1:{server.server_port}"))
        server.shutdown()
