"""The commands that read and edit hosts' configs, and the proxy that they put there."""

import os
import sys
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from facevalue._app.commands import setup as setting_up
from facevalue._app.commands import wrap as wrapping
from facevalue._app.commands.wrap import NONE_FOUND, Plans
from facevalue._app.targets import Wanted
from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, brief, counted, reveal, to_json
from facevalue._cli.consent import has_terminal
from facevalue._cli.output import complain, heading
from facevalue._cli.prompts import Terminal
from facevalue._cli.status import report
from facevalue._hosts.editing.plans import Plan
from facevalue._hosts.machine import short_path
from facevalue._hosts.reading.configs import read_config
from facevalue._hosts.reading.discovery import discover
from facevalue._hosts.reading.entry import Entry, fault_in
from facevalue._policy.options import FLAGS, TRANSPORTS, BadFlags, Mode, Options, ProxyFlags, parse
from facevalue._reports.terminal import styled
from facevalue._secrets.secrets import show
from facevalue._store.files import decode, read_bounded

_CONFIGS = click.argument(
    "configs", metavar="[CONFIG]...", nargs=-1, type=click.Path(path_type=Path, readable=False)
)
_NAME = click.option("--name", metavar="NAME", help="Only the entries with this name.")
_YES = click.option("--yes", "-y", is_flag=True, help="Make the changes without asking.")


def _as_json(entry: Entry) -> dict[str, object]:
    config = str(entry.path)
    if config != "-":
        config = os.path.abspath(config)
    return {
        "name": entry.name,
        "host": entry.host,
        "config": config,
        "line": entry.line,
        "project": entry.project,
        "target": show(entry.endpoint, entry.expanded) if entry.endpoint else None,
        "disabled": entry.disabled,
        "proxy": entry.wrapped.mode.label if entry.wrapped else None,
        "problem": str(entry.problem) if entry.problem else None,
    }


def _describe(entry: Entry) -> Escaped:
    if entry.endpoint:
        text = show(entry.endpoint, entry.expanded)
    elif entry.problem:
        text = styled(f"cannot be checked: {entry.problem}", "yellow")
    else:
        text = Escaped("built in")
    notes = _notes_on(entry)
    if not notes:
        return text
    return f"{text}  {styled('(' + '; '.join(notes) + ')', 'cyan')}"


def _notes_on(entry: Entry) -> list[Escaped]:
    notes: list[Escaped] = []
    if entry.project:
        notes.append(f"project {brief(entry.project)}")
    if entry.plugin:
        notes.append(f"plugin {brief(entry.plugin)}")
    fault = fault_in(entry)
    if fault:
        notes.append(f"not protected: {fault.reason}")
    elif entry.wrapped and entry.wrapped.lock:
        notes.append(f"behind the proxy: {entry.wrapped.mode.label}, with a lock")
    elif entry.wrapped:
        notes.append(f"behind the proxy: {entry.wrapped.mode.label}")
    if entry.disabled:
        notes.append("switched off")
    return notes


def _read(path: Path) -> list[Entry]:
    if str(path) == "-":
        return read_config(path, decode(read_bounded(sys.stdin.buffer)))
    return read_config(path)


def _print(entries: list[Entry]) -> None:
    click.echo(heading(entries[0].path, entries[0].host))
    names = [brief(entry.name) for entry in entries]
    width = min(max(map(len, names)), 24)
    for name, entry in zip(names, entries, strict=True):
        click.echo(f"  {styled(name.ljust(width), bold=True)}  {_describe(entry)}")
    click.echo()


