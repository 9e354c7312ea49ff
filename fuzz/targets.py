"""What the fuzzer feeds, and what must hold whatever it feeds them."""

import json
import re
from pathlib import Path
from unittest import mock

from facevalue._base.characters import UNDRAWN
from facevalue._base.errors import Unreadable
from facevalue._configs.discovery import Machine
from facevalue._configs.reading import read_config
from facevalue._configs.variables import Resolver
from facevalue._policy.approval import Approval
from facevalue._policy.policy import Policy
from facevalue._policy.snapshot import Audit, Snapshot
from facevalue._proxy.checkpoint import Checkpoint
from facevalue._proxy.relay import Relay
from facevalue._reports import diagnostics, json_report, review
from facevalue._reports.view import View
from facevalue._secrets.secrets import show
from facevalue._sources.listings import read_listings
from facevalue._store import lock_format, saved
from facevalue._store.files import decode

_UNSEEN = re.compile(rf"[{UNDRAWN}\x00-\x08\x0b-\x1a\x1c-\x1f\x7f-\x9f]|\x1b(?!\[\d+m)")
_APPROVED = {
    ("tool", "add"): [{"name": "add", "description": "Adds two.", "inputSchema": {"type": "object"}}],
    ("server", "serverInfo"): [{"serverInfo": {"name": "s"}}],
}


class _Silent:
    next_step = ""

    def __getattr__(self, _name):
        return lambda *_, **__: None


@mock.patch("facevalue._proxy.relay.say", lambda _text: None)
def wire(data):
    """No listing with a TAG character in it reaches the host."""
    for policy in (Policy(strict=True), Policy(withhold=True, content=True)):
        sent = []
        relay = Relay(Checkpoint(policy, _Silent(), lambda: None), 1 << 16, sent.extend, list)
        first, *rest = data.split(b"\n")
        relay.from_host(first + b"\n")
        for line in rest:
            relay.from_server(line + b"\n")
        for line in filter(bytes.strip, sent):
            value = json.loads(line)
            for message in value if isinstance(value, list) else [value]:
                result = message.get("result")
                if isinstance(result, dict) and "tools" in result and "content" not in result:
                    assert "\U000e0068" not in json.dumps(result, ensure_ascii=False).replace(
                        "\U0001f3f4", ""
                    )


def _shown(audit):
    view = View(audit)
    for problem in audit.problems.worst_first():
        assert audit.line_of(problem) >= 1
    lines = [*diagnostics.report([audit], 50), *review.review(view, 50), json_report.report([audit])]
    assert not _UNSEEN.search("\n".join(lines))


def listing(data):
    """Every report can be made and hides nothing, and what is saved can be read."""
    try:
        snapshots = read_listings(decode(data), "s").snapshots
    except Unreadable:
        return
    for snapshot in snapshots:
        for approval in (None, Approval(_APPROVED)):
            _shown(Audit(snapshot, approval))
        assert read_listings(saved.dump([snapshot]), "s").snapshots


# An entry can name a file to read, and the fuzzer must not reach a real one.
@mock.patch.object(Resolver, "_read", lambda _self, _file: "NAME=value")
def config(data):
    machine = Machine("linux", {"HOME": "/nonexistent"}, Path("/nonexistent"))
    try:
        entries = read_config(Path("/nonexistent/config"), decode(data), machine=machine)
    except Unreadable as error:
        assert not _UNSEEN.search(str(error))
        return
    for entry in entries:
        assert not _UNSEEN.search(
            show(entry.endpoint, entry.expanded) if entry.endpoint else entry.problem or ""
        )


def lock(data):
    """What opens can be written and opened again, and can be reviewed against."""
    try:
        servers = lock_format.load(decode(data))
    except Unreadable as error:
        assert not _UNSEEN.search(str(error))
        return
    text = lock_format.dump(servers)
    assert lock_format.dump(lock_format.load(text)) == text
    for approval in servers.values():
        _shown(
            Audit(
                Snapshot("s", [{"tools": [{"name": "read"}], "prompts": [], "instructions": "x"}]), approval
            )
        )


TARGETS = {target.__name__: target for target in (wire, listing, config, lock)}
