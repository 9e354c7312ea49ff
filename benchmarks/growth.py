"""Time and memory grow no faster than the input

Each row gives one job a large input and a small one. With ten times the input, a ratio of 10 is linear.
"""

import json
import sys
import threading
import tracemalloc
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import facevalue
from benchmarks import common
from benchmarks.common import COMMAND, launch, medians, ratio_row
from benchmarks.proxy import Client

from support import tool, write_json
from support.servers import Scripted

# For ten times the input. The margin is for the noise of a shared machine.
LINEAR = 15
# For memory that should not grow at all.
FLAT = 1.15

# An SDK's server would take a minute over so many calls.
QUICK_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {"content": [{"type": "text", "text": "3"}]}
    if request["method"] == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    if request["method"] == "tools/list":
        result = json.load(open(sys.argv[1]))
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
MEGABYTE = json.dumps({"content": [{"type": "text", "text": "x" * 1_000_000}]}).encode()


def peak_kibibytes(work):
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1024


def listing_rows():
    paths = [
        write_json(Path(f"{count}.json"), {"tools": common.sample_of_tools(count)})
        for count in (10_000, 1000)
    ]
    inspections = [partial(facevalue.inspect_json, json.loads(path.read_bytes())) for path in paths]
    sizes = "10,000 real tools / 1,000"
    yield ratio_row(f"`inspect_json`, {sizes}", *medians(*inspections, rounds=9), limit=LINEAR)
    yield ratio_row("Its peak memory", *map(peak_kibibytes, inspections), limit=LINEAR, unit="KiB")
    scans = [partial(launch, COMMAND, "scan", path) for path in paths]
    yield ratio_row(f"`scan`, {sizes}", *medians(*scans, rounds=3), limit=LINEAR)


def skill_rows():
    """Start-up is taken off, and the rest is divided by the size, since real skills differ in length."""
    # One odd construct sends a whole file to the Markdown parser, and nearly every long file has one.
    # So the long skills are compared with others that need the parser too.
    shapes = {"one": (1, 1), "some": (60, 1), "many": (600, 1), "long": (30, 10), "longer": (3, 100)}
    megabytes = [common.write_skills(name, *shape) for name, shape in shapes.items()]
    scans = [partial(launch, COMMAND, "scan", "--instructions", name) for name in shapes]
    start, *seconds = medians(*scans, rounds=3)
    some, many, long, longer = (
        (taken - start) / size for taken, size in zip(seconds, megabytes[1:], strict=True)
    )
    yield ratio_row("`scan --instructions` for each MB, 600 skills / 60", many, some, limit=2)
    yield ratio_row("The same, skills of 100 files' length / of 10", longer, long, limit=2)


def call_rows():
    """The tool's schema has changed, so the proxy walks each call."""
    row = {"type": "object", "properties": {f"p{n}": {"type": "integer", "default": 0} for n in range(100)}}
    old, new = (
        tool(inputSchema={"type": "object", "properties": {"rows": {"items": items}}})
        for items in (row, row | {"additionalProperties": False})
    )
    approved = write_json(Path("old.json"), {"tools": [old]})
    launch(COMMAND, "approve", approved, "--yes", "--lock", "rows.lock", "--name", "s")
    proxy = [COMMAND, "proxy", "--as-approved", "--lock", "rows.lock", "--name", "s"]
    with Client(*proxy, "--", *Scripted(tools=[new]).argv) as client:
        calls = [
            partial(client.ask, "tools/call", {"name": "add", "arguments": {"rows": [{"p0": 1}] * count}})
            for count in (10_000, 1000)
        ]
        times = medians(*calls, rounds=9)
    yield ratio_row("A call to a changed tool, 10,000 rows / 1,000", *times, limit=LINEAR)


def memory_after(client, calls):
    """The proxy's peak after so many calls, and after a tenth of them."""
    with client:
        client.call(calls // 10)
        early = client.peak_megabytes()
        client.call(calls - calls // 10)
        return client.peak_megabytes(), early


class LargeResults(BaseHTTPRequestHandler):
    """Answers every call with a megabyte: as JSON, or at the path /events as a stream of events."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "id" not in request:
            self._answer(202, "application/json", b"")
            return
        result = MEGABYTE if request["method"] == "tools/call" else b'{"protocolVersion":"2025-11-25"}'
        body = b'{"jsonrpc":"2.0","id":%d,"result":%s}' % (request["id"], result)
        if self.path == "/events":
            self._answer(200, "text/event-stream", b"data: %s\n\n" % body)
        else:
            self._answer(200, "application/json", body)

    def do_GET(self):
        self._answer(405, "text/plain", b"")

    def _answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def memory_rows():
    listing = write_json(Path("add.json"), {"tools": [tool()]})
    launch(COMMAND, "approve", listing, "--yes", "--lock", "add.lock", "--name", "s")
    proxy = [COMMAND, "proxy", "--as-approved", "--content", "--lock", "add.lock", "--name", "s"]
    peaks = memory_after(Client(*proxy, "--", sys.executable, "-c", QUICK_SERVER, listing), 50_000)
    yield ratio_row("The proxy's peak memory, 50,000 calls / 5,000", *peaks, limit=FLAT, unit="MB")

    with ThreadingHTTPServer(("127.0.0.1", 0), LargeResults) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for form in ("JSON", "events"):
            url = f"http://127.0.0.1:{server.server_port}/{form}"
            peaks = memory_after(Client(COMMAND, "proxy", "--url", url), 500)
            name = f"The same before a URL, 500 results of 1 MB as {form} / 50"
            yield ratio_row(name, *peaks, limit=FLAT, unit="MB")
        server.shutdown()


def rows():
    yield from call_rows()
    yield from memory_rows()
    yield from listing_rows()
    yield from skill_rows()


def run():
    common.table(["Measure", "Large", "Small", "Ratio", "Limit", "Met"], rows())
