"""`facevalue wrap` and `facevalue unwrap`."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import click

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import brief, counted, reveal
from facevalue._cli.servers import NONE_FOUND, complain, heading
from facevalue._configs import plans
from facevalue._configs.discovery import Machine, discover, origin_of, short_path
from facevalue._configs.entry import Wrapped
from facevalue._configs.plans import NotSaved, Plan
from facevalue._reports.terminal import styled
from facevalue._store.lock import read_lock

_CONFIGS = click.argument(
    "configs", metavar="[CONFIG]...", nargs=-1, type=click.Path(path_type=Path, readable=False)
)
_NAME = click.option("--name", metavar="NAME", help="Only the entries with this name.")
_YES = click.option("--yes", "-y", is_flag=True, help="Make the changes without asking.")
_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command()
@_CONFIGS
@_NAME
@_YES
@click.option("--strict", is_flag=True, help="Block a listing that has an error, instead of warning.")
@click.option("--withhold", is_flag=True, help="Block only the offending items of a listing.")
@click.option("--content", is_flag=True, help="Also check tool results, prompts and resources.")
@click.option("--lock", type=_FILE, help="Hold each server to what is approved in this lock.")
@click.option("--log", type=_FILE, help="Have the proxy append its findings to this file.")
@click.pass_context
def wrap(
    ctx: click.Context,
    configs: tuple[Path, ...],
    name: str | None,
    yes: bool,
    strict: bool,
    withhold: bool,
    content: bool,
    lock: Path | None,
    log: Path | None,
) -> None:
    """Put the proxy in front of the servers in hosts' configs.

    With no CONFIG, edits those found for this user and project. Shows the changes, and asks first.
    """
    lock, log = (path and Path(os.path.abspath(path.expanduser())) for path in (lock, log))
    if lock:
        read_lock(lock, missing_ok=True)  # A proxy would not start with a bad one.
    if log and not log.parent.is_dir():
        raise click.UsageError(f"The folder for --log, {reveal(str(log.parent))}, does not exist. Create it.")
    ctx.exit(_run(configs, name, yes, Wrapped(strict or withhold, withhold, content, lock, None, log)))


@click.command()
@_CONFIGS
@_NAME
@_YES
@click.pass_context
def unwrap(ctx: click.Context, configs: tuple[Path, ...], name: str | None, yes: bool) -> None:
    """Take the proxy out of hosts' configs.

    With no CONFIG, edits those found for this user and project. Shows the changes, and asks first.
    """
    ctx.exit(_run(configs, name, yes, None))


def _run(configs: tuple[Path, ...], name: str | None, yes: bool, flags: Wrapped | None) -> int:
    """Wrap with `flags`, or unwrap for `None`, and give the exit code."""
    paths = list({os.path.realpath(path): path for path in configs}.values()) or _users_own(discover())
    made: list[Plan] = []
    for path in paths:
        try:
            made.append(plans.plan(path, flags, name))
        except Unreadable as error:
            complain(path, error)
    complete = len(made) == len(paths) and not any(plan.refused for plan in made)
    if not any(plan.changes or plan.settled or plan.refused or plan.built_in for plan in made):
        if name is not None and complete:
            raise click.UsageError(f'No server is named "{brief(name)}". `facevalue servers` lists them.')
        click.echo("No server was found, so nothing was changed." if paths else NONE_FOUND)
        return 0 if complete and flags is None else 3

    for plan in made:
        _show(plan, wrapping=flags is not None)
    if flags and any(plan.changes or plan.settled for plan in made):
        click.echo(_effect(flags))
    pending = [plan for plan in made if plan.changes]
    if not pending:
        click.echo("Nothing to change.")
    elif not (yes or _agreed(pending)):
        return 3
    saved = [plan for plan in pending if _save(plan)]
    if saved:
        click.echo("Restart each host for this to take effect.")
    if flags:
        _next_steps(saved + [plan for plan in made if plan.settled and not plan.changes], flags, name)
    return 0 if complete and len(saved) == len(pending) else 3


def _users_own(paths: list[Path]) -> list[Path]:
    own = []
    for path in paths:
        origin = origin_of(path, Machine.current())
        if origin and origin.managed:
            click.echo(
                f"{reveal(short_path(path))} is managed for you, so it is left alone unless you name it."
            )
        else:
            own.append(path)
    return own


def _show(plan: Plan, *, wrapping: bool) -> None:
    lines: list[str] = []
    for change in plan.changes:
        lines += (
            f"{styled(brief(change.name), bold=True)}, line {change.line}",
            styled(f"- {change.before}", "red"),
            styled(f"+ {change.after}", "green"),
        )
    lines += [f"{brief(name)} is already wrapped this way." for name in plan.settled if wrapping]
    lines += [f"{brief(name)} is built in: it has no command or URL to wrap." for name in plan.built_in]
    verb = "wrapped" if wrapping else "unwrapped"
    lines += [styled(f"{brief(name)} cannot be {verb}: {why}.", "yellow") for name, why in plan.refused]
    if lines:
        click.echo("\n  ".join([heading(plan.path, plan.host), *lines]) + "\n")


def _effect(flags: Wrapped) -> str:
    fault = "concealed text, or differs from the lock" if flags.lock else "concealed text"
    if flags.withhold:
        return f"The proxy will block each item that holds {fault}. The rest of its server keeps working."
    if flags.strict:
        return f"The proxy will block any listing that holds {fault}."
    where = reveal(str(flags.log)) if flags.log else "the host's log"
    return (
        f"The proxy will only warn, in {where}, of metadata that holds {fault}.\n"
        "It will still reach the model. To stop that, add --strict or --withhold."
    )


def _agreed(pending: list[Plan]) -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        click.echo("Nothing was changed: there is no terminal to ask on. Add --yes to make these changes.")
        return False
    servers = counted(sum(len(plan.changes) for plan in pending), "server")
    if click.confirm(f"Change {servers} in {counted(len(pending), 'config')}?"):
        return True
    click.echo("Nothing was changed.")
    return False


def _save(plan: Plan) -> bool:
    try:
        backup = plans.save(plan)
    except NotSaved as error:
        complain(plan.path, error)
        return False
    click.echo(f"Changed {reveal(short_path(plan.path))}. Its backup is {reveal(short_path(backup))}")
    return True


def _next_steps(wrapped: list[Plan], flags: Wrapped, name: str | None) -> None:
    if any(change.remote for plan in wrapped for change in plan.changes):
        click.echo("If a remote server signed you in through its host, sign in again: facevalue login URL")
    if not (wrapped and flags.lock):
        return
    approved = read_lock(flags.lock, missing_ok=True)
    names = {name for plan in wrapped for name in (*plan.settled, *(change.name for change in plan.changes))}
    if absent := ", ".join(brief(name, 40) for name in sorted(names - set(approved))):
        words = ["facevalue", "approve", *(str(plan.path) for plan in wrapped), "--lock", str(flags.lock)]
        words += ["--name", name] if name else []
        command = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        lack = (
            f"Nothing is approved for: {absent}." if flags.lock.exists() else "The lock does not exist yet."
        )
        click.echo(f"{lack} The proxy needs that. Next, run:\n  {reveal(command)}")