@click.command()
@_CONFIGS
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.pass_context
def servers(ctx: click.Context, configs: tuple[Path, ...], form: str) -> None:
    """List the servers in hosts' configs. Nothing is launched.

    With no CONFIG, reads those found for this user and project. "-" is standard input.
    """
    paths = list(dict.fromkeys(configs)) or discover()
    found: list[Entry] = []
    unread = 0
    for path in paths:
        try:
            entries = _read(path)
        except Unreadable as error:
            complain(path, error)
            unread += 1
            continue
        found += entries
        if entries and form == "text":
            _print(entries)
    if form == "json":
        click.echo(to_json({"version": 1, "servers": [_as_json(entry) for entry in found]}, indent=2))
    elif not paths:
        click.echo(NONE_FOUND)
    else:
        summary = Escaped(f"{counted(len(found), 'server')} in {counted(len(paths) - unread, 'config')}.")
        if unread:
            summary = f"{summary} {counted(unread, 'config')} could not be read."
        click.echo(summary)
    if unread:
        ctx.exit(3)


def _type_of(flag: str) -> click.Choice[str] | click.Path | None:
    if flag == "--transport":
        return click.Choice(TRANSPORTS)
    if FLAGS[flag].value in ("PATH", "FILE"):
        return click.Path(readable=False)
    return None


def _option(flag: str, *, expose_value: bool) -> click.Option:
    """One of the proxy's flags, for click."""
    about = FLAGS[flag]
    return click.Option(
        [flag],
        is_flag=about.value is None,
        type=_type_of(flag),
        metavar=about.value,
        help=about.help,
        expose_value=expose_value,
    )


# `wrap` passes these on to the proxy. Each entry gives its proxy its own name.
_FOR_THE_PROXY: list[click.Parameter] = [
    _option(flag, expose_value=True) for flag, about in FLAGS.items() if about.is_option and flag != "--name"
]


@click.command(params=_FOR_THE_PROXY)
@_CONFIGS
@_NAME
@_YES
@click.option(
    "--portable", is_flag=True, help="Write entries that can be committed, with no path of this machine."
)
@click.pass_context
def wrap(
    ctx: click.Context,
    /,
    configs: tuple[Path, ...],
    name: str | None,
    yes: bool,
    portable: bool,
    **flags: Any,
) -> None:
    """Put the proxy in front of the servers in hosts' configs.

    With no CONFIG, edits those found for this user and project. Shows the changes, and asks first.
    An entry that is already wrapped keeps the options that you do not give.
    """
    person = Terminal(Wanted(yes=yes))
    show_plans = partial(_show_plans, is_wrapping=True)
    ctx.exit(wrapping.wrap(configs, Options.of(flags), name, person, show_plans, portable=portable))


@click.command()
@_CONFIGS
@_NAME
@click.option("--all", "everywhere", is_flag=True, help="Also unwrap every other project that you wrapped.")
@_YES
@click.pass_context
def unwrap(
    ctx: click.Context, configs: tuple[Path, ...], name: str | None, everywhere: bool, yes: bool
) -> None:
    """Take the proxy out of hosts' configs.

    With no CONFIG, edits those found for this user and project. With no --name either, it also removes
    the hook that `setup` added. Shows the changes, and asks first.
    """
    person = Terminal(Wanted(yes=yes))
    show_plans = partial(_show_plans, is_wrapping=False)
    ctx.exit(wrapping.unwrap(configs, name, person, show_plans, everywhere=everywhere))


def _show_plans(plans: Plans, *, is_wrapping: bool) -> None:
    for path, why in plans.left_alone:
        click.echo(f"{reveal(short_path(path))} {why}, so it is left alone unless you name it.")
    for path, error in plans.unread:
        complain(path, error)
    for plan in plans.plans:
        _show_plan(plan, is_wrapping=is_wrapping)
    for site in plans.hooks:
        removal = styled("- the hook that runs facevalue status", "red")
        click.echo(f"{heading(site.file, site.hook.host.name)}\n  {removal}\n")
    if not is_wrapping:
        return
    entries = [entry for plan in plans.plans for entry in plan.entries()]
    for effect in dict.fromkeys(_effect(entry.wrapped) for entry in entries if entry.wrapped):
        click.echo(effect)


