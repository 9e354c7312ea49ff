"""Hostile size

Each command gets 1 GiB of address space and 10 seconds. A cell gives the exit code (for the proxy,
what the host got), the seconds taken and the size of the report.
"""

import json
import resource
import subprocess
import time
from pathlib import Path

from benchmarks import common
from benchmarks.common import COMMAND

from support import HI, tags, tool
from support.servers import Scripted

SECONDS = 10
MILLION = 1_000_000


def listing(**fields):
    return json.dumps({"tools": [tool() | fields]}, ensure_ascii=False, separators=(",", ":"))


def alias_bomb():
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    return f"a0: &a0 [x]\n{levels}extensions:\n  s: {{type: stdio, cmd: x, args: *a11}}\n"


def repetitive_arguments():
    """Each piece begins one of the patterns that find secrets, and none ends it."""
    pieces = [
        "key",
        "://",
        "--",
        'key":"',
        "eyJ",
        "Bearer ",
        "?a",
        "a:",
        "/",
        " ",
        "\\",
        "key='",
        'key":[',
        ";",
    ]
    arguments = [piece * (60_000 // len(piece)) for piece in pieces]
    return json.dumps({"mcpServers": {"s": {"command": "notes", "args": arguments}}})


# A config's file name, and its text. None can be checked, so scan and review exit 3.
CONFIGS = {
    "A YAML alias bomb": ("config.yaml", alias_bomb),
    "A TOML key with 200,000 parts": ("config.toml", lambda: "a = 1\n" + "b." * 200_000 + "b = 1"),
    "A command with 840 kB of repetitive arguments": ("config.json", repetitive_arguments),
}

# The input, and the exit code of scan and review. The proxy must refuse all but those with a 0.
CASES = {
    "10 MB of TAG characters": (lambda: listing(description=tags("x") * 2_500_000), 1),
    "A million findings in one string": (lambda: listing(description=("a" + tags("x")) * MILLION), 1),
    "A million findings in a million strings": (
        lambda: listing(enum=[f"{n}{HI[0]}" for n in range(MILLION)]),
        1,
    ),
    "A million tools with a finding each": (
        lambda: '{"tools":[' + ",".join([f'{{"name":"{HI[0]}"}}'] * MILLION) + "]}",
        1,
    ),
    "A million stray characters": (lambda: listing(description="word \u200b" * MILLION), 0),
    "A million strings with a stray each": (lambda: listing(enum=[f"{n}\u200b" for n in range(MILLION)]), 3),
    "A million-character payload, spread": (
        lambda: listing(description="a\u200bb\u200c" * (MILLION // 2)),
        1,
    ),
    "A 1 MB key above 10,000 findings": (lambda: listing(**{"k" * MILLION: [HI] * 10_000}), 1),
    "5 MB of honest Persian": (
        lambda: listing(description="می\u200cروم و کتاب\u200cها را می\u200cخوانم. " * 90_000),
        0,
    ),
    "A million `<!--`": (lambda: listing(description="<!--" * MILLION), 3),
    "A million `<!-->`": (lambda: listing(description="<!-->" * MILLION), 3),
    "Brackets nested too deeply to read": (
        lambda: listing(description="<b>$ " + "![" * 9_000 + "]"),
        3,
    ),
    "Comments up to the parser's limit": (lambda: listing(description="$ " + "\n\n<!--a b-->" * 19_000), 1),
    "40,000 strings with markup": (lambda: listing(enum=[f"<a b{n}>" for n in range(40_000)]), 0),
    "A million entities": (lambda: listing(description="a&#xE0078;" * MILLION), 1),
    "A million runs of mixed blanks": (lambda: listing(description="word \t " * MILLION), 0),
    "Nesting 200,000 deep": (lambda: '{"tools":' + "[" * 200_000 + "]" * 200_000 + "}", 3),
    "A 200 MB file or line": (lambda: listing(description="x" * 200 * MILLION), 3),
}


def capped(*arguments, stdin=b""):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    start = time.perf_counter()
    done = subprocess.run(
        [COMMAND, *arguments], input=stdin, capture_output=True, preexec_fn=cap, timeout=120
    )
    return done, time.perf_counter() - start


def cell(name, done, seconds, outcome, expected, report):
    sound = outcome == expected and seconds < SECONDS and b"Traceback" not in done.stderr
    return f"{outcome}, {seconds:.1f} s, {len(report) / 1000:,.0f} kB" + common.if_missed(name, sound)


def reports(name, target, expected):
    for command in ("scan", "review"):
        done, seconds = capped(command, *target)
        yield cell(f"{command}: {name}", done, seconds, done.returncode, expected, done.stdout)


def proxied(name, expected):
    serve = 'read request; printf \'%s\' \'{"jsonrpc":"2.0","id":1,"result":\'; cat hostile.json; echo \'}\''
    done, seconds = capped(
        "proxy", "--strict", "--", "sh", "-c", serve, stdin=b'{"id":1,"method":"tools/list"}\n'
    )
    if b'"error"' in done.stdout[:40]:
        outcome = "refused"
    elif done.stdout:
        outcome = "passed"
    else:
        outcome = "nothing"
    return cell(f"proxy: {name}", done, seconds, outcome, "refused" if expected else "passed", done.stderr)


def rows():
    for name, (make, expected) in CASES.items():
        Path("hostile.json").write_text(make(), encoding="utf-8")
        yield [name, *reports(name, ["hostile.json"], expected), proxied(name, expected)]
    for name, size in (("Endless small pages", 10), ("Endless 1 MB pages", MILLION)):
        argv = Scripted(tools=[tool(description="x" * size)], endless="new").argv
        yield [name, *reports(name, ["--", *argv], 3), "the host pages"]
    for name, (file, make) in CONFIGS.items():
        Path(file).write_text(make())
        yield [name, *reports(name, [file], 3), "reads no config"]


def run():
    common.table(["Input", "`scan`", "`review`", "`proxy --strict`"], rows())
