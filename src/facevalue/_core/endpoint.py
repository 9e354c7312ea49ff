"""How to reach a server. Any field may hold a secret, so neither class has a `repr` that shows one."""

from dataclasses import dataclass
from typing import Literal

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, repr=False)
class Local:
    """A command that speaks MCP on its standard streams."""

    argv: tuple[str, ...]
    env: Pairs = ()
    cwd: str | None = None


@dataclass(frozen=True, repr=False)
class Remote:
    url: str
    headers: Pairs = ()
    transport: Literal["auto", "http", "sse"] = "auto"


Endpoint = Local | Remote
