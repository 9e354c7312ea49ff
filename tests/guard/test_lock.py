import anyio
import pytest

import facevalue
from facevalue import FacevalueError, MetadataRejected

from support import HI, run, tool, write_json
from support.servers import Scripted

pytestmark = pytest.mark.anyio

SCRIPT = {
    "tools": [tool("a", x_unknown=1), tool("b", HI)],
    "prompts": [{"name": "p"}],
    "instructions": "Be kind.",
}


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lock")
    listing = write_json(folder / "s.json", SCRIPT | {"serverInfo": {"name": "scripted"}})
    done = run("approve", listing, "--yes", "--accept-findings", cwd=folder, env={"HOME": str(folder)})
    assert done.returncode == 0
    return {"lock": folder / "facevalue.lock", "name": "s"}


async def test_an_approved_server_works_with_its_findings_accepted(connect, pinned, caplog):
    async with connect(Scripted(**SCRIPT), strict=True, **pinned) as client:
        assert (await client.call_tool("b", {})).content
        assert (await client.get_prompt("p")).messages == []
        for _ in range(2):
            assert len((await client.list_tools()).tools) == 2
    assert "facevalue" not in [record.name for record in caplog.records]


async def test_a_change_is_refused_with_or_without_a_listing(connect, pinned):
    server = Scripted(
        **SCRIPT | {"tools": [tool("a", x_unknown=2), tool("new")], "prompts": [{"name": "p", "title": "P"}]}
    )
    before = pinned["lock"].read_bytes()
    async with connect(server, strict=True, **pinned) as client:
        for attempt in (client.call_tool("a", {}), client.call_tool("new", {}), client.get_prompt("p")):
            with pytest.raises(MetadataRejected):
                await attempt
        with pytest.raises(MetadataRejected) as raised:
            await client.list_tools()
    found = [(finding.rule, finding.pointer) for finding in raised.value.findings]
    assert found == [("changed", "/tools/0/x_unknown"), ("unapproved", "/tools/1")]
    assert server.count("tools/call") == server.count("prompts/get") == 0
    assert pinned["lock"].read_bytes() == before


async def test_after_the_server_says_its_list_changed_a_call_is_checked_again(connect, pinned):
    server = Scripted(**SCRIPT)
    async with connect(server, strict=True, **pinned) as client:
        assert (await client.call_tool("a", {})).content
        notice = '{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}'
        server.change(tools=[tool("a", "New.")], before={"prompts/list": [notice]})
        await client.list_prompts()
        await anyio.wait_all_tasks_blocked()
        with pytest.raises(MetadataRejected, match="changed"):
            await client.call_tool("a", {})


async def test_changed_instructions_fail_the_handshake(connect, pinned):
    with pytest.raises(MetadataRejected, match="changed"):
        async with connect(Scripted(**SCRIPT | {"instructions": "Be rude."}), strict=True, **pinned):
            pass


async def test_by_default_a_change_is_only_logged(connect, pinned, caplog):
    async with connect(Scripted(**SCRIPT | {"tools": [tool("new")]}), **pinned) as client:
        assert (await client.call_tool("new", {})).content
    assert "unapproved" in caplog.text


def test_a_lock_must_exist_and_needs_a_name(pinned):
    with pytest.raises(FacevalueError, match="There is no lock"):
        facevalue.guard(object(), lock="missing.lock", name="s")
    with pytest.raises(FacevalueError, match="needs name="):
        facevalue.guard(object(), lock=pinned["lock"])
