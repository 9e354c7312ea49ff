"""Runs the steps of `action.yml` in bash, with the variables that a runner would give them."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

from peers.programs import execute
from ruamel.yaml import YAML

from support import ROOT

ACTION = YAML(typ="safe").load(ROOT / "action.yml")
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}


class Job(NamedTuple):
    status: int  # That of the first step that failed.
    log: str
    context: dict[str, str]
    summary: str
    failed: list[str]


def run_action(scratch, install=False, **inputs):
    """With no `base`, the event is not a pull request."""
    inputs = {"base": ""} | inputs
    context = {
        f"inputs.{name}": inputs.get(name.replace("-", "_"), declared["default"])
        for name, declared in ACTION["inputs"].items()
    }
    context["steps.install.outputs.command"] = str(Path(sys.executable).with_name("facevalue"))
    summary = scratch / "summary.md"
    summary.write_text("")
    steps = {name: _run_step(name, context, scratch) for name in STEPS if install or name != "install"}
    failed = [name for name, done in steps.items() if done.returncode]
    log = "".join(done.stdout + done.stderr for done in steps.values())
    status = steps[failed[0]].returncode if failed else 0
    return Job(status, log, context, summary.read_text(encoding="utf-8"), failed)


def _run_step(name, context, scratch):
    def expand(text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context[match[1]], text)

    script, outputs = scratch / f"{name}.sh", scratch / f"{name}.outputs"
    script.write_text(STEPS[name]["run"])
    outputs.write_text("")
    env = {key: expand(value) for key, value in STEPS[name]["env"].items()} | {
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_OUTPUT": str(outputs),
        "GITHUB_STEP_SUMMARY": str(scratch / "summary.md"),
        "RUNNER_TEMP": str(scratch),
    }
    done = execute("bash", "--noprofile", "--norc", "-eo", "pipefail", script, env=env)
    for line in outputs.read_text().splitlines():
        key, _, value = line.partition("=")
        context[f"steps.{name}.outputs.{key}"] = value
    return done
