"""The questions about files: which source each comes from, and what trusting that source would cover."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from facevalue._app import migration
from facevalue._app.commands.give_trust import Subjects, offer_for_files
from facevalue._app.files.file_answers import Answer, File, FileAnswers, plugin_of_file
from facevalue._app.files.snapshots import is_private_name
from facevalue._app.questions.question import Question
from facevalue._app.questions.sources import Source, plugin_source, repository_source, shown
from facevalue._base.reveal import BLANK, brief
from facevalue._hosts.known.catalog import HOSTS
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
            subjects.paths |= each.paths
            subjects.plugins |= each.plugins
        forms = [item.value for file in trustable for item in file.snapshot.items]
        offer = offer_for_files(source, subjects, forms) if trustable else None
        for file, _ in group:
            review = Review(file.snapshot, answers.to_compare_with(file.snapshot))
            question = Question(
                review,
                lock=None,
                source=source,
                trust=offer if file in trustable else None,
                new_comments=answers.new_comments(file) if file.answer is Answer.COMMENT else (),
            )
            questions[question] = file
    return questions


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
    approvals = dict(pinned)
    for file in private:
        # This may be only the private part of a skill, and the rest must not count as removed.
        approved = answers.to_compare_with(file).forms
        approvals[file.name] = Approval(
            {item.key: approved[item.key] for item in file.items if item.key in approved}
        )
    return approvals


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
        return Source("pack", shown(real.parent)), Subjects({real})
    own = _own_parts_of_a_hosts_home(path, places.machine)
    if own:
        return Source("own files", BLANK), Subjects(own)
    return Source("other files", shown(real.parent)), Subjects({real})


def _own_parts_of_a_hosts_home(path: Path, machine: Machine) -> set[Path]:
    """For a file in a host's home: that host's folders of commands and the like, and the file itself."""
    for host in HOSTS:
        if not (host.homes and path.is_relative_to(host.home(machine))):
            continue
        places = (place.rpartition("/") for place in host.instructions)
        names = {name for folder, _, name in places if folder in host.homes and name in _OWN_COLLECTIONS}
        folders = {host.home(machine) / name for name in names}
        if any(lasting_path(path).is_relative_to(lasting_path(folder)) for folder in folders):
            return folders
        return {path, *folders}
    return set()
