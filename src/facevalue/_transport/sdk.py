"""Getting the SDK ready for a command's own connections."""

from facevalue._base.errors import FacevalueError


def prepare() -> None:
    import importlib.metadata
    import logging

    version = importlib.metadata.version("mcp")
    if [int(part) for part in version.split(".")[:2]] < [2, 4]:
        raise FacevalueError(
            f"Connecting to a server needs mcp 2.4 or later, and this is {version}. Run "
            "`pip install 'mcp>=2.4'`, or install the command apart from your project, with pipx."
        )
    # The SDK's log lines hold a server's raw text, and URLs with their secrets.
    logging.disable(logging.CRITICAL)
