"""Trust: which instruction files have an answer, and the command that gives or takes back that answer.

To trust a source is to accept whatever it says from now on, so long as it hides nothing. So a trusted file
waits whenever it has an error, and when its undrawn markup gains a sentence.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from facevalue._app.instructions import (
    has_an_error,
    personal_name,
    private_among,
    read_sources,
    regrouped,
    snapshot_of,
    split_by_lock,
)
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, counted, reveal
from facevalue._hosts.known.catalog import started_by_agent
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine, short_path
from facevalue._hosts.reading.configs import applies_here, survey
from facevalue._hosts.reading.entry import Entry
from facevalue._hosts.reading.instruction_files import Places, is_skill
from facevalue._policy.approval import Approval
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.kinds import Item
from facevalue._sources.disk import Source
from facevalue._store.cache import Facts, digest
from facevalue._store.files import as_on_disk
from facevalue._store.git import main_checkout
from facevalue._store.lock import read_policy
from facevalue._store.trust import Trust, Unwrapped, editing_trust, is_damaged, trust_file


class TrustOffer(NamedTuple):
    """What the answer "trust" would cover. Questions with the same `words` are all settled by one answer."""

    words: Escaped  # Such as "the repository ~/notes".
    give: Callable[[], object]


class Loaded(NamedTuple):
    """A skill or file that a host loads. It is plain data, so that the hook can keep it."""

    path: str
    # False for a host's built-in skills and its model's memory, which are only checked.
    is_pinned: bool = True
    # The folder of the plugin that it comes with, and that plugin's key if updates replace the folder.
    plugin_root: str = ""
    plugin: str = ""

    @property
    def is_own(self) -> bool:
        return self.is_pinned and not self.plugin_root


class PluginKey(NamedTuple):
    key: str


@dataclass(frozen=True, eq=False)
class File:
    """A skill or an instruction file, with the person's answer to its present content."""

    name: str  # Not escaped.
    state: Literal["approved", "trusted", "waiting"]
    read: Callable[[], Snapshot]
    # Whether it waits because it hides text, or could not be checked.
    conceals: bool = False
    # What the answer "trust" would cover. None if that would not settle it.
    to_trust: Path | PluginKey | None = None
    # Whether it is the person's or the project's, as against a plugin's or a host's.
    own: bool = True
    # If it waits, a digest of all that could be read of it.
    fingerprint: str = ""

    @cached_property
    def snapshot(self) -> Snapshot:
        """Its secrets are masked."""
        return self.read()


# Which files have an answer


def loaded_by(host: Host | None, places: Places | None = None) -> list[Loaded]:
    """What this host loads here, or with `None`, any host."""
    loaded = []
    for found in (places or Places()).found(host):
        plugin = found.plugin
        source = (str(plugin.root), plugin.key if plugin.is_copy else "") if plugin else ("", "")
        loaded.append(Loaded(str(found.path), found.kind == "own", *source))
    return loaded


def files_here(
    approvals: Mapping[str, Approval],
    trust: Trust,
    host: Host | None = None,
    loaded: Iterable[Loaded] | None = None,
) -> list[File]:
    """Each thing that the host loads here, and each file that those import."""
    places, approvals = Places(), regrouped(approvals)
    as_personal: Callable[[Path], str] = partial(personal_name, places=places)
    files, waiting, facts = [], [], Facts("files")
    for source, origin in _read(loaded_by(host, places) if loaded is None else loaded, places):
        # Git is slow to ask which lock a file belongs in, so an approval under either name counts.
        namings = {source.name(name_of): name_of for name_of in (as_personal, places.name_of)}
        held = {name_of: approvals[name] for name, name_of in namings.items() if name in approvals}
        # A file that has left a skill gives a model nothing, so only those that are there are compared.
        new = {
            path: Item("file", places.name_of(path), {"path": places.name_of(path), **value})
            for path, value in source.files.items()
            if not any(_has(approval, name_of(path), value) for name_of, approval in held.items())
        }
        name_of = list(held)[-1] if held else places.name_of
        read = partial(snapshot_of, source, source.files, name_of)
        file = File(source.name(name_of), "waiting", read, own=origin.is_own)
        items = list(new.values())
        # The rules take seconds over a large pack of skills, so each content is checked once.
        content = [item.value for item in items]
        has_error, passages = facts.about(content, partial(_check, items)) if items else (False, [])
        if source.problem or has_error:
            file = replace(file, conceals=True)
        elif held and not new:
            file = replace(file, state="approved")
        elif origin.is_pinned and not _covers(trust, source.path, origin):
            file = replace(file, to_trust=_to_trust(source.path, origin, places))
        elif origin.is_pinned and set(passages) - trust.passages and _gained_a_sentence(items, held, trust):
            file = replace(file, conceals=True)
        else:
            file = replace(file, state="trusted")
        if file.state == "waiting":
            fingerprint = digest([str(source.path), source.problem, content])
            waiting.append((replace(file, fingerprint=fingerprint), source, new.keys()))
        else:
            files.append(file)
    private = private_among([source for _, source, _ in waiting], places)
    for file, source, unapproved in waiting:
        for paths, name_of in split_by_lock(source, private, places):
            name, read = source.name(name_of), partial(snapshot_of, source, paths, name_of)
            is_settled = paths and not source.problem and unapproved.isdisjoint(paths)
            files.append(File(name, "approved", read) if is_settled else replace(file, name=name, read=read))
    return files


