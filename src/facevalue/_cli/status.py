"""`facevalue status`: drawing the inventory."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import click

from facevalue._app import hook, inventory
from facevalue._app.inventory import ONE_COMMAND, Inventory
from facevalue._app.servers import Server
from facevalue._base.reveal import BLANK, Escaped, brief, counted, names_of, to_json
from facevalue._cli.output import complain, echo_lines, heading, shown
from facevalue._hosts.hooks.definitions import HOOKS
from facevalue._reports.terminal import paragraph, styled, terminal_width
from facevalue._store.shell import command_line

_ACTIONS = {"as-approved": Escaped("served as approved"), "warned": Escaped("warned about")}
_MOST_ROWS = 20


@click.command()
@click.argument(
    "paths", metavar="[CONFIG|FOLDER]...", nargs=-1, type=click.Path(path_type=Path, readable=False)
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option("--hook", "as_hook", is_flag=True, help="Print a message for a host to show, or none; exit 0.")
@click.option(
    "--host",
    type=click.Choice(list(HOOKS)),
    help="With --hook: hold this host's prompt while something that it would load waits.",
)
@click.pass_context
def status(ctx: click.Context, paths: tuple[Path, ...], form: str, as_hook: bool, host: str | None) -> None:
    """Say what your hosts would load here, and what waits for your answer.

    Nothing is started or contacted. Given a CONFIG, or a project's FOLDER, it is the check for CI: it looks
    only at those and their locks. Exits 0 if nothing waits, 1 if something does, and 3 if it cannot know.
    """
    if host and (paths or not as_hook):
        raise click.UsageError("--host goes with --hook, and with no CONFIG or FOLDER.")
    if as_hook:
        hook.run(host, paths)
    else:
        ctx.exit(report(inventory.take(paths), form))


def report(found: Inventory, form: str = "text") -> int:
    """Print an inventory, and give its exit code."""
    for path, error in found.unread:
        complain(path, error)
    for problem in found.problems:
        click.echo(problem, err=True)
    if form == "json":
        click.echo(to_json(_as_json(found), indent=2))
    else:
        table = [*_withheld(found), *_servers(found), *_files(found), *_repositories(found)]
        echo_lines(
            [*table, *([BLANK] if table else []), *_next_steps(found), *_notes(found), _summary(found)]
        )
    return found.code


def _as_json(found: Inventory) -> dict[str, object]:
    servers = [
        {
            "name": entry.name,
            "protected": not gap,
            "reason": gap and (f"{gap.reason}, by choice" if state == "trusted" else gap.reason),
            "waiting": change.actions.total() if (change := found.change_of(entry)) else 0,
        }
        for entry, state, gap, _ in found.servers
    ]
    pinned = inventory.pinned_names(found.locks) if found.files else set()
    files = [
        *(
            {"name": name, "changed": state == "waiting" and name in pinned, "state": state}
            for name, state in ((file.name, file.state) for file in found.files)
        ),
        *(
            {"name": name, "changed": changed, "state": "waiting" if changed else "approved"}
            for name, _, changed in found.pinned
        ),
    ]
    repositories = [{"lock": lock, "waiting": names} for lock, names in found.repositories.items()]
    optional = {"files": files, "repositories": repositories}
    return {"version": 1, "servers": servers, **{key: part for key, part in optional.items() if part}}


def _rows(title: Escaped, rows: list[Escaped]) -> Iterator[Escaped]:
    if rows:
        yield styled(title, bold=True)
        yield from (Escaped(f"  {row}") for row in rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        yield f"  and {len(rows) - _MOST_ROWS:,} more"


def _withheld(found: Inventory) -> Iterator[Escaped]:
    rows = [
        Escaped(f"{brief(name, 60)}: {label}: {why}")
        for (_, name), change in found.changes.items()
        for label, why in change.withheld.items()
    ]
    return _rows("Approved, and now withheld", rows)


def _servers(found: Inventory) -> Iterator[Escaped]:
    width = min(max((len(brief(server.entry.name)) for server in found.servers), default=0), 24)
    for (path, host, project), servers in groupby(found.servers, _place):
        yield heading(path, host) + (f", for {shown(project)}" if project else "")
        for server in servers:
            yield f"  {brief(server.entry.name):{width}}  {_state(server)}{_waiting(server, found)}"


def _place(server: Server) -> tuple[Path, str, str | None]:
    return server.entry.path, server.entry.host, server.entry.project


def _state(server: Server) -> Escaped:
    if server.gap is None:
        return styled("rejected" if server.state == "rejected" else "protected", "green")
    if server.state == "trusted":
        return styled("not protected, by choice", "yellow")
    return styled(f"NOT protected: {server.gap.reason}", "red")


def _waiting(server: Server, found: Inventory) -> Escaped:
    if not (change := found.change_of(server.entry)):
        return BLANK
    counts = (
        Escaped(f"{count:,} {_ACTIONS.get(what, brief(what))}")
        for what, count in sorted(change.actions.items())
    )
    return f"; {styled('waiting: ' + ', '.join(counts), 'yellow')}"


def _files(found: Inventory) -> Iterator[Escaped]:
    rows, pinned = [], inventory.pinned_names(found.locks) if found.waiting_files else set()
    for file in sorted(found.waiting_files, key=lambda file: not file.conceals):
        state = styled("changed, or not accepted by you" if file.name in pinned else "new", "yellow")
        state = styled("hides text, or cannot be checked", "red") if file.conceals else state
        rows.append(Escaped(f"{brief(file.name)}  {state}"))
    rows += [f"{brief(file.name)}  {styled('changed', 'yellow')}" for file in found.pinned if file.changed]
    return _rows("Instruction files", rows)


def _repositories(found: Inventory) -> Iterator[Escaped]:
    rows = [Escaped(f"{shown(lock)}: {names_of(names)}") for lock, names in found.repositories.items()]
    return _rows("Approved by a repository's authors, and not by you", rows)


def _next_steps(found: Inventory) -> Iterator[Escaped]:
    advice: dict[Escaped, list[str]] = defaultdict(list)
    for entry, _, gap, _ in found.waiting_servers:
        if gap and gap.advice:
            advice[gap.advice].append(entry.name)
    for text, names in advice.items():
        yield from _prose(f"For {names_of(names)}: {Escaped(text.removesuffix('.'))}.")
    policy = found.locks.policy
    if found.code and policy.exclusive:
        yield from _prose(f"Only your organisation's approvals count here; {policy.advice}.")
    commands = list(_commands(found))
    if commands:
        yield Escaped("To answer what waits, run:")
        yield from (Escaped(f"  {styled(command, bold=True)}") for command in commands)
    if commands or advice:
        yield BLANK


def _commands(found: Inventory) -> Iterator[Escaped]:
    if found.locks.is_personal:
        yield from [ONE_COMMAND] if found.waits or found.unchecked else []
        return
    # These configs may be ones that no host here would find, so the commands name them.
    gaps = (server for server in found.waiting_servers if server.gap and server.gap.command)
    if configs := dict.fromkeys(str(server.entry.path) for server in gaps):
        yield command_line(["facevalue", "setup", *configs])
    if found.changes:
        yield ONE_COMMAND
    for lock in dict.fromkeys(file.lock for file in found.pinned if file.changed):
        yield command_line(["facevalue", "approve", "--lock", lock, "--instructions"])


def _notes(found: Inventory) -> Iterator[Escaped]:
    notes = inventory.hook_notes(found) if found.locks.is_personal else []
    if found.elsewhere:
        items = counted(sum(change.actions.total() for change in found.elsewhere.values()), "item")
        notes.append(f"`{ONE_COMMAND}` has {items} from servers in other configs")
    for note in notes:
        yield from _prose(f"Note: {note}.")


def _summary(found: Inventory) -> Escaped:
    total, protected = len(found.servers), sum(not server.gap for server in found.servers)
    parts = [
        Escaped(f"{protected:,} of {counted(total, 'server')} protected" if total else "No server found")
    ]
    if files := len(found.files) + len(found.pinned):
        waiting = len(found.waiting_files) + sum(file.changed for file in found.pinned)
        parts.append(f"{files - waiting:,} of {counted(files, 'instruction file')} approved or trusted")
    if found.unread:
        parts.append(f"{counted(len(found.unread), 'config')} not read")
    if found.repositories:
        parts.append(f"{counted(len(found.repositories), 'lock')} not accepted")
    if found.waiting_items:
        parts.append(f"{counted(found.waiting_items, 'item')} waiting for you")
    elif found.blind_spot:
        parts.append("cannot know what waits")
    elif not found.code:
        parts.append("nothing waiting")
    return styled(
        "; ".join(parts) + ".", "yellow" if found.code or not (total or files) else "green", bold=True
    )


def _prose(text: Escaped) -> Iterator[Escaped]:
    return paragraph(text, terminal_width())