def _show_plan(plan: Plan, *, is_wrapping: bool) -> None:
    lines: list[Escaped] = []
    for change in plan.changes:
        lines += (
            f"{styled(brief(change.name), bold=True)}, line {change.line}",
            styled(f"- {change.before}", "red"),
            styled(f"+ {change.after}", "green"),
        )
    verb = Escaped("unwrapped")
    if is_wrapping:
        verb = Escaped("wrapped")
        lines += [f"{brief(name)} is already wrapped this way." for name in plan.settled]
    lines += [f"{brief(name)} is built in: it has no command or URL to wrap." for name in plan.built_in]
    lines += [styled(f"{brief(name)} cannot be {verb}: {why}.", "yellow") for name, why in plan.refused]
    if plan.tracked:
        warning = Escaped(
            "Git tracks this file, and these paths work only on this machine. To commit it, add --portable."
        )
        lines.append(styled(warning, "yellow"))
    if lines:
        click.echo("\n  ".join([heading(plan.path, plan.host), *lines]) + "\n")


def _effect(options: Options) -> Escaped:
    """What a proxy with these options will do, in a sentence or two."""
    fault = Escaped("hidden text")
    if options.lock:
        fault = f"{fault}, or differs from the lock"
    if options.mode is Mode.AS_APPROVED:
        return Escaped(
            "The proxy will give hosts only what the lock approves. Whatever differs waits for your review."
        )
    if options.mode is Mode.WITHHOLD:
        return f"The proxy will block each item that holds {fault}. The rest of its server keeps working."
    if options.mode is Mode.STRICT:
        return f"The proxy will block any listing that holds {fault}."
    where = Escaped("the host's log")
    if options.log:
        where = reveal(options.log)
    return (
        f"The proxy will only warn, in {where}, of metadata that holds {fault}.\n"
        "It will still reach the model. To stop that, add --strict or --withhold, or run `facevalue setup`."
    )


@click.command()
@_CONFIGS
@click.option(
    "--yes", "-y", is_flag=True, help="Ask nothing. It trusts nothing, and approves no error or change."
)
@click.option("--browser", is_flag=True, help="Read and approve on a local page.")
@click.option("--hook", is_flag=True, help="Offer the hook again where you have declined it.")
@click.pass_context
def setup(ctx: click.Context, configs: tuple[Path, ...], yes: bool, browser: bool, hook: bool) -> None:
    """Protect your hosts: review what they load, wrap their servers, and add the hook.

    With no CONFIG, takes those found for this user and project. It ends with `facevalue status`, and exits
    as that does. `facevalue unwrap` undoes it.
    """
    if not (yes or (has_terminal() and sys.stdout.isatty())):
        raise click.UsageError("There is no terminal to ask on. Run this in one, or add --yes.")
    person = Terminal(Wanted(yes=yes), browser=browser)
    inventory = setting_up.setup(configs, person, unattended=yes and not browser, hook=hook)
    ctx.exit(report(inventory))


class _Proxy(click.Command):
    """Parses with `parse`, as `main` does when it skips click. click itself only gives help and completes."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours = list(takewhile(lambda word: word != "--", args))
        if ctx.resilient_parsing or set(ours) & set(ctx.help_option_names):
            return super().parse_args(ctx, ours)
        try:
            ctx.params["flags"] = parse(args)
        except BadFlags as error:
            raise click.UsageError(str(error), ctx) from None
        return []

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND [ARG]...]"]


@click.command(cls=_Proxy, params=[_option(flag, expose_value=False) for flag in FLAGS])
def proxy(flags: ProxyFlags) -> None:
    """Stand between a host and a server, and check what the host receives.

    Without --strict, --withhold or --as-approved, everything is forwarded and findings are logged.
    """
    # The other commands do not need it, and it is slow to load.
    from facevalue._enforce.proxy import run

    run(flags)