def _read(loaded: Iterable[Loaded], places: Places) -> Iterator[tuple[Source, Loaded]]:
    """Each source, with what it was loaded as or imported by."""
    origins = {Path(each.path): each for each in loaded}
    return ((source, origins[path]) for source, path in read_sources(origins, places))


def _check(items: Sequence[Item]) -> tuple[bool, list[str]]:
    """Whether these files have an error, and the digests of their undrawn passages."""
    return has_an_error(items), [key for item in items for key, _ in _passages(item.value)]


def _has(approval: Approval, name: str, content: Mapping[str, Any]) -> bool:
    """Masking is slow and changes few files, so the form is first compared as it is."""
    if ("file", name) not in approval.forms:
        return False
    if approval.covers(Item("file", name, form := {"path": name, **content})):
        return True
    from facevalue._secrets.secrets import masked_file

    return approval.covers(Item("file", name, masked_file(form)))


def _covers(trust: Trust, path: Path, origin: Loaded) -> bool:
    """A plugin is a source of its own, even though it is installed in a folder of the person's."""
    if _is_in_plugin(path, origin):
        return trust.covers_plugin(origin.plugin, path.relative_to(origin.plugin_root))
    return trust.covers(path) or trust.covers(Path(os.path.realpath(path)))


def _is_in_plugin(path: Path, origin: Loaded) -> bool:
    return bool(origin.plugin) and path.is_relative_to(origin.plugin_root)


def _to_trust(path: Path, origin: Loaded, places: Places) -> Path | PluginKey:
    """Never the folder of a user's skills, in which installers put strangers' too."""
    if _is_in_plugin(path, origin):
        return PluginKey(origin.plugin)
    is_repositorys = places.is_in_project(path) and os.path.lexists(places.root / ".git")
    # A home may be a repository of dotfiles, and to trust that would cover every download.
    if is_repositorys and not places.path_of("~/").is_relative_to(places.root):
        return places.root
    return (
        Path(origin.plugin_root) if origin.plugin_root and path.is_relative_to(origin.plugin_root) else path
    )


def _gained_a_sentence(items: Iterable[Item], held: Mapping[Any, Approval], trust: Trust) -> bool:
    from facevalue._rules.dialog import is_sentence

    new = {key: text for item in items for key, text in _passages(item.value) if key not in trust.passages}
    approved = (form for approval in held.values() for forms in approval.forms.values() for form in forms)
    for form in approved if new else ():
        for key, _ in _passages(form):
            new.pop(key, None)
    return bool(new) and is_sentence(new.values())


