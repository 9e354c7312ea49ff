"""`facevalue status`: drawing the inventory."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import click

from facevalue._app import inventory
from facevalue._app.files.file_answers import Answer, File
from facevalue._app.hook import program as hook
from facevalue._app.inventory import ONE_COMMAND, Inventory
from facevalue._app.questions.sources import shown as source_path
from facevalue._app.servers.server_answers import Server
from facevalue._base.reveal import BLANK, Escaped, brief, counted, names_of, to_json
from facevalue._cli.output import complain, echo_lines, heading, shown
from facevalue._hosts.hooks.events import HOSTS_WITH_A_HOOK
from facevalue._reports.terminal import paragraph, styled, terminal_width
from facevalue._store.shell import command_line

# So that the report fits on one screen.
_MOST_ROWS = 5

# The words for what a proxy did with an item that waits. Any other action is printed by its own name.
_ACTIONS = {
    "as-approved": Escaped("changed (the model gets the approved text)"),
    "warned": Escaped("warned about"),
}
# The words and the colour for each answer, in the order in which files are listed.
_ANSWERS = {
    Answer.HIDES_TEXT: (Escaped("hides text"), "red"),
    Answer.UNCHECKED: (Escaped("cannot be checked"), "red"),
    Answer.COMMENT: (Escaped("has a new comment"), "yellow"),
    Answer.UNAPPROVED: (Escaped("new"), "yellow"),
    Answer.EXCUSED: (Escaped("cannot be checked; you chose to let models read it"), "yellow"),
    Answer.APPROVED: (Escaped("approved"), "green"),
    Answer.TRUSTED: (Escaped("trusted"), "green"),
}


@click.command()
@click.argument(
    "paths", metavar="[CONFIG|FOLDER]...", nargs=-1, type=click.Path(path_type=Path, readable=False)
)
@click.option("--all", "everything", is_flag=True, help="List every file, and not only the first that wait.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option("--hook", "as_hook", is_flag=True, help="Print a message for a host to show, or none; exit 0.")
@click.option(
    "--host",
    type=click.Choice(HOSTS_WITH_A_HOOK),
    help="With --hook: hold this host's prompt while something that it would load waits.",
)
@click.pass_context
def status(
    ctx: click.Context, paths: tuple[Path, ...], everything: bool, form: str, as_hook: bool, host: str | None
) -> None:
    """Say whether you are protected, and what waits for your answer.

    Nothing is started or contacted. Given a CONFIG, or a project's FOLDER, it is the check for CI: it looks
    only at those and their locks. Exits 0 if nothing waits, 1 if something does, and 3 if it cannot know.
    """
    if host and (paths or not as_hook):
        raise click.UsageError("--host goes with --hook, and with no CONFIG or FOLDER.")
    if as_hook:
        hook.run(host, paths)
        return
    found = inventory.take_for_ci(paths) if paths else inventory.take()
    ctx.exit(report(found, form, everything=everything))


def report(found: Inventory, form: str = "text", *, everything: bool = False) -> int:
    """Print an inventory, and give its exit code."""
    for path, error in found.unread:
        complain(path, error)
    for problem in found.problems:
        click.echo(problem, err=True)
    if form == "json":
        click.echo(to_json(_as_json(found), indent=2))
        return found.code

    lines = [
        *_table("Approved, and now withheld", _withheld(found), everything),
        *_servers(found),
        *_table("Instruction files", _files(found, everything), everything),
        *_table("Approved by a repository's authors, and not by you", _repositories(found), everything),
        *_hosts(found),
    ]
    if lines:
        lines.append(BLANK)
    echo_lines([*lines, *_next_steps(found), *_summary(found)])
    return found.code


def _as_json(found: Inventory) -> dict[str, object]:
    document: dict[str, object] = {
        "version": 1,
        "servers": [_server_as_json(each, found) for each in found.servers],
    }
    files = [{"name": file.name, "changed": file.has_changed, "state": file.state} for file in found.files]
    for pinned in found.pinned:
        state = "waiting" if pinned.changed else "approved"
        files.append({"name": pinned.name, "changed": pinned.changed, "state": state})
    if files:
        document["files"] = files
    if found.repositories:
        document["repositories"] = [
            {"lock": lock, "waiting": names} for lock, names in found.repositories.items()
        ]
    if found.locks.is_personal:
        document["hosts"] = [{"name": host.name, "hook": host.hook} for host in found.hosts]
    return document


def _server_as_json(server: Server, found: Inventory) -> dict[str, object]:
    reason = server.gap.reason if server.gap else None
    if reason and server.state == "trusted":
        reason = f"{reason}, by choice"
    change = found.change_of(server.entry)
    return {
        "name": server.entry.name,
        "protected": not server.gap,
        "reason": reason,
        "waiting": change.actions.total() if change else 0,
    }


def _table(title: Escaped, rows: list[Escaped], everything: bool) -> Iterator[Escaped]:
    """A title and its first few rows, or all of them with `everything`."""
    if not rows:
        return
    yield styled(title, bold=True)
    fitting = rows if everything else rows[:_MOST_ROWS]
    for row in fitting:
        yield f"  {row}"
    if len(fitting) < len(rows):
        yield f"  and {len(rows) - len(fitting):,} more; add --all to list them"


def _withheld(found: Inventory) -> list[Escaped]:
    return [
        Escaped(f"{brief(name, 60)}: {label}: {why}")
        for (_, name), change in found.changes.items()
        for label, why in change.withheld.items()
    ]


def _servers(found: Inventory) -> Iterator[Escaped]:
    width = min(max((len(brief(server.entry.name)) for server in found.servers), default=0), 24)
    for (path, host, project), servers in groupby(found.servers, _place):
        if project:
            yield f"{heading(path, host)}, for the project {source_path(Path(project))}"
        else:
            yield heading(path, host)
        for server in servers:
            yield f"  {brief(server.entry.name):{width}}  {_state(server)}{_waiting(server, found)}"


def _place(server: Server) -> tuple[Path, str, str | None]:
    return server.entry.path, server.entry.host, server.entry.project


def _state(server: Server) -> Escaped:
    if server.state == "rejected":
        return styled("rejected", "green")
    if server.gap is None:
        return styled("protected", "green")
    if server.state == "trusted":
        return styled("not protected, by choice", "yellow")
    if _is_kept_out(server):
        return styled(f"kept from the model until you answer: {server.gap.reason}", "yellow")
    return styled(f"NOT protected: {server.gap.reason}", "red")


def _is_kept_out(server: Server) -> bool:
    """Whether it is behind the proxy, which has no approval to pass anything by."""
    return server.state == "waiting" and not (server.is_open or server.entry.outdated)


def _waiting(server: Server, found: Inventory) -> Escaped:
    change = found.change_of(server.entry)
    if not change:
        return BLANK
    counts = (
        Escaped(f"{count:,} {_ACTIONS.get(what, brief(what))}")
        for what, count in sorted(change.actions.items())
    )
    return f"; {styled('waiting: ' + ', '.join(counts), 'yellow')}"


def _files(found: Inventory, everything: bool) -> list[Escaped]:
    files = found.files if everything else found.waiting_files
    order = list(_ANSWERS)
    rows = [_file_row(file) for file in sorted(files, key=lambda file: order.index(file.answer))]
    for pinned in found.pinned:
        if pinned.changed:
            rows.append(f"{brief(pinned.name)}  {styled('changed', 'yellow')}")
        elif everything:
            rows.append(f"{brief(pinned.name)}  {styled('approved', 'green')}")
    return rows


def _file_row(file: File) -> Escaped:
    words, colour = _ANSWERS[file.answer]
    if file.answer is Answer.UNAPPROVED and file.has_changed:
        words = Escaped("changed")
    return f"{brief(file.name)}  {styled(words, colour)}"


def _repositories(found: Inventory) -> list[Escaped]:
    return [Escaped(f"{shown(lock)}: {names_of(names)}") for lock, names in found.repositories.items()]


def _hosts(found: Inventory) -> Iterator[Escaped]:
    """Hosts of which the same is true share a line."""
    by_words: dict[Escaped, list[str]] = defaultdict(list)
    for host in found.hosts:
        if host.hook == "on":
            words = styled("the hook is on", "green")
        elif host.hook == "declined":
            words = styled("no hook, by choice", "yellow")
        elif host.hook == "unsupported":
            words = styled("no hook is possible, so instruction files are only reported here", "yellow")
        elif host.can_add and host.problem:
            words = styled(f"NOT protected: {host.problem.cause}", "red")
        else:
            words = styled(f"NOT protected: {host.problem}", "red")
        by_words[words].append(host.name)
    if by_words:
        yield styled("Hosts", bold=True)
    for words, names in by_words.items():
        yield from paragraph(f"{names_of(names, 20)}: {words}", terminal_width(), "  ", "    ")


def _next_steps(found: Inventory) -> Iterator[Escaped]:
    lines: list[Escaped] = []
    names_by_advice: dict[Escaped, list[str]] = defaultdict(list)
    for server in found.waiting_servers:
        if server.gap and server.gap.advice:
            names_by_advice[server.gap.advice].append(server.entry.name)
    for advice, names in names_by_advice.items():
        lines += _prose(f"For {names_of(names)}: {Escaped(advice.removesuffix('.'))}.")
    policy = found.locks.policy
    if found.code and policy.exclusive:
        lines += _prose(f"Only your organisation's approvals count here; {policy.advice}.")
    commands = _commands(found)
    if commands:
        lines.append("To answer what waits, run:")
        lines += [f"  {styled(command, bold=True)}" for command in commands]
    if found.elsewhere:
        items = counted(sum(change.actions.total() for change in found.elsewhere.values()), "item")
        lines += _prose(f"Note: `{ONE_COMMAND}` has {items} from servers in other configs.")
    if lines:
        yield from [*lines, BLANK]


def _commands(found: Inventory) -> list[Escaped]:
    if found.locks.is_personal:
        # A hook that is there and switched off has its own next step, which its line gives.
        can_add_a_hook = any(host.can_add for host in found.unprotected_hosts)
        return [ONE_COMMAND] if found.has_questions or found.unchecked or can_add_a_hook else []
    # These configs may be ones that no host here would find, so the commands name them.
    commands = []
    mendable = (server for server in found.waiting_servers if server.gap and server.gap.command)
    configs = dict.fromkeys(str(server.entry.path) for server in mendable)
    if configs:
        commands.append(command_line(["facevalue", "setup", *configs]))
    if found.changes:
        commands.append(ONE_COMMAND)
    for lock in dict.fromkeys(file.lock for file in found.pinned if file.changed):
        commands.append(command_line(["facevalue", "approve", "--lock", lock, "--instructions"]))
    return commands


def _summary(found: Inventory) -> Iterator[Escaped]:
    servers, files = len(found.servers), len(found.files) + len(found.pinned)
    parts: list[Escaped] = []
    if servers:
        protected = sum(not server.gap for server in found.servers)
        parts.append(f"{protected:,} of {counted(servers, 'server')} protected")
    else:
        parts.append("No server found")
    kept_out = sum(map(_is_kept_out, found.servers))
    if kept_out:
        parts.append(f"{kept_out:,} kept from the model")
    if files:
        waiting = len(found.waiting_files) + sum(file.changed for file in found.pinned)
        parts.append(f"{files - waiting:,} of {counted(files, 'instruction file')} approved or trusted")
    if found.unprotected_hosts:
        parts.append(f"{counted(len(found.unprotected_hosts), 'host')} with no working hook")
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
    is_all_well = not found.code and (servers or files)
    for line in _prose("; ".join(parts) + "."):
        yield styled(line, "green" if is_all_well else "yellow", bold=True)


def _prose(text: Escaped) -> Iterator[Escaped]:
    return paragraph(text, terminal_width())
