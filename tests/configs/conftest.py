import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from facevalue._cli.commands import cli


@pytest.fixture(autouse=True)
def system(home, monkeypatch):
    """The scratch folder that stands in for this machine's own /etc."""
    monkeypatch.delenv("UNSET", raising=False)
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
