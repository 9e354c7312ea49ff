"""The files' half of the inventory: each skill and instruction file that a host loads, and its answer.

`_answer_for` is the one place that decides whether a file waits. The hook, `status` and `approve` all ask it.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Literal

from facevalue._app.files.read import Outlined, outline_found
from facevalue._app.migration import upgraded_files
from facevalue._hosts.known.host import Host, Plugin
from facevalue._hosts.reading.instruction_files import Found, Places, is_skill
from facevalue._policy.approval import Approval
from facevalue._policy.choice import Choice
from facevalue._policy.organisation import Policy
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._protocol.kinds import Item
from facevalue._sources.disk import Content
from facevalue._store import approved_files, git
from facevalue._store.answers import Answers, Version, read_answers
from facevalue._store.approved_files import (
    ApprovedText,
    ApprovedVersions,
    FileValue,
    digest_of,
    forms_of,
    pinned_in,
    values_in,
    version_of,
    version_pinned,
)
from facevalue._store.cache import Facts, Pieces, digest
from facevalue._store.trust import Coverage, Trust, lasting_path


class Answer(Enum):
    """How a file stands. All but the first two wait for the person."""

    APPROVED = "approved"
    TRUSTED = "trusted"
    UNAPPROVED = "unapproved"
    # It is trusted, and has gained a sentence in markup that is not drawn.
    COMMENT = "comment"
    HIDES_TEXT = "hides text"
    UNCHECKED = "cannot be checked"
    # It cannot be checked, and the person has let prompts go on beside it.
    EXCUSED = "excused"


class File:
    """A skill or an instruction file, with the person's answer to its present text."""

    def __init__(self, outlined: Outlined, answer: Answer, places: Places, *, has_changed: bool) -> None:
        self.name = outlined.outline.name  # Not escaped.
        self.path = outlined.path
        self.version = Version(outlined.outline.digests.values())
        # What it was found as, or imported by.
        self.origin = outlined.origin
        self.answer = answer
        # Whether it waits, and another text was approved at its path.
        self.has_changed = has_changed
        self.places = places
        self.read = outlined.read

    @property
    def state(self) -> Literal["approved", "trusted", "waiting"]:
        if self.answer is Answer.APPROVED:
            return "approved"
        if self.answer is Answer.TRUSTED:
            return "trusted"
        return "waiting"

    @property
    def holds_a_prompt(self) -> bool:
        return self.state == "waiting" and self.answer is not Answer.EXCUSED

    @cached_property
    def snapshot(self) -> FileSnapshot:
        """Its secrets are masked."""
        from facevalue._app.files.snapshots import snapshot_of

        content = self.read()
        return snapshot_of(content, content.files, self.places.name_of)


def recorded_place(path: Path, places: Places) -> str:
    """Where an approval is recorded as given. It outlasts a link, a worktree and a plugin's update."""
    name = places.name_of(path)
    # In the name of a plugin's file, a star stands for the folder of the installed version.
    if "/*/" in name:
        return name
    return str(lasting_path(path))


def plugin_of_file(path: Path, origin: Found) -> Plugin | None:
    """The plugin that a file belongs to. One that a plugin imports from outside its folder is not its own."""
    if origin.plugin and (path == origin.path or path.is_relative_to(origin.plugin.root)):
        return origin.plugin
    return None


