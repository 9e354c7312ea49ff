"""Putting the proxy in front of one entry, and taking it out.

No edit is trusted. The new text is parsed, it must differ in the intended fields alone, and a wrap is
given up unless unwrapping it yields the very text that it began with.

Wrapping replaces a remote entry's keys, and splits a command that holds arguments, so their order and
spelling would be lost. A layout note keeps the difference in a variable of the entry, as
`1:CHECKSUM:OFFSET,LENGTH,TEXT:...` with the text percent-encoded. Offsets count from the start of the
entry as `unwrap` would write it with no note, which the code below calls the `usual` text. Users' configs
hold this format, so it must always be read.
"""

import contextlib
import os
import re
import zlib
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import cast
from urllib.parse import quote, unquote

from facevalue._base.errors import Unreadable
from facevalue._hosts.editing.editor import Editor, Source, Splice, spliced, unusual
from facevalue._hosts.known.host import EntryProblem, Format
from facevalue._hosts.reading import remote_fields, shapes
from facevalue._hosts.reading.launcher import STEER_PROXY, STEER_PYTHON, ProxyLine, proxy_line
from facevalue._hosts.reading.shapes import Fields
from facevalue._hosts.reading.variables import pattern_of
from facevalue._hosts.syntax import Document, Route, at, with_value
from facevalue._policy.options import FOR_SERVER
from facevalue._protocol.endpoint import Local, Remote
from facevalue._secrets.secrets import Secrets

# These variables are meant for the server. Under their own names, the proxy would obey them too.
_FOR_THE_SERVER = {name: FOR_SERVER + name for name in STEER_PYTHON | STEER_PROXY}
_AS_THEY_WERE = {renamed: name for name, renamed in _FOR_THE_SERVER.items()}


def wrap(document: Document, route: Route, format: Format, words: Sequence[str]) -> Document:
    """`words` is the proxy's command line, without the server. Raises `EntryProblem`."""
    try:
        line = proxy_of(at(document.value, route), format)
        if line:
            return _wrap_again(document, route, format, line, words)
        written = shapes.as_written(at(document.value, route), format)
        if isinstance(written, Remote):
            fields = _fields(document, route)
            new = remote_fields.to_proxy(fields, written, format, words, os.environ)
            wrapped = _rewrite(document, route, shapes.url_key(fields, format) or "", new)
        else:
            wrapped = _replace_words(document, route, format, 0, [*words, "--"])
            wrapped = _rename_variables(wrapped, route, format, _FOR_THE_SERVER)
        if unwrap(wrapped, route, format).text != document.text:
            wrapped = _with_layout_of(document, wrapped, route, format)
            if unwrap(wrapped, route, format).text != document.text:
                raise unusual()
    except Unreadable:
        raise unusual() from None
    return wrapped


def _wrap_again(
    document: Document, route: Route, format: Format, line: ProxyLine, words: Sequence[str]
) -> Document:
    """Give an entry that is wrapped already the proxy's command line `words`."""
    # A remote entry is unwrapped and wrapped afresh if it can be. An earlier release may have put its secret
    # on the command line, or may not have passed the network settings on.
    if not line.flags.command and not line.flags.all("--header"):
        with contextlib.suppress(EntryProblem):
            return wrap(unwrap(document, route, format), route, format, words)
    count, others = line.through_options()
    edited = _replace_words(document, route, format, count, [*words, *others])
    if line.flags.command:
        return _rename_variables(edited, route, format, _FOR_THE_SERVER)
    return edited


def unwrap(document: Document, route: Route, format: Format) -> Document:
    """The document with no proxy in front of this entry. Raises `EntryProblem`."""
    fields = at(document.value, route)
    line = proxy_of(fields, format)
    if line is None:
        return document
    if line.flags.command[:1] == ("",):
        raise EntryProblem("the command behind its proxy is empty", "correct the entry")
    fields = cast(Fields, fields)
    note = dict(shapes.pairs_of(fields, format.env)).get(remote_fields.NOTE_VARIABLE)
    try:
        if line.flags.command:
            usual = _replace_words(document, route, format, len(line.argv) - len(line.flags.command), [])
            usual = _rename_variables(usual, route, format, _AS_THEY_WERE)
            if note is not None:
                usual = _with_note(usual, route, format, None)
        else:
            new = remote_fields.from_proxy(fields, line.flags, format)
            usual = _rewrite(document, route, format.command, new)
    except Unreadable:
        raise unusual() from None
    text = _apply_note(note or "", usual.text, _start_of_entry(usual, route))
    if text:
        with contextlib.suppress(EntryProblem, Unreadable):
            original = type(document)(text)
            # A note is part of the file, so anyone may have written it. It may change spelling and no more.
            if _meaning(original, route, format) == _meaning(usual, route, format):
                return original
    return usual


def proxy_of(fields: object, format: Format) -> ProxyLine | None:
    """The proxy's command line in an entry, as it is written, whatever else the entry has."""
    if not isinstance(fields, dict):
        return None
    try:
        written = shapes.command_of(fields, format)
    except EntryProblem:
        return None
    if not written:
        return None
    return proxy_line(written.argv)


