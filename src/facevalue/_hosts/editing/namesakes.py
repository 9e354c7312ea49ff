"""The name under which each entry is approved, so that two servers called `db` never share an approval.

A server's approval, login and queue all go by its name in a lock. The first server keeps its plain name,
and a namesake gets one such as `db@shop`. A lock holds no command, so whose each name is stands in the
person's own notes, as a `Claim`.
"""

import contextlib
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from facevalue._hosts.machine import names_in
from facevalue._hosts.reading.entry import Entry
from facevalue._policy.approval import Approval
from facevalue._protocol.endpoint import Endpoint, Local
from facevalue._store.git import main_checkout
from facevalue._store.personal import Claim, claims_in, has_rival_forms, is_user_lock, save_claims
from facevalue._store.state import digest


def lock_of(entry: Entry) -> str | None:
    """The real path of the lock that the entry's proxy reads."""
    return os.path.realpath(entry.wrapped.lock) if entry.wrapped and entry.wrapped.lock else None


class Names:
    """The names in one lock, which holds `held`. `entries` are all that can be seen from here."""

    def __init__(self, lock: str | None, held: Mapping[str, Approval], entries: Iterable[Entry]) -> None:
        self._lock, self._held = lock and os.path.realpath(lock), held
        self._is_personal = bool(lock and is_user_lock(lock))
        self._saved = claims_in(lock)
        self._claims = dict(self._saved)
        self._users: dict[str, list[Entry]] = defaultdict(list)
        for entry in filter(self._reads_it, entries):
            self._users[entry.lock_name] += [] if entry.disabled else [entry]

    def is_shared(self, entry: Entry) -> bool:
        """Whether the approval that this entry's proxy enforces may be another server's too."""
        return self._reads_it(entry) and not self._is_own(entry, entry.lock_name)

    def approved_as(self, entry: Entry) -> str:
        """The name that holds this entry's approval, as far as that can be told without giving it one."""
        name = self._claimed_by(entry) or self._qualified(entry)
        return name if name in self._held else entry.lock_name

    def claim(self, entry: Entry, *, adopt: bool = True) -> str:
        """Give the entry a name that is its own. It is remembered by `save`.

        A name that the lock holds and nobody claims may be this server's or an unseen namesake's.
        With `adopt` it is taken for this server's.
        """
        plain = entry.lock_name
        if self.is_shared(entry):
            old = self._claims.get(plain, Claim("", [], "inherited"))
            if old.state == "inherited":
                self._claims[plain] = old._replace(state="pooled")
        name = plain if self._reads_it(entry) and not self.is_shared(entry) else self._claimed_by(entry)
        name = name or self._free_name(entry, adopt)
        old = self._claims.get(name, Claim("", [], "inherited" if name in self._held else "own"))
        places = list(dict.fromkeys([*old.places, _place(entry)]))
        self._claims[name] = Claim(self._server(entry) or old.server, places, old.state)
        self._users[name].append(entry)
        return name

    def is_unclaimed(self, name: str) -> bool:
        """Whether nothing tells which one server an approval under this name is for."""
        return name not in self._claims or self._claims[name].state == "pooled"

    def has_name_for(self, entry: Entry) -> bool:
        return self._claimed_by(entry) in self._held

    def save(self) -> None:
        changed = {name: claim for name, claim in self._claims.items() if claim != self._saved.get(name)}
        # Without the notes, namesakes are still told apart by their entries, and the rest is asked again.
        with contextlib.suppress(OSError):
            if changed:
                save_claims(self._lock, changed)

    def _reads_it(self, entry: Entry) -> bool:
        return entry.wrapped is not None and lock_of(entry) == self._lock

    def _is_own(self, entry: Entry, name: str) -> bool:
        server, claim = self._server(entry), self._claims.get(name)
        if claim is None:
            servers = {server, *map(self._server, self._users[name])} - {None}
            # Release 1.1 kept the forms of all namesakes together, in the person's lock.
            is_pool = self._is_personal and has_rival_forms(self._held.get(name, Approval()))
            return len(servers) < 2 and not is_pool
        if claim.state == "pooled":
            return False
        if server is None:  # Its variables are not set here.
            return _place(entry) in claim.places or entry in self._users[name]
        # An entry keeps its name through an edit, unless another entry still runs the server as it was.
        known = [self._server(each) for each in (*self._users[name], entry) if _place(each) in claim.places]
        return server == (claim.server if claim.server in known else next(filter(None, known), claim.server))

    def _claimed_by(self, entry: Entry) -> str | None:
        plain = entry.lock_name
        names = (name for name in self._claims if name == plain or name.startswith(f"{plain}@"))
        return next((name for name in names if self._is_own(entry, name)), None)

    def _free_name(self, entry: Entry, adopt: bool) -> str:
        plain, qualified = entry.lock_name, self._qualified(entry)
        first = [qualified] if qualified in self._held else [plain, qualified]
        for name in itertools.chain(first, (f"{qualified}-{number}" for number in itertools.count(2))):
            if name in self._claims:
                continue
            if self._is_own(entry, name) if self._users[name] else adopt or name not in self._held:
                break
        return name

    def _qualified(self, entry: Entry) -> str:
        """In a lock that lies beside its configs, this name is the same on every teammate's machine."""
        config, folder = Path(os.path.realpath(entry.path)), Path(self._lock or "/").parent
        if entry.plugin:
            scope = entry.plugin.partition("@")[0]
        elif self._lock and not self._is_personal and config.is_relative_to(folder) and not entry.project:
            scope = config.relative_to(folder).as_posix()
        else:
            scope = main_checkout(entry.folder).name if entry.folder else entry.host.lower()
        # A host would take some other characters for a variable.
        return f"{entry.lock_name}@" + re.sub(r"[^\w./-]", "-", scope)

    def _server(self, entry: Entry) -> str | None:
        """A digest that is equal for entries which run the same server."""
        endpoint, folder = entry.endpoint, entry.folder
        if endpoint is None:
            return None
        if isinstance(endpoint, Local):
            folder = Path(endpoint.cwd) if endpoint.cwd else None
            fields: list[object] = [endpoint.argv, sorted(endpoint.env)]
        else:
            fields = [endpoint.url, sorted(endpoint.headers)]
        # Whoever points several projects at a lock of their choosing means one command to be one server.
        if folder and (self._is_personal or not self._lock or _runs_files_in(folder, endpoint)):
            fields.append(_lasting(folder))
        return digest(json.dumps(fields))


def _runs_files_in(folder: Path, endpoint: Endpoint) -> bool:
    """An argument may be a secret, and the hook stores each path that is looked for. So few are."""
    if not isinstance(endpoint, Local):
        return False
    starts = {".", "..", *map(str.lower, names_in(folder))}
    paths = (word for word in endpoint.argv if re.split(r"[/\\]", word)[0].lower() in starts)
    return any(os.path.exists(folder / path) for path in paths)


def _place(entry: Entry) -> str:
    """Where the entry stands. It is the same in every worktree, and after a plugin's update."""
    source = entry.plugin_key or _lasting(entry.path)
    return digest(json.dumps([source, entry.project and _lasting(Path(entry.project)), entry.name]))


def _lasting(path: Path) -> str:
    return os.path.normcase(main_checkout(Path(os.path.realpath(path))))
