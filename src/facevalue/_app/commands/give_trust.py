"""Trust: offering it for a source, and `facevalue trust`.

To trust a source is to accept whatever it says from now on, so long as it hides nothing. So a trusted file
waits whenever it has an error, and when it gains a comment with a sentence in it.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from facevalue._app import migration
from facevalue._app.files.file_answers import FileAnswers, comments_in
from facevalue._app.files.read import read_found
from facevalue._app.questions.sources import Source, TrustOffer, repository_source, shown
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, counted, reveal
from facevalue._hosts.editing.namesakes import came_with_plugin
from facevalue._hosts.machine import Machine, names_in, short_path
from facevalue._hosts.reading.configs import applies_here, survey
from facevalue._hosts.reading.entry import Entry, gap_in
from facevalue._hosts.reading.instruction_files import Found, Places, is_skill
from facevalue._policy.organisation import Policy
from facevalue._store.answers import editing_answers, read_answers
from facevalue._store.approved_files import FileValue
from facevalue._store.files import as_on_disk
from facevalue._store.lock import read_policy
from facevalue._store.trust import (
    Trust,
    Unwrapped,
    Wrapped,
    editing_trust,
    lasting_path,
    load_trust,
    trust_file,
)

_UNLESS = Escaped("You are still asked about hidden text, and about new HTML comments.")


@dataclass
class Subjects:
    """What one answer trusts, or takes back."""

    paths: set[Path] = field(default_factory=set)
    # The key of each plugin or part of one, with where the plugin was installed from.
    plugins: dict[str, str] = field(default_factory=dict)
    own_places: set[Path] = field(default_factory=set)

    def update(self, other: "Subjects") -> None:
        self.paths |= other.paths
        self.plugins |= other.plugins
        self.own_places |= other.own_places

    def add_to(self, trust: Trust) -> None:
        for path in self.paths:
            trust.add_path(path)
        trust.plugins.update(self.plugins)
        trust.own_places.update(map(str, self.own_places))


# The offers in a review


def offer_for_files(source: Source, subjects: Subjects, forms: Sequence[FileValue]) -> TrustOffer:
    """The answer "trust" to the files of one source. `forms` are those that the person is being shown."""

    def give() -> None:
        _give(subjects, comments_in(forms))

    if source.kind == "plugin":
        words = Escaped(f"the plugin {source.name}")
        covers = Escaped("This covers its later updates from the same place.")
    elif source.kind == "repository":
        words, covers = _about_repository(source)
    elif source.kind == "pack":
        words = Escaped(f"these skills from {source.name}")
        covers = Escaped("This covers later changes to these skills, but not skills that are added.")
    elif source.kind == "skills":
        words = Escaped(f"{source.name} as a folder of your own skills")
        covers = Escaped(
            "This covers every skill that is written or copied there, now and later. So do not choose it if "
            "you copy other people's skills there. It does not cover those that Git clones or that "
            "`npx skills` installs."
        )
    elif source.kind == "own files":
        words = Escaped("your own files")
        folders = _listed_briefly(subjects.own_places)
        covers = Escaped(
            f"This covers the instruction files, commands, rules and agents in {folders}, now and later. "
            "That includes any that you copy there from other people. It does not cover skills, plugins, or "
            "what Git clones there."
        )
    else:
        words = _listed_briefly(subjects.paths)
        covers = Escaped("This covers later changes there, and nothing else in that folder.")
        if any(os.path.isdir(path) and not is_skill(path) for path in subjects.paths):
            covers = Escaped("This covers all that is there now or later, even a repository that you clone.")
    return TrustOffer(words, give, f"{covers} {_UNLESS}")


def _about_repository(source: Source) -> tuple[Escaped, Escaped]:
    covers = Escaped(
        "This covers all its branches and worktrees, including other people's that you check out."
    )
    return f"the repository {source.name}", covers


def _listed_briefly(paths: Collection[Path]) -> Escaped:
    names = Escaped(", ".join(shown(path) for path in sorted(paths)[:6]))
    if len(paths) > 6:
        return f"{names} and {len(paths) - 6:,} more"
    return names


def offer_for(subject: Path | Entry) -> TrustOffer:
    """The answer "trust" to the repository at a path, or to a server that is not wrapped."""
    if isinstance(subject, Entry):
        words = Escaped(f'the server "{brief(subject.name, 60)}", left unwrapped')
        covers = Escaped("Nothing then checks what it says.")
        return TrustOffer(words, partial(_trust_servers, unwrapped=[subject], wrapped=[]), covers)
    words, covers = _about_repository(repository_source(subject))
    return TrustOffer(words, partial(_give, Subjects({subject}), ()), f"{covers} {_UNLESS}")


def _give(subjects: Subjects, comments: Collection[str]) -> None:
    # Comments come first. If the trust then cannot be saved, the person is only asked again.
    if comments:
        with editing_answers() as answers:
            answers.accepted.update(comments)
    with editing_trust() as trust:
        subjects.add_to(trust)


# Servers, and configs that cannot be read


def excuse(config: Path) -> None:
    """Let prompts go on whenever this config cannot be read."""
    with editing_trust() as trust:
        trust.unread.add(os.path.abspath(config))


def is_excused(config: Path, trust: Trust) -> bool:
    return os.path.abspath(config) in trust.unread


def is_left_unwrapped(entry: Entry, trust: Trust) -> bool:
    """Whether the person chose to run this entry without the proxy."""
    return bool(trust.servers) and _as_unwrapped(entry) in trust.servers


def _as_unwrapped(entry: Entry) -> Unwrapped:
    config = os.path.normcase(lasting_path(entry.path))
    return Unwrapped(entry.name, entry.plugin_key or config, entry.project or "")


def _as_wrapped(entry: Entry) -> Wrapped | None:
    """None unless the entry is held to a lock."""
    if entry.wrapped and entry.wrapped.lock and not gap_in(entry):
        return Wrapped.of(entry.wrapped.lock, entry.lock_name)
    return None


def _servers_of_plugins(keys: Collection[str]) -> set[Wrapped]:
    """A plugin's servers are trusted with it, and stop being trusted with it."""
    if not keys:
        return set()
    entries = [entry for entry in survey(()).entries if entry.plugin_key in keys]
    return set(filter(None, map(_as_wrapped, entries)))


