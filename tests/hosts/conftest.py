import json
import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from facevalue._cli.commands import cli
from facevalue._hosts.reading.configs import read_config, survey
from facevalue._hosts.reading.entry import gap_in
from facevalue._policy.options import Mode, Options


@pytest.fixture(autouse=True)
def system(home, monkeypatch):
    """The scratch folder that stands in for this machine's own /etc."""
    # `wrap` writes a reference to each network setting that is set.
    for name in [name for name in os.environ if re.search(r"(?i)_PROXY$|CERT|^UNSET$", name)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TOKEN", "from-the-environment-1")
    return Path(os.environ["FACEVALUE_SYSTEM_ROOT"])


@pytest.fixture
def save():
    def save(path, content):
        path = Path(path).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=2)).encode())
        return path

    return save


@pytest.fixture
def command():
    def command(*arguments, **options):
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **options)

    return command


@pytest.fixture
def lock():
    """A lock that exists. Whether it holds a server is for `status` to say."""
    path = Path("facevalue.lock").absolute()
    path.write_text('{"version": 1, "servers": {}}')
    return path


@pytest.fixture
def protect(command, lock):
    def protect(*arguments):
        return command("wrap", "--yes", "--as-approved", "--lock", lock, *arguments)

    return protect


@pytest.fixture
def gaps():
    def gaps(*paths):
        """Why each server that is switched on is not protected, or None, in the order of discovery."""
        found = survey(paths)
        assert not found.unread
        return [(e.name, (gap := gap_in(e)) and gap.reason) for e in found.entries if not e.disabled]

    return gaps


@pytest.fixture
def round_trip(command):
    def round_trip(path):
        """Wrap every entry and unwrap it again, and give the wrapped bytes."""
        data, before = path.read_bytes(), read_config(path)
        result = command("wrap", path, "--yes")
        assert result.exit_code == 0, result.output
        wrapped, after = path.read_bytes(), read_config(path)
        assert [entry.endpoint for entry in after] == [entry.endpoint for entry in before]
        assert all(entry.built_in or entry.wrapped == Options(Mode.WARN, name=entry.name) for entry in after)
        assert command("unwrap", path, "--yes").exit_code == 0
        assert path.read_bytes() == data
        return wrapped

    return round_trip
