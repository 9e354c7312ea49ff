"""Putting the proxy in front of one entry, and taking it out.

No edit is trusted. The new text is parsed, it must differ in the intended fields alone, and a wrap is
given up unless unwrapping it yields the very text that it began with.
"""

import contextlib
import re
from collections.abc import Sequence
from typing import cast

from facevalue._base.errors import Unreadable
from facevalue._configs import layout_note, proxy_line, remote_fields, shapes
from facevalue._configs.entry import EntryProblem
from facevalue._configs.hosts import Host
from facevalue._configs.proxy_line import ProxyLine
from facevalue._configs.shapes import Fields
from facevalue._configs.syntax.document import Document, Route, at
from facevalue._configs.syntax.editing import Editor, Source, unusual
from facevalue._configs.variables import pattern_of
from facevalue._protocol.endpoint import Endpoint, Local, Remote


def wrap(document: Document, route: Route, host: Host, written: Endpoint, words: Sequence[str]) -> Document:
    """`words` is the proxy's command line, without the server. Raises `EntryProblem`."""
    if any(pattern_of(host.variables).search(word) for word in words):
        raise EntryProblem("its host would take its name, or a path, for a variable; rename that")
    try:
        if isinstance(written, Remote):
            wrapped = _wrap_remote(document, route, host, written, words)
        elif line := proxy_line.parse(written.argv):
            count, others = line.through_policy()
            return _replace_words(document, route, host, line.argv, count, [*words, *others])
        elif re.match(r"[^\s/\\]+\s", written.argv[0]):
            raise EntryProblem(
                "its command holds arguments, which the proxy would not split; list them apart"
            )
        else:
            wrapped = _replace_words(document, route, host, written.argv, 0, [*words, "--"])
    except Unreadable:
        raise unusual() from None
    if unwrap(wrapped, route, host).text != document.text:
        raise unusual()
    return wrapped


def unwrap(document: Document, route: Route, host: Host) -> Document:
    """The document with no proxy in front of this entry. Raises `EntryProblem`."""
    line = _proxy_of(document, route, host)
    if line is None:
        return document
    try:
        if line.get("--url"):
            return _unwrap_remote(document, route, host, line)
        return _replace_words(document, route, host, line.argv, line.command, [])
    except Unreadable:
        raise unusual() from None


def _proxy_of(document: Document, route: Route, host: Host) -> ProxyLine | None:
    try:
        written = shapes.as_written(at(document.value, route), host)
    except EntryProblem:
        return None
    return proxy_line.parse(written.argv) if isinstance(written, Local) else None


def _fields(document: Document, route: Route) -> Fields:
    return cast(Fields, at(document.value, route))


def _with(value: object, route: Route, new: object) -> object:
    if not route:
        return new
    copy = cast(dict[str | int, object], value).copy()
    copy[route[0]] = _with(copy[route[0]], route[1:], new)
    return copy


def _checked(editor: Editor, before: Document, route: Route, fields: Fields) -> Document:
    if editor.document.value != _with(before.value, route, fields):
        raise unusual()
    return editor.document


def _replace_words(
    document: Document, route: Route, host: Host, argv: Sequence[str], count: int, words: list[str]
) -> Document:
    """Put `words` in place of the first `count` words of the entry's command line."""
    if list(argv[:count]) == words:
        return document
    editor, key = Editor(document), host.command
    if isinstance(at(document.value, (*route, key)), dict):
        route, key = (*route, key), "path"
    fields, command = _fields(document, route), (*route, key)
    if host.args is None:
        editor.replace_first(command, count, words)
        return _checked(editor, document, route, fields | {key: [*words, *fields[key][count:]]})

    args = (*route, host.args)
    old = [fields[key], *(fields.get(host.args) or ())]
    program, *rest = words + old[count:]
    new = fields | {key: program, host.args: rest}
    if not words:
        editor.replace(command, editor.source((*args, count - 1)))
        # Padding tells a list that `wrap` added from one that it found empty.
        if not rest and editor.is_padded(args):
            editor.remove(args)
            del new[host.args]
        else:
            editor.replace_first(args, count, [])
        return _checked(editor, document, route, new)

    items = words[1:] if count else [*words[1:], editor.source(command)]
    editor.replace(command, program)
    if host.args in fields:
        editor.replace_first(args, max(count - 1, 0), items)
    else:
        editor.add_after(command, host.args, editor.padded(items))
    return _checked(editor, document, route, new)


