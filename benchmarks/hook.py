"""The session hook

`facevalue status --hook`, from launch to exit, for a user with eight servers in three hosts' configs. The
servers are the eight largest of the first 100 in the corpus.
"""

import json
import os
import subprocess
from pathlib import Path

from benchmarks.common import COMMAND, medians, process, require, rows_in, table

from support import write_json
from support.servers import Scripted

LIMIT = 0.3


def run():
    listings = sorted((row["result"]["tools"] for row in rows_in("listings")[:100]), key=len)[-8:]
    commands = {f"server{number}": Scripted(tools=tools).argv for number, tools in enumerate(listings)}
    entries = [(name, {"command": argv[0], "args": argv[1:]}) for name, argv in commands.items()]
    home = Path("hook-home").absolute()
    for folder in (".claude", ".codex", ".gemini"):
        (home / folder).mkdir(parents=True)
    write_json(home / ".claude.json", {"mcpServers": dict(entries[:4])})
    write_json(home / ".gemini/settings.json", {"mcpServers": dict(entries[4:6])})
    with open(home / ".codex/config.toml", "w") as toml:
        for name, entry in entries[6:]:
            toml.write(f"[mcp_servers.{name}]\n")
            toml.writelines(f"{key} = {json.dumps(value)}\n" for key, value in entry.items())
    # Nothing may lead discovery to this machine's own settings.
    scratch = ["env", "-i", f"HOME={home}", f"FACEVALUE_SYSTEM_ROOT={home}", f"PATH={os.defpath}", COMMAND]
    subprocess.run([*scratch, "setup", "--yes"], check=True, capture_output=True)
    size = (home / ".config/facevalue/facevalue.lock").stat().st_size

    [seconds] = medians(process(*scratch, "status", "--hook"), rounds=15)
    tools = sum(map(len, listings))
    holds = require("the hook's time", seconds < LIMIT)
    table(
        ["Servers", "Tools", "Lock", "Median of 15", f"Under {LIMIT} s"],
        [[len(listings), tools, f"{size >> 10:,} KiB", f"{seconds * 1000:.0f} ms", holds]],
    )