def stop_leaving_unwrapped(entries: Iterable[Entry]) -> None:
    with editing_trust() as trust:
        trust.servers.difference_update(map(_as_unwrapped, entries))


def _trust_servers(*, unwrapped: Iterable[Entry], wrapped: Iterable[Wrapped]) -> None:
    with editing_trust() as trust:
        trust.servers.update(map(_as_unwrapped, unwrapped))
        trust.wrapped.update(wrapped)


# The command


def trust(paths: Sequence[str], servers: Sequence[str], *, undo: bool) -> list[Escaped]:
    """`facevalue trust`. The result is what to tell the person."""
    migration.upgrade()
    if not (paths or servers):
        if undo:
            raise FacevalueError("Give a PATH or --server NAME to undo. `facevalue trust` lists them.")
        return _what_is_trusted()
    found = Places().found() if paths else []
    entries = {name: _entries_named(name) for name in servers}
    if undo:
        return _take_back(paths, found, entries)

    policy = read_policy()
    if policy.exclusive:
        raise FacevalueError(f"Only your organisation's approvals count here; {policy.advice}.")
    for name in servers:
        if not entries[name]:
            raise FacevalueError(
                f'No host here has a server "{brief(name, 60)}". `facevalue servers` lists them.'
            )
    lines = _trust_paths(paths, found) if paths else []
    for name in entries:
        lines += _trust_server(name, entries[name])
    return lines


def _entries_named(name: str) -> list[Entry]:
    machine = Machine.current()
    entries = survey(()).entries
    return [
        entry for entry in entries if name in (entry.name, entry.lock_name) and applies_here(entry, machine)
    ]


def _trust_server(name: str, entries: Sequence[Entry]) -> list[Escaped]:
    wrapped = list(filter(None, map(_as_wrapped, entries)))
    unwrapped = [entry for entry in entries if not _as_wrapped(entry)]
    _trust_servers(unwrapped=unwrapped, wrapped=wrapped)
    server = Escaped(f'The server "{brief(name, 60)}"')
    lines: list[Escaped] = []
    if wrapped:
        lines.append(
            f"{server} stays behind the proxy. Its new and changed items pass unless they hide text."
        )
    if unwrapped:
        lines.append(f"{server} may run unwrapped. Nothing then checks what it says.")
    return lines


