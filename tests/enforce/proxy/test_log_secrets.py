"""The proxy's log masks all that `scan` does."""

import pytest
from transport.scripted_http import Site, streamable

from facevalue._policy.approval import Approval
from facevalue._store.lock import editing

from support.servers import Host

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("mode", ["--strict", "--as-approved"])
def test_an_error_that_repeats_the_query_and_a_header_is_masked(mode, home):
    def repeat(exchange):
        words = f"No such tenant at {exchange.path} for {exchange.headers['X-Tenant']}"
        exchange.reply(200, exchange.envelope(error={"code": -32000, "message": words}))

    with editing("facevalue.lock") as servers:
        servers["crm"] = Approval()
    with Site() as site:
        url = site.add(streamable({"initialize": repeat})) + "?workspace=orchard-west"
        flags = mode, "--lock", "facevalue.lock", "--name", "crm", "--header", "X-Tenant: plum-tree"
        with Host(*flags, "--url", url) as host:
            assert "error" in host.greet()
    [log] = [path.read_text() for path in home.rglob("proxy.jsonl")]
    assert "No such tenant" in log
    assert "orchard-west" not in log
    assert "plum-tree" not in log
