"""The way out of this machine: proxies and certificates, from the variables that hosts obey."""

import contextlib
import ipaddress
import os
import socket
import ssl
import urllib.request

import httpx2

from facevalue._transport.http.failures import Fault

_EXTRA_AUTHORITIES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
_CLIENT_CERTIFICATE = (
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
)
# A call may be silent for hours, so only TCP can tell that the network has gone. This takes it a minute.
_KEEPALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in {
        "TCP_KEEPIDLE": 30,
        "TCP_KEEPALIVE": 30,
        "TCP_KEEPINTVL": 10,
        "TCP_KEEPCNT": 3,
    }.items()
    if hasattr(socket, name)
]
# Many servers drop an idle connection after five seconds, and a request sent just then would be lost.
_POOL = httpx2.Limits(max_connections=None, keepalive_expiry=4)


def new_client() -> httpx2.AsyncClient:
    """A client that follows no redirect, and waits for a reply for as long as the connection lives."""
    return httpx2.AsyncClient(transport=_Routes(), trust_env=False, timeout=httpx2.Timeout(30, read=None))


class _Routes(httpx2.AsyncBaseTransport):
    """Sets up a route only when a request needs it, since loading certificates is slow."""

    def __init__(self) -> None:
        self._routes: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._routes:
            self._routes[origin] = _route_to(request.url)
        return await self._routes[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()


def _route_to(url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
    trust = _trust() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx2.AsyncHTTPTransport(
            trust, proxy=_proxy_for(url), limits=_POOL, socket_options=_KEEPALIVE
        )
    except (ValueError, ImportError, httpx2.InvalidURL):
        advice = "check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY (SOCKS needs the package socksio)"
        raise Fault("the proxy settings cannot be used", advice) from None


def _proxy_for(url: httpx2.URL) -> httpx2.Proxy | None:
    settings = urllib.request.getproxies()
    address = settings.get(url.scheme) or settings.get("all")
    if not address or any(_exempts(entry, url) for entry in settings.get("no", "").replace(",", " ").split()):
        return None
    address = address if "://" in address else f"http://{address}"
    return httpx2.Proxy(address, ssl_context=_trust() if address.startswith("https:") else None)


def _exempts(entry: str, url: httpx2.URL) -> bool:
    """Whether one entry of NO_PROXY covers the URL, in any of the forms that some host accepts."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    name = entry.lower().lstrip("*.")
    places = url.host, f"{url.host}:{url.port or (443 if url.scheme == 'https' else 80)}"
    return entry == "*" or any(place == name or place.endswith(f".{name}") for place in places)


def _trust() -> ssl.SSLContext:
    try:
        context = httpx2.create_ssl_context()
    except OSError:
        raise Fault("the certificates cannot be loaded", "check SSL_CERT_FILE and SSL_CERT_DIR") from None
    for name in _EXTRA_AUTHORITIES:
        # Node goes on without a file that it cannot load, so a stale setting did not stop the host.
        if (path := os.environ.get(name)) and path != os.environ.get("SSL_CERT_FILE"):
            with contextlib.suppress(OSError):
                context.load_verify_locations(path)
    certificate, key, passphrase = (os.environ.get(name, "") for name in _CLIENT_CERTIFICATE)
    if certificate:
        try:
            context.load_cert_chain(certificate, key or None, passphrase)
        except OSError:
            advice = f"check {', '.join(_CLIENT_CERTIFICATE)}"
            raise Fault("the client certificate cannot be loaded", advice) from None
    return context
