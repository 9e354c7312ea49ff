"""Text that a server sends as a base64 `blob`. Hosts decode it and give it to the model as text."""

import base64
import contextlib
import re
from typing import Any

# The keys on the way to a resource in a read, a tool's result, a prompt or a sampling request.
_CONTAINERS = ("result", "params", "contents", "content", "resource", "messages")
_DEEPEST = 12


def with_blobs_as_text(value: Any, depth: int = 0) -> Any:
    """`value`, with the text of each resource's blob in place of its base64."""
    if depth > _DEEPEST:
        return value
    if type(value) is list:
        return [with_blobs_as_text(part, depth + 1) for part in value]
    if type(value) is not dict:
        return value
    copy = value | {key: with_blobs_as_text(value[key], depth + 1) for key in _CONTAINERS if key in value}
    if isinstance(blob := value.get("blob"), str):
        # Bytes that are said to be text are read as a host would. Others count only if they are valid UTF-8.
        errors = "replace" if str(value.get("mimeType")).lower().startswith("text/") else "strict"
        # As in Node, either alphabet will do, and whatever else is there is passed over.
        digits = re.sub(r"[^A-Za-z0-9+/_-]+", "", blob)
        digits = digits[:-1] if len(digits) % 4 == 1 else digits
        with contextlib.suppress(UnicodeDecodeError):
            text = base64.urlsafe_b64decode(digits + "==").decode("utf-8", errors)
            copy["blob"] = text if blob.isascii() else text + blob
    return copy
