"""Secrets in a skill or an instruction file.

A mask hides text that a person is asked to read, so only what is surely a secret is masked. A file has no
config to say what its secrets are, so they are found by their shape and by the name that stands before them.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from facevalue._base.characters import lazily
from facevalue._protocol.kinds import is_document
from facevalue._secrets.credentials import (
    BEFORE_PASSWORD,
    HINTS,
    KNOWN_TOKEN,
    LONGEST_NAME,
    PATH,
    PLAIN_WORD,
    SCHEME,
    URL_IN_CODE,
    is_credential,
    is_secret_name,
    is_token,
    looks_random,
    refers_to_a_secret,
    spans_in_url,
)
from facevalue._secrets.masker import Masker, longest_first

_FILE_OF_SECRETS = lazily(
    r"(?:^|/)(?:\.env(?:rc|\.(?!example$|sample$|template$)[^/]*)?|\.(?:npm|net|pypi)rc|\.pgpass|\.?mcp\.json"
    r"|\.claude\.json|[^/]*\.(?:pem|key)|\.?(?:git-)?credentials(?:\.json)?|auth\.json"
    r"|\.(?:git|ssh|aws|gnupg)/.*)$"
)

# What stands between a name and its value: "=", ":", or the comma in a list of arguments.
_SEPARATOR = lazily(r"""(?:[=:]=?|["'],(?=\s*+["']))[ \t]*+(?:\n[ \t]*+(?=["']))?(?P<quote>["'`]?)""")
# The name that ends the text before a separator. Closing quotes, a "]" or a type such as ": str" may follow.
_NAME_BEFORE = lazily(r"""(?<![\w.-])([\w.-]++)["'\]]{0,2}[ \t]*+(?:: \w+ )?\Z""")
# Six or more characters of visible ASCII, other than quotes and backticks.
_VALUE_AFTER = lazily(rf"(?i)(?:{SCHEME})?+([!#-&(-_a-~]{{6,}})")
_LONGEST_VALUE = 4096
# A value that only a space parts from its name, as on a command line or in a .netrc.
_WORD_AND_VALUE = lazily(
    r"(?<![\w-])(--[\w-]{3,60}|Bearer|password)(?: +|\n +- +)[\"']?([\w+/.~=!@#%^*-]{6,})"
)
_CURL_LOGIN = lazily(
    r"""curl [^\n]{0,300}?(?<![^ ])(?:-u|--user)[ =]["']?[^\s:"']{1,100}+:([^\s"']{6,200})"""
)
# Every token with no known prefix has this.
_DIGITS_AMONG_LETTERS = lazily(r"[0-9][a-z_+=-]++[0-9]")
_PRIVATE_KEY = lazily(r"PRIVATE KEY(?: BLOCK)?-----((?:\s|\\[nr]|[\w+/=]{16,}|[\w+/]+=*(?=\s|\\))*+)")
_LOGIN_OR_WEBHOOK = lazily(r"@|^://hooks\.|/api/webhooks/")
# A call, an index, or an attribute such as `config.api_key`.
_EXPRESSION = lazily(r"[(\[<]|^[a-z_]\w*\.[A-Za-z_][\w.]*$")
_PLACEHOLDER = lazily(
    r"(?i)^[$%<{\[(@#*]|\$\{|\{\{|\*\*\*|\.\.\.|xxxx|your|example|placeholder|change.?me|replace|redacted|[-_]here"
)
# A value with more words than this is a sentence, and a person has to see it whatever its name says.
_MOST_WORDS = 12


class _Setting(NamedTuple):
    name: str
    value: str
    is_quoted: bool


def is_file_of_secrets(path: str) -> bool:
    """Whether a file's name says that any value in it may be a secret. The path has forward slashes."""
    return bool(_FILE_OF_SECRETS.search(path)) and not is_document(path)


def masked_file(file: Any) -> Any:
    """A file's item with no secret in its text. A digest of the whole text then pins what the masks cover."""
    has_text = isinstance(file, dict) and isinstance(file.get("text"), str)
    if not has_text or "secretsMasked" in file:
        return file
    text = file["text"]
    secrets = _secrets_in(text, every_value=is_file_of_secrets(str(file.get("path"))))
    if not secrets:
        return file

    masked = {
        "text": Masker(secrets).apply(text),
        "secretsMasked": len(secrets),
        "sha256": hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest(),
    }
    if sum(map(_count_words, secrets)) > _MOST_WORDS:
        masked["notReviewed"] = "the secrets that are masked in it hold many words, so read them in the file"
    return file | masked


def _secrets_in(text: str, *, every_value: bool) -> tuple[str, ...]:
    """With `every_value`, as for a `.env` file, the value of any setting counts, whatever its name is."""
    found = {*_lines_of_private_keys(text), *_secrets_in_urls(text), *_CURL_LOGIN.findall(text)}
    if not every_value:
        text = _lines_with_hints(text)
    found.update(KNOWN_TOKEN.findall(text))
    for setting in _settings_in(text):
        if every_value or _is_secret(setting):
            found.add(setting.value)
    return longest_first(filter(_may_be_masked, found))


def _lines_with_hints(text: str) -> str:
    """The lines that could hold a token or a secret setting, which are few. The full search is slow.

    A name and its value may be on neighbouring lines. So each line comes with the lines round it, and
    what is left out becomes an empty line, which joins nothing.
    """
    lines = text.split("\n")
    kept = [""] * len(lines)
    for number in _numbers_of_lines_with_hints(text.casefold()):
        around = slice(max(number - 1, 0), number + 2)
        kept[around] = lines[around]
    return re.sub("\n\n\n+", "\n\n", "\n".join(kept))


def _numbers_of_lines_with_hints(text: str) -> Iterator[int]:
    offsets = [match.start() for match in _DIGITS_AMONG_LETTERS.finditer(text)]
    # To find each string by itself is several times quicker than one pattern for them all.
    for hint in HINTS:
        offset = text.find(hint)
        while offset >= 0:
            offsets.append(offset)
            offset = text.find(hint, offset + 1)
    number, counted_to = 0, 0
    for offset in sorted(offsets):
        number += text.count("\n", counted_to, offset)
        counted_to = offset
        yield number


def _lines_of_private_keys(text: str) -> Iterator[str]:
    for key in _PRIVATE_KEY.finditer(text):
        # In JSON, the key's line ends are escapes.
        lines = re.sub(r"\\[nr]", " ", key[1])
        yield from re.findall(r"[\w+/=]{16,}", lines, re.ASCII)


def _secrets_in_urls(text: str) -> Iterator[str]:
    for url in URL_IN_CODE.finditer(text):
        if not _LOGIN_OR_WEBHOOK.search(url[0]):
            continue
        for span in spans_in_url(text, *url.span()):
            if span.is_certain:
                yield span.of(text)


def _settings_in(text: str) -> Iterator[_Setting]:
    """Each name with its value, in whatever syntax the file has."""
    for separator in _SEPARATOR.finditer(text):
        setting = _setting_at(separator)
        if setting:
            yield setting
    for name, value in _WORD_AND_VALUE.findall(text):
        yield _Setting(name, value, is_quoted=False)


def _setting_at(separator: re.Match[str]) -> _Setting | None:
    text, (start, end) = separator.string, separator.span()
    value = _VALUE_AFTER.match(text, end, end + _LONGEST_VALUE)
    if not value:
        return None
    name = _NAME_BEFORE.search(text[max(start - LONGEST_NAME, 0) : start])
    if not name:
        return None
    # In a list, only a flag names the string after it.
    is_in_a_list = text[start] not in "=:"
    if is_in_a_list and not name[1].startswith("--"):
        return None

    quote = separator["quote"]
    if quote and text.startswith(quote, value.end()):
        return _Setting(name[1], value[1], is_quoted=True)
    up_to_punctuation = re.split(r"[&;,)}\]\\]", value[1])[0]
    return _Setting(name[1], up_to_punctuation, is_quoted=False)


def _is_secret(setting: _Setting) -> bool:
    name, value, _ = setting
    if is_secret_name(name) and _holds_the_secret_itself(setting):
        return True
    # In code and prose, random text is too often a digest or an id. A variable is judged as in a config.
    return name.isupper() and is_token(value) and is_credential(name, value)


def _holds_the_secret_itself(setting: _Setting) -> bool:
    """Whether the value beside a secret's name is the secret, as against code or prose about one."""
    name, value, is_quoted = setting
    if refers_to_a_secret(value) or "://" in value:
        return False
    if PATH.match(value) and _count_words(value):
        return False
    if not is_quoted and _EXPRESSION.search(value):
        return False
    if looks_random(re.sub(r"[/.~]", "", value)):
        return True
    if not BEFORE_PASSWORD.search(f"{name}="):
        return False
    # With no quotes and no digit, only a variable in capitals has a password: `token: tokenValue` is code.
    return is_quoted or name.isupper() or bool(re.search(r"\d", value))


def _may_be_masked(value: str) -> bool:
    if len(value) < 6 or _PLACEHOLDER.search(value):
        return False
    if len(value) < 16 and PLAIN_WORD.fullmatch(value):
        return False
    return value.isascii() and value.isprintable() and _count_words(value) <= _MOST_WORDS


def _count_words(value: str) -> int:
    """How many words a model could read in a value. Random text has none."""
    words = re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}", value)
    letters = sum(map(len, words))
    is_hex = re.fullmatch(r"(?i)[0-9a-f-]+", value)
    if is_hex or letters <= 0.6 * len(value):
        return 0
    # Words that are run together count by their usual length.
    return max(len(words), letters // 6)
