"""The system's proxy and certificate settings."""

import datetime
import ipaddress
import socket
import threading
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from remote.asgi import serving
from remote.scripted_http import Site, streamable
from remote.sdk_server import build

from support import scan


class Forward(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.ports.add(url.port)
        with socket.create_connection(("127.0.0.1", url.port)) as upstream:
            if method == "CONNECT":
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(f"{method} {url.path} {version}\r\n".encode())
            threading.Thread(target=carry, args=(self.connection, upstream), daemon=True).start()
            carry(upstream, self.connection)


def carry(source, sink):
    try:
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        return


@pytest.fixture
def proxy():
    with ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.daemon_threads, server.ports = True, set()
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def tls_url():
    """A server whose self-signed certificate is in cert.pem."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=facevalue test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    Path("cert.pem").write_bytes(certificate.public_bytes(pem))
    Path("key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    with serving(build().streamable_http_app(), ssl_certfile="cert.pem", ssl_keyfile="key.pem") as origin:
        yield f"{origin}/mcp"


def test_proxies_and_a_private_authority_are_taken_from_the_environment(proxy, site, tls_url):
    with Site() as near:
        settings = {"HTTP_PROXY": proxy.url, "HTTPS_PROXY": proxy.url, "NO_PROXY": "localhost"}
        exempt = near.add(streamable()).replace("127.0.0.1", "localhost")
        code, servers = scan(
            site.add(streamable()), tls_url, exempt, env=settings | {"SSL_CERT_FILE": "cert.pem"}
        )
    assert (code, [server["reason"] for server in servers]) == (0, [None] * 3)
    assert proxy.ports == {site.server_port, urlsplit(tls_url).port}


def test_a_certificate_that_the_system_does_not_trust_is_not_checked(tls_url):
    code, [server] = scan(tls_url, env={"SSL_CERT_FILE": "", "SSL_CERT_DIR": ""})
    assert (code, server["status"]) == (3, "not-checked")
    assert "certificate is not trusted (self" in server["reason"]
    assert "SSL_CERT_FILE" in server["reason"]


@pytest.mark.parametrize(
    ("name", "value"), [("SSL_CERT_FILE", "missing.pem"), ("HTTPS_PROXY", "ftp://user:hunter22@127.0.0.1")]
)
def test_a_setting_that_cannot_be_used_is_named(tls_url, name, value):
    code, [server] = scan(tls_url, env={name: value})
    assert code == 3
    assert name in server["reason"]
    assert "hunter22" not in server["reason"]
