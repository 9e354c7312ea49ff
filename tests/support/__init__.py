"""What several test modules share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
# What users stored with each release. These files are never edited.
RELEASED = ROOT / "tests" / "released"
FACEVALUE = [sys.executable, "-m", "facevalue"]


def tags(text):
    """`text` in TAG characters."""
    return "".join(chr(0xE0000 + ord(character)) for character in text)


def selectors(text):
    """`text` as one variation selector for each byte."""
    return "".join(chr(0xFE00 + byte if byte < 16 else 0xE0100 + byte - 16) for byte in text.encode())


def binary(text, zero="\u200b", one="\u200c"):
    return "".join((zero, one)[int(bit)] for byte in text.encode() for bit in f"{byte:08b}")


HI = tags("hi")


def tool(name="add", description="Adds two numbers.", **more):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **more}


def shared(relative):
    """A path in the reference material, which is not part of the repository."""
    if sys.platform == "win32":
        pytest.skip("the reference corpus is slow to read under Wine, and is the same on every system")
    if not SHARED.is_dir():
        pytest.skip("the reference corpus (../shared) is not beside this checkout")
    return SHARED / relative


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line.strip()]


def write_json(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def run(*arguments, stdin="", env=None, cwd=None):
    """Run the real command in a process of its own, with no terminal."""
    done = subprocess.run(
        [*FACEVALUE, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=120,
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def peer(relative):
    """A path among the other programs that `.ci/peers` installs."""
    path = ROOT / ".ci" / "work" / relative
    if not path.exists():
        pytest.skip(f"needs {relative}; run .ci/peers to install it")
    return path


def scan(*arguments, **options):
    """The exit code of a scan, and the servers in its JSON report."""
    done = run("scan", "--format", "json", *arguments, **options)
    return done.returncode, json.loads(done.stdout)["servers"]


def rules_of(server):
    return [finding["rule"] for finding in server["findings"]]


def has_nothing_undrawn(text):
    import regex

    return not regex.search(
        r"[\p{Default_Ignorable_Code_Point}\ufff9-\ufffc\x00-\x08\x0b-\x1f\x7f-\x9f]", text
    )


def invoke(*arguments, **options):
    """Run the command in this process, which is quicker when no pipe or signal is under test."""
    from click.testing import CliRunner

    from facevalue._cli.commands import cli

    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **options)


def terminal(*arguments, columns=100, env=None):
    """Run the real command in a pseudo-terminal, with no colours, which would split a wrapped sentence."""
    if sys.platform == "win32":
        pytest.skip("needs a pseudo-terminal")
    import pexpect

    return pexpect.spawn(
        FACEVALUE[0],
        [*FACEVALUE[1:], *map(str, arguments)],
        encoding="utf-8",
        dimensions=(50, columns),
        env={**os.environ, "TERM": "xterm", "PAGER": "cat", "NO_COLOR": "1", **(env or {})},
        timeout=60,
    )


def finish(child):
    """The exit code of a command in a pseudo-terminal, and the rest of its output."""
    output = child.read()
    child.close()
    assert "Traceback" not in output, output
    return child.exitstatus, output
