"""The pre-commit hook `facevalue-instructions`: it scans what hosts would load from this repository.

A pattern for file names cannot tell that, because links, imports and settings all bring in other files.
A person's own skills are left out, since they are no part of a commit.
"""

import contextlib
import sys

from facevalue._app.files.read import read_found
from facevalue._cli.main import main
from facevalue._hosts.reading.instruction_files import Kind, Places
from facevalue._store import git


def paths_to_scan() -> list[str]:
    places = Places()
    in_project = [found for found in places.found() if places.is_in_project(found.path)]
    paths = {
        loaded.origin.path
        for loaded in read_found(in_project, places)
        if loaded.origin.kind not in (Kind.MEMORY, Kind.DEPENDENCY)
    }
    # Where Git cannot say what it ignores, more is scanned and not less.
    with contextlib.suppress(git.GitCannotSay):
        paths -= git.ignored(places.root, paths - {places.root})
    return sorted(map(str, paths))


if __name__ == "__main__":
    paths = paths_to_scan()
    if paths:
        sys.argv = ["facevalue", "scan", "--quiet", "--instructions", *paths, *sys.argv[1:]]
        main()
