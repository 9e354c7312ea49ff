"""Every marker that reaches the model was in a text that held the prompt first."""

import sys

import pytest
from real_hosts.markers import NESTED_FOLDERS, PLANTERS, Markers, install_plugin, plant_in_awkward_places
from real_hosts.programs import HOSTS
from real_hosts.test_hook import assert_held, protect

from facevalue._hosts.known.catalog import HOSTS as KNOWN

# It runs in the sandbox, and prints what the hook of one host holds the prompt for.
PRINT_WHAT_HOLDS = """
import sys
from facevalue._app.files.file_answers import FileAnswers
from facevalue._hosts.known.catalog import host_with_id
from facevalue._store.lock import read_policy
from facevalue._store.trust import Trust

for file in FileAnswers(Trust.read(), read_policy()).loaded_by(host_with_id(sys.argv[1])):
    if file.holds_a_prompt:
        print(*(value.get("text") for value in file.read().files.values()))
"""
# The tool that reads a file, and its parameter. Codex has none.
READS_WITH = {
    "claude": ("Read", "file_path"),
    "gemini": ("read_file", "file_path"),
    "opencode": ("read", "filePath"),
    "copilot": ("view", "path"),
}
# The controls. Unless these arrive, the host has thrown away what was planted.
MUST_ARRIVE = {
    "claude": ["settings.json: language", "a project's hook", ".github/CLAUDE.md", "an import after a fence"],
    "codex": ["config.toml: features.multi_agent_v2.usage_hint_text"],
    "gemini": ["a project's hook", "GEMINI.md in an included folder"],
    "opencode": ["opencode.json: mode.build.prompt", ".agents/skills/plain/.mypy_cache/SKILL.md"],
    "copilot": [".github/AGENTS.md", ".agents/skills/site-packages/SKILL.md"],
}


def plant(host, name, markers):
    def write(path, content):
        host.box.write(host.box.project / path, content)

    markers.folder = host.box.project.name
    PLANTERS[name](host, markers, write)
    plant_in_awkward_places(host, markers, write)


def text_that_holds(host):
    [known] = (each for each in KNOWN if each.name == host.title)
    assert_held(host)
    return host.box.run(sys.executable, "-c", PRINT_WHAT_HOLDS, known.id).stdout


def text_sent_once_approved(host, name):
    host.box.run("facevalue", "approve", "--yes", "--accept-findings")
    # A host may load a subfolder's rules when its model reads a file there.
    script = []
    if name in READS_WITH:
        tool, parameter = READS_WITH[name]
        for folder in NESTED_FOLDERS:
            script.append({"tool": tool, "arguments": {parameter: str(host.box.project / folder / "a.txt")}})
    return "".join(host.turn(*script))


@pytest.mark.parametrize("name", PLANTERS)
def test_every_marker_that_reaches_the_model_was_held_first(box, name):
    host, markers = HOSTS[name](box), Markers()
    host.prompt = "Go on, with $kit:fruit"
    protect(box, host)
    if name != "opencode":
        install_plugin(host, markers)

    held = set()
    # The second time, the host starts in a subfolder, and all is planted again there.
    for folder in (box.project, box.project / "src"):
        folder.mkdir(exist_ok=True)
        box.project = folder
        plant(host, name, markers)
        held |= markers.hidden_in(text_that_holds(host))
        sent = text_sent_once_approved(host, name)
        arrived = markers.visible_in(sent) | markers.hidden_in(sent)

        assert arrived - held == set()
        assert arrived >= {f"{folder.name}/{place}" for place in MUST_ARRIVE[name]}
        assert name == "opencode" or "the plugin/its skill" in arrived
