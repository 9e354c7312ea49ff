"""Logging in with OAuth, through the SDK. Importing this loads `mcp`, which is slow."""

import contextlib
import logging
import os
import sys
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path

import httpx2
from mcp.client import oauth

from facevalue._base.reveal import Escaped, reveal
from facevalue._protocol.endpoint import OAUTH_VARIABLES, OAuth, Remote
from facevalue._transport.network import Fault, from_network, new_client, shares_origin

# The SDK's default has a hash of the issuer in its path, which nobody would register for a client by hand.
_FIXED_REDIRECT = "http://127.0.0.1:0/callback"

# With no handler at all, Python would print the SDK's warnings, which quote the server, to stderr.
logging.getLogger("mcp.client.oauth").addHandler(logging.NullHandler())


class _Steps(oauth.OAuthSteps):
    async def refresh(
        self, ctx: oauth.StepContext, tokens: oauth.Tokens, /, **params: str | None
    ) -> oauth.Tokens:
        """Some token endpoints take `resource` with a code, and refuse it with a refresh token."""
        try:
            return await super().refresh(ctx, tokens, **params)
        except oauth.OAuthError as error:
            is_bad_request = error.response and error.response.status_code == 400
            if not (tokens.resource and is_bad_request):
                raise
        return await super().refresh(ctx, tokens, **params, resource=None)


def _client_from_environment() -> OAuth:
    return OAuth(**{field: os.environ.get(name, "") for field, name in OAUTH_VARIABLES.items()})


class Account:
    """One account at one URL. `label` tells it from the other accounts there.

    Each secret that it uses is added to `tokens`, so that the caller can mask it.
    """

    def __init__(self, remote: Remote, label: str | None, folder: Path, tokens: set[str]) -> None:
        self._url = remote.url
        self._headers = remote.headers
        self._tokens = tokens
        self._label = label
        self._store = oauth.FileOAuthStore(folder, encryption_key=None)
        self._client = remote.oauth
        if remote.oauth == OAuth():  # The entry has no OAuth settings.
            self._client = _client_from_environment()
        if self._client.client_secret:
            tokens.add(self._client.client_secret)

    async def token(self) -> str | None:
        """A fresh access token, or else the stale one, so that the server's refusal says what it wants."""
        with _in_our_words():
            auth, stored = await self._as_stored()
            if stored is None:
                return None
            return await self._fresh(auth, rejected=None, challenge=None) or stored.access_token

    async def replacement(self, rejected: str | None, response: httpx2.Response) -> str | None:
        """A token in place of one that the server refused, or None if only a new login would give one."""
        with _in_our_words():
            auth, _ = await self._as_stored()
            return await self._fresh(auth, rejected, oauth.Challenge.from_response(response, self._url))

    async def log_in(self, response: httpx2.Response | None) -> None:
        """Answer the challenge in `response`. With none, log in only if that is offered and not yet done."""
        challenge = oauth.Challenge.from_response(response, self._url) if response else None
        with _in_our_words():
            if not challenge and await self._auth(issuer=None).get_tokens():
                return  # There is a login, and the server has not objected to it.
            context = oauth.StepContext(
                server_url=self._url, challenge=challenge, http_client_factory=self._new_client
            )
            try:
                issuer = (await oauth.OAuthSteps().discover(context)).authorization_server.issuer
            except oauth.OAuthError:
                if challenge:
                    raise
                return  # The server neither asks for a login nor offers one.
            await oauth.authorize_in_browser(self._auth(issuer), challenge, open_url=_open_browser)

    async def _fresh(
        self, auth: oauth.UserAuth, rejected: str | None, challenge: oauth.Challenge | None
    ) -> str | None:
        """A valid token, refreshed if need be, or None if that takes a login. Notes the tokens to mask."""
        token = None
        with contextlib.suppress(oauth.AuthorizationRequiredError):
            token = await auth.get_access_token(rejected_token=rejected, challenge=challenge)
        stored = await auth.get_tokens()
        if stored:
            for secret in (stored.access_token, stored.refresh_token):
                if secret:
                    self._tokens.add(f"Bearer {secret}")
        return token

    async def _as_stored(self) -> tuple[oauth.UserAuth, oauth.Tokens | None]:
        """The stored login, and its tokens if it has any.

        A client's secret goes only to the issuer that the person logged in to with that client.
        """
        stored = await self._auth(issuer=None).get_tokens()
        issuer = None
        if stored and stored.client and stored.client.client_id == self._client.client_id:
            issuer = stored.authorization_server.issuer
        return self._auth(issuer), stored

    def _new_client(self) -> httpx2.AsyncClient:
        """A gateway may want the entry's headers on every request to it. No other origin gets them."""

        async def add_headers(request: httpx2.Request) -> None:
            if shares_origin(request.url, httpx2.URL(self._url)):
                for name, value in self._headers:
                    request.headers.setdefault(name, value)

        client = new_client()
        client.event_hooks["request"].append(add_headers)
        return client

    def _auth(self, issuer: str | None) -> oauth.UserAuth:
        client_id, secret, redirect, scopes = self._client
        # Such an ID is the address of the client's metadata document, and needs no registration.
        is_document = client_id.startswith("https://") and not secret
        registered = None
        if issuer and client_id and not is_document:
            registered = oauth.RegisteredClient(
                issuer=issuer, client_id=client_id, client_secret=secret or None
            )
        if client_id and not redirect:
            redirect = _FIXED_REDIRECT
        try:
            settings = oauth.ServerSettings(
                client=registered,
                scopes=scopes.split() or None,
                redirect_uri=redirect or None,
                allow_fixed_redirect_uri=bool(redirect),
            )
            app = oauth.OAuthApp(
                "facevalue",
                store=self._store,
                client_metadata_url=client_id if is_document else None,
                server_settings={self._url: settings},
                steps=_Steps(),
                http_client_factory=self._new_client,
            )
        except ValueError as error:
            raise Fault("the OAuth settings cannot be used", "correct them", str(error)) from None
        return app.auth(self._url, user_id="local", account=self._label)


@contextlib.contextmanager
def _in_our_words() -> Iterator[None]:
    try:
        yield
    except oauth.PreRegistrationRequiredError:
        advice = Escaped(
            f"set {reveal(OAUTH_VARIABLES['client_id'])} to a client of yours, or give a token with --header"
        )
        raise Fault("its authorisation server does not register new clients", advice) from None
    except oauth.OAuthError as error:
        reason = error.__cause__
        if isinstance(reason, httpx2.RequestError):
            reason = from_network(reason)
        if isinstance(reason, Fault):
            cause = Escaped(f"its authorisation server cannot be reached: {reason.cause}")
            raise Fault(cause, reason.advice, reason.detail) from None
        raise Fault("the login failed", "try again, or give a token with --header", str(error)) from None


async def _open_browser(start_url: str) -> None:
    """`start_url` is a loopback address that redirects, so the server's own URL is never printed."""
    print(f"Log in with your browser. If it does not open, go to {reveal(start_url)}", file=sys.stderr)
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(start_url,), daemon=True).start()
