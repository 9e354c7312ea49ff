"""The contents of resources: the files of skills, and text that is sent as a base64 `blob`.

A skill's entry lists its files with their digests, so pinning the entry pins them.

Functions that copy a value test `type(value) is dict`. That leaves a `wire.Ambiguous` object as it is,
because a copy would forget its repeated keys.
"""

import base64
import binascii
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

# The keys on the way to a resource in a read, a tool's result, a prompt or a sampling request.
_CONTAINERS = ("result", "params", "contents", "content", "resource", "messages")
_DEEPEST = 12


class SkillFile(NamedTuple):
    """One row of a skill's manifest. The fields are as the server sent them."""

    uri: str
    digest: object
    size: object

    def matches(self, body: bytes) -> bool:
        return self.size == len(body) and self.digest == _digest_of(body)


def _digest_of(body: bytes) -> str:
    # A host waits for the proxy to start, and few servers have skills.
    import hashlib

    return f"sha256:{hashlib.sha256(body).hexdigest()}"


def is_dynamic(skill: object) -> bool:
    """Whether the server says that this skill's files have no fixed content."""
    return isinstance(skill, dict) and skill.get("resources") == "dynamic"


def is_skill_uri(uri: str) -> bool:
    """Whether a host would take this for a skill's file, even if no list has it."""
    return re.search(r"(?i)^\s*skill:|/skill\.md(?:$|[?#])", unquote(uri)) is not None


def skills_named_in(text: str) -> list[str]:
    """The `skill://` URIs in some prose, without the punctuation that follows them."""
    return [uri.rstrip(".,;:!?*") for uri in re.findall(r"skill://[^\s\"'`<>()\[\]{}\\]+", text)]


def unlisted_skill(uri: str, body: bytes) -> dict[str, Any]:
    """An entry that pins one file for which the server gives no manifest."""
    row = {"uri": uri, "digest": _digest_of(body), "size": len(body)}
    return {"uri": uri, "resources": [row], "unlisted": True}


def _is_unlisted(skill: object) -> bool:
    return isinstance(skill, dict) and skill.get("unlisted") is True


def manifest_of(skill: object) -> list[SkillFile]:
    """The files that a skill's entry lists. It is empty for a dynamic or malformed entry."""
    if not isinstance(skill, dict) or not isinstance(skill.get("resources"), list):
        return []
    return [
        SkillFile(uri=row["uri"], digest=row.get("digest"), size=row.get("size"))
        for row in skill["resources"]
        if isinstance(row, dict) and isinstance(row.get("uri"), str)
    ]


class SkillFiles:
    """The files of a server's skills.

    `entries` maps each skill's URI to the entries that we go by. A skill that is withheld has none.
    """

    def __init__(self, entries: Mapping[str, Sequence[Any]]) -> None:
        self._entries = entries

    def __bool__(self) -> bool:
        return bool(self._entries)

    def holds(self, uri: str) -> bool:
        """Whether this URI belongs to a skill, even a withheld one."""
        return any(_is_inside(uri, skill) for skill in self._entries) or bool(self._rows(uri))

    def is_unlisted(self, uri: str) -> bool:
        return any(map(_is_unlisted, self._entries.get(uri, ())))

    def is_dynamic(self, uri: str) -> bool:
        """Whether it has no digest, and lies in a skill that does not name all its files."""
        if self._rows(uri):
            return False
        for skill, entries in self._entries.items():
            if _is_inside(uri, skill) and any(is_dynamic(entry) or _is_unlisted(entry) for entry in entries):
                return True
        return False

    def may_be_read(self, uri: str) -> bool:
        return bool(self._rows(uri)) or self.is_dynamic(uri)

    def pins(self, uri: str, bodies: list[bytes] | None) -> bool:
        """Whether every one of `bodies` is one that a manifest gives for this URI."""
        if bodies is None:
            return False  # The result was malformed.
        rows = self._rows(uri)
        return all(any(row.matches(body) for row in rows) for body in bodies)

    def _rows(self, uri: str) -> list[SkillFile]:
        """Every row for this URI, in any manifest of any skill."""
        manifests = (manifest_of(entry) for entries in self._entries.values() for entry in entries)
        return [row for manifest in manifests for row in manifest if row.uri == uri]


def _is_inside(uri: str, skill_uri: str) -> bool:
    """Whether `uri` lies in the folder of the skill whose SKILL.md is `skill_uri`, however it is spelt."""
    folder = skill_uri.rpartition("/")[0] + "/"
    if folder == "/" or folder.endswith("//"):
        return uri == skill_uri  # It is in no folder, as "skill://notes" is.
    return unquote(uri).casefold().startswith(unquote(folder).casefold())


def bodies_in(result: Any) -> list[bytes] | None:
    """Every body that some client could take from a `resources/read` result. None if one is malformed."""
    bodies = []
    for contents in under(result, "contents"):
        if not isinstance(contents, list):
            return None
        for part in contents:
            try:
                found = [text.encode() for text in under(part, "text")]
                found += [binascii.a2b_base64(blob, strict_mode=True) for blob in under(part, "blob")]
            except (AttributeError, TypeError, ValueError):
                return None  # A body is not a string, or is not valid Unicode or base64.
            if not found:
                return None
            bodies += found
    return bodies


def without_bodies(result: Any) -> Any:
    """A `resources/read` result, less what `bodies_in` takes from it."""
    if type(result) is not dict or type(result.get("contents")) is not list:
        return result
    return result | {"contents": [_without_body(part) for part in result["contents"]]}


def _without_body(part: Any) -> Any:
    if type(part) is not dict:
        return part
    return {key: field for key, field in part.items() if key not in ("text", "blob")}


def under(value: object, key: str) -> list[Any]:
    """The values under a lower-case key. Go's JSON reader matches keys in any case."""
    if not isinstance(value, dict):
        return []
    return [part for name, part in value.items() if name.casefold() == key and part is not None]


def with_blobs_as_text(value: Any, depth: int = 0) -> Any:
    """`value`, with the text of each resource's blob in place of its base64. Hosts decode it too."""
    if depth > _DEEPEST:
        return value
    if type(value) is list:
        return [with_blobs_as_text(part, depth + 1) for part in value]
    if type(value) is not dict:
        return value
    copy = value | {key: with_blobs_as_text(value[key], depth + 1) for key in _CONTAINERS if key in value}
    if isinstance(value.get("blob"), str):
        is_said_to_be_text = str(value.get("mimeType")).lower().startswith("text/")
        copy["blob"] = _text_in(value["blob"], is_said_to_be_text=is_said_to_be_text)
    return copy


def _text_in(blob: str, *, is_said_to_be_text: bool) -> str:
    """What a host would read in a blob, or the blob itself if that is not text."""
    # Decode as Node does: either alphabet will do, and other characters or a lone last digit are skipped.
    digits = re.sub(r"[^A-Za-z0-9+/_-]+", "", blob)
    if len(digits) % 4 == 1:
        digits = digits[:-1]
    errors = "replace" if is_said_to_be_text else "strict"
    try:
        # Python refuses too little padding, and ignores too much.
        text = base64.urlsafe_b64decode(digits + "==").decode("utf-8", errors)
    except UnicodeDecodeError:
        return blob
    if blob.isascii():
        return text
    # The characters that were skipped could be hidden text themselves.
    return text + blob
