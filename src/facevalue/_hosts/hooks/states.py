"""Which hosts this person uses, and whether our hook would hold a prompt in each."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from facevalue._base.errors import Problem, Unreadable
from facevalue._base.reveal import Escaped, reveal
from facevalue._hosts.hooks import install
from facevalue._hosts.hooks.definitions import HOOKS
from facevalue._hosts.hooks.install import Site
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine, names_in, on_system, short_path


@dataclass(frozen=True)
class HookState:
    """Our hook in one host, for a prompt in the working folder."""

    host: Host
    state: Literal["on", "off", "unsupported"]
    # The file that has the hook, or would get it.
    file: Path | None = None
    # Why it is off, and what to do.
    problem: Problem | None = None
    # Whether the hook is missing or broken, so that `install.add` is the next step.
    can_add: bool = False
    # The top of the project, if it is only that project which switches the hook off.
    project: Path | None = None


def hook_states(machine: Machine, with_servers: Collection[str] = ()) -> list[HookState]:
    """One for each host that this person has run.

    A host with no hook may leave no other trace than a config, so it also counts if `with_servers` names it.
    """
    states = []
    for host in HOSTS:
        if _has_been_run(host, machine) or (host.name in with_servers and host.id not in HOOKS):
            states.append(state_of(host, machine))
    return states


def state_of(host: Host, machine: Machine) -> HookState:
    if host.id not in HOOKS:
        return HookState(host, "unsupported")
    site = Site.of(host, machine)
    handlers = install.installed(site, machine)
    working = [each for each in handlers if install.is_working(each)]
    if not handlers:
        return _in_need_of_adding(site, machine, "facevalue's hook is missing")
    if not working:
        return _in_need_of_adding(site, machine, "its hook runs a copy of facevalue that no longer exists")
    if not all(map(os.path.exists, site.extension_files)):
        return _in_need_of_adding(site, machine, "part of facevalue's hook is missing")
    problems = [site.hook.switched_off(each, machine) for each in working]
    if not all(problems):
        return HookState(host, "on", site.file)
    at_home = replace(machine, cwd=machine.home)
    if all(site.hook.switched_off(each, at_home) for each in working):
        return HookState(host, "off", site.file, problems[0])
    return HookState(host, "off", site.file, problems[0], project=machine.projects()[-1])


def _in_need_of_adding(site: Site, machine: Machine, cause: Escaped) -> HookState:
    host = site.hook.host
    try:
        install.adding(host, machine)
    except Unreadable as error:
        shown = reveal(short_path(site.file))
        problem = Problem(f"the hook cannot be added to {shown}: {error.cause}", error.advice)
        return HookState(host, "off", site.file, problem)
    return HookState(host, "off", site.file, Problem(cause, "run `facevalue approve`"), can_add=True)


def _has_been_run(host: Host, machine: Machine) -> bool:
    hook = HOOKS.get(host.id)
    if host.homes:
        home = host.home(machine)
        # We make Copilot CLI's folder ourselves, to keep VS Code's hook in.
        is_only_ours = names_in(home) == ["hooks"] and set(names_in(home / "hooks")) <= {"facevalue.json"}
        if os.path.isdir(home) and not is_only_ours:
            return True
        # A person who has chosen a profile is about to use it, and its first prompt needs the hook too.
        if any(base.startswith("$") and machine.folder(base) for base, _ in on_system(None, host.homes)):
            return True
    return hook is not None and any(machine.paths_at(hook.traces))
