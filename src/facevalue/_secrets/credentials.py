"""What a secret is, and where one may stand in a URL or a line of text.

`is_credential` is the one definition. The rest of the package decides how much more to mask.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from facevalue._base.characters import lazily


class SecretSpan(NamedTuple):
    """A part of a text that could be a secret."""

    start: int
    end: int
    is_certain: bool = False

    def of(self, text: str) -> str:
        return text[self.start : self.end]


# Names

_SECRET_WORD = (
    r"(?:(?<!max[-_])tokens?|secrets?|passw(?:or)?ds?|passphrase|credentials?|authorization|cookies?"
    r"|signature|keys?|(?<![a-z])(?:auth|bearer|pass|pat|pwd?|sig|jwt|dsn))"
)
# A name is matched with its words joined by "_". The secret word may stand anywhere, as in STRIPE_KEY_LIVE.
_SECRET_NAME = lazily(rf"(?i){_SECRET_WORD}(?:id|value)?(?![a-z])|session(?:_string)?$")
# The last word says that the value is about a secret, or is no secret at all: TOKEN_URL, AUTH_TENANT_ID.
_PUBLIC_NAME = lazily(
    r"(?i)(?:^|_)(?:file(?:name)?|path|dir|folder|ur[il]|endpoint|host|domain|issuer|audience|name|user(?:name)?"
    r"|email|type|kind|mode|method|scheme|provider|source|store|backend|format|algorithm|header|prefix|field"
    r"|env|var|scopes?|limit|length|ttl|timeout|expiry|enabled|required|sock|region|version|model|commit|rev"
    r"|sha\d*|[gu]uid|workspace|project|tenant|account|org(?:anization)?|team|database|page|ref|bucket"
    r"|(?:public|publishable|sort|partition|primary|project|space|issue|cache)_key"
    r"|(?<!key_)(?<!secret_)(?<!token_)(?<!session_)ids?)s?$"
)
LONGEST_NAME = 80

# What an Authorization header has before its token.
SCHEME = r"(?:Bearer|Basic|Token) +"
# This matches the end of the text before a value: a name such as "password", or the user's name in a URL.
# After one of those, even a short value is a secret. After a mere "key", it may be the name of a column.
BEFORE_PASSWORD = lazily(
    r"(?i)(?:(?:token|secret|pass(?:w(?:or)?d|phrase)?|pwd?|(?:api|access|private)[-_]?key)s?"
    r"(?:[-_.][a-z0-9]{1,20}){0,3}"
    rf"\W{{1,8}}(?:{SCHEME}|.*,)?|://[^/:]*:)\Z"
)

# Values

# A token that its issuer marks with a prefix, an AWS key, or a JSON Web Token.
KNOWN_TOKEN = lazily(
    r"(?<![\w-])((?:sk-|[srp]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|npm_|ntn_"
    r"|pypi-|lin_api_|sbp_|tvly-|AIza|ya29\.)[\w-]{12,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)"
)
# In lower case, every secret name and every known token has one of these. Keep it in step with them.
HINTS = (
    *("token", "secret", "pass", "credential", "auth", "cookie", "sig", "key", "bearer", "pat", "pw", "jwt"),
    *("dsn", "session", "sk-", "k_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "xox", "xapp-", "hf_", "npm_"),
    *("ntn_", "pypi-", "lin_api_", "sbp_", "tvly-", "aiza", "ya29.", "akia", "asia", "eyj"),
)
PATH = lazily(r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\]|.*\.(?:py|[cm]?js|ts|jar|sh|exe|cmd)$")
# One word or a small number, which honest text could have by chance.
PLAIN_WORD = lazily(r"[A-Z]?[a-z]+|[A-Z]+|\d{,7}")
_UUID = lazily(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# The name of an environment variable, such as GITHUB_TOKEN.
_VARIABLE = lazily(r"[A-Z]+\d{,3}(?:_[A-Z]*\d{,3})+")

# Settings in a line of text

# A word ends where a shell would begin to read code.
_WORD = r"""[^\s;&|<>(){}`$'"\\]+"""
_AFTER_SCHEME = lazily(rf"(?i)\b(?:Bearer|Basic) +({_WORD})")
# In the patterns below, group 1 is a name, and group 2 is a secret if the name says so.
_NAME = rf"(?<![\w.-])(?=[\w.-]{{0,60}}?(?:{_SECRET_WORD}|session))([\w.-]{{1,80}}+)"
_IN_CODE = (
    # name=value, or name: value
    lazily(rf"""(?i){_NAME}\\*+["']?(?:=|: ?)\\*+["']?(?:{SCHEME})?+({_WORD})"""),
    # --name value
    lazily(rf"""(?i)(?<!\S)(?=--(?!no-)){_NAME} +["']?(?!-)({_WORD})"""),
)
# Where no shell reads the text, a value runs on through the characters that would be code.
_OUTSIDE_CODE = (
    # A string in JSON, and the same with its quotes escaped.
    lazily(rf'(?i){_NAME}"\s*+:\s*+"((?:[^"\\]|\\.)*+)"'),
    lazily(rf'(?i){_NAME}\\++"\s*+:\s*+\\++"((?:[^"\\]|\\++(?!"))*+)'),
    # A list in JSON.
    lazily(rf'(?i){_NAME}\\*+"\s*+:\s*+\[([^\]]*+)'),
    # A database's connection string.
    lazily(rf"""(?i)(?:^|[;\s]){_NAME} ?= ?("[^"]*+"?|'[^']*+'?|\{{[^}}]*+\}}?|[^;]++)"""),
)

# URLs, from their "://"

URL = lazily(r"://\S+")
URL_IN_CODE = lazily(r"""://[^\s;|<>()`$'"\\]+""")
# The userinfo is the "user:password" before an "@". A password may hold an unescaped "/". In a web address,
# though, "host:80/a@b" is a port and a path, so there a password cannot be digits and then a "/".
_USERINFO = lazily(r"://([^/?#\\]*|[^/?#\\:@]*:(?!\d*[/?#\\])[^@]*)@")
_USERINFO_OF_DATABASE = lazily(r"://([^/?#\\]*|[^/?#\\:@]*:[^@]*)@")
# Such an address may still have been meant as a login. This finds what would be the rest of its password.
_PASSWORD_AFTER_PORT = lazily(r"://[^/?#\\:@]*:\d*[/?#\\]([^@]*[^@/])@")
_WEB_SCHEME = lazily(r"(?i)(?:http|ws)s?$")
_QUERY_PART = lazily(r"[?&#](?:(?P<name>[^=&#?]*)=)?(?P<value>[^&#]*)")
_SEGMENT = lazily(r"(?<=[^/]/)[^/]+")


def is_credential(name: str, value: str) -> bool:
    """Whether a variable, header, flag or field says by its name or its value's shape that it is a secret."""
    if KNOWN_TOKEN.fullmatch(value) or _AFTER_SCHEME.match(value):
        return True
    if is_secret_name(name):
        return not refers_to_a_secret(value)
    if not is_token(value):
        return False
    # Public ids look as random as keys do.
    is_public = _UUID.fullmatch(value) or _PUBLIC_NAME.search(_in_words(name))
    return not is_public


def is_secret_name(name: str) -> bool:
    """Whether the value of a setting with this name is a secret."""
    words = _in_words(name)
    return bool(_SECRET_NAME.search(words)) and not _PUBLIC_NAME.search(words)


def _in_words(name: str) -> str:
    """Such as "api_Key" for "apiKey" or "api-Key"."""
    return re.sub(r"[-. ]+|(?<=[a-z])(?=[A-Z])", "_", name[-LONGEST_NAME:])


def refers_to_a_secret(value: str) -> bool:
    """Whether a value only names a secret that the host looks up, as in `API_KEY: COPILOT_MCP_X_API_KEY`."""
    return bool(_VARIABLE.fullmatch(value[:200])) and is_secret_name(value)


def is_token(value: str) -> bool:
    """Whether a value has a known token's prefix, or is a long mixture of letters and digits."""
    if KNOWN_TOKEN.fullmatch(value):
        return True
    if not re.fullmatch(r"[\w+=-]{20,}", value, re.ASCII):
        return False
    # Names and versions change between letters and digits once or twice; random text does so all along.
    return len(re.findall(r"(?i)[a-z]\d|\d[a-z]", value)) >= 4


def looks_random(value: str) -> bool:
    """Whether a value is a token, or a long mixture of small letters and capitals."""
    if is_token(value):
        return True
    changes_of_case = len(re.findall(r"[a-z][A-Z]", value))
    return len(value) >= 20 and value.isalnum() and changes_of_case >= 4


def spans_in_text(text: str, *, is_code: bool = False) -> Iterator[SecretSpan]:
    """What could be a secret in one argument or value. `is_code` if a shell or an interpreter reads it."""
    for pattern in (KNOWN_TOKEN, _AFTER_SCHEME):
        for match in pattern.finditer(text):
            yield SecretSpan(*match.span(1), is_certain=True)

    if is_code:
        settings, urls = [*_IN_CODE], URL_IN_CODE
    else:
        settings, urls = [*_IN_CODE, *_OUTSIDE_CODE], URL
    for pattern in settings:
        yield from _values_of_secret_names(pattern, text)
    for url in urls.finditer(text):
        yield from spans_in_url(text, *url.span())


def _values_of_secret_names(setting: re.Pattern[str], text: str) -> Iterator[SecretSpan]:
    position = 0
    while match := setting.search(text, position):
        name, value = match.groups()
        if is_secret_name(name):
            yield SecretSpan(*match.span(2), is_certain=not refers_to_a_secret(value))
            position = match.end()
        else:
            # The value of another name may hold a secret of its own, as a URL's query does.
            position = match.end(1)


def spans_in_url(text: str, start: int, end: int) -> Iterator[SecretSpan]:
    """The private parts of the URL whose "://" is at `start`: its login, keys in its path, and its query."""
    # A URL with no scheme before `start` is taken for a web address.
    is_web = start == 0 or _WEB_SCHEME.search(text, max(start - 5, 0), start)
    if is_web:
        userinfo = _USERINFO.match(text, start, end)
    else:
        userinfo = _USERINFO_OF_DATABASE.match(text, start, end)

    if userinfo:
        yield from _spans_in_userinfo(userinfo)
        start = userinfo.end()
    elif password := _PASSWORD_AFTER_PORT.match(text, start, end):
        # What comes before it stays readable, because that is the host that would be reached.
        yield SecretSpan(*password.span(1))

    query = list(_QUERY_PART.finditer(text, start, end))
    path_end = query[0].start() if query else end
    yield from _spans_in_path(text, start, path_end)
    for part in query:
        yield SecretSpan(*part.span("value"), is_certain=is_credential(part["name"] or "", part["value"]))


def _spans_in_userinfo(userinfo: re.Match[str]) -> Iterator[SecretSpan]:
    start, end = userinfo.span(1)
    # The whole login is private. Only its password, or a token that stands alone, is surely a secret.
    yield SecretSpan(start, end)
    colon = userinfo.string.find(":", start, end)
    if colon >= 0:
        yield SecretSpan(colon + 1, end, is_certain=True)
    elif is_token(userinfo[1]):
        yield SecretSpan(start, end, is_certain=True)


def _spans_in_path(text: str, start: int, end: int) -> Iterator[SecretSpan]:
    segments = list(_SEGMENT.finditer(text, start, end))
    is_webhook = "hook" in text[start:end].lower()
    for segment in segments:
        is_key = is_webhook and segment is segments[-1] and len(segment[0]) >= 12
        if is_key or any(looks_random(part) for part in segment[0].split(":")):
            # Outside a webhook it may be the id of a workspace, which honest metadata repeats.
            yield SecretSpan(*segment.span(), is_certain=is_webhook)
