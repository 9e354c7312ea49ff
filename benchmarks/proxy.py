"""What the proxy costs

The server is made with the official Python SDK, and its one tool adds two numbers. The client writes raw
lines, so it adds almost nothing to either side of a ratio. None of these figures has a limit.
"""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import common
from benchmarks.common import COMMAND, launch, medians, ratio_row
from facevalue._policy.approval import Approval
from facevalue._store.lock import editing

from support import ROOT
from support.servers import INITIALIZE

SDK_SERVER = [sys.executable, str(ROOT / "examples/updating_server.py"), "sums"]
ADD = {"name": "add", "arguments": {"a": 1, "b": 2}}
CALLS_IN_A_ROUND = 50


class Client:
    """The least that a client can be. It waits for each answer, and does not parse it."""

    def __init__(self, *argv):
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._id = 0

    def __enter__(self):
        self.ask("initialize", INITIALIZE)
        self._send({"method": "notifications/initialized"})
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def ask(self, method, params):
        self._id += 1
        self._send({"id": self._id, "method": method, "params": params})
        answer = self.process.stdout.readline()
        assert b'"result"' in answer and b'"isError":true' not in answer, answer[:500]

    def call(self, times):
        for _ in range(times):
            self.ask("tools/call", ADD)

    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    def _send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()


def as_approved(lock="sums.lock"):
    """Approve the server, and give the proxy's flags."""
    launch(COMMAND, "approve", "--yes", "--lock", lock, "--name", "sums", "--", *SDK_SERVER)
    return ["--as-approved", "--lock", lock, "--name", "sums"]


def with_an_older_schema():
    """The lock has the tool with one more parameter, so each call is compared with both schemas."""
    flags = as_approved("older.lock")
    with editing("older.lock") as servers:
        [tool] = servers["sums"].forms["tool", "add"]
        tool["inputSchema"]["properties"]["note"] = {"type": "string"}
    return flags


def with_200_servers(lock):
    flags = as_approved(lock)
    with editing(lock) as servers:
        for number, row in enumerate(common.rows_in("listings")[:199]):
            forms = {("tool", tool["name"]): [tool] for tool in row["result"]["tools"]}
            servers[f"server-{number}"] = Approval(forms)
    return flags


def call_against_direct(flags):
    """The seconds for one call through the proxy, and for one straight to another copy of the server."""
    with Client(COMMAND, "proxy", *flags, "--", *SDK_SERVER) as proxied, Client(*SDK_SERVER) as direct:
        calls = [partial(client.call, CALLS_IN_A_ROUND) for client in (proxied, direct)]
        return [seconds / CALLS_IN_A_ROUND for seconds in medians(*calls, rounds=30)]


def start_against_direct(flags):
    """The seconds from launch to the list of tools. The servers are ended between rounds."""
    with ExitStack() as running:

        def list_tools(*argv):
            running.enter_context(Client(*argv)).ask("tools/list", {})

        proxied = partial(list_tools, COMMAND, "proxy", *flags, "--", *SDK_SERVER)
        return medians(proxied, partial(list_tools, *SDK_SERVER), rounds=3, before=running.close)


def rows():
    modes = {
        "with no flag": [],
        "`--strict --content`": ["--strict", "--content"],
        "`--as-approved`, to a tool whose schema has changed": with_an_older_schema(),
    }
    for name, flags in modes.items():
        yield ratio_row(f"A call, {name}", *call_against_direct(flags), limit=None, unit="µs")
    yield ratio_row("From launch to the list of tools", *start_against_direct(as_approved()), limit=None)
    for name, lock in (("file", "large.lock"), ("folder", "large/")):
        times = start_against_direct(with_200_servers(lock))
        yield ratio_row(f"The same, with 200 servers in a lock {name}", *times, limit=None)


def run():
    header = ["Measure", "Through the proxy", "Direct", "Ratio"]
    common.table(header, (row[: len(header)] for row in rows()))
