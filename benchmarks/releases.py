"""Updates of servers that the rule was not made for

As the section `upgrades`, on servers that are installed here from PyPI and npm. Each runs with an empty
environment, a scratch home and made-up keys, in a network namespace that has only loopback.
"""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from peers.programs import UNSHARE

from benchmarks import common, upgrades
from benchmarks.common import COMMAND, install, launch

from support import ROOT

# Installing takes minutes, so each listing is kept for the next run.
LISTINGS = ROOT / ".ci/work/listings"
UV = ROOT / ".ci/work/uv/bin/uv"


class Server(NamedTuple):
    registry: str
    package: str
    # Its last seven releases, the oldest first. For GitLab, three releases that are far apart.
    versions: str
    command: str
    keys: tuple[str, ...] = ()


SERVERS = [
    Server(
        "npm",
        "@supabase/mcp-server-supabase",
        "0.8.2 0.8.3 0.9.0 0.10.0 0.11.0 0.12.0 0.13.0",
        # Its feature "docs" needs the network to list its tool.
        "mcp-server-supabase --features=account,database,debugging,development,functions,branching,storage",
        keys=("SUPABASE_ACCESS_TOKEN",),
    ),
    Server(
        "npm",
        "@zereight/mcp-gitlab",
        "2.0.36 2.1.49 2.1.64",
        "mcp-gitlab",
        keys=("GITLAB_PERSONAL_ACCESS_TOKEN",),
    ),
    Server("PyPI", "arxiv-mcp-server", "0.7.0 0.7.1 0.7.2 0.7.3 0.8.0 0.8.1 0.8.2", "arxiv-mcp-server"),
    Server("PyPI", "excel-mcp-server", "1.1.2 2.0.0 2.1.0 2.1.1 2.2.0 2.2.1 2.2.2", "excel-mcp-server stdio"),
    Server("PyPI", "lean-lsp-mcp", "0.27.0 0.28.0 0.28.1 0.29.0 0.30.0 0.31.0 0.32.0", "lean-lsp-mcp"),
    Server(
        "PyPI",
        "mcp-server-motherduck",
        "1.0.3 1.0.4 1.0.5 1.0.6 1.0.7 1.0.8 1.1.0",
        "mcp-server-motherduck --db-path :memory: --read-write",
    ),
    Server(
        "PyPI", "notebooklm-mcp-cli", "0.15.2 0.15.3 0.15.4 0.15.5 0.15.6 0.15.7 0.15.8", "notebooklm-mcp"
    ),
    Server(
        "PyPI",
        "astro-airflow-mcp",
        "0.6.4 0.7.0 0.8.0 0.8.1 0.8.2 0.9.0 0.9.1",
        "astro-airflow-mcp --transport stdio",
    ),
]


def installed(server, version, folder):
    """Install one release, and give the folder of its programs."""
    if server.registry == "npm":
        quiet = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel", "error"]
        install("npm", "install", "--prefix", folder, *quiet, f"{server.package}@{version}")
        return folder / "node_modules/.bin"
    install(UV, "venv", "--no-project", "--python", sys.executable, folder)
    # Only wheels, so that none of a package's code runs outside the namespace.
    install(
        UV, "pip", "install", "--only-binary", ":all:", "--python", folder, f"{server.package}=={version}"
    )
    return folder / "bin"


def listing_of(server, version):
    saved = LISTINGS / f"{server.package.replace('/', '+')}-{version}.json"
    if saved.exists():
        return saved
    folder = Path(saved.stem).absolute()
    programs = installed(server, version, folder)
    program, *arguments = server.command.split()
    keys = [f"--env={key}=made-up" for key in server.keys]
    scan = [COMMAND, "scan", "--save", "saved.json", *keys, "--", programs / program, *arguments]
    node = shutil.which("node", path=common.OUTER_ENVIRONMENT["PATH"]) or "node"
    path = os.pathsep.join([os.path.dirname(node), "/usr/sbin:/usr/bin:/sbin:/bin"])
    offline = [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    launch(*offline, *scan, cwd=folder, env={"HOME": str(folder), "PATH": path})
    LISTINGS.mkdir(parents=True, exist_ok=True)
    shutil.move(folder / "saved.json", saved)
    shutil.rmtree(folder)
    return saved


def rows():
    with_gaps, in_turn = [], []
    for server in SERVERS:
        listings = [listing_of(server, version) for version in server.versions.split()]
        first_middle_and_last = [listings[0], listings[len(listings) // 2], listings[-1]]
        outcomes = upgrades.outcomes_of(first_middle_and_last)
        with_gaps += outcomes
        in_turn += upgrades.outcomes_of(listings)
        yield upgrades.row(f"`{server.package}`", outcomes)
    yield upgrades.row("**All eight**", with_gaps)
    yield upgrades.row("**All eight, with each of the releases in turn**", in_turn)


def run():
    if not UV.exists():
        raise common.Skipped("uv is not installed. Run .ci/peers.")
    common.table(upgrades.HEADER, rows())
