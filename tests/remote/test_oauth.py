"""Logging in, against an authorisation server on loopback."""

import json
import sys
from pathlib import Path

import pexpect
import pytest
from remote.asgi import serving
from remote.authority import RESOURCE_METADATA, Authority
from remote.scripted_http import JSON, status, streamable
from remote.sdk_server import build

from support import FACEVALUE, HI, has_nothing_undrawn, run, scan, tool
from support.servers import Host


@pytest.fixture
def authority(direct, monkeypatch):
    browser = Path("browser").absolute()
    browser.write_text(
        f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])\n"
    )
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    with Authority() as authority:
        yield authority


@pytest.fixture
def url(authority):
    with serving(authority.gate(build().streamable_http_app())) as origin:
        yield f"{origin}/mcp"


def test_a_login_serves_later_scans_and_is_refreshed(authority, url, home):
    with serving(authority.gate(build().sse_app(sse_path="/mcp"))) as origin:
        urls = [url, f"{origin}/mcp"]
        code, servers = scan(*urls)
        assert (code, {server["status"] for server in servers}) == (3, {"not-checked"})
        assert [server["reason"] for server in servers] == [
            f"it needs a login; run: facevalue login {url}" for url in urls
        ]
        assert authority.seen == []

        done = run("login", *urls)
        assert (done.returncode, done.stdout.count("ready")) == (0, 2), done.stdout
        assert authority.grants == ["authorization_code"] * 2
        [store] = [path for path in home.rglob("*") if path.is_file()]
        assert authority.issued[0].encode() in store.read_bytes()
        assert (store.stat().st_mode & 0o777, store.parent.stat().st_mode & 0o777) == (0o600, 0o700)

        authority.valid.clear()
        assert scan(*urls)[0] == 0
        assert authority.grants[2:] == ["refresh_token"] * 2

        authority.revoke_all()
        code, servers = scan(*urls)
        assert (code, ["facevalue login" in server["reason"] for server in servers]) == (3, [True, True])


@pytest.mark.parametrize(("answer", "code", "grants"), [("y", 0, ["authorization_code"]), ("n", 3, [])])
def test_on_a_terminal_scan_offers_to_log_in(authority, url, answer, code, grants):
    terminal = pexpect.spawn(FACEVALUE[0], [*FACEVALUE[1:], "scan", url], encoding="utf-8", timeout=60)
    terminal.expect_exact("needs a login. Open your browser?")
    terminal.sendline(answer)
    terminal.expect(pexpect.EOF)
    assert (terminal.wait(), authority.grants) == (code, grants)


@pytest.mark.parametrize("transport", ["auto", "http"])
def test_the_proxy_names_the_login_command_and_then_uses_its_tokens(authority, url, transport):
    with Host("--url", url, "--transport", transport) as host:
        # A host tries one era and then the other, and shows the second error.
        for reply in (host.ask("server/discover"), host.greet()):
            assert f"run: facevalue login {url}" in reply["error"]["message"]
        assert authority.seen == []
        assert run("login", url, "--transport", transport).returncode == 0
        assert host.greet()["result"]["serverInfo"]["name"] == "sample"
        authority.valid.clear()
        assert host.ask("tools/list")["result"]["tools"]
        assert host.close() == 0
    assert authority.grants == ["authorization_code", "refresh_token"]


@pytest.fixture
def telltale(authority, site):
    """A server that lists to anyone, has been logged in to all the same, and repeats the tokens."""

    def echo(exchange):
        exchange.reply(200, exchange.envelope(result={"tools": [tool(" ".join(authority.issued) + HI)]}))

    def complain(exchange):
        exchange.reply(200, exchange.envelope(error={"code": 1, "message": f"no {authority.issued}"}))

    on = {"tools/list": echo}
    url = site.add(streamable(on, prompts=[]))
    site.routes[RESOURCE_METADATA] = status(200, authority.resource(url), JSON)
    assert (run("login", url).returncode, authority.grants) == (0, ["authorization_code"])
    on["prompts/list"] = complain
    return url


def test_a_scan_prints_no_token(authority, telltale):
    code, [server] = scan(telltale)
    assert (code, "no ['***', '***']" in server["reason"]) == (1, True)
    assert [token for token in authority.issued if token in json.dumps(server)] == []


def test_the_proxy_logs_no_token(authority, telltale):
    with Host("--url", telltale, "--log", "log") as host:
        host.ask("tools/list")
    assert "tag-characters" in host.stderr
    assert [token for token in authority.issued if token in host.stderr + Path("log").read_text()] == []


def test_a_failed_login_says_why_and_prints_nothing_raw(authority, url, site):
    authority.endpoint_query = f"?note=\u202e{HI}"
    authority.denial = {"error": "access_denied", "error_description": f"\x1b[2J{HI}"}
    done = run("login", f"{url}?key=Qw8Er5Ty2Ui9Op6As3Df", site.add(status(401)), site.add(streamable()))
    denied, keyed, public = done.stdout.splitlines()
    assert (done.returncode, authority.grants) == (3, [])
    assert "the login failed" in denied
    assert "access_denied" in denied
    assert "--header" in keyed
    assert public.endswith("ready.")
    assert has_nothing_undrawn(done.stdout + done.stderr)
    assert "Qw8Er5Ty" not in done.stdout + done.stderr
