"""What went wrong with a remote server, in our own words and with a next step."""

import ssl
from collections.abc import Iterator
from typing import TypeVar

import httpx2
from mcp.client import oauth
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from facevalue._base import limits

_Error = TypeVar("_Error", bound=BaseException)

NOT_MCP = "its reply is not an MCP message; check that the URL is the server's MCP endpoint"
_CUT_OFF = "it ended its stream without an answer; try again, or see the server's log"
_SESSION_LOST = "it answered HTTP 404, so it lacks that method or has ended the session; connect again"
# How the SDK begins the errors that it makes up. Some go on to quote a piece of the reply, and a
# piece of a secret cannot be recognised and masked.
_UNPARSED = ("Failed to parse ", "Unexpected content type", "server answered a request with 202")
_BAD_EVENT, _ENDED, _REDIRECTED = "SSE stream failed", "SSE stream ended", "Redirect to "


class Fault(oauth.OAuthError):
    """Our own words for a failure. The base is the one public error that fails only its own request."""


class Refusal(Fault):
    """An HTTP error with no MCP error in it."""

    def __init__(self, response: httpx2.Response) -> None:
        self.status = response.status_code
        in_session = self.status == 404 and "mcp-session-id" in response.request.headers
        super().__init__(_SESSION_LOST if in_session else refusal(self.status))


def too_large(limit: int) -> str:
    return f"a reply cannot be read: {limits.too_large(limit)}; allow more with --max-size"


def explain(error: BaseException, limit: int) -> str | None:
    """What went wrong on the way and what to do, not yet escaped. None for a server's own error."""
    if fault := _find(error, Fault):
        return str(fault)
    if _find(error, SessionNotFoundError):
        return _SESSION_LOST
    if failure := _find(error, oauth.OAuthError):
        return _login_failure(failure)
    if status := _find(error, httpx2.HTTPStatusError):
        return refusal(status.response.status_code)
    if bad_event := _find(error, httpx2.SSEError):
        return _bad_event(str(bad_event), limit)
    if broken := _find(error, httpx2.RequestError):
        return connection_failure(broken)
    text = str(innermost(error))
    if text.startswith(_UNPARSED):
        return NOT_MCP
    if text.startswith(_BAD_EVENT):
        return _bad_event(text, limit)
    if text.startswith(_REDIRECTED):
        return text
    return _CUT_OFF if text.startswith(_ENDED) or _find(error, ConnectionClosedError) else None


def _bad_event(text: str, limit: int) -> str:
    return NOT_MCP if "content type" in text else too_large(limit)


def refusal(status: int) -> str:
    if status in (401, 403):
        advice = "check its credentials, which --header can give"
    elif status == 407:
        advice = "check the credentials in HTTP_PROXY or HTTPS_PROXY"
    elif status == 429 or status >= 500:
        advice = "try again later, or see the server's log"
    else:
        advice = "check the URL and --transport"
    return f"it answered HTTP {status}; {advice}"


def connection_failure(error: httpx2.RequestError) -> str:
    if untrusted := _find(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({untrusted.verify_message or untrusted}); "
            "for a private authority, set SSL_CERT_FILE to that authority's certificate"
        )
    if isinstance(error, httpx2.DecodingError):
        return NOT_MCP
    # A protocol error quotes a piece of the reply.
    detail = "no whole HTTP reply came" if isinstance(error, httpx2.ProtocolError) else str(error)
    return (
        f"the connection failed ({detail or type(error).__name__}); "
        "check the URL, that the server is running, and any proxy settings"
    )


def _login_failure(error: oauth.OAuthError) -> str:
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return "its authorisation server does not register new clients; give a token with --header"
    if broken := _find(error, httpx2.RequestError):
        return f"its authorisation server cannot be reached: {connection_failure(broken)}"
    return f"the login failed ({error}); try again, or give a token with --header"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for part in error.exceptions:
            yield from _causes(part)
    elif error is not None:
        yield error
        # httpx2's layers raise `from None`, and leave what the socket said only as the context.
        from_network = type(error).__module__.startswith(("httpx2", "httpcore2"))
        yield from _causes(error.__cause__ or (error.__context__ if from_network else None))


def _find(error: BaseException, kind: type[_Error]) -> _Error | None:
    return next((cause for cause in _causes(error) if isinstance(cause, kind)), None)


def innermost(error: BaseException) -> BaseException:
    """The first error, out of the groups that tasks wrap it in."""
    return next(_causes(error))


def is_not_found(error: BaseException) -> bool:
    refused = _find(error, Refusal)
    return refused.status == 404 if refused else _find(error, SessionNotFoundError) is not None


def needs_login(error: BaseException) -> bool:
    return _find(error, oauth.AuthorizationRequiredError) is not None
