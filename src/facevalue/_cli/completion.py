"""`facevalue completion`."""

import click
from click import shell_completion


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and options.

    \b
    bash, zsh:  eval "$(facevalue completion bash)"
    fish:       facevalue completion fish | source
    """
    shell_completion.shell_complete(
        ctx.find_root().command, {}, "facevalue", "_FACEVALUE_COMPLETE", f"{shell}_source"
    )
