"""The questions about files: which source each comes from, and what trusting that source would cover."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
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
from facevalue._hosts.reading.instruction_files import Found, Places, is_skill
from facevalue._policy.approval import Approval
from facevalue._policy.review import Review
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._store.lock import read_policy
from facevalue._store.trust import Trust, lasting_path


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

    real = lasting_path(path)
    if origin.pack:
        return Source("pack", brief(origin.pack), shown(real.parent)), Subjects({real})
    repository = places.repository_of(real)
    if repository:
        return repository_source(repository), Subjects({repository})
    project = lasting_path(places.root)
    # The home may be the working folder. To trust it would cover every download.
    holds_the_home = lasting_path(places.machine.home).is_relative_to(project)
    if real.is_relative_to(project) and not holds_the_home:
        return Source("other files", shown(project)), Subjects({project})

    # A link to a skill may lead into any folder, such as ~/Downloads, which must not be trusted with it.
    # One such as ~/.agents/skills is there to share skills between hosts.
    is_in_a_hosts_folder = real.parent.match(".*/skills") or not path.is_symlink()
    if is_skill(real) and is_in_a_hosts_folder:
        return Source("skills", shown(real.parent)), Subjects(own_places={real.parent})
    homes = [host.home(places.machine) for host in HOSTS if host.homes]
    homes = [home for home in homes if os.path.isdir(home)]
    home = next(filter(path.is_relative_to, homes), None)
    if home and not is_skill(real):
        return Source("own files", BLANK), Subjects(own_places=_own_places(path, home, homes))
    return Source("other files", shown(real.parent)), Subjects({real})


def _own_places(file: Path, its_home: Path, homes: Sequence[Path]) -> set[Path]:
    """The hosts' homes. If a link leads out of them to this file, then also where it leads."""
    places = set(map(lasting_path, homes))
    real = lasting_path(file)
    if any(map(real.is_relative_to, places)):
        return places
    # Either a whole folder such as ~/.claude/commands is a link, or only this file is.
    folder = lasting_path(its_home / file.relative_to(its_home).parts[0])
    if real.is_relative_to(folder):
        return {*places, folder}
    return {*places, real}
