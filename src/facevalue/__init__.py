"""The MCP metadata a person approves is the metadata the model receives.

This is the only public module. Importing it does not import `mcp`.
"""

from facevalue._api import guard, inspect_json, inspect_text, install, uninstall, validate
from facevalue._core.errors import FacevalueError, MetadataRejected
from facevalue._core.findings import Finding
from facevalue._core.reveal import reveal

__all__ = [
    "FacevalueError",
    "Finding",
    "MetadataRejected",
    "guard",
    "inspect_json",
    "inspect_text",
    "install",
    "reveal",
    "uninstall",
    "validate",
]
