"""The one setting that comes from the environment."""

import os
from collections.abc import Mapping

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief

_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off", "")


def is_strict(argument: bool | None, environment: Mapping[str, str] = os.environ) -> bool:
    """An argument beats FACEVALUE_STRICT. A typing slip there must not switch protection off."""
    if argument is not None:
        return argument
    setting = environment.get("FACEVALUE_STRICT", "")
    word = setting.strip().lower()
    if word not in _ON + _OFF:
        raise FacevalueError(
            f'FACEVALUE_STRICT is "{brief(setting, 40)}". Set it to 1, true, yes or on, '
            "or to 0, false, no, off or nothing."
        )
    return word in _ON
