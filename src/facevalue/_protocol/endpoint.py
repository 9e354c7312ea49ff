"""How to reach a server. Any field may hold a secret, so no class here has a `repr` that shows one."""

import re
from typing import Literal, NamedTuple

Pairs = tuple[tuple[str, str], ...]

# A variable in `--header-env`. It has no dollar sign, so that no host expands it first.
PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
SCRIPT_SUFFIXES = (".py", ".js", ".cjs", ".mjs", ".ts", ".sh", ".ps1", ".rb", ".php", ".jar")

# Programs that run a script or a package, and the words that may come between them and it.
_RUNNER = re.compile(r"(?i)(npx|pnpm|bunx?|deno|node|uvx?|pipx|py|python[\d.]*)(\.exe|\.cmd)?")
_SUBCOMMANDS = ("run", "exec", "dlx")
# The end of "pkg@1.2", "pkg==1.2" or "server.py". An "@" at the very start is no version.
_VERSION_OR_SUFFIX = re.compile(r"(?<=.)(@.*|==.*|\.(py|[cm]?js|ts|exe|cmd))$")


class Local(NamedTuple):
    """A command that speaks MCP on its standard streams."""

    argv: tuple[str, ...]
    env: Pairs = ()
    cwd: str | None = None

    def __repr__(self) -> str:
        return "Local(...)"


class OAuth(NamedTuple):
    """A client that was registered beforehand. An empty field is one that is not set."""

    client_id: str = ""  # An https URL names a client ID metadata document.
    client_secret: str = ""
    redirect_uri: str = ""
    scopes: str = ""  # Separated by spaces.

    def __repr__(self) -> str:
        return "OAuth(...)"


# How a wrapped entry gives these settings to its proxy.
OAUTH_VARIABLES = {field: f"FACEVALUE_OAUTH_{field.upper()}" for field in OAuth._fields}


class Owner(NamedTuple):
    """The server that a login belongs to. An empty field is one that is not known."""

    name: str = ""  # As in a lock.
    folder: str = ""  # The real path of the folder that holds that lock.


class Remote(NamedTuple):
    """A server that is reached over HTTP."""

    url: str
    headers: Pairs = ()
    transport: Literal["auto", "http", "sse"] = "auto"
    oauth: OAuth = OAuth()
    owner: Owner = Owner()

    def __repr__(self) -> str:
        return "Remote(...)"


Endpoint = Local | Remote


def is_url(text: str) -> bool:
    """Whether the text names a remote server."""
    return text.lower().startswith(("http://", "https://"))


def default_name(endpoint: Endpoint) -> str:
    """A name for a server that was given none: its host, script, package or program."""
    if isinstance(endpoint, Remote):
        return _host_in(endpoint.url)
    program = _last_part(endpoint.argv[0])
    words = [word for word in endpoint.argv if not word.startswith("-") and word not in _SUBCOMMANDS]
    name = program
    if _RUNNER.fullmatch(program) and len(words) > 1:
        # Take only the word that follows the runner, because any later one could be a secret.
        name = _last_part(words[1])
    name = _VERSION_OR_SUFFIX.sub("", name)
    # What does not look like a name may be code that was given in place of a script, with a secret in it.
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        return program
    return name


def _host_in(url: str) -> str:
    authority = re.split(r"[/?#]", url.partition("://")[2])[0]
    host = authority.rpartition("@")[2]
    # If a password has a "/" in it, this is "user:pass". Only digits may pass for a port.
    if not re.fullmatch(r"(?:\[.*\]|[^:]*)(?::\d{1,5})?", host):
        return "server"
    return host


def _last_part(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]