def _passages(form: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The digest and the words of each passage of a file that is not drawn."""
    from facevalue._rules.dialog import hidden_passages

    for text in hidden_passages(form["path"], form["text"]) if isinstance(form.get("text"), str) else ():
        yield hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:32], text


# Giving trust


def offer_for(subject: File | Path | Entry) -> TrustOffer | None:
    """The answer "trust" to a file, to a repository, or to a server that is not wrapped."""
    if isinstance(subject, Entry):
        words = Escaped(f'the server "{brief(subject.name, 60)}", left unwrapped')
        return TrustOffer(words, partial(_give, [], [_as_unwrapped(subject)]))
    source = subject.to_trust if isinstance(subject, File) else subject
    if source is None:
        return None
    source = main_checkout(source) if isinstance(source, Path) else source
    return TrustOffer(_in_words(source), partial(_give, [source]))


def excuse(subject: File | Path) -> None:
    """Let prompts go on beside a config that cannot be read, or a file that cannot be approved as it is."""
    with editing_trust() as trust:
        trust.excused.add(_excuse_for(subject))


def is_excused(subject: File | Path, trust: Trust) -> bool:
    return _excuse_for(subject) in trust.excused


def _excuse_for(subject: File | Path) -> str:
    return subject.fingerprint if isinstance(subject, File) else os.path.abspath(subject)


def is_left_unwrapped(entry: Entry, trust: Trust) -> bool:
    """Whether the person chose to run this entry without the proxy."""
    return bool(trust.servers) and _as_unwrapped(entry) in trust.servers


def _as_unwrapped(entry: Entry) -> Unwrapped:
    config = os.path.normcase(main_checkout(Path(os.path.realpath(entry.path))))
    return Unwrapped(entry.name, entry.plugin_key or config, entry.project or "")


def _in_words(source: Path | PluginKey) -> Escaped:
    if isinstance(source, PluginKey):
        return f"the plugin {brief(source.key)}"
    kind = Escaped(
        "repository" if os.path.lexists(source / ".git") else "skill" if is_skill(source) else "folder"
    )
    home = Machine.current().home
    shown = Path("~", source.relative_to(home)) if source.is_relative_to(home) else source
    return f"the {kind if os.path.isdir(source) else 'file'} {reveal(str(shown))}"


def _give(sources: Sequence[Path | PluginKey], servers: Iterable[Unwrapped] = ()) -> list[str]:
    """Trust these. The result names the files whose undrawn sentences are thereby accepted."""
    from facevalue._rules.dialog import is_sentence

    given = Trust(
        {str(source) for source in sources if isinstance(source, Path)},
        {source.key for source in sources if isinstance(source, PluginKey)},
    )
    known, with_sentences = Trust.read().passages, []
    for path, form in _forms_covered_by(given):
        passages = {key: text for key, text in _passages(form) if key not in known}
        given.passages.update(passages)
        with_sentences += [short_path(path)] if passages and is_sentence(passages.values()) else []
    with editing_trust() as trust:
        trust.paths |= given.paths
        trust.plugins |= given.plugins
        trust.passages |= given.passages
        trust.servers.update(servers)
    return list(dict.fromkeys(with_sentences))


def _forms_covered_by(trust: Trust) -> Iterator[tuple[Path, dict[str, Any]]]:
    """What hosts load of these sources, here or when they start in one."""
    machine = Machine.current()
    folders = [machine.cwd, *filter(os.path.isdir, map(Path, trust.paths))]
    for folder in dict.fromkeys(folders) if trust.paths or trust.plugins else ():
        places = Places(replace(machine, cwd=folder))
        loaded = [each for each in loaded_by(None, places) if _covers(trust, Path(each.path), each)]
        named = (path for path in trust.paths if os.path.isfile(path) or is_skill(Path(path)))
        loaded += map(Loaded, named if folder == machine.cwd else ())
        for source, origin in _read(loaded, places):
            if _covers(trust, source.path, origin):
                yield from ((path, {"path": path.name, **value}) for path, value in source.files.items())


def refuse_under_an_agent(what: Escaped) -> None:
    """This stops a helpful agent from answering for its user. It does not stop a hostile one."""
    if host := started_by_agent(os.environ):
        raise FacevalueError(
            f"{what} records a person's own answer, and this shell was started by {reveal(host)}. "
            "Run it in a terminal of your own."
        )


# The command


def trust(paths: Sequence[str], servers: Sequence[str], *, undo: bool) -> list[Escaped]:
    """`facevalue trust`. The result is what to tell the person."""
    if not (paths or servers):
        if undo:
            raise FacevalueError("Give a PATH or --server NAME to undo. `facevalue trust` lists them.")
        return _listed()
    refuse_under_an_agent("`facevalue trust`")
    loaded = loaded_by(None) if paths else []
    configured = survey(()).entries if servers else []
    entries = [
        entry for entry in configured if entry.name in servers and applies_here(entry, Machine.current())
    ]
    if undo:
        return _take_back(paths, loaded, servers, entries)
    if (policy := read_policy()).exclusive:
        raise FacevalueError(f"Only your organisation's approvals count here; {policy.advice}.")
    for name in set(servers).difference(entry.name for entry in entries):
        raise FacevalueError(
            f'No host here has a server "{brief(name, 60)}". `facevalue servers` lists them.'
        )
    sources = [source for path in paths for source in _sources_named(path, loaded)]
    with_sentences = _give(sources, map(_as_unwrapped, entries))
    lines = [Escaped(f"Trusted {_in_words(source)}.") for source in sources]
    for name in dict.fromkeys(servers):
        lines.append(f'The server "{brief(name, 60)}" may run unwrapped. Nothing then checks what it says.')
        if any(entry.wrapped for entry in entries if entry.name == name):
            lines.append("It is wrapped now, and stays so until you run `facevalue unwrap` for it.")
    if with_sentences:
        lines.append(
            f"That includes sentences that are not drawn, in {counted(len(with_sentences), 'file')}. "
            "To read them, run `facevalue review --instructions` with:"
        )
        lines += [f"  {brief(name)}" for name in with_sentences[:10]]
    if sources:
        lines.append("Each change is still checked, and hidden text still waits for you.")
    return lines


def _sources_named(word: str, loaded: Sequence[Loaded], *, must_exist: bool = True) -> list[Path | PluginKey]:
    """A path in a plugin stands for that part of it through its updates. So does a plugin's name."""
    if not word:  # An unset variable in a script must not trust the working folder.
        raise FacevalueError("A PATH is empty. For the working folder, write a dot.")
    path = Path(os.path.abspath(os.path.expanduser(word)))
    plugins = {each.plugin: each.plugin_root for each in loaded if each.plugin}
    if not os.path.lexists(path):
        named = [
            key for key in plugins if word in (key, name := key.partition(":")[2], name.partition("@")[0])
        ]
        if len({key.partition(":")[2] for key in named}) > 1:
            raise FacevalueError(
                f"Several plugins have that name. Give one of: {brief(', '.join(named), 400)}."
            )
        if named:
            return list(map(PluginKey, named))
        if must_exist:
            raise FacevalueError(f'"{brief(word)}" is no file, folder or plugin here. Check the path.')
    else:
        path = as_on_disk(path)
    # A skill is one thing, whichever of its files is named.
    path = path.parent if path.name == "SKILL.md" else path
    path = next((Path(each.path) for each in loaded if path.is_relative_to(each.path)), path)
    parts = [Path(key, path.relative_to(root)) for key, root in plugins.items() if path.is_relative_to(root)]
    return [PluginKey(part.as_posix()) for part in parts] or [main_checkout(path)]


def _take_back(
    paths: Sequence[str], loaded: Sequence[Loaded], servers: Sequence[str], entries: Sequence[Entry]
) -> list[Escaped]:
    """All of it is taken back, or nothing. What is gone from the disk can be named as the list shows it."""
    lines: list[Escaped] = []
    with editing_trust() as trust:
        for word in dict.fromkeys(paths):
            sources = _sources_named(word, loaded, must_exist=False)
            keys = trust.plugins & {word, *(each.key for each in sources if isinstance(each, PluginKey))}
            real = {os.path.realpath(each) for each in sources if isinstance(each, Path)}
            held = {path for path in trust.paths if os.path.realpath(path) in real}
            excused = trust.excused & {os.path.abspath(os.path.expanduser(word))}
            if not (keys or held or excused):
                raise FacevalueError(
                    f'"{brief(word)}" is not trusted by itself, though a folder above it may be. '
                    "`facevalue trust` lists what is. Nothing was changed."
                )
            trust.plugins -= keys
            trust.paths -= held
            trust.excused -= excused
            gone: list[Path | PluginKey] = [*map(Path, held | excused), *map(PluginKey, keys)]
            lines += [f"You no longer trust {_in_words(each)}." for each in gone]
        for name in dict.fromkeys(servers):
            namesakes = {server for server in trust.servers if server.name == name}
            if not namesakes:
                raise FacevalueError(f'"{brief(name, 60)}" was not left unwrapped. Nothing was changed.')
            trust.servers -= namesakes.intersection(map(_as_unwrapped, entries)) or namesakes
            lines.append(f'The server "{brief(name, 60)}" waits again until it is wrapped.')
        left = Trust(trust.paths)
    for word in paths:
        if left.covers(Path(os.path.abspath(os.path.expanduser(word)))):
            lines.append(f'"{brief(word)}" is still in a folder that you trust.')
    return lines


def _listed() -> list[Escaped]:
    if is_damaged():
        raise FacevalueError(
            f"{reveal(str(trust_file()))} cannot be read, so nothing counts as trusted. "
            "Trust something again, and it is moved aside."
        )
    trust = Trust.read()
    lines = [Escaped(reveal(path) + "  (gone)" * (not os.path.lexists(path))) for path in sorted(trust.paths)]
    lines += [f"{reveal(key)}  (plugin)" for key in sorted(trust.plugins)]
    for name, source, project in sorted(trust.servers):
        lines.append(f"--server {reveal(name)}  (left unwrapped in {reveal(project or source)})")
    lines += [
        f"{reveal(path)}  (when it cannot be read)" for path in sorted(filter(os.path.isabs, trust.excused))
    ]
    return lines or [Escaped("You trust nothing. `facevalue trust PATH` adds a file, folder or plugin.")]
