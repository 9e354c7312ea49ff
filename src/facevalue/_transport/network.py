"""Reaching a remote server: network proxies, certificates, and the errors that a connection can end in."""

import contextlib
import ipaddress
import os
import socket
import ssl
import urllib.request

import httpx2

from facevalue._base import limits
from facevalue._base.errors import Problem
from facevalue._base.reveal import Escaped, reveal
from facevalue._transport.message import Message

_TRY_AGAIN = Escaped("try again later, or see the server's log")
_LOOPBACK = ["localhost", "127.0.0.0/8", "::1"]
_EXTRA_AUTHORITIES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
_CLIENT_CERTIFICATE = (
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
)
# A call may be silent for hours, so TCP probes the connection. It notices a dead one in a minute.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
# Many servers drop an idle connection after five seconds, and a request sent just then would be lost.
_POOL = httpx2.Limits(max_connections=None, keepalive_expiry=4)


class Fault(Problem):
    """A failure in talking to a remote server.

    `str()` has only our own words, so a model may read it. `detail` is outside text, and may hold secrets.
    """

    def __init__(self, cause: Escaped, advice: Escaped = _TRY_AGAIN, detail: str = "") -> None:
        super().__init__(cause, advice)
        self.detail = detail


class Broken(Fault):
    """The connection could not be made, or ended too soon."""


class CutOff(Broken):
    """A stream began, and ended before the reply."""

    def __init__(self) -> None:
        super().__init__(Escaped("it ended its stream without an answer"))


class NeedsLogin(Fault):
    """The server wants OAuth tokens that we do not have."""

    def __init__(self, wants_more_scopes: bool) -> None:
        cause = Escaped("it needs a login")
        if wants_more_scopes:
            cause = Escaped("it needs a login with more scopes")
        super().__init__(cause, Escaped("run: facevalue login"))
        self.wants_more_scopes = wants_more_scopes


class Refused(Fault):
    """An HTTP error, or a redirect that was not followed. `reply` is the JSON-RPC error in its body."""

    def __init__(self, status: int, detail: str = "", reply: Message | None = None) -> None:
        if status in (401, 403):
            advice = Escaped("check its credentials, which --header can give")
        elif status == 407:
            advice = Escaped("check the credentials in HTTP_PROXY or HTTPS_PROXY")
        elif status == 429 or status >= 500:
            advice = _TRY_AGAIN
        elif 300 <= status < 400:
            advice = Escaped("this redirect is not followed, so use the URL that it names if you trust it")
        else:
            advice = Escaped("check the URL and --transport")
        super().__init__(f"it answered HTTP {status}", advice, detail)
        self.status = status
        self.reply = reply
        self.code = reply.part("error").get("code") if reply else None
        # Whether the same request may succeed later.
        self.may_pass = status in (408, 409, 429) or (status >= 500 and status != 501)


def not_mcp() -> Fault:
    return Fault("its reply is not an MCP message", "check that the URL is the server's MCP endpoint")


def too_large(limit: int) -> Fault:
    return Fault(f"a reply cannot be read: {limits.too_large(limit)}", "allow more with --max-size")


def from_network(error: Exception) -> Fault:
    """Our words for an error of the HTTP library's."""
    untrusted = _certificate_error_behind(error)
    if untrusted:
        advice = Escaped(
            "for a private authority, set NODE_EXTRA_CA_CERTS or SSL_CERT_FILE to its certificate"
        )
        detail = getattr(untrusted, "verify_message", str(untrusted))
        return Fault("its certificate is not trusted", advice, detail)
    if isinstance(error, httpx2.DecodingError | httpx2.InvalidURL):
        return not_mcp()
    if isinstance(error, httpx2.LocalProtocolError):
        return Fault("a header cannot be sent", "write each on one line, with no space at either end")
    detail = str(error) or type(error).__name__
    if isinstance(error, httpx2.ProtocolError):
        # Its message quotes part of the reply. That could be part of a secret, which we could not mask.
        detail = "no whole HTTP reply came"
    advice = Escaped("check the URL, that the server is running, and any proxy settings")
    return Broken("the connection failed", advice, detail)


