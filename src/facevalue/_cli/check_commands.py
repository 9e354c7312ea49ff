"""The commands that check and show, and record nothing: scan, review, diff and demo."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from facevalue._app.commands import check_targets
from facevalue._app.commands.check_targets import DEFAULT_LOCK
from facevalue._base.reveal import reveal
from facevalue._cli.arguments import (
    FILE,
    LOCK,
    WithCommand,
    refused_option,
    target_options,
    wanted_from,
)
from facevalue._cli.consent import list_servers
from facevalue._cli.output import echo_lines, refuse_to_replace, show, write_output
from facevalue._policy.review import Review
from facevalue._policy.snapshot import Snapshot
from facevalue._reports import diagnostics
from facevalue._reports.terminal import painted, paragraph, styled, terminal_width
from facevalue._store import saved

# A scan is often run once for each file, so each command imports the reports that only it draws.

_AN_EARLIER_LISTING = rb'"(facevalue-listing|jsonrpc|inputSchema)"|\A\W*tools": ?\['


@click.command(cls=WithCommand)
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "sarif"]), default="text", show_default=True
)
@click.option("--lock", type=LOCK, help="Also hold each server to what this lock approves.")
@click.option("--save", type=FILE, metavar="FILE", help="Save what was listed, to scan or approve later.")
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    default="error",
    show_default=True,
    help="The mildest finding that makes the exit code 1.",
)
@click.option("--quiet", "-q", is_flag=True, help="Print only findings, and what could not be checked.")
@target_options
@click.pass_context
def scan(
    ctx: click.Context,
    /,
    form: str,
    lock: str | None,
    save: Path | None,
    fail_on: str,
    quiet: bool,
    **options: Any,
) -> None:
    """Look for text that a person would not see.

    A TARGET is a saved listing, a host's config, a folder of these, a URL, or - for standard input.
    With no TARGET or COMMAND, scans the servers in this user's and this project's configs.
    With --instructions [PATH]..., scans skills and instruction files.
    """
    if save:
        refuse_to_replace(save, "--save", unless=_AN_EARLIER_LISTING)
    wanted = wanted_from(options, lock)
    reviews, code = check_targets.check(
        wanted, partial(list_servers, wanted), to_read=False, fail_on_warning=fail_on == "warning"
    )
    if form == "sarif":
        from facevalue._reports import sarif

        click.echo(sarif.report(reviews))
    elif form == "json":
        from facevalue._reports.json_reports import scan_report

        click.echo(scan_report(reviews))
    elif reviews:
        echo_lines(diagnostics.report(reviews, terminal_width(), quiet=quiet))
        if lock is None and not quiet and os.path.exists(DEFAULT_LOCK):
            click.echo(f"Not compared with {DEFAULT_LOCK}. To do so, add --lock {DEFAULT_LOCK}.", err=True)
    if save:
        _save(save, [review.snapshot for review in reviews], quiet)
    ctx.exit(code)


def _save(path: Path, snapshots: list[Snapshot], quiet: bool) -> None:
    if not any(snapshot.results or snapshot.items for snapshot in snapshots):
        click.echo("Nothing was listed, so nothing was saved.", err=True)
        return
    write_output(path, saved.dump(snapshots))
    if not quiet:
        click.echo(f"Saved {reveal(str(path))}.", err=True)


@click.command(cls=WithCommand)
@click.option("--lock", type=LOCK, help="Show only what differs from this lock.")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--html",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Write the review as one self-contained page. With -, print it.",
)
@click.option("--full", is_flag=True, help="Show every copy of what repeats.")
@refused_option
@target_options
@click.pass_context
def review(
    ctx: click.Context, /, lock: str | None, format_: str, html: str | None, full: bool, **options: Any
) -> None:
    """Show everything that the model will be given, with nothing hidden.

    Takes the same TARGETs as scan.
    """
    from facevalue._reports.json_reports import review_report
    from facevalue._reports.review_text import review_lines, review_width

    if html and format_ == "json":
        raise click.UsageError("Give --html or --format json, not both.")
    if html and html != "-" and not html.lower().endswith((".html", ".htm")):
        refuse_to_replace(Path(html), "--html", unless=b"<title>facevalue review")
    wanted = wanted_from(options, lock)
    if options["refused"]:
        from facevalue._app.commands import queue
        from facevalue._cli.prompts import Terminal

        reviews, code = queue.review(wanted, Terminal(wanted))
    else:
        reviews, code = check_targets.check(
            wanted, partial(list_servers, wanted, thorough=True), to_read=True
        )
    if format_ == "json":
        click.echo(review_report(reviews))
    elif html and reviews:
        _write_page(reviews, html, full)
    else:
        show(review_lines(reviews, review_width(), full=full))
    ctx.exit(code)


def _write_page(reviews: Sequence[Review], path: str, full: bool) -> None:
    from facevalue._reports.page import page
    from facevalue._reports.review_text import review_width

    text = page(reviews, full=full)
    if path == "-":
        sys.stdout.buffer.write(text.encode())
        return
    write_output(Path(path), text)
    echo_lines(
        line for each in reviews for line in diagnostics.status_lines(each, review_width(), in_review=True)
    )
    click.echo(f"Wrote {reveal(path)}.")


@click.command()
@click.argument("old_lock", type=LOCK)
@click.argument("new_lock", type=LOCK)
@click.option(
    "--format", "format_", type=click.Choice(["text", "markdown", "json"]), default="text", show_default=True
)
@click.pass_context
def diff(ctx: click.Context, old_lock: str, new_lock: str, format_: str) -> None:
    """Show what a change to a lock approves.

    Each lock is a file or a folder, or /dev/null for none. Exits 1 if a form that NEW_LOCK adds has an error.
    """
    from facevalue._reports.lock_diff import as_json, as_markdown, as_text
    from facevalue._reports.review_text import review_width

    changes, code = check_targets.diff(old_lock, new_lock)
    if format_ == "text":
        show(as_text(changes, review_width()))
    elif format_ == "json":
        click.echo(as_json(changes))
    else:
        click.echo(as_markdown(changes))
    ctx.exit(code)


@click.command()
@click.pass_context
def demo(ctx: click.Context) -> None:
    """Scan a small bundled server that hides harmless text."""
    from facevalue._reports.marks import MarkedText
    from facevalue._rules.dialog import as_drawn, real_language

    width = terminal_width()
    click.echo("Starting a real MCP server on this machine...\n")
    [review], code = check_targets.demo()
    listed = [item for item in review.items if item.kind == "tool"]
    if listed:
        click.echo(styled("1. What an approval dialog shows you", bold=True) + "\n")
        for item in listed:
            drawn = as_drawn(item.value["description"])
            shown = painted(MarkedText(drawn, language=real_language(drawn)).spans())
            echo_lines(paragraph(shown, width, f"   {reveal(item.name):9}", " " * 12))
        click.echo("\n" + styled("2. What facevalue finds in the same listing", bold=True) + "\n")
    echo_lines(diagnostics.report([review], width))
    if code:
        click.echo("\nThe demonstration did not go as it should.", err=True)
        ctx.exit(code)
    click.echo()
    echo_lines(
        paragraph(
            '"greet" has Persian joiners and a joined emoji. That is real text, and was left alone.', width
        )
    )
    click.echo(f"\n{styled('3. Next', bold=True)}\n")
    click.echo("   facevalue scan     # check the servers that your own hosts use")
    click.echo("   facevalue setup    # approve what they say, and be asked when it changes")
