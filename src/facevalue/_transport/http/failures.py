"""What went wrong with a remote server, in our own words and with a next step."""

import ssl

import httpx2

from facevalue._base import limits
from facevalue._transport.message import Message

_TRY_AGAIN = "try again later, or see the server's log"


class Fault(Exception):
    """`str()` is only our words, so a model may read it. `detail` is outside text, and may hold secrets."""

    def __init__(self, what: str, advice: str = _TRY_AGAIN, detail: str = "") -> None:
        super().__init__(f"{what}; {advice}")
        self.what, self.advice, self.detail = what, advice, detail


class Broken(Fault):
    """The connection could not be made, or ended too soon."""


class CutOff(Broken):
    """A stream began, and ended before the reply."""

    def __init__(self) -> None:
        super().__init__("it ended its stream without an answer")


class NeedsLogin(Fault):
    """The server wants OAuth tokens that we do not have."""

    def __init__(self, wants_more_scopes: bool) -> None:
        what = "it needs a login with more scopes" if wants_more_scopes else "it needs a login"
        super().__init__(what, "run: facevalue login")
        self.wants_more_scopes = wants_more_scopes


class Refused(Fault):
    """An HTTP error, or a redirect that was not followed. `reply` is the JSON-RPC error in its body."""

    def __init__(self, status: int, detail: str = "", reply: Message | None = None) -> None:
        if status in (401, 403):
            advice = "check its credentials, which --header can give"
        elif status == 407:
            advice = "check the credentials in HTTP_PROXY or HTTPS_PROXY"
        elif status == 429 or status >= 500:
            advice = _TRY_AGAIN
        elif 300 <= status < 400:
            advice = "this redirect is not followed, so use the URL that it names if you trust it"
        else:
            advice = "check the URL and --transport"
        super().__init__(f"it answered HTTP {status}", advice, detail)
        self.status, self.reply = status, reply
        self.code = reply.part("error").get("code") if reply else None
        self.may_pass = status in (408, 409, 429) or (status >= 500 and status != 501)


def not_mcp() -> Fault:
    return Fault("its reply is not an MCP message", "check that the URL is the server's MCP endpoint")


def too_large(limit: int) -> Fault:
    return Fault(f"a reply cannot be read: {limits.too_large(limit)}", "allow more with --max-size")


def from_network(error: Exception) -> Fault:
    """Our words for an error of the HTTP library's."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        advice = "for a private authority, set NODE_EXTRA_CA_CERTS or SSL_CERT_FILE to its certificate"
        return Fault("its certificate is not trusted", advice, getattr(cause, "verify_message", str(cause)))
    if isinstance(error, httpx2.DecodingError | httpx2.InvalidURL):
        return not_mcp()
    if isinstance(error, httpx2.LocalProtocolError):
        return Fault("a header cannot be sent", "write each on one line, with no space at either end")
    # A protocol error quotes a piece of the reply, and a piece of a secret cannot be recognised and masked.
    detail = "no whole HTTP reply came" if isinstance(error, httpx2.ProtocolError) else str(error)
    advice = "check the URL, that the server is running, and any proxy settings"
    return Broken("the connection failed", advice, detail or type(error).__name__)
