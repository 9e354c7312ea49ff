"""Packs: where the `skills` command, from the npm package of that name, says that it got each skill."""

import os
import re
from pathlib import Path

from facevalue._hosts.known.plugins import source_in
from facevalue._hosts.machine import Machine, table_in


def packs_of_user(machine: Machine) -> dict[str, str]:
    """The pack of each skill that was installed for the user, by the name of the skill's folder."""
    # The command uses the second record if it has XDG_STATE_HOME. It may have had other variables than we do.
    state = machine.folder("$XDG_STATE_HOME") or machine.home / ".local/state"
    return _packs_in(machine.home / ".agents/.skill-lock.json") | _packs_in(state / "skills/.skill-lock.json")


def packs_of_project(folder: Path) -> dict[str, str]:
    """The same for the skills that were installed in this folder. Its authors may have written anything."""
    packs = _packs_in(folder / "skills-lock.json")
    for name, source in packs.items():
        # Only this record gives a local pack by a relative path.
        if source.startswith("."):
            packs[name] = os.path.normpath(folder / source)
    return packs


def _packs_in(record: Path) -> dict[str, str]:
    return {_folder_name(name): source_in(entry) for name, entry in table_in(record, "skills").items()}


def _folder_name(skill: str) -> str:
    return re.sub(r"[^a-z0-9._]+", "-", skill.lower()).strip(".-")
