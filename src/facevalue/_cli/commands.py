"""The group of commands."""

import contextlib
import errno
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import click
from click import shell_completion

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, reveal

# The commands as `--help` lists them, each with its module, which is loaded only when it runs.
_SECTIONS = {
    "Start here": {
        "setup": "host_commands",
        "status": "status",
        "approve": "answer_commands",
    },
    "Give or take back an answer": {
        "trust": "answer_commands",
        "reject": "answer_commands",
        "revoke": "answer_commands",
    },
    "Look, and change nothing": {
        "demo": "check_commands",
        "scan": "check_commands",
        "review": "check_commands",
        "diff": "check_commands",
        "servers": "host_commands",
    },
    "Set things up by hand": {
        "wrap": "host_commands",
        "unwrap": "host_commands",
        "proxy": "host_commands",
        "login": "answer_commands",
        "completion": "commands",
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)


class _UnusableInput(click.ClickException):
    exit_code = 2


@contextlib.contextmanager
def _failures_as_exit_codes() -> Iterator[None]:
    """Python and click would exit 1 for each of these, which here means "an error finding"."""
    try:
        yield
    except FacevalueError as error:
        raise _UnusableInput(str(error)) from None
    except (KeyboardInterrupt, click.Abort):
        click.echo("\nInterrupted.", err=True)
        raise click.exceptions.Exit(130) from None
    except OSError as error:
        _drop_unwritten_output()
        if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has seen enough.
            raise click.exceptions.Exit(2) from None
        if error.filename:
            what = Escaped(f"{reveal(str(error.filename))} could not be used")
        elif error.errno in _WRITE_ERRORS:
            what = Escaped("Output was lost")
        else:
            what = Escaped("A file or folder could not be used")
        raise _UnusableInput(
            f"{what}: {error.strerror or reveal(str(error))}. Mend that, and try again."
        ) from None


def _drop_unwritten_output() -> None:
    """Otherwise Python tries to write it again as it exits, and fails again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _refuse_repeats(command: click.Command, ctx: click.Context, args: list[str]) -> None:
    """Of two values for one option, click would take the last in silence."""
    try:
        # `given` has each parameter once for every time that it was given.
        _values, _leftovers, given = command.make_parser(ctx).parse_args(list(args))
    except click.UsageError:  # The command's own parse reports it.
        return
    for option in given:
        takes_one = isinstance(option, click.Option) and not (option.is_flag or option.multiple)
        if takes_one and given.count(option) > 1:
            from facevalue._policy.options import given_twice

            raise click.UsageError(given_twice(option.opts[0]), ctx)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"facevalue._cli.{_MODULES[cmd_name]}"), cmd_name
        )
        return command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The commands come before the options, since they are what a newcomer looks for."""
        for title, names in _SECTIONS.items():
            rows = []
            for name in names:
                command = self.get_command(ctx, name)
                assert command
                rows.append((name.ljust(max(map(len, _MODULES))), command.get_short_help_str(limit=200)))
            with formatter.section(title):
                formatter.write_dl(rows)
        click.Command.format_options(self, ctx, formatter)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, click.Context(command, ctx, name), rest)
        return name, command, rest

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        with _failures_as_exit_codes():  # --help and --version print from here.
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: click.Context) -> object:
        with _failures_as_exit_codes():
            return super().invoke(ctx)


_EXIT_CODES = """\b
Exit codes: 0  checked, and no error
            1  an error finding
            2  bad usage, or an unusable lock
            3  something could not be checked
"""


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]}, epilog=_EXIT_CODES)
@click.version_option(package_name="mcp-facevalue", message="facevalue %(version)s")
def cli() -> None:
    """facevalue makes sure that your AI agent is told only what you approved.

    MCP servers, skills and instruction files all give text to the model. facevalue shows you that text,
    finds anything hidden in it, and asks you again when it changes.
    """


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
