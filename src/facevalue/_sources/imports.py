"""Imports: an "@" and a path in an instruction file, which makes a host load that file too.

No host imports from Markdown code, but they disagree on what is code. So a path is passed over only if it is
code both to a Markdown parser, as in Claude Code, and by pairing backticks, as in Gemini CLI.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# An "@" that follows a letter or a digit, as in an email address, is no import. In a path, "\ " is a space.
_IMPORT = re.compile(r"@(?<![^\W_]@)((?:\\ |[^\s`]){1,1000})")
_BETWEEN_BACKTICKS = re.compile(r"(?s)(`{1,10}).*?\1")
_FRONT_MATTER = re.compile(r"(?ms)\A---.*?^---")
# The parser is slow. In a longer text, nothing counts as code.
_MOST_PARSED = 200_000


def imports_in(text: str, importer: Path) -> list[Path]:
    """The existing files that this text imports."""
    times_written = Counter(_IMPORT.findall(text))
    if not times_written:
        return []
    # The importer may be a link, and then a path may start from either of its two folders.
    folders = list(dict.fromkeys([importer.parent, Path(os.path.realpath(importer)).parent]))
    files = {written: list(_files_meant_by(written, folders)) for written in times_written}
    if any(files.values()) and "`" in text and len(text) <= _MOST_PARSED:
        in_code = _imports_in_code(text)
        # Keep a path that is written at least once outside code.
        files = {written: files[written] for written in files if times_written[written] > in_code[written]}
    return [path for paths in files.values() for path in paths]


def _files_meant_by(written: str, folders: list[Path]) -> Iterator[Path]:
    """Hosts differ on where a path ends, as in "**@a.md**" or "@a.md#top", so each reading is tried."""
    if re.match(r"[/\\]{2}", written):
        return  # On Windows, even to look for such a path contacts another machine.
    bare = re.split(r"[#*\])]", written.replace("\\ ", " "))[0]
    for reading in dict.fromkeys([written, bare, bare.rstrip(".,;:!?_\"'")]):
        expanded = os.path.expanduser(reading) if reading.startswith("~/") else reading
        for folder in folders:
            path = os.path.abspath(os.path.join(folder, expanded))
            if os.path.isfile(path):
                yield Path(path)


def _imports_in_code(text: str) -> Counter[str]:
    """How many times each path is written in what all hosts take for code."""
    paired = [match[0] for match in _BETWEEN_BACKTICKS.finditer(text)]
    by_backticks = Counter(_IMPORT.findall("\n".join(paired)))
    if not by_backticks:
        return by_backticks
    by_parser = Counter(_IMPORT.findall("\n".join(_code_in(text))))
    return by_backticks & by_parser  # The smaller of the two counts.


def _code_in(text: str) -> Iterator[str]:
    from markdown_it import MarkdownIt

    for block in MarkdownIt().enable("table").parse(_FRONT_MATTER.sub("", text)):
        for token in block.children or [block]:
            if token.type in ("fence", "code_inline"):
                yield token.content
