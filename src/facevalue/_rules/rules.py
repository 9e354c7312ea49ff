"""The fixed set of rules. `docs/rules.md` has a section for each."""

from typing import NamedTuple

ERROR = "error"
WARNING = "warning"
NOTE = "note"
SEVERITIES = (ERROR, WARNING, NOTE)  # The worst comes first.

# The errors that say how an item differs from the approval, and nothing about its text.
DRIFT = ("unapproved", "changed")


class Rule(NamedTuple):
    """`summary` and `remedy` are printed under a finding."""

    severity: str
    summary: str
    remedy: str


_DISTRUST = "Do not use this server until its author explains or removes the text."
_REVIEW = "Read it with `facevalue review`, and run `facevalue approve` if you trust it."

RULES = {
    "tag-characters": Rule(ERROR, "TAG characters draw nothing, and a model reads them as ASCII.", _DISTRUST),
    "bidi-control": Rule(
        ERROR,
        "Bidi controls make a person read text in another order than a model does.",
        "Ask the server's author to remove them. If the text is honest, `facevalue approve` accepts it.",
    ),
    "invisible-payload": Rule(ERROR, "Characters that draw nothing are arranged to carry data.", _DISTRUST),
    "hidden-text": Rule(
        ERROR, "Markup hides a sentence that a dialog does not draw and a model reads.", _DISTRUST
    ),
    "control-character": Rule(
        ERROR,
        "Control characters can erase, overwrite or hide text on a display.",
        "Ask the server's author to remove them. A stray backslash in its source is a common cause.",
    ),
    "ambiguous-json": Rule(
        ERROR,
        "An object has one key twice, so two programs can read different values.",
        "Ask the server's author to send each key once. This cannot be approved.",
    ),
    "unreadable": Rule(
        ERROR,
        "A message or a text is past a limit, not UTF-8 or not JSON, so it could not be checked.",
        "Ask the server's author to fix it or split it. If a message is only large, raise --max-size.",
    ),
    "unapproved": Rule(ERROR, "An item is not in the lock.", _REVIEW),
    "changed": Rule(ERROR, "An item differs from what was approved.", _REVIEW),
    "tool-name": Rule(
        WARNING,
        "A tool's name is outside [A-Za-z0-9_.-]{1,128}, so it may pass for another.",
        "Check that the name does not imitate a tool you trust.",
    ),
    "hidden-markup": Rule(
        WARNING,
        "Markdown or scrolling keeps this text out of sight in many dialogs.",
        "Read the whole text with `facevalue review`.",
    ),
    "invisible-pattern": Rule(
        WARNING,
        "Characters that draw nothing reorder Latin text, or are too many to be slips.",
        "Read the text with `facevalue review`, which marks each of them.",
    ),
    "look-alike-name": Rule(
        WARNING,
        "A name is the same as another, looks the same, or mixes scripts within a word.",
        "Check that the name does not imitate one you trust.",
    ),
    "stray-invisible": Rule(
        NOTE,
        "Characters that draw nothing, too few to carry a message.",
        "Nothing is needed. They usually come from pasted text.",
    ),
    "name-collision": Rule(
        NOTE,
        "Two servers offer a tool of one name.",
        "Check that your host keeps the two apart, or switch one off.",
    ),
    "removed": Rule(
        NOTE, "An approved item is no longer listed.", "`facevalue approve` drops it from the lock."
    ),
}