class FileAnswers:
    """All that bears on files: what the person approved and trusts, and what their organisation approves."""

    def __init__(self, trust: Trust, policy: Policy, places: Places | None = None) -> None:
        self._places = places or Places()
        self._trust, self._answers = trust, read_answers()
        if policy.exclusive:
            self._trust, self._answers = Trust(), Answers()
        self._coverage = Coverage(self._trust)
        self._own_places = set(map(Path, self._trust.own_places))
        versions = dict(self._answers.approved)
        if policy.servers:
            versions["the policy"] = _versions_pinned(policy.servers)
        self.approved = ApprovedVersions(versions)

    @cached_property
    def _facts(self) -> Facts:
        return Facts("files")

    def loaded_by(self, host: Host | None) -> list[File]:
        """The answer for each file that this host loads here, or with `None`, that any host does."""
        return self.about(self._places.found(host))

    def about(self, found: Iterable[Found]) -> list[File]:
        """The answer for each of these, and for each file that they import."""
        kept, files = Pieces("outlines"), []
        for each in outline_found(found, self._places, kept):
            answer = self._answer_for(each)
            waits = answer not in (Answer.APPROVED, Answer.TRUSTED)
            has_changed = waits and recorded_place(each.path, self._places) in self._answers.approved
            files.append(File(each, answer, self._places, has_changed=has_changed))
        kept.save()
        return files

    def _answer_for(self, file: Outlined) -> Answer:
        outline = file.outline
        if outline.has_problem:
            return self._unless_excused(Answer.UNCHECKED, file)
        if self.approved.covers(Version(outline.digests.values())):
            return Answer.APPROVED

        # An error or a comment in a file that was approved has been accepted, so only the others are checked.
        unapproved = {
            within: file_digest
            for within, file_digest in outline.digests.items()
            if not self.approved.has_file(file_digest)
        }
        # The rules take seconds over a large pack of skills, so each text is checked once.
        has_error, comments = self._facts.about(
            [outline.name, unapproved], lambda: _check(_forms(file, unapproved))
        )
        if has_error:
            return self._unless_excused(Answer.HIDES_TEXT, file)
        if not file.needs_approval:
            return Answer.TRUSTED
        if not self.is_trusted(file.path, outline.real_path, file.origin):
            return self._unless_excused(Answer.UNAPPROVED, file)
        if self._has_a_new_sentence(file, unapproved, comments):
            return self._unless_excused(Answer.COMMENT, file)
        return Answer.TRUSTED

    def _unless_excused(self, answer: Answer, file: Outlined) -> Answer:
        if self._answers.accepted and excuse_for(file.read(), self._places) in self._answers.accepted:
            return Answer.EXCUSED
        return answer

    def is_trusted(self, path: Path, real_path: str, origin: Found) -> bool:
        """A plugin is a source of its own, even though it is installed in a folder of the person's."""
        plugin = plugin_of_file(path, origin)
        if plugin is None:
            is_covered = self._coverage.covers(real_path, is_installed=bool(origin.pack))
            return is_covered or self._is_own(Path(real_path), origin)
        # A marketplace's file, outside the plugin's folder, may be its manifest.
        within = path.relative_to(plugin.root) if path.is_relative_to(plugin.root) else Path()
        if plugin.is_copy:
            return self._trust.covers_plugin(plugin.key, plugin.source, within)
        return self._coverage.covers(os.path.realpath(plugin.root / within))

    def _is_own(self, real: Path, origin: Found) -> bool:
        """Whether it is where the person keeps their own files, and was not installed or cloned there."""
        if not self._own_places or origin.pack:
            return False
        # People download skills far more often than other files. So to trust ~/.claude covers no skill,
        # and only the very folder that a skill lies in can cover it.
        places = [real.parent] if is_skill(real) else [real, *real.parents]
        if self._own_places.isdisjoint(places):
            return False
        repository = self._places.repository_of(real)
        return repository is None or not git.may_be_a_clone(repository)

    def _has_a_new_sentence(self, file: Outlined, unapproved: Iterable[str], comments: Sequence[str]) -> bool:
        """Whether the comments that the person has not accepted hold a sentence, and not only a marker.

        `unapproved` has paths within the skill, and `comments` the digests of the comments in those files.
        """
        new = [key for key in comments if key not in self._answers.accepted]
        if not new:
            return False

        def is_a_sentence() -> bool:
            from facevalue._rules.dialog import is_sentence

            words = comments_in(_forms(file, unapproved))
            return is_sentence(words[key] for key in new)

        if not self._facts.about(["sentence", new], is_a_sentence):
            return False
        # A review masks secrets, so a comment that has one was accepted in its masked form.
        from facevalue._secrets.files import masked_file

        return bool(self.new_comments(map(masked_file, _forms(file, unapproved))))

    def new_comments(self, forms: Iterable[FileValue]) -> list[str]:
        """The words of the comments in these files that the person has not accepted."""
        comments = comments_in(forms)
        return [words for key, words in comments.items() if key not in self._answers.accepted]

    def to_compare_with(self, snapshot: Snapshot) -> Approval:
        """The approved text that a review shows this skill or file against. It may be none."""
        name = snapshot.name
        values = values_in(name, (item.value for item in snapshot.items))
        version = version_of(name, values)
        if not self.approved.covers(version):
            values = self._last_approved(name, version)
        return Approval({("file", form["path"]): [form] for form in forms_of(name, values)})

    def _last_approved(self, name: str, version: Version) -> dict[str, FileValue]:
        here = recorded_place(self._places.path_of(name), self._places)
        for place in filter(None, (here, self.approved.nearest_place(version))):
            values = dict(approved_files.last_text(place))
            # A review leaves out what is the same, so a text that is no longer approved must not be used.
            if values and self.approved.covers(version_of(name, values)):
                return values
        return {}


