"""The group of commands."""

import importlib

import click

from facevalue._base.errors import FacevalueError

# Each command's module is loaded only when it runs.
_MODULES = {
    "demo": "demo",
    "scan": "scan",
    "servers": "servers",
    "review": "review",
    "approve": "approve",
    "revoke": "revoke",
    "login": "login",
    "proxy": "proxy",
    "wrap": "wrap",
    "unwrap": "wrap",
    "completion": "completion",
}


class _UnusableInput(click.ClickException):
    exit_code = 2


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

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except FacevalueError as error:
            raise _UnusableInput(str(error)) from None
        except (KeyboardInterrupt, click.Abort):
            # click would exit 1, which means "an error finding" here.
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mcp-facevalue", message="facevalue %(version)s")
def cli() -> None:
    """Check that the MCP metadata a person approves is the metadata the model receives.

    \b
    Exit codes: 0  checked, and no error
                1  an error finding
                2  bad usage, or an unusable lock
                3  something could not be checked
    """
