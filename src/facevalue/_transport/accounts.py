"""Which stored login a server uses. The SDK is slow to load, so only a login or a refresh needs it.

A login belongs to one `Owner`, since two entries with one URL may be two accounts. A login can be made
before its owner is fully known: for a bare URL, by release 1.1, or for an entry that has no lock yet.
Such a login goes to the first server that fits it.

Small files, called notes, lie beside the SDK's store. Each is for one URL and owner, and is of one kind:

- "challenge": the server's last demand for a login, which `log_in` answers
- "claim": which server has taken a login whose owner was not fully known
- "formerly": the owner that a server had before it was renamed
"""

import contextlib
import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2

from facevalue._base.reveal import Escaped
from facevalue._protocol.endpoint import Owner, Remote
from facevalue._store.files import private_folder, write_atomically
from facevalue._store.state import digest
from facevalue._transport.network import Fault, NeedsLogin

if TYPE_CHECKING:
    from facevalue._transport.oauth import Account

_STEP_UP = "insufficient_scope"
# Nearer to a token's expiry than this, the SDK decides whether to refresh it.
_MARGIN_SECONDS = 60


def owner_of(name: str | None, lock: str | None) -> Owner:
    """The owner of the login of the server that has this name in this lock."""
    if name and lock:
        return Owner(name, os.path.dirname(os.path.realpath(lock)))
    return Owner(name or "")


def _note(kind: str, url: str, owner: Owner) -> Path:
    return private_folder("oauth") / f"{digest(json.dumps([url, *owner]))}.{kind}"