def _versions_pinned(servers: Mapping[str, Approval]) -> list[Version]:
    entries = upgraded_files(servers)
    return [version_pinned(name, entries[name]) for name in pinned_in(entries)]


def _forms(file: Outlined, names: Iterable[str]) -> Sequence[FileValue]:
    """These files of a skill, each with its whole path."""
    values = file.read().by_name()
    return forms_of(file.outline.name, {within: values[within] for within in names})


def _check(forms: Sequence[FileValue]) -> tuple[bool, list[str]]:
    """Whether these files have an error, and the digests of their comments."""
    from facevalue._app.files.snapshots import has_an_error

    items = [Item("file", form["path"], form) for form in forms]
    return has_an_error(items), list(comments_in(forms))


def comments_in(forms: Iterable[FileValue]) -> dict[str, str]:
    """The words of each passage that is not drawn, such as an HTML comment, by their digest."""
    from facevalue._rules.dialog import hidden_passages

    comments = {}
    for form in forms:
        if isinstance(form.get("text"), str):
            for words in hidden_passages(form["path"], form["text"]):
                plain = " ".join(words.split()).encode(errors="replace")
                comments[hashlib.sha256(plain).hexdigest()[:32]] = words
    return comments


def excuse_for(content: Content, places: Places) -> str:
    """The digest by which a file that cannot be approved is let be, until what can be read of it changes.

    It includes the path, because the rest of such a file is unknown.
    """
    forms = [{"path": places.name_of(path), **value} for path, value in content.files.items()]
    return digest([str(content.path), content.problem, forms])


# Recording approvals


def record_choices(choices: Iterable[Choice]) -> None:
    """Record, as the person's own, what they approved in these reviews of files."""
    places, approved = Places(), ApprovedVersions(read_answers().approved)
    texts: list[ApprovedText] = []
    skills: dict[str, dict[str, FileValue]] = {}
    comments: set[str] = set()
    for choice in choices:
        if not choice.approved:
            continue
        name, chosen = choice.review.name, [item.value for item in choice.approved]
        comments.update(comments_in(chosen))
        values = values_in(name, chosen)
        # What a review left out as unchanged may have only a teammate's approval, in a lock.
        unchanged = values_in(name, (item.value for item in choice.review.verdict.covered))
        for within, value in unchanged.items():
            if approved.has_file(digest_of(name, within, value)):
                values[within] = value
        place = recorded_place(places.path_of(name), places)
        if name.endswith("/"):
            # Beside a lock, a skill may come in two reviews: the files that Git would commit, and the rest.
            values = skills[place] = skills.get(place, {}) | values
        texts.append(_text(place, name, values))
    if texts:
        approved_files.record(texts, comments)


def record_as_they_are(files: Sequence[File]) -> None:
    """Approve the present text of these, which differs from an approved one only by our own edit."""
    texts = []
    for file in files:
        values = values_in(file.name, (item.value for item in file.snapshot.items))
        texts.append(_text(recorded_place(file.path, file.places), file.name, values))
    if texts:
        approved_files.record(texts, comments=())


def _text(place: str, name: str, values: Mapping[str, FileValue]) -> ApprovedText:
    return ApprovedText(place, version_of(name, values), values)


def holding_any_of(files: Iterable[File], configs: Iterable[Path]) -> list[File]:
    """The skills and files in which these configs lie. Each config is given by its real path."""
    configs = list(configs)
    return [
        file
        for file in files
        if any(config.is_relative_to(os.path.realpath(file.path)) for config in configs)
    ]
