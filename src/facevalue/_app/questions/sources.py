"""Sources: who a text comes from. A person is asked one question for each, and may trust it as a whole."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from facevalue._base.reveal import BLANK, Escaped, brief, reveal
from facevalue._hosts.machine import Machine
from facevalue._store import git
from facevalue._store.trust import lasting_path

SourceKind = Literal["server", "plugin", "pack", "skills", "repository", "own files", "other files"]


class Source(NamedTuple):
    """It is equal for all that one question covers."""

    kind: SourceKind
    # The server's, plugin's or pack's name, or the folder. For "own files" it is blank.
    name: Escaped
    # Where it came from, such as a config, or the URL that it was installed from. Blank if that is unknown.
    origin: Escaped = BLANK


class TrustOffer(NamedTuple):
    """The answer "trust" to one question. The offers of one source all have the same words."""

    # What would be trusted, such as "the repository ~/notes".
    words: Escaped
    # Records the trust. It accepts the comments in the text that this question shows, and no others.
    give: Callable[[], object]
    # A sentence that says what the trust will cover.
    covers: Escaped = BLANK


def shown(path: Path) -> Escaped:
    """A path that means the same from any folder, since `approve` may be run from any."""
    home = Machine.current().home
    if path.is_relative_to(home):
        return reveal(str(Path("~", path.relative_to(home))))
    return reveal(str(path))


def repository_source(top: Path) -> Source:
    top = lasting_path(top)
    return Source("repository", shown(top), brief(git.origin_of(top), 200))


def plugin_source(key: str, installed_from: str) -> Source:
    """A key is HOST:NAME, and one plugin may be installed in several hosts."""
    return Source("plugin", brief(key.partition(":")[2]), brief(installed_from, 200))
