"""`facevalue scan`."""

from pathlib import Path
from typing import Any

import click

from facevalue._base.reveal import reveal
from facevalue._cli.auditing import audits_of, lock_at
from facevalue._cli.options import DEFAULT_LOCK, FILE, WithCommand
from facevalue._cli.output import echo_lines, refuse_to_replace, write_output
from facevalue._cli.targets import snapshots_of, target_options, wanted_from
from facevalue._policy.review import reviews_of
from facevalue._policy.snapshot import Audit, exit_code
from facevalue._reports import diagnostics, json_report
from facevalue._reports.terminal import terminal_width
from facevalue._store import saved


@click.command(cls=WithCommand)
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "sarif"]), default="text", show_default=True
)
@click.option("--lock", type=FILE, metavar="FILE", help="Also hold each server to what this lock approves.")
@click.option("--save", type=FILE, metavar="FILE", help="Save what was listed, to scan or approve later.")
@target_options
@click.pass_context
def scan(ctx: click.Context, /, form: str, lock: Path | None, save: Path | None, **wanted: Any) -> None:
    """Look for text that a person would not see.

    A TARGET is a saved listing, a host's config, a folder of these, a URL, or - for standard input.
    With no TARGET or COMMAND, scans the servers in this user's and this project's configs.
    """
    if save:
        refuse_to_replace(
            save, "--save", unless=rb'"(facevalue-listing|jsonrpc|inputSchema)"|\A\W*tools": ?\['
        )
    servers = lock_at(lock)
    snapshots = snapshots_of(wanted_from(wanted))
    audits = audits_of(snapshots, servers)
    if form == "sarif":
        from facevalue._reports import sarif

        click.echo(sarif.report(audits))
    elif form == "json":
        click.echo(json_report.report(audits))
    elif audits:
        echo_lines(diagnostics.report(reviews_of(snapshots, servers, to_read=False), terminal_width()))
        if lock is None and DEFAULT_LOCK.exists():
            click.echo(f"Not compared with {DEFAULT_LOCK}. To do so, add --lock {DEFAULT_LOCK}.", err=True)
    if save:
        _save(save, audits)
    ctx.exit(exit_code(audits))


def _save(path: Path, audits: list[Audit]) -> None:
    if any(audit.snapshot.results for audit in audits):
        write_output(path, saved.dump(audit.snapshot for audit in audits))
        click.echo(f"Saved {reveal(str(path))}.", err=True)
    else:
        click.echo("Nothing was listed, so nothing was saved.", err=True)
