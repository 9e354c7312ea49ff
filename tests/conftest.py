import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support.conversations")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and the commands that we interrupt would inherit that.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

_POINTS_AT_REAL_SETTINGS = (
    "XDG_",
    "CLAUDE_",
    "CODEX_",
    "OPENCODE_",
    "CLINE_",
    "COPILOT_",
    "GEMINI_",
    "COLUMNS",
    "FACEVALUE_STRICT",
    "NO_COLOR",
)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has a scratch home and an empty working folder, so none can touch real settings."""
    folder = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(_POINTS_AT_REAL_SETTINGS)]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("FACEVALUE_SYSTEM_ROOT", str(tmp_path_factory.mktemp("system")))
    monkeypatch.chdir(tmp_path_factory.mktemp("project"))
    return folder


@pytest.fixture
def anyio_backend():
    return "asyncio"