def _rewrite(document: Document, route: Route, pivot: str, new: Fields) -> Document:
    """Give an entry the fields `new`. Those that it lacks take the place of the field `pivot`."""
    editor, old = Editor(document), _fields(document, route)
    editor.replace_member((*route, pivot), {key: value for key, value in new.items() if key not in old})
    _update(
        editor, route, {key: old[key] for key in old if key != pivot}, {k: new[k] for k in new if k in old}
    )
    return _checked(editor, document, route, new)


def _update(editor: Editor, route: Route, old: Fields, new: Fields) -> None:
    for key in old.keys() & new.keys():
        if old[key] and new[key] and isinstance(old[key], dict) and isinstance(new[key], dict):
            _update(editor, (*route, key), old[key], new[key])
        elif old[key] != new[key]:
            # Only a type changes in place, and in YAML one that had no quotes gets none.
            word = isinstance(new[key], str) and editor.source((*route, key)).text[:1].isalpha()
            editor.replace((*route, key), Source(new[key]) if word else new[key])
    for key in [key for key in new if key not in old]:
        editor.add_after((*route, list(old)[-1]), key, new[key])
    for key in [key for key in old if key not in new]:
        editor.remove((*route, key))


def _origin(document: Document, route: Route) -> int:
    span = document.span(route)
    return span.key_start if span else 0


def _wrap_remote(
    document: Document, route: Route, host: Host, remote: Remote, words: Sequence[str]
) -> Document:
    fields = _fields(document, route)
    url = shapes.url_key(fields, host) or ""
    new = remote_fields.to_proxy(fields, remote, host, words)
    wrapped = _rewrite(document, route, url, new)
    if unwrap(wrapped, route, host).text == document.text:
        return wrapped

    def with_note(note: str) -> Document:
        return _rewrite(
            document, route, url, remote_fields.with_variables(new, host, {layout_note.VARIABLE: note})
        )

    usual = unwrap(with_note(""), route, host)
    splices = layout_note.difference(usual.text, document.text)
    if not splices:
        raise unusual()
    moved = "".join(splice.text for splice in splices)
    # A comment may hold an old credential, and would drop out of sight.
    if re.search(r"(?<![:\w/])(?:#|/[/*])", moved):
        raise EntryProblem("it has a comment among its headers, which would be lost; move the comment")
    if any(len(value) >= 8 and value in moved for _, value in shapes.pairs_of(fields, host.env)):
        raise unusual()
    return with_note(layout_note.write(usual.text, _origin(usual, route), splices))


def _meaning(document: Document, route: Route, host: Host) -> object:
    """The document, with every spelling of this remote entry made alike."""
    fields = at(document.value, route)
    remote = shapes.as_written(fields, host)
    if not isinstance(remote, Remote):
        return None
    proxied = remote_fields.to_proxy(cast(Fields, fields), remote, host, ["facevalue"])
    return _with(document.value, route, {key: value for key, value in proxied.items() if value != {}})


def _unwrap_remote(document: Document, route: Route, host: Host, line: ProxyLine) -> Document:
    fields = _fields(document, route)
    new = remote_fields.from_proxy(fields, line, host, layout_note.VARIABLE)
    usual = _rewrite(document, route, host.command, new)
    note = dict(shapes.pairs_of(fields, host.env)).get(layout_note.VARIABLE, "")
    if text := layout_note.apply(note, usual.text, _origin(usual, route)):
        with contextlib.suppress(EntryProblem, Unreadable):
            original = type(document)(text)
            # A note is part of the file, so anyone may have written it. It may change spelling and no more.
            if _meaning(original, route, host) == _meaning(usual, route, host):
                return original
    return usual
