"""Which files in a folder are worth reading."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonc", ".toml", ".yaml", ".yml")
_NOT_OURS = (".git", "node_modules", ".venv", "__pycache__")
_SIGNS = re.compile(rb'\W{0,8}[\[{].*"(?:jsonrpc|tools|mcpServers|inputSchema)"', re.DOTALL)


def files_in(folder: Path) -> Iterator[Path]:
    """A folder that cannot be listed is given too, so that it is reported and not passed over."""
    closed: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=closed.append):
        folders[:] = sorted(name for name in folders if name not in _NOT_OURS)
        for path in (Path(parent, name) for name in sorted(names)):
            # A named pipe would never end.
            if (path.is_file() or not path.exists()) and (
                path.suffix.lower() in _SUFFIXES or _shows_signs(path)
            ):
                yield path
    yield from (Path(error.filename) for error in closed)


def _shows_signs(path: Path) -> bool:
    if path.suffix == ".lock":
        return False
    try:
        with path.open("rb") as file:
            return _SIGNS.match(file.read(4096).replace(b"\0", b"")) is not None
    except OSError:
        return False
