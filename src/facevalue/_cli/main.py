"""Where the `facevalue` command starts."""

import atexit
import contextlib
import gc
import io
import os
import sys


def main() -> None:
    # Imports and parsed JSON make many objects and few cycles, so collecting often, or at exit, is waste.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if sys.platform == "win32":
        # Or Windows would look in the working folder for any program that a library of ours starts.
        os.environ["NoDefaultCurrentDirectoryInExePath"] = "1"  # noqa: SIM112
    if sys.argv[1:2] == ["proxy"]:
        from facevalue._base.errors import FacevalueError
        from facevalue._enforce.proxy import run
        from facevalue._policy.options import parse

        # A host waits for this, so the proxy starts without click, and `run` ends the process. If it cannot
        # begin, we go on to click, which parses the flags again and prints the help or the error.
        with contextlib.suppress(FacevalueError):
            _upgrade_for_the_proxy()
        with contextlib.suppress(FacevalueError):
            run(parse(sys.argv[2:]))
    match sys.argv[1:]:
        case ["status", "--hook"]:
            _run_hook(None)
        case ["status", "--hook", "--host", host]:
            _run_hook(host)
    from facevalue._cli.commands import cli

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Files and pipes get UTF-8 on every system. A terminal that lacks a letter gets an escape.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    if sys.platform == "win32":
        import colorama

        colorama.just_fix_windows_console()  # The older console would print our colours as codes.
    # On Windows click would expand `*` and `$word`, and so scan another command than the proxy runs.
    cli(prog_name="facevalue", windows_expand_args=False)


def _upgrade_for_the_proxy() -> None:
    """A proxy may be the first to run after an upgrade.

    Of all that an earlier release stored, it needs only the notes of what the person accepted in
    repositories' locks. If there are none, the migration is left to a later command.
    """
    from facevalue._store.state import all_folders

    if any(map(os.path.isdir, all_folders("accepted"))):
        from facevalue._app import migration

        migration.upgrade()


def _run_hook(host: str | None) -> None:
    from facevalue._app.hook.program import run

    # The host waits for the exit too. The hook is short and buffers nothing, so nothing needs tidying.
    gc.disable()
    run(host)
    os._exit(0)
