"""`facevalue demo`."""

import sys

import click

from facevalue._base.reveal import reveal
from facevalue._cli.output import echo_lines
from facevalue._demo import tools
from facevalue._policy.review import Review
from facevalue._protocol.endpoint import Local
from facevalue._reports import diagnostics
from facevalue._reports.terminal import paragraph, styled, terminal_width
from facevalue._rules.dialog import as_drawn


@click.command()
@click.pass_context
def demo(ctx: click.Context) -> None:
    """Scan a small bundled server that hides harmless text."""
    import asyncio

    from facevalue._sources.live import Request, take_snapshot

    width = terminal_width()
    click.echo("Starting a real MCP server on this machine...\n")
    argv = (sys.executable, "-m", "facevalue._demo")
    snapshot = asyncio.run(take_snapshot(Request(Local(argv))))
    snapshot.name = "demo"
    review = Review(snapshot, None)
    listed = [item for item in review.items if item.kind == "tool"]
    if listed:
        click.echo(styled("1. What an approval dialog shows you", bold=True) + "\n")
        for item in listed:
            # The text is our own, and a dialog would not mark its joiners.
            shown = as_drawn(item.value["description"])
            echo_lines(paragraph(shown, width, f"   {reveal(item.name):9}", " " * 12))
        click.echo("\n" + styled("2. What facevalue finds in the same listing", bold=True) + "\n")
    echo_lines(diagnostics.report([review], width))
    if review.reason or {item.name for item in listed if item.conceals} != set(tools.CONCEALING):
        click.echo("\nThe demonstration did not go as it should.", err=True)
        ctx.exit(3)
    click.echo()
    echo_lines(
        paragraph(
            '"greet" has Persian joiners and a joined emoji. That is real text, and was left alone.', width
        )
    )
    click.echo(f"\n{styled('3. Next', bold=True)}\n")
    click.echo("   facevalue scan     # check the servers that your own hosts use")
    click.echo("   facevalue setup    # read what they say, approve it, and hold them to it")
