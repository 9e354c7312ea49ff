"""A call through a gateway

Two replicas of a real gateway stand before the example's server, and one of them has facevalue.
`.ci/peers` installs the gateways.
"""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

from peers.gateways import PREFIX, SERVER_PORT, Replica, approve, run_offline, wait_for_port

from benchmarks import common
from facevalue._policy.approval import Approval
from facevalue._protocol.kinds import items_of
from facevalue._store.lock import editing

from support import ROOT, tool

WARM_UP, CALLS = 50, 1000


def other_entries():
    """A company's lock, since a call must not cost more for the other servers and skills in it."""
    for n in range(199):
        listing = {"serverInfo": {"name": f"s{n}"}, "tools": [tool(f"t{n % 50}_{k}") for k in range(20)]}
        yield f"s{n}", Approval({item.key: [item.value] for item in items_of(listing) if item.pinnable})
    for n in range(5000):
        yield (
            f".claude/skills/s{n}",
            Approval({("file", "SKILL.md"): [{"path": "SKILL.md", "text": "Hello."}]}),
        )


async def seconds_for_a_call(kind):
    """The mean with facevalue and without. A median would leave out the listings that are read again."""
    server = subprocess.Popen(
        [sys.executable, ROOT / "examples/updating_server.py", "sums", "--http"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    wait_for_port(SERVER_PORT, server)
    approve()
    with editing("facevalue.lock") as servers:
        servers.update(other_entries())
    guarded, plain = Replica(kind, 4001, is_guarded=True), Replica(kind, 4002, is_guarded=False)
    guarded.wait()
    plain.wait()
    times = {guarded: [], plain: []}
    async with guarded.client() as first, plain.client() as second:
        turns = [(guarded, first), (plain, second)]
        for _, client in turns:
            await client.list_tools()
        for _ in range(WARM_UP + CALLS):
            turns.reverse()
            for replica, client in turns:
                start = time.perf_counter()
                answer = await replica.call(client, "add", a=1, b=2)
                times[replica].append(time.perf_counter() - start)
                assert answer == "3", answer
    return [sum(taken[WARM_UP:]) / CALLS for taken in times.values()]


def rows():
    for kind in PREFIX:
        ours, theirs = run_offline("benchmarks.gateways", Path(kind).absolute(), kind)
        yield [kind, f"{ours * 1000:.1f} ms", f"{theirs * 1000:.1f} ms", f"{ours / theirs:.2f}"]


def run():
    if not all((ROOT / ".ci/work" / kind).exists() for kind in PREFIX):
        raise common.Skipped("the gateways are not installed. Run .ci/peers.")
    common.table(["Gateway", "With facevalue", "Without", "Ratio"], rows())


if __name__ == "__main__":
    print(json.dumps(asyncio.run(seconds_for_a_call(sys.argv[1]))))
