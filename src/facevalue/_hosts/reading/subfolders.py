"""The subfolders of a project that hold a file of some name, such as CLAUDE.md.

A project may have 200,000 files, and an agent changes some of them between any two prompts. So what was
found is kept for each of the top folders, and only those that have changed are searched again.
"""

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path

from facevalue._hosts.machine import entries_in, is_tracked
from facevalue._store.cache import Pieces, digest

# These can be many times the size of the project. Only the top of each package in them is searched, unless
# Git tracks something there: then the folder is the project's own, whatever it is called.
_INSTALLED_PACKAGES = ("node_modules", "site-packages")


def subfolders_with(names: Collection[str], top: Path) -> list[str]:
    """Each folder below `top` that holds one of these names. The names are in lower case."""
    kept = Pieces(["subfolders", str(top), digest(sorted(names))])
    entries = entries_in(str(top)) or []
    found = _links_with(names, entries)
    to_search = _subfolders(entries)
    for folder in to_search:  # The list grows as folders of packages are met.
        if os.path.basename(folder) in _INSTALLED_PACKAGES:
            found += kept.get(folder, partial(_search_packages, folder, names))
        else:
            here, of_packages = kept.get(folder, partial(_search, folder, names, _INSTALLED_PACKAGES))
            found += here
            to_search += of_packages
    kept.save()
    return found


def _search(top: str, names: Collection[str], left_out: Collection[str]) -> tuple[list[str], list[str]]:
    """The folders from `top` down that hold one of the names, and the folders that were left out."""
    found, not_searched = [], []
    to_search = [top]
    for folder in to_search:  # The list grows as subfolders are met.
        entries = entries_in(folder) or []
        if _has_one_of(names, entries):
            found.append(folder)
        found += _links_with(names, entries)
        for subfolder in _subfolders(entries):
            if os.path.basename(subfolder) in left_out:
                not_searched.append(subfolder)
            else:
                to_search.append(subfolder)
    return found, not_searched


def _search_packages(top: str, names: Collection[str]) -> list[str]:
    if is_tracked(Path(top)):
        found, _ = _search(top, names, left_out=())
        return found
    found = []
    to_search = [top]
    for folder in to_search:
        entries = entries_in(folder) or []
        if _has_one_of(names, entries):
            found.append(folder)
        # npm keeps a scope's packages one level down, and pnpm makes each package a link.
        is_scope = os.path.dirname(folder) == top and os.path.basename(folder).startswith("@")
        if folder == top or is_scope:
            to_search += [entry.path for entry in entries if os.path.isdir(entry.path)]
    return found


def _links_with(names: Collection[str], entries: list[os.DirEntry[str]]) -> list[str]:
    """The links to folders that hold one of the names. A link may lead anywhere, so we go no deeper."""
    links = [entry.path for entry in entries if entry.is_symlink() and os.path.isdir(entry.path)]
    return [link for link in links if _has_one_of(names, entries_in(link) or [])]


def _has_one_of(names: Collection[str], entries: list[os.DirEntry[str]]) -> bool:
    return not {entry.name.lower() for entry in entries}.isdisjoint(names)


def _subfolders(entries: list[os.DirEntry[str]]) -> list[str]:
    return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name != ".git"]
