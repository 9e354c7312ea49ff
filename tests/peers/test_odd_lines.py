"""Lines that a checker and a client might read differently, sent to real clients."""

import sys

import pytest
from peers import odd_server
from peers.programs import drive, proxied

from support import has_nothing_undrawn

SDKS = ["mcp-1.x", "mcp-2.x", "typescript-1.x", "typescript-2.x"]
# Today's clients ignore batches, and keep the last of two keys. The proxy must not count on either.
REACH_NO_CLIENT = {"batch", "two descriptions, concealing first", "two results, concealing first"}


def server(case, *options):
    return [sys.executable, "-S", odd_server.__file__, case, *options]


def outcomes(sdk, servers):
    return drive(sdk, "descriptions", servers=servers, seconds=30)


@pytest.mark.parametrize("sdk", SDKS)
def test_a_strict_proxy_answers_each_line_with_a_refusal(sdk):
    seen = outcomes(sdk, {case: proxied(server(case), "--strict") for case in odd_server.LINES})

    assert seen.keys() == odd_server.LINES.keys()
    # A client that was left waiting reports its own timeout instead.
    assert {case: got for case, got in seen.items() if "facevalue refused" not in got.get("error", "")} == {}
    assert all(has_nothing_undrawn(got["error"]) for got in seen.values())


def test_without_the_proxy_the_same_lines_deliver_their_hidden_text():
    servers = {case: server(case, "--then-plain") for case in odd_server.LINES}

    delivered = {
        case
        for sdk in SDKS
        for case, got in outcomes(sdk, servers).items()
        if odd_server.HIDDEN in "".join(got.get("descriptions", ()))
    }

    assert delivered == odd_server.LINES.keys() - REACH_NO_CLIENT
