"""A person's approvals of instruction files and skills. An approval follows the text, under any path.

A skill is approved as one unit, so a file in it does not approve a lone file with the same text. A file
that has left a skill gives a model nothing, so what remains of an approved skill is still approved.

The digests are in `answers.json`. Beside it, the last approved text of each path is kept, only so that a
change can be shown as a diff.
"""

import contextlib
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import reveal, to_json
from facevalue._policy.approval import Approval
from facevalue._store import own_folder
from facevalue._store.answers import Answers, Version, editing_answers
from facevalue._store.cache import digest
from facevalue._store.files import personal_folder, read_file

# The content of a file: its "text", or else its digest and why it is "notReviewed".
FileValue = Mapping[str, Any]
# The files of a skill, by their paths within it. A lone file has the path "".
FileValues = Mapping[str, FileValue]

_PLAIN_NAME = re.compile(r"(?:[\w./~@*+:=,()-]| (?! ))*")


def digest_of(name: str, within: str, value: FileValue) -> str:
    """The digest of one file of the skill or lone file `name`. It is the same once secrets are masked.

    `within` is the file's path within the skill, or "" for a lone file.
    """
    if "secretsMasked" in value:
        what: object = value["sha256"]
    elif isinstance(value.get("text"), str):
        what = hashlib.sha256(value["text"].encode(errors="surrogatepass")).hexdigest()
    else:
        what = sorted(value.items())
    # A host tells its model the path too. One that could hide text is approved along with the text.
    is_plain = _PLAIN_NAME.fullmatch(name) and reveal(name) == name
    return digest(["" if is_plain else name, within, what])


def version_of(name: str, values: FileValues) -> Version:
    return Version(digest_of(name, within, value) for within, value in values.items())


def values_in(name: str, forms: Iterable[FileValue]) -> dict[str, FileValue]:
    """The files of a lock's entry or of a snapshot, each of which has its whole "path"."""
    values: dict[str, FileValue] = {}
    for form in forms:
        within = form["path"].removeprefix(name.removeprefix("./"))
        values[within] = {key: form[key] for key in form if key != "path"}
    return values


def forms_of(name: str, values: FileValues) -> list[dict[str, Any]]:
    """The reverse of `values_in`."""
    return [{"path": name.removeprefix("./") + within, **value} for within, value in values.items()]


def pinned_in(servers: Mapping[str, Approval]) -> list[str]:
    """The names in a lock that are skills or instruction files, and not servers."""
    return [name for name, approval in servers.items() if any(kind == "file" for kind, _ in approval.forms)]


def version_pinned(name: str, entry: Approval) -> Version:
    """A lock may hold several forms of a file, and allows any mix of them. So they are all one version."""
    forms = (form for forms in entry.forms.values() for form in forms)
    return Version().union(*(version_of(name, values_in(name, [form])) for form in forms))


class ApprovedVersions:
    """An index of approved versions, each given with the place at which it was approved."""

    def __init__(self, approved: Mapping[str, Sequence[Version]]) -> None:
        self._holding: dict[str, list[tuple[str, Version]]] = defaultdict(list)
        for place, versions in approved.items():
            for version in versions:
                for file in version:
                    self._holding[file].append((place, version))

    def has_file(self, file: str) -> bool:
        """Whether some approved version has the file with this digest."""
        return file in self._holding

    def covers(self, version: Version) -> bool:
        if not version:
            return True
        # Many skills may share one file, such as a licence, so the search starts from the rarest.
        candidates = min((self._holding.get(file, []) for file in version), key=len)
        return any(version <= approved for _, approved in candidates)

    def nearest_place(self, version: Version) -> str | None:
        """Where a version was approved that has more than half of these files."""
        candidates = {candidate for file in version for candidate in self._holding.get(file, [])}

        def most_in_common_first(candidate: tuple[str, Version]) -> tuple[int, str]:
            place, approved = candidate
            return -len(version & approved), place

        for place, approved in sorted(candidates, key=most_in_common_first):
            if 2 * len(version & approved) > len(version):
                return place
        return None


class ApprovedText(NamedTuple):
    """What a person has just approved of one skill or file. Its secrets are masked."""

    place: str
    version: Version
    values: FileValues


def record(texts: Sequence[ApprovedText], comments: Collection[str], *, is_new_answer: bool = True) -> None:
    """Approve these texts, and accept the comments in them, which are given by their digests."""
    with editing_answers(is_new_answer=is_new_answer) as answers:
        for text in texts:
            versions = answers.approved.setdefault(text.place, [])
            if text.version not in versions:
                versions.append(text.version)
            _keep_text(text)
        answers.accepted.update(comments)


def take_back(answers: Answers, places: Collection[str], present: Collection[Version]) -> int:
    """Drop every version that was approved at these places, or that covers one of `present`.

    An approval counts under any path, so the same versions go from every other place too.
    The result is how many went.
    """
    gone = {version for place in places for version in answers.approved.get(place, [])}
    # An empty version is a subset of every other, and must not take them all back.
    with_files = [each for each in present if each]
    for versions in answers.approved.values():
        gone.update(version for version in versions if any(each <= version for each in with_files))
    for place, versions in list(answers.approved.items()):
        answers.approved[place] = [version for version in versions if version not in gone]
        if not answers.approved[place]:
            del answers.approved[place]
            _text_file(place).unlink(missing_ok=True)
    return len(gone)


def last_text(place: str) -> FileValues:
    """The text that was last approved at this place, or nothing."""
    with contextlib.suppress(Unreadable, LookupError, RecursionError, TypeError, ValueError):
        values = json.loads(read_file(_text_file(place), 1 << 30))["files"]
        return {own_folder.as_text(within): dict(value) for within, value in dict(values).items()}
    return {}


def _keep_text(text: ApprovedText) -> None:
    # A lost text costs only a diff, so these many small files are not each synced to the disk.
    path = _text_file(text.place)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(to_json({"path": text.place, "files": text.values}).encode())


def _text_file(place: str) -> Path:
    return personal_folder() / "texts" / f"{digest(place)}.json"
