"""`facevalue review`."""

from pathlib import Path
from typing import Any

import click

from facevalue._base.reveal import reveal
from facevalue._cli import auditing
from facevalue._cli.options import FILE, WithCommand
from facevalue._cli.targets import Wanted, target_options
from facevalue._policy.snapshot import exit_code
from facevalue._reports import review as terminal
from facevalue._reports.diagnostics import status_lines
from facevalue._reports.view import View


@click.command(cls=WithCommand)
@click.option("--lock", type=FILE, metavar="FILE", help="Show only what differs from this lock.")
@click.option("--html", type=FILE, metavar="FILE", help="Write the review as one self-contained page.")
@auditing.refused_option
@target_options
@click.pass_context
def review(
    ctx: click.Context, /, lock: Path | None, html: Path | None, refused: bool, **options: Any
) -> None:
    """Show everything that the model will be given, with nothing hidden.

    Takes the same TARGETs as scan.
    """
    if html and html.suffix.lower() not in (".html", ".htm"):
        auditing.refuse_to_replace(html, "--html", unless=b"<title>facevalue review")
    if refused:
        lock = auditing.lock_for_refusals(lock)
    wanted, servers = Wanted(**options), auditing.lock_at(lock)
    snapshots = (
        auditing.refused_snapshots(wanted, lock) if refused else auditing.snapshots_of(wanted, thorough=True)
    )
    audits = auditing.audits_of(snapshots, servers)
    views = [View(audit) for audit in audits]
    width = terminal.review_width()
    if html and views:
        from facevalue._reports.page import page

        auditing.write_output(html, "".join(page(views)))
        auditing.echo_lines(line for audit in audits for line in status_lines(audit, width))
        click.echo(f"Wrote {reveal(str(html))}.")
    else:
        auditing.echo_lines(line for view in views for line in terminal.review(view, width))
    ctx.exit(exit_code(audits))
