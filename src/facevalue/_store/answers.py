"""`answers.json`: what a person has said of exact texts, wherever those appear.

It holds digests and no text. If it cannot be read it counts as empty, so the person is asked again.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from facevalue._base.errors import FacevalueError, Unreadable
from facevalue._store import own_folder
from facevalue._store.files import personal_folder, writing_alone
from facevalue._store.own_folder import as_text, as_texts

_FORMAT = 1

# One version of an instruction file or a skill: a digest for each of its files.
Version = frozenset[str]


class Rejection(NamedTuple):
    """A person's own no to an item in a repository's lock. It holds on branches whose lock lacks it."""

    lock: str
    server: str
    kind: str
    name: str


@dataclass
class Answers:
    # The approved versions of files and skills, by the path at which they were approved.
    # A version counts under any path. The path serves only `revoke`, and showing what has changed.
    approved: dict[str, list[Version]] = field(default_factory=dict)
    # The digests of all else that was accepted: a comment, a file that cannot be checked, or an item in a
    # repository's lock.
    accepted: set[str] = field(default_factory=set)
    # The offers that the person has turned down, such as "hook:codex".
    declined: set[str] = field(default_factory=set)
    # Each with the person's reason, or "".
    rejections: dict[Rejection, str] = field(default_factory=dict)


def answers_file() -> Path:
    return personal_folder() / "answers.json"


def read_answers() -> Answers:
    with contextlib.suppress(FacevalueError, OSError):
        return _load()
    return Answers()


@contextlib.contextmanager
def editing_answers(*, is_new_answer: bool = True) -> Iterator[Answers]:
    """The answers as they are now, with other writers kept waiting. What the block changes is saved.

    Do not edit another file of the person's own folder inside the block: writers take turns by folder.
    """
    path = answers_file()
    with own_folder.recording(is_new_answer=is_new_answer), writing_alone(path):
        try:
            answers = _load()
        except Unreadable:
            own_folder.set_aside(path)
            answers = Answers()
        before = _as_json(answers)
        yield answers
        after = _as_json(answers)
        if after != before or not os.path.lexists(path):
            own_folder.save(path, _FORMAT, after)


def _load() -> Answers:
    return own_folder.load(answers_file(), _FORMAT, _parse) or Answers()


def _parse(document: dict[str, Any]) -> Answers:
    answers = Answers(
        accepted=set(as_texts(document["accepted"])), declined=set(as_texts(document["declined"]))
    )
    for path, versions in document["approved"].items():
        answers.approved[as_text(path)] = [Version(version.split()) for version in as_texts(versions)]
    for record in document["rejections"]:
        rejection = Rejection(*(as_text(record[key]) for key in Rejection._fields))
        answers.rejections[rejection] = as_text(record["reason"])
    return answers


def _as_json(answers: Answers) -> dict[str, Any]:
    approved = {
        path: [" ".join(sorted(version)) for version in versions]
        for path, versions in answers.approved.items()
    }
    rejections = [
        {**rejection._asdict(), "reason": reason} for rejection, reason in sorted(answers.rejections.items())
    ]
    return {
        "approved": approved,
        "accepted": sorted(answers.accepted),
        "declined": sorted(answers.declined),
        "rejections": rejections,
    }
