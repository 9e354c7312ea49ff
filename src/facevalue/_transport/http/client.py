"""An HTTP client that never leaves one of the SDK's requests waiting."""

import contextlib
import json
from functools import cache
from typing import Any, TypeVar

import httpx2

from facevalue._transport.http.failures import NOT_MCP, Fault, Refusal, connection_failure

_Http = TypeVar("_Http", bound=httpx2.AsyncClient)

JSON, EVENTS = "application/json", "text/event-stream"
_GOODBYE_SECONDS = 2

# Loading the certificates is slow, and httpx2 would do it for each client.
_trust = cache(httpx2.create_ssl_context)


class Client(httpx2.AsyncClient):
    is_legacy = False

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        if (message := options.pop("json", None)) is not None:
            # httpx2 would write UTF-8, which cannot hold the half of an emoji that hosts sometimes send.
            options["content"] = json.dumps(message, separators=(",", ":")).encode()
            options["headers"] = httpx2.Headers(options.get("headers"))
            options["headers"]["Content-Type"] = JSON
            if "method" in message and "id" in message:
                options["extensions"] = (options.get("extensions") or {}) | {"request_id": message["id"]}
        if method == "DELETE":
            options["timeout"] = _GOODBYE_SECONDS
        return super().build_request(method, url, **options)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Fail a request that the SDK would leave waiting for ever."""
        if request.method != "POST":
            return await super().send(request, **options)
        if self.is_legacy:
            return await self._post_legacy(request, **options)
        response = await super().send(request, **options)
        if "request_id" in request.extensions and (response.is_error or has_type(response, JSON)):
            async with contextlib.aclosing(response):
                body = await response.aread() if has_type(response, JSON) else b""
            reply = _reply_in(body)
            if response.is_error and not (reply.get("jsonrpc") and "error" in reply):
                raise Refusal(response)
            is_answer = "error" in reply or str(reply.get("id")) == str(request.extensions["request_id"])
            if response.is_success and not is_answer:
                raise Fault(NOT_MCP)
        return response

    async def _post_legacy(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError as error:
            raise Fault(connection_failure(error)) from None
        if response.is_error:
            await response.aclose()
            raise Refusal(response)
        return response


def http_client(kind: type[_Http], **options: Any) -> _Http:
    """It follows the system's proxy and certificate settings."""
    try:
        return kind(verify=_trust(), **options)
    except OSError:
        raise Fault("the certificates cannot be loaded; check SSL_CERT_FILE and SSL_CERT_DIR") from None
    except (ValueError, ImportError, httpx2.InvalidURL):
        raise Fault(
            "the proxy settings cannot be used; check HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY "
            "(SOCKS needs the package socksio)"
        ) from None


def has_type(response: httpx2.Response, kind: str) -> bool:
    return bool(response.headers.get("content-type", "").lower().startswith(kind))


def _reply_in(body: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(body), dict) and not value.get("method"):
            return value
    return {}