def _certificate_error_behind(error: Exception) -> BaseException | None:
    """The library wraps a failed check of a certificate in errors of its own."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return cause


def new_client() -> httpx2.AsyncClient:
    """A client that follows no redirect, and waits for a reply for as long as the connection lives."""
    return httpx2.AsyncClient(transport=_Routes(), trust_env=False, timeout=httpx2.Timeout(30, read=None))


def shares_origin(url: httpx2.URL, server: httpx2.URL) -> bool:
    """Whether `url` has the server's origin, or is the same host's https address for an http one."""
    # A scheme's usual port is None, so 80 for http and 443 for https count as the same port.
    if url.host != server.host or url.port != server.port:
        return False
    is_upgrade = url.scheme == "https" and url.port is None
    return url.scheme == server.scheme or is_upgrade


class _Routes(httpx2.AsyncBaseTransport):
    """Sets up a route only when a request needs it, since loading certificates is slow."""

    def __init__(self) -> None:
        self._routes: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._routes:
            self._routes[origin] = _route_to(request.url)
        try:
            return await self._routes[origin].handle_async_request(request)
        except OSError as error:
            # Windows and macOS verify certificates themselves, and the library lets their errors through.
            raise httpx2.ConnectError(str(error), request=request) from error

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()


def _route_to(url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
    # For plain HTTP, an empty context keeps the library from loading certificates.
    tls = _tls_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx2.AsyncHTTPTransport(
            tls, proxy=_proxy_for(url), limits=_POOL, socket_options=_keepalive()
        )
    except (ValueError, ImportError, httpx2.InvalidURL):
        advice = Escaped("check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY (SOCKS needs the package socksio)")
        raise Fault("the proxy settings cannot be used", advice) from None


def _keepalive() -> list[tuple[int, int, int]]:
    """The keepalive options that this system accepts. Each is tried first, or every connection could fail."""
    options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    for name, value in _KEEPALIVE.items():
        with contextlib.suppress(AttributeError, OSError), socket.socket() as probe:
            option = (socket.IPPROTO_TCP, getattr(socket, name), value)
            probe.setsockopt(*option)
            options.append(option)
    return options


def _proxy_for(url: httpx2.URL) -> httpx2.Proxy | None:
    settings = urllib.request.getproxies()
    address = settings.get(url.scheme) or settings.get("all")
    if not address or _bypasses_proxy(url, settings.get("no", "")):
        return None
    if "://" not in address:
        address = f"http://{address}"
    if address.startswith("https:"):
        return httpx2.Proxy(address, ssl_context=_tls_context())
    return httpx2.Proxy(address)


def _bypasses_proxy(url: httpx2.URL, no_proxy: str) -> bool:
    if urllib.request.getproxies_environment():
        return any(_exempts(entry, url) for entry in no_proxy.replace(",", " ").split())
    # With no variable set, the proxy is that of Windows or macOS, which keep their own list of exceptions.
    if any(_exempts(entry, url) for entry in _LOOPBACK):
        return True
    return bool(urllib.request.proxy_bypass(url.host))


def _exempts(entry: str, url: httpx2.URL) -> bool:
    """Whether one entry of NO_PROXY covers the URL, in any of the forms that some host accepts."""
    with contextlib.suppress(ValueError):  # The host or the entry is a name, and not an IP address.
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    if entry == "*":
        return True
    name = entry.lower().lstrip("*.")
    usual_port = 443 if url.scheme == "https" else 80
    spellings = (url.host, f"{url.host}:{url.port or usual_port}")
    return any(spelling == name or spelling.endswith(f".{name}") for spelling in spellings)


def _tls_context() -> ssl.SSLContext:
    try:
        context = httpx2.create_ssl_context()
    except OSError:
        raise Fault("the certificates cannot be loaded", "check SSL_CERT_FILE and SSL_CERT_DIR") from None
    # Python 3.13 turns this on. It refuses many companies' authorities, which hosts accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for name in _EXTRA_AUTHORITIES:
        # Node ignores a file that it cannot load, so a stale setting must not stop us either.
        path = os.environ.get(name)
        if path and path != os.environ.get("SSL_CERT_FILE"):
            with contextlib.suppress(OSError):
                context.load_verify_locations(path)
    certificate, key, passphrase = (os.environ.get(name, "") for name in _CLIENT_CERTIFICATE)
    if certificate:
        try:
            context.load_cert_chain(certificate, key or None, passphrase)
        except OSError:
            advice = Escaped(f"check {', '.join(map(reveal, _CLIENT_CERTIFICATE))}")
            raise Fault("the client certificate cannot be loaded", advice) from None
    return context