def _fields(document: Document, route: Route) -> Fields:
    return cast(Fields, at(document.value, route))


def _checked(editor: Editor, before: Document, route: Route, fields: Fields) -> Document:
    """The edited document, provided that it has `fields` at `route` and is otherwise unchanged."""
    if editor.document.value != with_value(before.value, route, fields):
        raise unusual()
    return editor.document


def _rename_variables(document: Document, route: Route, format: Format, names: Mapping[str, str]) -> Document:
    if isinstance(at(document.value, (*route, format.command)), dict):
        route = (*route, format.command)
    editor, route = Editor(document), (*route, format.env)
    env = at(document.value, route)
    if not isinstance(env, dict) or not env.keys() & names.keys():
        return document
    for name in env.keys() & names.keys():
        editor.rename((*route, name), names[name])
    return _checked(editor, document, route, {names.get(name, name): value for name, value in env.items()})


def _replace_words(
    document: Document, route: Route, format: Format, count: int, words: list[str]
) -> Document:
    """Put `words` in place of the first `count` words of the entry's command line."""
    fields = _fields(document, route)
    argv = cast(Local, shapes.command_of(fields, format)).argv
    if list(argv[:count]) == words:
        return document
    # A command that holds arguments is first split as its host splits it.
    command = fields[format.command]
    if format.splits_command and isinstance(command, str) and command != argv[0]:
        in_command = argv[: len(argv) - len(shapes.list_of(fields, format.args))]
        document = _replace_items(document, route, format, 1, list(in_command))
    return _replace_items(document, route, format, count, words)


def _replace_items(
    document: Document, route: Route, format: Format, count: int, words: list[str]
) -> Document:
    """The same, counting the command as one item and each argument as another."""
    editor, key = Editor(document), format.command
    # In Zed's older configs, the command is a table with its own path and arguments.
    if isinstance(at(document.value, (*route, key)), dict):
        route, key = (*route, key), "path"
    fields, command = _fields(document, route), (*route, key)
    if format.args is None:
        editor.replace_first(command, count, words)
        return _checked(editor, document, route, fields | {key: [*words, *fields[key][count:]]})

    args = (*route, format.args)
    old = [fields[key], *(fields.get(format.args) or ())]
    program, *rest = words + old[count:]
    new = fields | {key: program, format.args: rest}
    if not words:
        # Unwrapping: the server's program moves back from the arguments, as it is spelled there.
        editor.replace(command, editor.source((*args, count - 1)))
        # `wrap` puts spaces inside the brackets of a list that it adds. So a padded list is removed, and one
        # that the entry had before is left empty.
        if not rest and editor.is_padded(args):
            editor.remove(args)
            del new[format.args]
        else:
            editor.replace_first(args, count, [])
        return _checked(editor, document, route, new)

    items: list[str | Source] = [*words[1:]]
    if count == 0:
        # Wrapping: the server's program moves into the arguments, as it is spelled now.
        items.append(editor.source(command))
    editor.replace(command, program)
    if format.args in fields:
        editor.replace_first(args, max(count - 1, 0), items)
    else:
        editor.add_after(command, format.args, editor.padded(items))
    return _checked(editor, document, route, new)


def _rewrite(document: Document, route: Route, pivot: str, new: Fields) -> Document:
    """Give an entry the fields `new`. Those that it lacks take the place of the field `pivot`."""
    editor, old = Editor(document), _fields(document, route)
    editor.replace_member((*route, pivot), {key: value for key, value in new.items() if key not in old})
    old_without_pivot = {key: value for key, value in old.items() if key != pivot}
    kept = {key: value for key, value in new.items() if key in old}
    _update(editor, route, old_without_pivot, kept)
    return _checked(editor, document, route, new)


def _update(editor: Editor, route: Route, old: Fields, new: Fields) -> None:
    for key in old.keys() & new.keys():
        if old[key] and new[key] and isinstance(old[key], dict) and isinstance(new[key], dict):
            _update(editor, (*route, key), old[key], new[key])
        elif old[key] != new[key]:
            # Only a type changes in place, and in YAML one that had no quotes gets none.
            value = new[key]
            if isinstance(value, str) and editor.source((*route, key)).text[:1].isalpha():
                value = Source(value)
            editor.replace((*route, key), value)
    for key in new:
        if key not in old:
            editor.add_after((*route, list(old)[-1]), key, new[key])
    for key in old:
        if key not in new:
            editor.remove((*route, key))


def _start_of_entry(document: Document, route: Route) -> int:
    """Where the entry begins in the text."""
    span = document.span(route)
    if not span:
        return 0
    return span.key_start


def _with_note(document: Document, route: Route, format: Format, note: str | None) -> Document:
    """Add a layout note to the entry's variables, or for `None`, take it out."""
    editor, old = Editor(document), _fields(document, route)
    new = remote_fields.with_variables(old, format, {remote_fields.NOTE_VARIABLE: note or ""})
    if note is None:
        del new[format.env][remote_fields.NOTE_VARIABLE]
        if not new[format.env]:
            del new[format.env]
    _update(editor, route, old, new)
    return _checked(editor, document, route, new)


