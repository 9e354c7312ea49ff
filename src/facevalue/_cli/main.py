"""Where the `facevalue` command starts."""

import gc
import io
import sys


def main() -> None:
    # Parsed JSON has no cycles, and looking for them in a large listing takes longer than checking it.
    gc.set_threshold(200_000)
    if sys.argv[1:2] == ["proxy"]:
        from facevalue._cli.proxying import start_if_plain

        start_if_plain(sys.argv[2:])
    from facevalue._cli.commands import cli

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Files and pipes get UTF-8 on every system. A terminal that lacks a letter gets an escape.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    cli(prog_name="facevalue")
