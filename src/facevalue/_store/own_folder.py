"""The person's own folder: the one place where their answers are recorded.

It holds their lock for servers, `answers.json` and `trust.json`. No repository can add to it.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from facevalue._base.errors import FacevalueError, Unreadable
from facevalue._base.reveal import reveal, to_json
from facevalue._store.files import (
    decode,
    patiently,
    personal_folder,
    signpost_personal_folder,
    write_atomically,
)

_Store = TypeVar("_Store")

# A host sets one of these variables for the commands that its agent runs.
_AGENT_VARIABLES = {
    "CLAUDECODE": "Claude Code",
    "CODEX_SANDBOX": "Codex",
    "CODEX_THREAD_ID": "Codex",
    "COPILOT_AGENT_SESSION_ID": "Copilot CLI",
    "COPILOT_AGENT": "VS Code",
    "CURSOR_AGENT": "Cursor",
    "GEMINI_CLI": "Gemini CLI",
    "OPENCODE": "opencode",
    "QWEN_CODE": "Qwen Code",
}


class NotRecorded(FacevalueError):
    """An answer that was not saved."""


class TooNew(FacevalueError):
    """A later release wrote the file, and this one must not write over it."""


def agent_here() -> str | None:
    """The name of the host whose agent started this process, if one did."""
    for variable, host in _AGENT_VARIABLES.items():
        if os.environ.get(variable):
            return host
    return None


def refuse_under_an_agent() -> None:
    """This stops a helpful agent from answering for its user. It does not stop a hostile one."""
    host = agent_here()
    if host:
        raise NotRecorded(
            f"Only you can give this answer, and this shell was started by {reveal(host)}. "
            "Run the command in a terminal of your own."
        )


@contextlib.contextmanager
def recording(*, is_new_answer: bool = True) -> Iterator[None]:
    """Every write to the person's own folder is made inside this block.

    `is_new_answer=False` is for a write that accepts nothing new, such as a migration of earlier answers.
    """
    if is_new_answer:
        refuse_under_an_agent()
    try:
        personal_folder().mkdir(parents=True, exist_ok=True)
        if is_new_answer:
            signpost_personal_folder()
        yield
    except OSError as error:
        raise NotRecorded(
            f"Your answer could not be saved in {reveal(str(personal_folder()))}: {error.strerror}. "
            "Make sure that folder can be written to and its disk has room, and try again."
        ) from None


def load(path: Path, version: int, parse: Callable[[dict[str, Any]], _Store]) -> _Store | None:
    """What a JSON file of this format version holds, or None if it is missing.

    Raises `Unreadable` if it is damaged, and `TooNew`. A file that cannot be opened raises `OSError`, since
    it may be whole, and must not be set aside.
    """
    if not os.path.exists(path):
        return None
    data = patiently(path.read_bytes)
    try:
        document = json.loads(decode(data))
        if document["version"] > version:
            raise TooNew(f"{reveal(str(path))} needs a newer facevalue. Upgrade, and try again.")
        if document["version"] == version:
            return parse(document)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        pass
    raise Unreadable("it is damaged")


def save(path: Path, version: int, content: dict[str, Any]) -> None:
    text = to_json({"version": version, **content}, indent=2, sort_keys=True)
    write_atomically(path, f"{text}\n".encode())


def set_aside(path: Path) -> None:
    """Keep a damaged file under another name, so that a new one can be begun and nothing is lost."""
    path.replace(path.with_name(f"{path.stem}.damaged.{os.urandom(4).hex()}{path.suffix}"))


def as_text(value: object) -> str:
    """For a `parse` function: the value, if it is a string that could be a path."""
    if not isinstance(value, str) or "\0" in value:
        raise TypeError
    return value


def as_texts(value: object) -> list[str]:
    """The same, for a list of them."""
    if not isinstance(value, list):
        raise TypeError
    return [as_text(each) for each in value]
