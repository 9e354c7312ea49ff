"""The files' half of the inventory: each skill and instruction file that a host loads, and its answer.

`_answer_for` is the one place that decides whether a file waits. The hook, `status` and `approve` all ask it.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from facevalue._app.instructions import has_an_error, snapshot_of, versions_pinned
from facevalue._app.loading import Loaded, read_found
from facevalue._hosts.known.host import Host, Plugin
from facevalue._hosts.reading.instruction_files import Found, Places
from facevalue._policy.approval import Approval
from facevalue._policy.choice import Choice
from facevalue._policy.organisation import Policy
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.kinds import Item
from facevalue._sources.disk import Content
from facevalue._store import approved_files
from facevalue._store.answers import Answers, Version, read_answers
from facevalue._store.approved_files import (
    ApprovedText,
    ApprovedVersions,
    FileValue,
    digest_of,
    forms_of,
    values_in,
    version_of,
)
from facevalue._store.cache import Facts, digest
from facevalue._store.trust import Trust, lasting_path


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


@dataclass(frozen=True, eq=False)
class File:
    """A skill or an instruction file, with the person's answer to its present text."""

    name: str  # Not escaped.
    answer: Answer
    version: Version
    # What it was found as, or imported by.
    origin: Found
    content: Content
    places: Places
    was_approved_here: bool

    @property
    def path(self) -> Path:
        return self.content.path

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

    @property
    def has_changed(self) -> bool:
        """Whether it waits, and another text was approved at its path."""
        return self.state == "waiting" and self.was_approved_here

    @cached_property
    def snapshot(self) -> Snapshot:
        """Its secrets are masked."""
        return snapshot_of(self.content, self.content.files, self.places.name_of)


def place_of(path: Path, places: Places) -> str:
    """Where an approval is recorded as given. It outlasts a link, a worktree and a plugin's update."""
    name = places.name_of(path)
    if "/*/" in name:
        return name
    return str(lasting_path(path))


def plugin_of(path: Path, origin: Found) -> Plugin | None:
    """The plugin that a file belongs to. One that a plugin imports from outside its folder is not its own."""
    if origin.plugin and (path == origin.path or path.is_relative_to(origin.plugin.root)):
        return origin.plugin
    return None


def is_trusted(path: Path, origin: Found, trust: Trust) -> bool:
    """A plugin is a source of its own, even though it is installed in a folder of the person's."""
    plugin = plugin_of(path, origin)
    if plugin is None:
        return trust.covers(path)
    # A marketplace's file, outside the plugin's folder, may be its manifest.
    within = path.relative_to(plugin.root) if path.is_relative_to(plugin.root) else Path()
    if plugin.is_copy:
        return trust.covers_plugin(plugin.key, plugin.source, within)
    return trust.covers(plugin.root / within)


class FileAnswers:
    """All that bears on files: what the person approved and trusts, and what their organisation approves."""

    def __init__(self, trust: Trust, policy: Policy) -> None:
        self._trust, self._places, self._facts = trust, Places(), Facts("files")
        self._answers = Answers() if policy.exclusive else read_answers()
        self.approved = ApprovedVersions({**self._answers.approved, "": versions_pinned(policy.servers)})

    def loaded_by(self, host: Host | None) -> list[File]:
        """The answer for each file that this host loads here, or with `None`, that any host does."""
        return self.about(self._places.found(host))

    def about(self, found: Iterable[Found]) -> list[File]:
        """The answer for each of these, and for each file that they import."""
        files = []
        for loaded in read_found(found, self._places):
            content, origin = loaded.content, loaded.origin
            name = content.name(self._places.name_of)
            version = version_of(name, content.by_name())
            answer = self._answer_for(loaded, version)
            waits = answer not in (Answer.APPROVED, Answer.TRUSTED)
            was_approved_here = waits and place_of(content.path, self._places) in self._answers.approved
            files.append(File(name, answer, version, origin, content, self._places, was_approved_here))
        return files

    def _answer_for(self, loaded: Loaded, version: Version) -> Answer:
        content = loaded.content
        if not content.problem and self.approved.covers(version):
            return Answer.APPROVED
        if self._answers.accepted and excuse_for(content, self._places) in self._answers.accepted:
            return Answer.EXCUSED
        if content.problem:
            return Answer.UNCHECKED

        # An error or a comment in a file that was approved has been accepted, so only the others are checked.
        unapproved = self._unapproved_in(content)
        # The rules take seconds over a large pack of skills, so each text is checked once.
        has_error, comments = self._facts.about(unapproved, partial(_check, unapproved))
        if has_error:
            return Answer.HIDES_TEXT
        if not loaded.needs_approval:
            return Answer.TRUSTED
        if not is_trusted(content.path, loaded.origin, self._trust):
            return Answer.UNAPPROVED
        if not self._answers.accepted.issuperset(comments) and self._has_a_new_sentence(unapproved):
            return Answer.COMMENT
        return Answer.TRUSTED

    def _unapproved_in(self, content: Content) -> list[FileValue]:
        name = content.name(self._places.name_of)
        unapproved = {
            within: value
            for within, value in content.by_name().items()
            if not self.approved.has_file(digest_of(name, within, value))
        }
        return list(forms_of(name, unapproved))

    def _has_a_new_sentence(self, forms: Sequence[FileValue]) -> bool:
        from facevalue._rules.dialog import is_sentence

        comments = comments_in(forms)
        return is_sentence(words for key, words in comments.items() if key not in self._answers.accepted)

    def to_compare_with(self, snapshot: Snapshot) -> Approval:
        """The approved text that a review shows this skill or file against. It may be none."""
        name = snapshot.name
        values = values_in(name, (item.value for item in snapshot.items))
        version = version_of(name, values)
        if not self.approved.covers(version):
            values = self._last_approved(name, version)
        return Approval({("file", form["path"]): [form] for form in forms_of(name, values)})

    def _last_approved(self, name: str, version: Version) -> dict[str, FileValue]:
        here = place_of(self._places.path_of(name), self._places)
        for place in filter(None, (here, self.approved.nearest_place(version))):
            values = dict(approved_files.last_text(place))
            # A review leaves out what is the same, so a text that is no longer approved must not be used.
            if values and self.approved.covers(version_of(name, values)):
                return values
        return {}


def _check(forms: Sequence[FileValue]) -> tuple[bool, list[str]]:
    """Whether these files have an error, and the digests of their comments."""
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
    texts: dict[str, tuple[str, dict[str, FileValue]]] = {}
    comments: set[str] = set()
    for choice in choices:
        if not choice.approved:
            continue
        name, chosen = choice.review.name, [item.value for item in choice.approved]
        comments.update(comments_in(chosen))
        # Beside a lock, a skill may come in two reviews: the files that Git would commit, and the rest.
        _, values = texts.setdefault(place_of(places.path_of(name), places), (name, {}))
        values.update(values_in(name, chosen))
        # What a review left out as unchanged may have only a teammate's approval, in a lock.
        unchanged = values_in(name, (item.value for item in choice.review.verdict.covered))
        for within, value in unchanged.items():
            if approved.has_file(digest_of(name, within, value)):
                values[within] = value
    if texts:
        approved_files.record([_text(place, *each) for place, each in texts.items()], comments)


def record_as_they_are(files: Sequence[File]) -> None:
    """Approve the present text of these, which differs from an approved one only by our own edit."""
    texts = []
    for file in files:
        values = values_in(file.name, (item.value for item in file.snapshot.items))
        texts.append(_text(place_of(file.path, file.places), file.name, values))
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