def _with_layout_of(original: Document, wrapped: Document, route: Route, format: Format) -> Document:
    """`wrapped`, with a note of how `original` differs from what `unwrap` would write."""
    usual = unwrap(_with_note(wrapped, route, format, ""), route, format)
    secrets = _secrets_in(_fields(original, route), format)
    splices = _layout_difference(usual.text, original.text, secrets)
    if not splices:
        raise unusual()
    moved = "".join(splice.text for splice in splices)
    # A comment may hold an old credential, and would drop out of sight.
    if re.search(r"(?<![:\w/])(?:#|/[/*])", moved):
        raise EntryProblem("it has a comment among its headers, which would be lost", "move the comment")
    # A copy of a secret would stay behind when the secret is changed or removed.
    if any(secret in moved for secret in secrets):
        raise EntryProblem(
            "its layout could be kept only by copying a secret", "put its URL or command first"
        )
    return _with_note(wrapped, route, format, _write_note(usual.text, _start_of_entry(usual, route), splices))


def _secrets_in(fields: Fields, format: Format) -> list[str]:
    """The values that may be secrets and are written out in an entry."""
    written = shapes.as_written(fields, format)
    values = [value for _, value in shapes.pairs_of(fields, format.env) if len(value) >= 8]
    if written:
        values += Secrets.of(written).certain
    values.append(remote_fields.oauth_of(fields, format).client_secret)
    return [value for value in values if value and not pattern_of(format.variables).search(value)]


def _meaning(document: Document, route: Route, format: Format) -> object:
    """The document, with every spelling of this entry made alike."""
    written = shapes.as_written(at(document.value, route), format)
    fields = _fields(document, route)
    if isinstance(written, Remote):
        fields = remote_fields.to_proxy(fields, written, format, ["facevalue"])
    elif written:
        # The command and its arguments become one list. The arguments' key is dropped below, as it is empty.
        fields = fields | {format.command: written.argv, format.args or "": {}}
    return with_value(document.value, route, {key: value for key, value in fields.items() if value != {}})


_WORD = re.compile(r"\w+|\s+|.")
_NOTE = re.compile(r"1:([0-9a-f]{8})((?::-?\d{1,8},\d{1,8},[\w.~%-]*){1,500})", re.ASCII)
_MAX_WORDS = 2000


def _shared_start(one: str, other: str) -> int:
    """How many characters the two begin with alike. They may be whole files, so it searches by halves."""

    def differ_by(index: int) -> bool:
        return one[: index + 1] != other[: index + 1]

    return bisect_left(range(min(len(one), len(other))), True, key=differ_by)


def _layout_difference(usual: str, original: str, secrets: Sequence[str] = ()) -> list[Splice] | None:
    """What turns `usual` into `original`, or `None` if they differ over too long a stretch.

    Where `secrets` come in the same order in both, the text around them is moved and they stay in place.
    """
    pattern = re.compile(f"({'|'.join(map(re.escape, secrets)) or '(?!)'})")
    # Every second piece is a secret.
    old, new = pattern.split(usual), pattern.split(original)
    if old[1::2] != new[1::2]:
        old, new = [usual], [original]
    splices = []
    for offset, one, other in zip(accumulate(map(len, old), initial=0), old, new, strict=False):
        found = _difference(one, other, offset)
        if found is None:
            return None
        splices += found
    return splices


def _difference(usual: str, original: str, offset: int) -> list[Splice] | None:
    head = _shared_start(usual, original)
    tail = _shared_start(usual[head:][::-1], original[head:][::-1])
    old, new = (_WORD.findall(text[head : len(text) - tail]) for text in (usual, original))
    if max(len(old), len(new)) > _MAX_WORDS:
        return None
    offsets = list(accumulate(map(len, old), initial=offset + head))
    steps = SequenceMatcher(a=old, b=new, autojunk=False).get_opcodes()
    return [
        Splice(offsets[start], offsets[end], "".join(new[new_start:new_end]))
        for kind, start, end, new_start, new_end in steps
        if kind != "equal"
    ]


def _checksum(text: str, origin: int, splices: list[Splice]) -> str:
    stretch = text[min(origin, splices[0].start) : max(origin, splices[-1].end)]
    return f"{zlib.crc32(stretch.encode()):08x}"


def _write_note(usual: str, origin: int, splices: list[Splice]) -> str:
    """The note for these splices of `usual`, in which the entry begins at `origin`."""
    parts = (f"{start - origin},{end - start},{quote(text, safe='')}" for start, end, text in splices)
    return ":".join(["1", _checksum(usual, origin, splices), *parts])


def _apply_note(note: str, usual: str, origin: int) -> str | None:
    """The original text, or `None` if the note is damaged or the entry was edited since."""
    match = _NOTE.fullmatch(note)
    if not match:
        return None
    checksum, parts = match.groups()
    splices = []
    for part in parts.removeprefix(":").split(":"):
        offset, length, text = part.split(",")
        start = origin + int(offset)
        splices.append(Splice(start, start + int(length), unquote(text)))
    if _checksum(usual, origin, splices) != checksum:
        return None
    return spliced(usual, splices)