class Login:
    """The login of one server. Only `log_in` opens a browser. Each token used is added to `tokens`."""

    def __init__(self, remote: Remote, tokens: set[str]) -> None:
        # Release 1.2 left this note when it renamed a server, so that the server would keep its login.
        with contextlib.suppress(OSError, ValueError, TypeError):
            former = json.loads(_note("formerly", remote.url, remote.owner).read_bytes())
            remote = remote._replace(owner=Owner(*former))
        self._remote = remote
        self._tokens = tokens
        # A server that is given credentials in its settings needs no login.
        self._uses_oauth = all(name.lower() != "authorization" for name, _ in remote.headers)
        with contextlib.suppress(ValueError):  # The first request reports a URL that is not valid.
            if "@" in urlsplit(remote.url).netloc:
                self._uses_oauth = False

    async def token(self) -> str | None:
        """The access token to send, if there is a login."""
        owner, stored = self._find()
        if stored is None:
            return None
        expires_at = stored["expires_at"]
        if expires_at and time.time() + _MARGIN_SECONDS > expires_at:
            return await self._account(owner).token()
        self._tokens.update(
            f"Bearer {stored[key]}" for key in ("access_token", "refresh_token") if stored[key]
        )
        return str(stored["access_token"])

    def is_challenge(self, response: httpx2.Response) -> bool:
        """Whether the response asks for a login, or for one with more scopes."""
        wants_more = response.status_code == 403 and _STEP_UP in response.headers.get("www-authenticate", "")
        return self._uses_oauth and (response.status_code == 401 or wants_more)

    async def after_challenge(self, response: httpx2.Response, rejected: str | None) -> str:
        """Another token to try. If there is none, the challenge is kept for `log_in` to answer."""
        owner, stored = self._find()
        if stored:
            token = await self._account(owner).replacement(rejected, response)
            if token:
                return token
        challenge = [response.status_code, response.headers.get("www-authenticate", "")[:4096]]
        with contextlib.suppress(OSError):
            write_atomically(self._note("challenge", owner), json.dumps(challenge).encode(), private=True)
        raise NeedsLogin(wants_more_scopes=response.status_code == 403)

    async def log_in(self) -> None:
        """Open the browser, if the server has asked for a login, or offers one and has none of its own."""
        if not self._uses_oauth:
            return
        owner, _ = self._find()
        try:
            path = self._note("challenge", owner)
        except OSError as error:
            raise Fault("tokens cannot be kept", "make that folder writable", str(error)) from None
        challenge = None
        with contextlib.suppress(OSError, ValueError, TypeError):
            status, header = json.loads(path.read_bytes())
            challenge = httpx2.Response(status, headers=[(b"www-authenticate", header.encode())])
        renewed = self._to_renew(owner)
        await self._account(renewed).log_in(challenge)
        path.unlink(missing_ok=True)
        if renewed != owner and not owner.name:
            # This server now has a login of its own, so another may take the nameless one.
            self._note("claim", owner).unlink(missing_ok=True)

    def _to_renew(self, found: Owner) -> Owner:
        """The owner under which to store a new login, given the one whose login this server uses now.

        A login that was made for another name or folder may be another account's, so it is not overwritten.
        """
        own = self._remote.owner
        if not own.name:
            return found  # A bare URL has no owner of its own.
        if found.name and not own.folder:
            return found  # The names agree, and we know of no folder that would tell the two apart.
        return own

    def _find(self) -> tuple[Owner, dict[str, Any] | None]:
        """Whose login this server uses, and its tokens. They are read afresh, since `login` may have run."""
        own = self._remote.owner
        if not self._uses_oauth:
            return own, None
        with contextlib.suppress(OSError):  # A read-only home must not stop a scan.
            logins = _stored_logins(self._remote)
            if own in logins:
                return own, logins[own]
            # A bare URL can use a login only if there is just one.
            if not own.name and len(logins) == 1:
                return next(iter(logins.items()))
            if not own.name:
                return own, None
            # A project's login also serves the folders below it, such as its worktrees.
            here = Path(own.folder or os.path.realpath("."))
            for owner in (Owner(own.name, str(folder)) for folder in (here, *here.parents)):
                if owner in logins:
                    return owner, logins[owner]
            # Last come a login that was made with no folder, and one that was made for the bare URL.
            for owner in (Owner(own.name), Owner()):
                if owner in logins and self._claims(owner):
                    return owner, logins[owner]
        return own, None

    def _claims(self, vague: Owner) -> bool:
        """Whether this server is the first to want a login whose owner was not fully known."""
        own = self._remote.owner
        path = self._note("claim", vague)
        # Mode "x" lets only the first server write its claim.
        with contextlib.suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            json.dump(own, file)
        try:
            first = Owner(*json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            return False
        if first.name != own.name:
            return False
        if not own.folder:
            return True  # With no folder to compare, the name is enough.
        if not first.folder:
            # The entry has got its lock since it made the claim, so record the folder too.
            write_atomically(path, json.dumps(own).encode(), private=True)
            return True
        return first.folder == own.folder

    def _note(self, kind: str, owner: Owner) -> Path:
        return _note(kind, self._remote.url, owner)

    def _account(self, owner: Owner) -> "Account":
        try:
            from facevalue._transport.oauth import Account
        except ImportError:
            advice = Escaped(
                "run `pip install 'mcp>=2.4'`, or install the command apart from your project, with pipx"
            )
            raise Fault("a login needs mcp 2.4 or later", advice) from None
        label = json.dumps(owner) if owner.name else None
        return Account(self._remote, label, private_folder("oauth"), self._tokens)


def _stored_logins(remote: Remote) -> dict[Owner, dict[str, Any]]:
    """The tokens for a URL, by owner. Each value in the SDK's store is a `StoredTokens`, as JSON."""
    store = private_folder("oauth") / "oauth.sqlite3"
    if not store.exists():
        return {}
    import sqlite3

    query = "SELECT value FROM entries WHERE key LIKE '%/tokens/%'"
    try:
        with contextlib.closing(sqlite3.connect(store)) as database:
            values = [json.loads(value) for (value,) in database.execute(query)]
        return {
            Owner(*json.loads(value["context"]["account"] or "[]")): value["tokens"]
            for value in values
            if value["context"]["server_url"] == remote.url and value["tokens"]
        }
    except (sqlite3.Error, ValueError, LookupError, TypeError):
        # Give a token that expired long ago. The SDK then reads its own store, or says what is wrong with it.
        return {remote.owner: {"expires_at": 1}}
