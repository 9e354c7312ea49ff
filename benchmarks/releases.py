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
    # Three releases, the oldest first.
    versions: str
    command: str
    keys: tuple[str, ...] = ()


FIRST_SAMPLE = [
    Server(
        "npm",
        "@supabase/mcp-server-supabase",
        "0.8.2 0.10.0 0.13.0",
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
    Server("PyPI", "arxiv-mcp-server", "0.7.0 0.7.3 0.8.2", "arxiv-mcp-server"),
    Server("PyPI", "excel-mcp-server", "1.1.2 2.1.1 2.2.2", "excel-mcp-server stdio"),
    Server("PyPI", "lean-lsp-mcp", "0.27.0 0.29.0 0.32.0", "lean-lsp-mcp"),
    Server(
        "PyPI",
        "mcp-server-motherduck",
        "1.0.3 1.0.6 1.1.0",
        "mcp-server-motherduck --db-path :memory: --read-write",
    ),
    Server("PyPI", "notebooklm-mcp-cli", "0.15.2 0.15.5 0.15.8", "notebooklm-mcp"),
    Server(
        "PyPI",
        "astro-airflow-mcp",
        "0.6.4 0.8.1 0.9.1",
        "astro-airflow-mcp --transport stdio",
    ),
]
SECOND_SAMPLE = [
    Server(
        "PyPI",
        "workspace-mcp",
        "2.0.0 2.1.1 2.2.1",
        "workspace-mcp",
        keys=("GOOGLE_OAUTH_CLIENT_ID", "GOOGLE_OAUTH_CLIENT_SECRET"),
    ),
    Server("npm", "@sentry/mcp-server", "0.29.0 0.33.0 0.39.0", "sentry-mcp", keys=("SENTRY_ACCESS_TOKEN",)),
    Server("PyPI", "awslabs.cloudwatch-mcp-server", "0.1.6 0.2.0 0.3.2", "awslabs.cloudwatch-mcp-server"),
    Server("npm", "mcp-server-kubernetes", "2.9.6 4.1.2 4.1.7", "mcp-server-kubernetes"),
    Server("PyPI", "mcp-clickhouse", "0.2.0 0.4.1 0.7.0", "mcp-clickhouse"),
    Server("npm", "@mobilenext/mobile-mcp", "0.0.58 0.0.62 1.0.4", "mcp-server-mobile"),
    Server("PyPI", "blender-mcp", "1.8.6 1.9.0 2.0.0", "blender-mcp"),
    Server("npm", "tavily-mcp", "0.2.12 0.2.19 0.2.22", "tavily-mcp", keys=("TAVILY_API_KEY",)),
    Server(
        "PyPI",
        "awslabs.aws-documentation-mcp-server",
        "1.1.28 1.2.0 1.2.3",
        "awslabs.aws-documentation-mcp-server",
    ),
    Server(
        "npm",
        "figma-developer-mcp",
        "0.7.0 0.10.0 0.13.2",
        "figma-developer-mcp --stdio",
        keys=("FIGMA_API_KEY",),
    ),
    Server("PyPI", "wikipedia-mcp", "1.5.5 1.6.0 2.0.1", "wikipedia-mcp"),
    Server("npm", "@shopify/dev-mcp", "1.11.0 1.15.0 1.16.0", "shopify-dev-mcp"),
    Server("npm", "next-devtools-mcp", "0.3.5 0.3.8 0.4.0", "next-devtools-mcp"),
    Server("PyPI", "jcodemunch-mcp", "1.108.393 1.108.396 1.108.399", "jcodemunch-mcp"),
    Server(
        "npm",
        "@perplexity-ai/mcp-server",
        "0.5.1 0.9.0 1.2.1",
        "perplexity-mcp",
        keys=("PERPLEXITY_API_KEY",),
    ),
    Server("PyPI", "code-index-mcp", "2.14.0 2.15.0 2.17.1", "code-index-mcp"),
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
    every_outcome = []
    for title, sample in (("The first sample", FIRST_SAMPLE), ("The second sample", SECOND_SAMPLE)):
        of_sample = []
        for server in sample:
            listings = [listing_of(server, version) for version in server.versions.split()]
            outcomes = upgrades.outcomes_of(listings)
            of_sample += outcomes
            yield upgrades.row(f"`{server.package}`", outcomes)
        every_outcome += of_sample
        yield upgrades.row(f"**{title}**", of_sample)
    yield upgrades.row("**Both samples**", every_outcome)


def run():
    if not UV.exists():
        raise common.Skipped("uv is not installed. Run .ci/peers.")
    common.table(upgrades.HEADER, rows())
