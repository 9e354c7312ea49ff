"""The questions about files: which source each comes from, and what trusting that source would cover."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from facevalue._app import migration
from facevalue._app.commands.give_trust import Subjects, offer_for_files
from facevalue._app.files.file_answers import Answer, File, FileAnswers, plugin_of_file
from facevalue._app.files.snapshots import is_private_name
from facevalue._app.questions.question import Question
from facevalue._app.questions.sources import Source, plugin_source, repository_source, shown
from facevalue._base.reveal import BLANK, brief
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.instruction_files import Found, Places, is_skill
from facevalue._policy.approval import Approval
from facevalue._policy.review import Review
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._store import git
from facevalue._store.lock import read_policy
from facevalue._store.trust import Trust, lasting_path

# The folders in a host's home that people fill by hand. Installers fill "skills" with strangers' text.
_OWN_COLLECTIONS = frozenset(
    [
        "agent",
        "agents",
        "command",
        "commands",
        "instructions",
        "output-styles",
        "prompts",
        "rules",
        "steering",
    ]
)


def about_waiting(files: Sequence[File], answers: FileAnswers) -> dict[Question, File]:
    """A question for each of these. Those of one source share one offer of trust."""
    by_source: dict[Source, list[tuple[File, Subjects]]] = defaultdict(list)
    for file in files:
        source, subjects = _source_of(file.path, file.origin, file.places)
        by_source[source].append((file, subjects))

    questions = {}
    for source, group in by_source.items():
        # Trust would not settle the others: they hide text, cannot be checked, or are trusted already.
        trustable = {file: each for file, each in group if file.answer is Answer.UNAPPROVED}
        subjects = Subjects()
        for each in trustable.values():
            subjects.update(each)
        being_shown = [item.value for file in trustable for item in file.snapshot.items]
        offer = offer_for_files(source, subjects, being_shown) if trustable else None
        for file, _ in group:
            forms = [item.value for item in file.snapshot.items]
            question = Question(
                _review_of(file, answers),
                lock=None,
                source=source,
                trust=offer if file in trustable else None,
                new_comments=answers.new_comments(forms) if file.answer is Answer.COMMENT else (),
            )
            questions[question] = file
    return questions


def _review_of(file: File, answers: FileAnswers) -> Review:
    if file.answer is not Answer.COMMENT:
        return Review(file.snapshot, answers.to_compare_with(file.snapshot))
    # The person trusts the rest of this skill, so only its files that have a new comment are shown.
    forms = [item.value for item in file.snapshot.items if answers.new_comments([item.value])]
    snapshot = replace(file.snapshot, forms=forms)
    return Review(snapshot, _to_compare_a_part_with(snapshot, answers))


def _to_compare_a_part_with(snapshot: Snapshot, answers: FileAnswers) -> Approval:
    """For some of a skill's files. The others must not count as removed."""
    approved = answers.to_compare_with(snapshot).forms
    return Approval({item.key: approved[item.key] for item in snapshot.items if item.key in approved})


def about_named(
    snapshots: Sequence[Snapshot], lock: str | None, pinned: Mapping[str, Approval]
) -> list[Question]:
    """For `approve --instructions`. With no `lock`, the answers are only the person's own."""
    places, answers = Places(), FileAnswers(Trust(), read_policy())
    found = {each.path: each for each in places.found()}
    questions = []
    for snapshot in snapshots:
        path = places.path_of(snapshot.name)
        source, _ = _source_of(path, found.get(path, Found(path)), places)
        if lock is None:
            approval = answers.to_compare_with(snapshot)
        else:
            approval = pinned.get(snapshot.name, Approval())
        questions.append(Question(Review(snapshot, approval), lock, source=source))
    return questions


def with_own_answers(pinned: Mapping[str, Approval], snapshots: Sequence[Snapshot]) -> dict[str, Approval]:
    """What a scan compares files with: the lock, and for private files, the person's own answers."""
    files = [snapshot for snapshot in snapshots if isinstance(snapshot, FileSnapshot)]
    private = [file for file in files if is_private_name(file.name) and file.name not in pinned]
    if not private:
        return dict(pinned)
    migration.upgrade()
    answers = FileAnswers(Trust(), read_policy())
    return {**pinned, **{file.name: _to_compare_a_part_with(file, answers) for file in private}}


def _source_of(path: Path, origin: Found, places: Places) -> tuple[Source, Subjects]:
    """Who a file comes from, and what is trusted with it."""
    plugin = plugin_of_file(path, origin)
    if plugin and plugin.is_copy:
        return plugin_source(plugin.key, plugin.source), Subjects(plugins={plugin.key: plugin.source})
    if plugin:
        return Source("plugin", brief(plugin.name), shown(plugin.root)), Subjects({plugin.root})

    real, project = lasting_path(path), lasting_path(places.root)
    # A home may be a repository of dotfiles, or the working folder. To trust it would cover every download.
    home = Path(os.path.realpath(places.machine.home))
    top = git.top_of(real)
    if top and not home.is_relative_to(top):
        return repository_source(top), Subjects({top})
    if origin.pack:
        return Source("pack", brief(origin.pack), shown(real.parent)), Subjects({real})
    if real.is_relative_to(project) and not home.is_relative_to(project):
        return Source("other files", shown(project)), Subjects({project})
    if is_skill(real):
        folder = Path(os.path.realpath(path)).parent
        # A link may lead into any folder, such as ~/Downloads, which is not to be trusted with the skill.
        if folder == Path(os.path.realpath(path.parent)):
            return Source("skills", shown(folder)), Subjects(skill_folders={folder})
    hosts = [host for host in HOSTS if host.homes and os.path.isdir(host.home(places.machine))]
    own = {place for host in hosts for place in _own_places(host, places.machine)}
    if any(real.is_relative_to(lasting_path(place)) for place in own):
        return Source("own files", BLANK), Subjects(own)
    # Such as the host's settings, or a file that CLAUDE.md imports.
    if any(real.is_relative_to(lasting_path(host.home(places.machine))) for host in hosts):
        return Source("own files", BLANK), Subjects({*own, real})
    return Source("other files", shown(real.parent)), Subjects({real})


def _own_places(host: Host, machine: Machine) -> Iterator[Path]:
    """Where a person writes instructions for this host by hand, whether or not they have done so yet."""
    for place in host.instructions:
        folder, _, name = place.rpartition("/")
        is_a_document = name.endswith(".md") and "*" not in name
        if folder in host.homes and (is_a_document or name in _OWN_COLLECTIONS):
            yield host.home(machine) / name
