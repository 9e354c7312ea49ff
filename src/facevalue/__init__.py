"""The MCP metadata a person approves is the metadata the model receives.

This is the only public module. Importing it does not import `mcp`.
"""

# A host waits for the hook, which imports this module. Importing `typing` for this would slow it down.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from facevalue._api import approved, guard, inspect_json, inspect_text, install, uninstall, validate
    from facevalue._app.library.embedded_review import Review, ReviewItem, review, review_server
    from facevalue._base.errors import FacevalueError
    from facevalue._base.reveal import reveal
    from facevalue._policy.decision import MetadataRejected
    from facevalue._rules.public import Finding

__all__ = [
    "FacevalueError",
    "Finding",
    "MetadataRejected",
    "Review",
    "ReviewItem",
    "approved",
    "guard",
    "inspect_json",
    "inspect_text",
    "install",
    "reveal",
    "review",
    "review_server",
    "uninstall",
    "validate",
]


if not TYPE_CHECKING:
    # Every command imports this module, and a host waits for the hook. So each name loads at its first use.
    _HOMES = {
        **dict.fromkeys(("Review", "ReviewItem", "review", "review_server"), "_app.library.embedded_review"),
        "FacevalueError": "_base.errors",
        "reveal": "_base.reveal",
        "MetadataRejected": "_policy.decision",
        "Finding": "_rules.public",
    }

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'facevalue' has no attribute {name!r}")
        from importlib import import_module

        home = _HOMES.get(name, "_api")
        value = getattr(import_module(f"facevalue.{home}"), name)
        globals()[name] = value
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
