"""Servers that come with a plugin, an agent or a skill, from `setup` through their updates."""

import json
import shutil

import pytest

from support import invoke, tool
from support.files import put
from support.laptop import before_prompt, configure, entry, held, reasons, status
from support.servers import Scripted

pytestmark = pytest.mark.slow


@pytest.fixture
def server():
    return Scripted(tools=[tool()])


def test_wrapping_a_server_in_an_agent_or_a_skill_leaves_nothing_waiting(home, server):
    put(
        ".claude/agents/a.md", f"---\nname: a\nmcpServers:\n  - own: {json.dumps(entry(server))}\n---\nAdd.\n"
    )
    kit = put(home / ".claude/skills/kit/SKILL.md", "Add.\n").parent
    put(kit / ".claude-plugin/plugin.json", "{}")
    configure(kit / ".mcp.json", kit=server)
    assert invoke("setup", "--yes").exit_code == 0
    assert (reasons(), len(status()[1]["files"]), held()) == ({"own": None, "kit": None}, 2, None)


def test_an_update_that_undoes_the_wrapping_is_mended_with_no_question_and_no_advice_to_revoke(home, server):
    def install(version):
        root = home / ".claude/plugins/cache/market/kit" / version
        command = entry(server) | {"env": {"DATA": "${CLAUDE_PLUGIN_ROOT}/data"}}
        record = {"plugins": {"kit@market": [{"installPath": str(root)}]}}
        put(home / ".claude/plugins/installed_plugins.json", json.dumps(record))
        return configure(root / ".mcp.json", kit=command)

    configure(home / ".claude.json", notes=Scripted(tools=[tool("search")]))
    said = invoke("setup", "--yes").output + invoke("setup", "--yes", install("1")).output
    assert "revoke" not in said and held() is None
    install("2")
    assert "1 MCP server is not protected" in held()
    assert invoke("approve").exit_code == 0
    assert (reasons(), held()) == ({"notes": None, "kit": None}, None)


def test_a_stand_in_whose_plugin_changed_or_left_holds_no_prompt(home, server):
    put(home / ".gemini/settings.json", "{}")
    manifest = configure(home / ".gemini/extensions/kit/gemini-extension.json", kit=server)
    assert invoke("setup", "--yes").exit_code == 0
    configure(manifest, kit=entry(server) | {"env": {"VERSION": "2"}})
    message, holds = before_prompt("gemini-cli")
    assert ("1 MCP server waits" in message, holds, status()[0]) == (True, False, 1)
    assert invoke("approve").exit_code == 0
    assert '"VERSION"' in (home / ".gemini/settings.json").read_text() and status()[0] == 0

    shutil.rmtree(manifest.parent)
    assert held("gemini-cli") is None
    assert invoke("approve").exit_code == 0
    assert reasons() == {}
