import pytest
from peers.programs import everything

from support import run


@pytest.fixture(scope="session")
def lock(tmp_path_factory):
    """A lock in which server-everything was approved once, as "everything"."""
    # This is set up before any test has its scratch home.
    home = tmp_path_factory.mktemp("approval")
    done = run(
        "approve", "--yes", "--name", "everything", "--", *everything(), cwd=home, env={"HOME": str(home)}
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return home / "facevalue.lock"