def _trust_paths(words: Sequence[str], found: Sequence[Found]) -> list[Escaped]:
    from facevalue._rules.dialog import is_sentence

    subjects = Subjects()
    for word in words:
        subjects.update(_subjects_named(word, found))
    lines = [Escaped(f"Trusted {_in_words(path)}.") for path in sorted(subjects.paths)]
    lines += [f"Trusted the plugin {brief(key)}." for key in subjects.plugins]
    if any(map(_is_plain_folder, subjects.paths)):
        lines.append("That covers everything below the folder, even what you clone or install there later.")

    linked = _linked_into(subjects, found)
    if linked:
        lines.append(f"It also covers what the links in that folder lead to now: {_listed_briefly(linked)}.")
        subjects.paths |= linked

    known = read_answers().accepted
    comments: set[str] = set()
    with_sentences = []
    for path, form in _forms_covered_by(subjects):
        new = {key: words for key, words in comments_in([form]).items() if key not in known}
        comments.update(new)
        if new and is_sentence(new.values()) and path not in with_sentences:
            with_sentences.append(path)
    _give(subjects, comments)
    _trust_servers(unwrapped=[], wrapped=_servers_of_plugins(subjects.plugins))
    # The rules check each trusted text once. Let that be now, and not while a prompt waits.
    FileAnswers(Trust.read(), Policy()).about(found)

    if with_sentences:
        lines.append(
            f"That includes the HTML comments in {counted(len(with_sentences), 'file')}. "
            "To read them, run `facevalue review --instructions` with:"
        )
        lines += [f"  {brief(short_path(path))}" for path in with_sentences[:10]]
    lines.append("Each change is still checked, and hidden text still waits for you.")
    return lines


def _is_plain_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.lexists(path / ".git") and not is_skill(path)


def _linked_into(subjects: Subjects, found: Sequence[Found]) -> set[Path]:
    """Where the links in these folders lead today. An installer may fill a folder of skills with links."""
    trusted = Trust()
    subjects.add_to(trusted)
    targets = {lasting_path(each.path) for each in found}
    linked = set()
    for folder in filter(_is_plain_folder, subjects.paths):
        # To search all of a folder of projects for links would take minutes.
        for name in names_in(folder):
            target = lasting_path(folder / name)
            if target in targets and not trusted.covers(target):
                linked.add(target)
    return linked


def _in_words(path: Path) -> Escaped:
    if not os.path.isdir(path):
        return f"the file {shown(path)}"
    if os.path.lexists(path / ".git"):
        return f"the repository {shown(path)}"
    if is_skill(path):
        return f"the skill {shown(path)}"
    return f"the folder {shown(path)}"


def _forms_covered_by(subjects: Subjects) -> Iterator[tuple[Path, FileValue]]:
    """What hosts load of these subjects, here or when they start in one."""
    given, machine = Trust(), Machine.current()
    subjects.add_to(given)
    named = [Found(path) for path in subjects.paths if os.path.isfile(path) or is_skill(path)]
    projects = [path for path in subjects.paths if os.path.isdir(path) and not is_skill(path)]
    for folder in dict.fromkeys([machine.cwd, *projects]):
        places = Places(replace(machine, cwd=folder))
        is_trusted = FileAnswers(given, Policy(), places).is_trusted
        found = [each for each in places.found() if is_trusted(each.path, os.path.realpath(each.path), each)]
        if folder == machine.cwd:
            found += named
        for content, origin, _ in read_found(found, places):
            if is_trusted(content.path, os.path.realpath(content.path), origin):
                for path, value in content.files.items():
                    yield path, {"path": path.name, **value}


def _subjects_named(word: str, found: Sequence[Found], *, must_exist: bool = True) -> Subjects:
    """A path in a plugin stands for that part of it through its updates. So does a plugin's name."""
    if not word:  # An unset variable in a script must not trust the working folder.
        raise FacevalueError("A PATH is empty. For the working folder, write a dot.")
    path = Path(os.path.abspath(os.path.expanduser(word)))
    plugins = {each.plugin.key: each.plugin for each in found if each.plugin and each.plugin.is_copy}
    if os.path.lexists(path):
        path = as_on_disk(path)
    else:
        keys = _plugins_named(word, plugins)
        if keys:
            return Subjects(plugins={key: plugins[key].source for key in keys})
        if must_exist:
            raise FacevalueError(f'"{brief(word)}" is no file, folder or plugin here. Check the path.')

    # A skill is one thing, whichever of its files is named.
    if path.name == "SKILL.md":
        path = path.parent
    for each in found:
        if path.is_relative_to(each.path):
            path = each.path
            break
    parts = {
        Path(key, path.relative_to(plugin.root)).as_posix(): plugin.source
        for key, plugin in plugins.items()
        if path.is_relative_to(plugin.root)
    }
    if parts:
        return Subjects(plugins=parts)
    return Subjects({lasting_path(path)})


