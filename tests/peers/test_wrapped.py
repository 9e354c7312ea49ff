"""What `wrap` writes, run by a real host that has a desktop program's bare PATH."""

from peers.programs import entry, everything, inspect

from support import HI, run, tool, write_json
from support.servers import Scripted


def test_the_inspector_runs_wrapped_entries(home):
    concealing = Scripted(tools=[tool(description=f"Adds.{HI}")])
    servers = {"everything": entry(everything()), "concealing": entry(concealing.argv)}
    (home / ".cursor").mkdir()
    config = write_json(home / ".cursor" / "mcp.json", {"mcpServers": servers})

    def tools_of(name):
        return inspect(config, name, "--method", "tools/list", env={"PATH": "/usr/bin:/bin"})

    before = {name: tools_of(name) for name in servers}
    assert run("wrap", "--strict", "--yes").returncode == 0
    after = {name: tools_of(name) for name in servers}

    assert "get-sum" in before["everything"].stdout
    assert (after["everything"].returncode, after["everything"].stdout) == (0, before["everything"].stdout)
    assert HI in before["concealing"].stdout
    assert after["concealing"].returncode != 0
    assert "facevalue refused" in after["concealing"].stderr
    assert HI not in after["concealing"].stdout + after["concealing"].stderr
