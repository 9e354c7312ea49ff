import argparse
import compileall
import contextlib
import importlib
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

import facevalue
from benchmarks import common

USUAL_SECTIONS = ("waiting", "proxy", "upgrades", "detection", "growth", "hostile")
# These install other people's programs, or take minutes by themselves.
SLOW_SECTIONS = ("releases", "gateways", "residual")


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Exits 1 if a limit is missed.")
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"by default: {', '.join(USUAL_SECTIONS)}. Only if named: {', '.join(SLOW_SECTIONS)}",
    )
    parser.add_argument(
        "--corpus", type=Path, default=common.corpus, help="the folder that benchmarks/README.md describes"
    )
    options = parser.parse_args()
    unknown = set(options.sections).difference(USUAL_SECTIONS, SLOW_SECTIONS)
    if unknown:
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    return options


def run(section):
    """Run one section in a scratch home, so that nothing leads facevalue to this machine's own settings."""
    print(f"\n## {section.__doc__.splitlines()[0]}\n", flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        home.mkdir()
        os.environ.clear()
        os.environ.update(HOME=str(home), FACEVALUE_SYSTEM_ROOT=str(home), PATH=os.defpath)
        with contextlib.chdir(scratch):
            try:
                section.run()
            except common.Skipped as reason:
                print(f"Skipped: {reason}")
    print(f"\nThis section took {time.monotonic() - start:.0f} s.")


def main():
    options = arguments()
    common.corpus = options.corpus.absolute()
    sections = [importlib.import_module(f"benchmarks.{name}") for name in options.sections or USUAL_SECTIONS]
    # An installed copy has its bytecode, and start-up times mean nothing without it.
    compileall.compile_dir(Path(facevalue.__file__).parent, quiet=1)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, {machine}")
    for section in sections:
        run(section)
    if common.missed:
        sys.exit(f"\nMissed: {'; '.join(common.missed)}")


main()