def _plugins_named(word: str, keys: Iterable[str]) -> list[str]:
    """A key is HOST:NAME@MARKETPLACE, and a person may leave out the host and the marketplace."""
    named = {}
    for key in keys:
        full_name = key.partition(":")[2]
        if word in (key, full_name, full_name.partition("@")[0]):
            named[key] = full_name
    if len(set(named.values())) > 1:
        raise FacevalueError(f"Several plugins have that name. Give one of: {brief(', '.join(named), 400)}.")
    return list(named)


def _take_back(
    words: Sequence[str], found: Sequence[Found], entries: dict[str, list[Entry]]
) -> list[Escaped]:
    """All of it is taken back, or nothing. What is gone from the disk can be named as the list shows it."""
    lines: list[Escaped] = []
    with editing_trust() as trust:
        for word in dict.fromkeys(words):
            lines += _take_back_path(trust, word, found)
        for name in entries:
            lines.append(_take_back_server(trust, name, entries[name]))
    for word in words:
        if trust.covers(Path(os.path.abspath(os.path.expanduser(word)))):
            lines.append(f'"{brief(word)}" is still in a folder that you trust.')
    return lines


def _take_back_path(trust: Trust, word: str, found: Sequence[Found]) -> list[Escaped]:
    subjects = _subjects_named(word, found, must_exist=False)
    as_written = os.path.abspath(os.path.expanduser(word))
    keys = trust.plugins.keys() & {word, *subjects.plugins}
    paths = trust.paths.keys() & {as_written, *map(str, subjects.paths)}
    unread = trust.unread & {as_written}
    own_places = trust.own_places & {as_written, os.path.realpath(as_written)}
    if not (keys or paths or unread or own_places):
        raise FacevalueError(
            f'"{brief(word)}" is not trusted by itself, though a folder above it may be. '
            "`facevalue trust` lists what is. Nothing was changed."
        )
    for key in keys:
        del trust.plugins[key]
    trust.wrapped -= _servers_of_plugins(keys)
    # A plugin's update unwraps its servers, so they are also looked for by the names that they had.
    trust.wrapped -= {server for server in trust.wrapped for key in keys if came_with_plugin(server, key)}
    for path in paths:
        del trust.paths[path]
    trust.unread -= unread
    trust.own_places -= own_places
    taken_back = paths | unread | own_places
    lines = [Escaped(f"You no longer trust {_in_words(Path(path))}.") for path in taken_back]
    return [*lines, *(Escaped(f"You no longer trust the plugin {brief(key)}.") for key in keys)]


def _take_back_server(trust: Trust, name: str, entries: Sequence[Entry]) -> Escaped:
    """The entries of that name here, or if none of those is trusted, every server of that name."""
    unwrapped = trust.servers.intersection(map(_as_unwrapped, entries))
    wrapped = trust.wrapped.intersection(map(_as_wrapped, entries))
    if not (unwrapped or wrapped):
        unwrapped = {server for server in trust.servers if server.name == name}
        wrapped = {server for server in trust.wrapped if server.name == name}
    if not (unwrapped or wrapped):
        raise FacevalueError(f'The server "{brief(name, 60)}" is not trusted. Nothing was changed.')
    trust.servers -= unwrapped
    trust.wrapped -= wrapped
    if unwrapped:
        return f'The server "{brief(name, 60)}" waits again until it is wrapped.'
    return f'What you have not approved of the server "{brief(name, 60)}" waits again.'


def _what_is_trusted() -> list[Escaped]:
    try:
        trust = load_trust()
    except FacevalueError:
        raise FacevalueError(
            f"{reveal(str(trust_file()))} cannot be read, so nothing counts as trusted. "
            "Trust something again, and it is moved aside."
        ) from None
    lines: list[Escaped] = []
    for path, repository in sorted(trust.paths.items()):
        if not os.path.lexists(path):
            lines.append(f"{reveal(path)}  (nothing is there now)")
        elif repository and not repository.is_still_there():
            lines.append(f"{reveal(path)}  (another repository is there now, and is not trusted)")
        else:
            lines.append(reveal(path))
    lines += [f"{reveal(path)}  (as a place for your own files)" for path in sorted(trust.own_places)]
    lines += [f"{reveal(key)}  (plugin)" for key in sorted(trust.plugins)]
    for lock, name in sorted(trust.wrapped):
        lines.append(f"--server {reveal(name)}  (behind the proxy, with {reveal(lock)})")
    for name, source, project in sorted(trust.servers):
        lines.append(f"--server {reveal(name)}  (left unwrapped in {reveal(project or source)})")
    lines += [f"{reveal(path)}  (when it cannot be read)" for path in sorted(trust.unread)]
    return lines or [Escaped("You trust nothing. `facevalue trust PATH` adds a file, folder or plugin.")]
