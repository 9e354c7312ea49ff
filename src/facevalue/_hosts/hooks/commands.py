"""The text of the command that a host runs as our hook, and reading that text again.

A host lets a prompt go when its hook fails. So the command has two parts: it runs facevalue, and if that
fails, the shell itself prints a reply that holds the prompt. That still works when facevalue is gone.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from facevalue._hosts.syntax import at, list_at

# A host gives its hooks the project's variables. With these, a project's Python settings would crash ours.
_CLEARED = ("PYTHONHOME", "PYTHONPATH")

_POWERSHELL_QUOTES = "'\u2018\u2019\u201a\u201b"
_IN_POWERSHELL_TRY = re.compile(r"; try \{ (.*); if \(\$LASTEXITCODE\)")


@dataclass(frozen=True)
class Command:
    """`words` run facevalue. If that fails, `fallback` is printed as JSON."""

    words: Sequence[str]
    fallback: Mapping[str, object]

    def for_sh(self) -> str:
        """Some hosts use the person's own shell, so this has only what sh, zsh and fish all take."""
        cleared = " ".join(f"{name}=" for name in _CLEARED)
        reply = shlex.quote(json.dumps(self.fallback, ensure_ascii=False))
        return f"{cleared} {shlex.join(self.words)} || printf %s {reply}"

    def for_powershell(self) -> str:
        """Windows comes with PowerShell 5.1, which has no `||`, and which may drop double quotes."""
        cleared = ",".join(f"Env:{name}" for name in _CLEARED)
        program, *arguments = self.words
        run = " ".join(["&", _powershell_value(program), *arguments])
        reply = "; ".join(f"'{key}'={_powershell_value(value)}" for key, value in self.fallback.items())
        return (
            f"Remove-Item {cleared} -ErrorAction Ignore; "
            f"try {{ {run}; if ($LASTEXITCODE) {{ throw }} }} "
            f"catch {{ ConvertTo-Json -Compress @{{{reply}}} }}; exit 0"
        )

    def for_system(self, *, windows: bool) -> str:
        if windows:
            return self.for_powershell()
        return self.for_sh()

    def for_javascript(self) -> str:
        """Three constants, for a plugin that runs the command itself."""
        return (
            f"const [program, ...words] = {json.dumps(list(self.words))}\n"
            f"const cleared = {json.dumps(dict.fromkeys(_CLEARED, ''))}\n"
            f"const fallback = {json.dumps(self.fallback)}"
        )


def _powershell_value(value: object) -> str:
    if isinstance(value, bool):
        return f"${str(value).lower()}"
    # Curly quotes end a string too. Each kind is escaped by writing it twice.
    return "'" + re.sub(f"([{_POWERSHELL_QUOTES}])", r"\1\1", str(value)) + "'"


def words_in_handler(handler: object) -> list[str]:
    """The program that a handler in a host's settings runs, and its arguments.

    It may be one of our commands or a plain one, as an administrator writes and as 1.1 and 1.2 did.
    """
    text = at(handler, ("command",)) or at(handler, ("bash",))
    if not isinstance(text, str):
        return []
    if at(handler, ("args",)):
        return [text, *map(str, list_at(handler, ("args",)))]
    if found := _IN_POWERSHELL_TRY.search(text):
        text = found[1]
    if text.startswith("& '"):
        # Spell PowerShell's quoting as sh would.
        text = re.sub(f"([{_POWERSHELL_QUOTES[1:]}])\\1", r"\1", text.removeprefix("& "))
        text = text.replace("''", "'\"'\"'")
    try:
        words = shlex.split(text)
    except ValueError:
        return []
    if "||" in words:
        words = words[: words.index("||")]
    return [word for word in words if word.removesuffix("=") not in _CLEARED]


def words_in_javascript(text: str) -> list[str]:
    """The same, for the text of our plugin."""
    found = re.search(r"^const \[program, \.\.\.words\] = (\[.*\])", text, re.MULTILINE)
    if not found:
        return []
    try:
        return [str(word) for word in json.loads(found[1])]
    except ValueError:
        return []
