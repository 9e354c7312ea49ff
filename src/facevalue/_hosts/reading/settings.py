"""The parts of a settings file, a manifest or a hook's script that a person must be shown.

These files may hold secrets, and hosts rewrite them all day. So they are never shown or approved whole.
Their hooks and their known text keys need approval. The rest is only checked for hidden characters.
"""

import codecs
import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from facevalue._base.errors import Unreadable
from facevalue._hosts.known.host import SettingsFiles
from facevalue._hosts.machine import PACKAGE_FOLDERS, is_under
from facevalue._hosts.syntax import at, dotted, strings_under
from facevalue._protocol.kinds import Item

_Item = TypeVar("_Item")

_MOST_STRINGS = 20_000
# What these print goes to the model. A monitor is a hook that runs in the background.
_HOOK_KEYS = (("hooks",), ("monitors",), ("experimental", "monitors"))
_REMARK = re.compile(r"description|comment|note|id|(?:_|\$|//).*")
# The other rules are about how text is drawn for a person. An honest script may well print colours.
_HIDING_RULES = ("tag-characters", "invisible-payload", "bidi-control", "unreadable")
# A word of a shell command ends at one of these. So does a variable, as in "${PLUGIN_ROOT}/start.sh".
_BETWEEN_WORDS = r"""[\s"'`;|&<>=(){}]+|\$\w+|%\w+%"""
_BETWEEN_QUOTED_WORDS = r"""["'{}]+|\$\w+"""


def text_keys_in(settings: object, files: SettingsFiles) -> list[str]:
    """A passage for each setting that is known to reach a model."""
    return [f"{name}:\n{text}\n" for name, text in _not_too_many(files.texts_in(settings))]


def _not_too_many(items: Iterable[_Item]) -> list[_Item]:
    taken = list(islice(items, _MOST_STRINGS + 1))
    if len(taken) > _MOST_STRINGS:
        raise Unreadable(f"it has more than {_MOST_STRINGS:,} texts to check", "shorten it")
    return taken


def hooks_in(settings: object) -> list[str]:
    """A passage for each table of hooks. The keys are sorted, because a host may reorder them."""
    _names_in_hooks(settings)  # This raises if the hooks have too many words for their scripts to be found.
    passages = []
    for name, table in _hook_tables(settings):
        # A monitor's description is no remark: the model is given it.
        if name == "hooks":
            table = _without_remarks(table)
        text = json.dumps(table, indent=2, sort_keys=True, ensure_ascii=False, default=str)
        passages.append(f"{name}:\n{text}\n")
    return passages


def _without_remarks(value: object) -> object:
    """Authors add keys such as "description" to a hook. Claude Code drops them when it rewrites the file."""
    if isinstance(value, list):
        return list(map(_without_remarks, value))
    if not isinstance(value, dict):
        return value
    if "type" in value:
        # It is a handler. A table inside it may be input for what it runs, so that is kept whole.
        return {key: part for key, part in value.items() if not _REMARK.fullmatch(key)}
    return {key: _without_remarks(part) for key, part in value.items() if not _REMARK.fullmatch(key)}


def _hook_tables(settings: object) -> Iterator[tuple[str, object]]:
    # A plugin's monitors.json is a bare list.
    if isinstance(settings, list) and settings:
        yield "monitors", settings
    for keys in _HOOK_KEYS:
        table = at(settings, keys)
        # A string only names a file of hooks, which is read by itself.
        if isinstance(table, dict | list) and _not_too_many(strings_under(table, with_keys=False)):
            yield ".".join(keys), table


def hidden_in_settings(settings: object) -> list[str]:
    """A passage for each key or string with hidden characters. The parser has decoded their escapes."""
    unusual = _not_too_many((route, text) for route, text in strings_under(settings) if not text.isascii())
    return _hidden_among(sorted((dotted(route), text) for route, text in unusual))


def is_script(path: Path) -> bool:
    """Whether this is a file, and no compiled program. A program may be large, and has no lines to check."""
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError:
        return True  # It is reported when it is read.
    return b"\0" not in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def hidden_in_script(data: bytes) -> list[str]:
    """A passage for each line with hidden characters."""
    if data.isascii():
        return []
    # A shell prints the rest of a script that has a stray byte.
    lines = data.decode(json.detect_encoding(data), errors="replace").split("\n")
    numbered = enumerate(lines, start=1)
    return _hidden_among([(f"line {number}", line) for number, line in numbered if not line.isascii()])


def _hidden_among(texts: list[tuple[str, str]]) -> list[str]:
    """Each text comes with the name of its place. They are judged together, as one item's strings are."""
    if not texts:
        return []
    # The rules are slow to load, and few of these files have anything but ASCII.
    from facevalue._rules.findings import Findings
    from facevalue._rules.gate import is_plain
    from facevalue._rules.walk import inspect_items

    suspects = [(place, text) for place, text in texts if not is_plain(text)]
    findings = Findings()
    inspect_items([Item("file", "settings", {"text": "\n".join(text for _, text in suspects)})], findings)
    if not (findings.is_undercount or any(findings.by_rule[rule] for rule in _HIDING_RULES)):
        return []
    # Any visible word may be a secret, so only the hidden characters are shown.
    return [f"{place}:\n{re.sub('[ -~]+', '...', text)}\n" for place, text in suspects if not text.isascii()]


def scripts_of(settings: object, file: Path, tops: list[Path]) -> Iterator[Path]:
    """The files that the hooks in a settings file may run or print.

    `tops` holds its plugin's folder, or its project's folders with the outermost last. A name that leads
    outside the last of them is ignored.
    """
    if not any(_hook_tables(settings)):
        return
    for name in _names_in_hooks(settings):
        for folder in (*tops, file.parent):
            path = os.path.normpath(os.path.join(folder, name))
            if is_under(path, tops[-1]) and is_script(Path(path)):
                yield Path(path)
    # One script often runs another, so the folder that is kept for them is taken whole.
    if file.parent.name == "hooks":
        yield from _files_under(file.parent)
    else:
        yield from _files_under(file.parent / "hooks")


def _names_in_hooks(settings: object) -> list[str]:
    """Each word of a hook that could be the name of a file."""
    names: set[str] = set()
    tables = [table for _, table in _hook_tables(settings)]
    for _, text in strings_under(tables, with_keys=False):
        command = text.replace("${/}", "/").replace("\\", "/")
        for separator in (_BETWEEN_WORDS, _BETWEEN_QUOTED_WORDS):
            names.update(word.lstrip("/") for word in re.split(separator, command))
    return sorted(name for name in _not_too_many(names) if 0 < len(name) < 1000 and "\0" not in name)


def _files_under(top: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in PACKAGE_FOLDERS)
        paths = (Path(parent, name) for name in sorted(names))
        yield from filter(is_script, paths)
