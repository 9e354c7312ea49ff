"""A tool's hints, which hosts use to decide whether to ask before a call."""

# The value of each hint that promises less risk. The protocol's default is always the other one.
SAFE_VALUES = {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False}


def riskier_hints(old: object, new: object) -> list[str]:
    """The hints whose promise the tool `old` made and the tool `new` does not."""
    return [
        hint
        for hint, safe in SAFE_VALUES.items()
        if _hint(old, hint) is safe and _hint(new, hint) is not safe
    ]


def _hint(tool: object, name: str) -> object:
    annotations = tool.get("annotations") if isinstance(tool, dict) else None
    return annotations.get(name) if isinstance(annotations, dict) else None
