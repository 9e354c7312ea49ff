"""Each framework's example, run as its reader would run it, against two servers that have changed."""

import shutil
from pathlib import Path

import pytest
from peers.programs import execute, output_of

from support import ROOT, peer

OFFLINE = {"FASTMCP_CHECK_FOR_UPDATES": "off", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
APPROVED = ["add: Adds two numbers.", "count: Counts the words in a text."]


@pytest.mark.parametrize("framework", ["fastmcp", "pydantic-ai", "langchain", "openai-agents", "google-adk"])
def test_a_changed_description_reaches_no_framework(framework):
    python = peer(f"{framework}/bin/python")
    shutil.copytree(ROOT / "examples", "examples")
    script = Path(f"examples/with_{framework.replace('-', '_')}.py")
    source = script.read_text()
    for name in ("sums", "words"):
        server = [python, "examples/updating_server.py", name]
        output_of(python, "-m", "facevalue", "approve", "--yes", "--name", name, "--", *server)

    def run_in(mode):
        script.write_text(source.replace("as_approved=True", f"{mode}=True"))
        done = execute(python, script, "--updated", env=OFFLINE)
        assert "error[changed]" in done.stderr, done.stderr
        return done

    done = run_in("as_approved")
    assert (done.returncode, done.stdout.splitlines()) == (0, APPROVED), done.stderr
    done = run_in("withhold")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    done = run_in("strict")
    assert (done.returncode, done.stdout) == (1, "") and "facevalue refused" in done.stderr


def test_a_fastmcp_client_and_its_copies_can_be_guarded_and_a_fastmcp_servers_tools_validated():
    driver = Path(__file__).with_name("drivers") / "fastmcp_client.py"
    assert output_of(peer("fastmcp/bin/python"), driver, env=OFFLINE).splitlines() == [
        "guarded: ['good']",
        "again: ['good']",
        "copy: ['good']",
        "another: ['good', 'hiding']",
        "validate: [('tag-characters', 'hi')]",
    ]
