"""Wrapping and unwrapping configs: plan first, so that the caller can show the plans and ask, then write."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from facevalue._app.questions.question import Person
from facevalue._base.errors import FacevalueError, Problem, Unreadable, UnusableLock
from facevalue._base.reveal import Escaped, brief, counted, reveal
from facevalue._hosts.editing.namesakes import Names
from facevalue._hosts.editing.plans import NotSaved, Plan, Wrapping, backups_of, edited_configs, plan, save
from facevalue._hosts.hooks import install as hook
from facevalue._hosts.hooks.install import Site
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.copilot import VS_CODE, VS_CODE_FOLDERS
from facevalue._hosts.machine import Machine, matching, short_path
from facevalue._hosts.reading.configs import each_once, survey
from facevalue._hosts.reading.discovery import configs_in, discover, origin_of
from facevalue._hosts.reading.entry import Entry
from facevalue._hosts.reading.launcher import can_start, is_bare, is_tracked, repository_for
from facevalue._policy.options import Options
from facevalue._store.lock import read_lock
from facevalue._store.shell import command_line
from facevalue._store.state import all_folders

# Picks the entries to change. `None` picks them all.
Only = Callable[[Entry], bool] | None

NONE_FOUND = Escaped("No host's config was found for this user or project. Give the path of one.")


@dataclass
class Plans:
    """All that one `wrap` or `unwrap` would do. Nothing is written until `carry_out`."""

    plans: list[Plan] = field(default_factory=list)
    unread: list[tuple[Path, Unreadable]] = field(default_factory=list)
    # Files that were found and hold servers, but are changed only when named, each with the reason.
    left_alone: list[tuple[Path, Escaped]] = field(default_factory=list)
    # The hooks that are to be removed.
    hooks: list[Site] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        """Whether every file could be read, and every entry can be changed."""
        return not self.unread and not any(made.refused for made in self.plans)

    @property
    def is_empty(self) -> bool:
        """Whether there is no server or hook to speak of."""
        has_servers = any(
            made.changes or made.settled or made.refused or made.built_in for made in self.plans
        )
        return not has_servers and not self.hooks


# Draws the plans, before the person is asked.
Show = Callable[[Plans], None]


def wrap(
    configs: Sequence[Path], options: Options, name: str | None, person: Person, show: Show, *, portable: bool
) -> int:
    """`facevalue wrap`. Gives the exit code, which is 3 if anything was left undone."""
    options.message_limit()
    if options.log and portable:
        raise FacevalueError("--log names a file of this machine. Leave it out with --portable.")
    names = _names_in(options.lock, configs)
    name_of = names.choose if names else None
    plans = plan_wrap(configs, options, only=_named(name), portable=portable, name_of=name_of)
    show(plans)
    if plans.is_empty:
        _say_none_found(plans, name, person)
        return 3
    failed = _change(plans, person)
    if failed is None:
        return 3
    if names:
        names.save()
    written = [made for made in plans.plans if made.path not in failed]
    entries = [entry for made in written for entry in made.entries()]
    missing = [entry.launcher for entry in entries if entry.launcher and not can_start(entry.launcher)]
    if missing:
        program = brief(missing[0].argv[0])
        person.say(f"{program} is not on PATH here, and hosts need it there to start the proxy.")
    _suggest_approving(entries, person, by_name=name is not None)
    if failed or not plans.is_complete:
        return 3
    return 0


def _names_in(lock: str | None, configs: Sequence[Path]) -> Names | None:
    """What gives each entry its name in the lock, so that two different servers never share one."""
    path = _absolute(lock)
    if not path:
        return None
    entries = survey(each_once([*discover(Machine.current()), *configs])).entries
    return Names(path, read_lock(path, missing_ok=True), entries)


def unwrap(
    configs: Sequence[Path], name: str | None, person: Person, show: Show, *, everywhere: bool = False
) -> int:
    """`facevalue unwrap`. Gives the exit code, which is 3 if anything was left undone."""
    if everywhere and (configs or name is not None):
        raise FacevalueError("--all unwraps everything. Leave out CONFIG and --name.")
    plans = plan_unwrap(configs, only=_named(name))
    elsewhere = Plans()
    if not configs and name is None:
        elsewhere = _plan_elsewhere(plans)
    if everywhere:
        plans.plans += elsewhere.plans
        plans.unread += elsewhere.unread
        plans.hooks += elsewhere.hooks
    show(plans)
    if plans.is_empty:
        _say_none_found(plans, name, person)
    else:
        failed = _change(plans, person)
        was_declined = failed is None
        if was_declined or failed:
            return 3

    if not everywhere:
        _say_what_remains(elsewhere, person)
    if not plans.is_complete:
        return 3
    if not everywhere:
        return 0
    lost = _lost_configs()
    _say_what_is_lost(lost, person)
    _offer_to_delete(person, but_for=lost)
    if lost:
        return 3
    return 0


def _plan_elsewhere(here: Plans) -> Plans:
    """To undo what this person did in other projects and profiles than those in use."""
    machine = Machine.current()
    recorded = list(filter(os.path.isfile, edited_configs()))
    # Version 1.1 kept no record, but hosts know their projects. There, a portable entry may be a teammate's.
    projects = {Path(project) for host in HOSTS for project in host.known_projects(machine)}
    planned = {os.path.realpath(made.path) for made in here.plans}
    paths = each_once([*configs_in(sorted(projects), HOSTS, machine), *recorded])
    paths = [path for path in paths if os.path.realpath(path) not in planned]

    def is_ours(entry: Entry) -> bool:
        return entry.path in recorded or bool(entry.launcher and os.path.isabs(entry.launcher.argv[0]))

    result = Plans()
    if paths:
        found = _plan(paths, None, is_ours)
        result.plans = [made for made in found.plans if made.changes or made.refused]
        result.unread = [(path, error) for path, error in found.unread if path in recorded]
    in_use = {site.file for site in hook.sites_in_use(machine)}
    _plan_to_remove([site for site in hook.sites_elsewhere(machine) if site.file not in in_use], result)
    return result


def _say_what_remains(elsewhere: Plans, person: Person) -> None:
    paths = [made.path for made in elsewhere.plans] + [site.file for site in elsewhere.hooks]
    if paths:
        person.say("These still run facevalue, and `facevalue unwrap --all` undoes them too:")
    for path in dict.fromkeys(paths):
        person.say(f"  {reveal(short_path(path))}")


def _lost_configs() -> list[Path]:
    """The configs that were wrapped and are no longer there. One that was moved is still wrapped."""
    machine = Machine.current()
    # A plugin's update deletes its old files from its host's folder.
    homes = [host.home(machine) for host in HOSTS if host.homes]
    lost = []
    for path in edited_configs():
        is_a_hosts = any(path.is_relative_to(home) for home in homes)
        if not os.path.exists(path) and not is_a_hosts and backups_of(path):
            lost.append(path)
    return lost


def _say_what_is_lost(lost: Sequence[Path], person: Person) -> None:
    if not lost:
        return
    person.say("These configs were wrapped, and are no longer where they were. Their backups are kept:")
    for path in lost:
        person.say(f"  {reveal(short_path(path))}")
        for backup in backups_of(path):
            person.say(f"    {reveal(short_path(backup))}")
    person.say(
        "If you moved one, run `facevalue unwrap` in its new folder. "
        "Once that is done, or if it is gone for good, delete its backups."
    )


def _offer_to_delete(person: Person, *, but_for: Sequence[Path]) -> None:
    """Approvals and trust stay: they hold no secret, and took the person time.

    So do the backups of the configs in `but_for`, and our notes of those.
    """
    notes = edited_configs()
    kept = {file for config in but_for for file in (notes[config], *backups_of(config))}
    folders = [each for name in ("backups", "oauth", "log", "edited", "hooks") for each in all_folders(name)]
    paths = [path for folder in folders for path in matching(folder, "*") if path not in kept]
    if not paths:
        return
    where = reveal(short_path(paths[0].parents[1]))
    if not person.agrees(f"Delete facevalue's backups, logins and logs in {where}? They may hold tokens."):
        return
    for path in paths:
        try:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        except OSError:
            person.note(f"{reveal(str(path))} could not be deleted.")
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()
    person.say(f"Deleted the backups, logins and logs in {where}. Your approvals are kept.")


def _named(name: str | None) -> Only:
    if name is None:
        return None
    return lambda entry: entry.name == name


def _say_none_found(plans: Plans, name: str | None, person: Person) -> None:
    if name is not None and plans.is_complete and not plans.left_alone:
        raise FacevalueError(f'No server is named "{brief(name)}". `facevalue servers` lists them.')
    if plans.plans or plans.unread or plans.left_alone:
        person.say("No server was found, so nothing was changed.")
    else:
        person.say(NONE_FOUND)


def _change(plans: Plans, person: Person) -> list[Path] | None:
    """Ask, and write. Gives the files that could not be written, or `None` if the person says no."""
    pending = [made for made in plans.plans if made.changes]
    steps: list[Escaped] = []
    if pending:
        servers = counted(sum(len(made.changes) for made in pending), "server")
        steps.append(f"change {servers} in {counted(len(pending), 'config')}")
    if plans.hooks:
        steps.append(f"remove {counted(len(plans.hooks), 'hook')}")
    if not steps:
        person.say("Nothing to change.")
        return []
    if not person.agrees(f"{' and '.join(steps).capitalize()}?"):
        person.say("Nothing was changed.")
        return None
    failed = []

    def on_saved(path: Path, backup: Path) -> None:
        name = reveal(short_path(path))
        done = Escaped(f"Changed {name}")
        if not os.path.lexists(path):
            done = f"Deleted {name}, which held only the hook"
        person.say(f"{done}. Its backup is {reveal(short_path(backup))}")

    def on_failed(path: Path, error: Problem) -> None:
        failed.append(path)
        person.note(f"{reveal(short_path(path))}: {error}.")

    saved = carry_out(plans, on_saved, on_failed)
    if saved:
        person.say("Restart each host for this to take effect.")
    for line in after_wrapping(saved):
        person.say(line)
    if any(change.remote for made in saved for change in made.changes):
        person.say("If a remote server signed you in through its host, sign in again: facevalue login CONFIG")
    return failed


def after_wrapping(saved: Iterable[Plan]) -> list[Escaped]:
    """What the person has to do, besides restarting each host, now that these plans are carried out."""
    machine = Machine.current()
    run_by_vs_code = set()
    if any(machine.paths_at(VS_CODE_FOLDERS)):
        run_by_vs_code = {os.path.realpath(path) for path in discover(machine, VS_CODE)}
    for made in saved:
        is_vs_codes = made.host == VS_CODE.name or os.path.realpath(made.path) in run_by_vs_code
        # It keeps a server's instructions under the entry's name, so no edit of ours makes it ask again.
        if is_vs_codes and any(entry.wrapped for entry in made.entries()):
            return [
                Escaped(
                    "VS Code remembers what these servers said before. In each VS Code window, press F1 "
                    'and run "MCP: Reset Cached Tools", and then "Developer: Reload Window".'
                )
            ]
    return []


def plan_wrap(
    paths: Iterable[Path],
    options: Options,
    *,
    only: Only = None,
    portable: bool = False,
    name_of: Callable[[Entry], str] | None = None,
) -> Plans:
    """To wrap the entries that `only` picks, in these configs or else in those that are found.

    An entry that is already wrapped keeps the options that `options` does not set.
    """
    options = options._replace(lock=_absolute(options.lock), log=_absolute(options.log))
    if options.lock:
        read_lock(options.lock, missing_ok=True)  # A proxy would not start with a bad one.
    if options.log and not os.path.isdir(os.path.dirname(options.log)):
        folder = reveal(os.path.dirname(options.log))
        raise FacevalueError(f"The folder for --log, {folder}, does not exist. Create it.")
    result = _plan(paths, Wrapping(options, portable, name_of), only)
    for made in result.plans:
        if made.changes and not portable and is_tracked(made.path):
            launchers = (entry.launcher.argv[0] for entry in made.entries() if entry.launcher)
            made.tracked = not all(map(is_bare, launchers))
    return result


def plan_unwrap(paths: Iterable[Path], *, only: Only = None) -> Plans:
    """To unwrap in the same way. Unwrapping everything also removes the hooks."""
    paths = list(paths)
    result = _plan(paths, None, only)
    if not paths and not only:
        _plan_to_remove(hook.sites_in_use(Machine.current()), result)
    return result


def _plan_to_remove(sites: Iterable[Site], plans: Plans) -> None:
    for site in sites:
        # Two hosts may share one file.
        if any(each.file == site.file for each in plans.hooks):
            continue
        try:
            if hook.removing(site):
                plans.hooks.append(site)
        except Unreadable as error:
            if site.file not in dict(plans.unread):
                plans.unread.append((site.file, error))


def _absolute(path: str | None) -> str | None:
    if not path:
        return None
    absolute = os.path.abspath(os.path.expanduser(path))
    # A final slash says that a lock which does not exist yet is to be a folder.
    if path.endswith(("/", os.sep)):
        return absolute + os.sep
    return absolute


def _plan(paths: Iterable[Path], how: Wrapping | None, only: Only) -> Plans:
    """Plan to wrap as `how` says, or with `None`, to unwrap. With no `paths`, the configs are looked for."""
    result, machine, named = Plans(), Machine.current(), each_once(paths)
    picks = only or (lambda entry: True)
    for path in named or discover(machine):
        why = _why_left_alone(path, how, machine)
        if why and not named:
            if any(picks(entry) and not entry.disabled for entry in survey([path], machine).entries):
                result.left_alone.append((path, why))
            continue
        try:
            result.plans += plan(path, how, picks, result.plans)
        except Unreadable as error:
            result.unread.append((path, error))
    return result


def _why_left_alone(path: Path, how: Wrapping | None, machine: Machine) -> Escaped | None:
    """Why a config that was found is changed only when it is named."""
    origin = origin_of(path, machine)
    if origin and origin.plugins:
        if how is None:
            return None
        return Escaped("belongs to a plugin")
    if origin and origin.managed:
        return Escaped("is managed for you")
    if how and how.portable and not repository_for(path):
        return Escaped("is not in this repository")
    return None


def carry_out(
    plans: Plans,
    on_saved: Callable[[Path, Path], None] = lambda path, backup: None,
    on_failed: Callable[[Path, Problem], None] = lambda path, error: None,
) -> list[Plan]:
    """Write each file, and give the plans that were saved. `on_saved` gets a file and its backup.

    A file that cannot be written is left as it was, and does not stop the others.
    """
    saved = []
    for made in plans.plans:
        if not made.changes:
            continue
        try:
            on_saved(made.path, save(made))
            saved.append(made)
        except NotSaved as error:
            on_failed(made.path, error)
    for site in plans.hooks:
        try:
            # It is worked out again, because a host may keep its hooks in the same file as its servers.
            edits = hook.removing(site)
            if edits:
                on_saved(site.file, hook.save(edits) or site.file)
        except Unreadable as error:
            on_failed(site.file, error)
        except OSError as error:
            problem = NotSaved(f"its hook cannot be removed ({error.strerror})", "fix that and try again")
            on_failed(site.file, problem)
    return saved


def _suggest_approving(entries: Iterable[Entry], person: Person, *, by_name: bool) -> None:
    """Give the command for the wrapped entries that their lock does not hold."""
    by_lock: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.wrapped and entry.wrapped.lock and not entry.disabled:
            by_lock.setdefault(entry.wrapped.lock, []).append(entry)
    for lock, in_lock in by_lock.items():
        lacking = _not_in(lock, in_lock)
        if not lacking:
            continue
        configs = dict.fromkeys(str(entry.path) for entry in lacking)
        words = ["facevalue", "approve", *configs, "--lock", lock]
        if by_name:
            words += ["--name", lacking[0].lock_name]
        if os.path.exists(lock):
            names = sorted({entry.lock_name for entry in lacking})
            lack = Escaped(f"Nothing is approved for: {', '.join(brief(name, 40) for name in names)}.")
        else:
            lack = Escaped("The lock does not exist yet.")
        person.say(f"{lack} The proxy needs that. Next, run:\n  {command_line(words)}")


def _not_in(lock: str, entries: list[Entry]) -> list[Entry]:
    try:
        approved = read_lock(lock, missing_ok=True)
    except UnusableLock:
        return entries  # `approve` will say what is wrong with it.
    return [entry for entry in entries if entry.lock_name not in approved]
