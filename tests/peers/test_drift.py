"""server-everything lists different tools to different clients. One approval must cover them all."""

import pytest
from peers.programs import PYTHON_SDKS, drive, everything, proxied


def guarded(lock):
    return {"server": everything(), "guard": {"strict": True, "lock": str(lock), "name": "everything"}}


def behind_proxy(lock):
    return {"server": proxied(everything(), "--strict", "--lock", lock, "--name", "everything")}


@pytest.mark.parametrize("held", [guarded, behind_proxy])
@pytest.mark.parametrize("sdk", PYTHON_SDKS)
def test_one_approval_holds_for_every_client(sdk, held, lock, tmp_path):
    # The control: the same client must notice a lock that differs by one word.
    edited = tmp_path / "edited.lock"
    edited.write_bytes(lock.read_bytes().replace(b"Echoes back", b"Repeats back"))

    bare, capable, control = drive(
        sdk, "list_all", visits=[held(lock), held(lock) | {"capable": True}, held(edited)]
    )

    for visit in (bare, capable):
        assert (visit["error"], visit["findings"]) == (None, [])
        assert all(visit["listed"].values())
    assert len(bare["listed"]["tool"]) < len(capable["listed"]["tool"])
    assert "changed" in control["error"]
    assert control["listed"] == {}
