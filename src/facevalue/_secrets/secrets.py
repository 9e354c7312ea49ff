"""Keeping a config's secrets out of what we print.

There are three degrees of masking. `show` is read before consenting to a command, so it masks little and
says when a mask may cover code. `Secrets.certain` is masked inside metadata, where a wrong guess would
hide a server's text. `Secrets.scrub` is for error output, where masking too much costs nothing.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from facevalue._base.reveal import reveal
from facevalue._protocol.endpoint import Endpoint, Local, Remote

MASK = "***"
MAY_HIDE_CODE = "[a masked value may decide what this reaches or runs: read the config first]"

_Span = tuple[int, int]

_SECRET_WORD = (
    r"(?:(?<!max[-_])tokens?|secrets?|passw(?:or)?ds?|passphrase|credentials?|authorization|cookies?"
    r"|signature|keys?|(?<![a-z])(?:auth|bearer|pass|pat|pwd?|sig|jwt|dsn))"
)
_SECRET_NAME = re.compile(rf"(?i){_SECRET_WORD}(?:[-_]?(?:\d+|id|value))?$")
_SCHEME = r"(?:Bearer|Basic|Token) +"
# After one of these, even a short value is a secret. After a mere "key", it may be the name of a column.
_BEFORE_PASSWORD = re.compile(
    r"(?i)(?:(?:token|secret|pass(?:w(?:or)?d|phrase)?|pwd?|(?:api|access|private)[-_]?key)s?"
    rf"\W{{1,8}}(?:{_SCHEME}|.*,)?|://[^/:]*:)\Z"
)
# A word ends where a shell would begin to read code.
_WORD = r"""[^\s;&|<>(){}`$'"\\]+"""

# In each, group 1 is the secret.
_TOKEN = re.compile(
    r"(?<![\w-])((?:sk-|[srp]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|npm_|ntn_"
    r"|pypi-|lin_api_|sbp_|tvly-|AIza|ya29\.)[\w-]{12,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)"
)
_AFTER_SCHEME = re.compile(rf"(?i)\b(?:Bearer|Basic) +({_WORD})")
_AFTER_NAME = re.compile(rf"""(?i){_SECRET_WORD}\\*+["']?(?:=|: ?)\\*+["']?(?:{_SCHEME})?+({_WORD})""")
_AFTER_FLAG = re.compile(rf"""(?i)(?<!\S)--(?!no-)[\w-]{{0,40}}{_SECRET_WORD} +["']?(?!-)({_WORD})""")
# Where no shell reads the text, a value runs on through the characters that would be code.
_OUTSIDE_CODE = (
    re.compile(rf'(?i){_SECRET_WORD}"\s*+:\s*+"((?:[^"\\]|\\.)*+)"'),
    re.compile(rf'(?i){_SECRET_WORD}\\++"\s*+:\s*+\\++"((?:[^"\\]|\\++(?!"))*+)'),
    re.compile(rf'(?i){_SECRET_WORD}\\*+"\s*+:\s*+\[([^\]]*+)'),
    re.compile(
        rf"""(?i)(?:^|[;\s])[\w.-]{{0,40}}?{_SECRET_WORD} ?= ?("[^"]*+"?|'[^']*+'?|\{{[^}}]*+\}}?|[^;]++)"""
    ),
)
_URL_IN_CODE = re.compile(r"""://[^\s;|<>()`$'"\\]+""")
_URL = re.compile(r"://\S+")
# A password may hold an unescaped "/", but what follows a port is a path, and the host must stay in view.
_USERINFO = re.compile(r"://([^/?#\\]*|[^/?#\\:@]*:(?!\d*[/?#\\])[^@]*)@")
_QUERY_PART = re.compile(r"[?&#](?:([^=&#?]*)=)?([^&#]*)")
_SEGMENT = re.compile(r"(?<=[^/]/)[^/]+")

_HEADER_ARGUMENT = re.compile(r"([\w-]+): ?(.+)", re.DOTALL)
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.+)", re.DOTALL)
_CODE_FLAG = re.compile(r"(?i)-[a-z]{0,3}c|/[ck]|--?(?:eval|command|call)")
_CODE = re.compile(r"[\s;|`<>()]|&&|\$\{IFS")
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\]|.*\.(?:py|[cm]?js|ts|jar|sh|exe|cmd)$")
_LAUNCHER = re.compile(
    r"(?i)(?:^|[/\\])(?:npx|npm|pnp[mx]|yarn|bunx?|deno|node|uvx?|pipx|py|python[\d.]*|ruby|perl|java|env"
    r"|(?:ba|z|da)?sh|cmd|pwsh|powershell)(?:\.\w+)?$"
)
_CONTAINER = re.compile(r"(?i)(?:^|[/\\])(?:docker|podman|nerdctl|container)(?:\.exe)?$")
# These choose the code that a command loads, so their values are part of what it runs.
_LOADS_CODE = re.compile(
    r"(?i)PATH|BASH_ENV|NODE_(?:OPTIONS|PATH)|PYTHON(?:PATH|HOME|STARTUP)|(?:LD|DYLD)_\w+|RUBY(?:OPT|LIB)"
    r"|PERL5(?:OPT|LIB)|_?JAVA_(?:TOOL_)?OPTIONS|CLASSPATH|npm_config_(?:registry|package|call|script_shell)"
    r"|(?:PIP|UV)_(?:EXTRA_|DEFAULT_)?INDEX(?:_URL)?|DOCKER_HOST"
)


def is_credential(name: str, value: str) -> bool:
    """Whether a header, variable or query field says by its name or its shape that it is a secret."""
    return bool(_SECRET_NAME.search(name[-40:]) or _AFTER_SCHEME.match(value) or _is_token(value))


def _is_token(value: str) -> bool:
    if _TOKEN.fullmatch(value):
        return True
    if not re.fullmatch(r"[\w+=-]{20,}", value, re.ASCII):
        return False
    # Names and versions change between letters and digits once or twice; random text does so all along.
    return len(re.findall(r"(?i)[a-z]\d|\d[a-z]", value)) >= 4


def _looks_random(value: str) -> bool:
    changes_of_case = len(re.findall(r"[a-z][A-Z]", value))
    return _is_token(value) or (len(value) >= 20 and value.isalnum() and changes_of_case >= 4)


def _in_url(text: str, start: int, end: int) -> Iterator[tuple[_Span, bool]]:
    """The private parts of the URL whose "://" is at `start`, each with whether it is surely secret."""
    if userinfo := _USERINFO.match(text, start, end):
        yield userinfo.span(1), False
        colon = text.find(":", *userinfo.span(1))
        if colon >= 0 or _is_token(userinfo[1]):
            yield (max(colon + 1, userinfo.start(1)), userinfo.end(1)), True
        start = userinfo.end()
    parts = list(_QUERY_PART.finditer(text, start, end))
    path_end = parts[0].start() if parts else end
    segments = list(_SEGMENT.finditer(text, start, path_end))
    is_webhook = "hook" in text[start:path_end].lower()
    for segment in segments:
        is_key = is_webhook and segment is segments[-1] and len(segment[0]) >= 12
        if is_key or any(map(_looks_random, segment[0].split(":"))):
            # By itself it may be the id of a workspace, which honest metadata repeats.
            yield segment.span(), is_webhook
    for part in parts:
        yield part.span(2), is_credential(part[1] or "", part[2])


def _in_text(text: str, *, code: bool = False) -> Iterator[tuple[_Span, bool]]:
    for pattern in (_TOKEN, _AFTER_SCHEME, _AFTER_NAME, _AFTER_FLAG, *(() if code else _OUTSIDE_CODE)):
        for match in pattern.finditer(text):
            yield match.span(1), True
    for url in (_URL_IN_CODE if code else _URL).finditer(text):
        yield from _in_url(text, *url.span())


def _is_code(argv: tuple[str, ...], index: int) -> bool:
    if not index:
        return True
    # `-e` gives node its code, and a container its variables.
    if argv[index - 1] == "-e":
        return not any(_CONTAINER.search(word[-20:]) for word in argv[max(index - 200, 0) : index])
    return bool(_CODE_FLAG.fullmatch(argv[index - 1]))


def _follows_secret_flag(argv: tuple[str, ...], index: int) -> bool:
    """A flag in the plural, such as --api-keys, takes every word up to the next flag."""
    for distance, flag in enumerate(reversed(argv[max(index - 20, 0) : index])):
        if flag.startswith("-"):
            names_one = "=" not in flag and not flag.startswith("--no-") and _SECRET_NAME.search(flag[-40:])
            takes_it = not distance or (flag.endswith("s") and not argv[index].startswith("-"))
            return bool(names_one) and takes_it and not argv[index].startswith("--")
    return False


def _in_argument(argv: tuple[str, ...], index: int) -> Iterator[tuple[_Span, bool]]:
    word, before, code = argv[index], argv[index - 1], _is_code(argv, index)
    yield from _in_text(word, code=code)
    if code:
        return
    if _follows_secret_flag(argv, index):
        yield (0, len(word)), True
    elif before in ("-H", "--header", "--headers") and (header := _HEADER_ARGUMENT.fullmatch(word)):
        yield header.span(2), is_credential(header[1], header[2])
    elif before in ("-u", "--user") and (login := re.fullmatch(r"[^:/]*:(?!\d*$)(.+)", word)):
        yield login.span(1), True
    if pair := _ASSIGNMENT.fullmatch(word):
        sure = is_credential(pair[1], pair[2])
        if sure or before in ("-e", "--env") or pair[1] == "--header":
            yield pair.span(2), sure
    elif _is_token(word) and not word.startswith("--"):
        yield (0, len(word)), False


def _occurrences(text: str, values: Iterable[str]) -> Iterator[_Span]:
    for value in filter(None, values):
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            # A value such as "1" would otherwise be masked inside every number.
            if len(value) >= 4 or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                yield start, end
            start = text.find(value, end)


def _masked(text: str, spans: Iterable[_Span]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if start > done or not pieces:
            pieces += text[done:start], MASK
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _quoted(word: str) -> str:
    return word if word and not re.search(r"[\s'\"]", word) else "'" + word.replace("'", "'\\''") + "'"


def _mask_text(text: str, known: Iterable[str]) -> str:
    return _masked(text, [*(span for span, _ in _in_text(text, code=True)), *_occurrences(text, known)])


def _show_remote(remote: Remote, known: list[str]) -> str:
    url = remote.url
    spans = [span for span, _ in (*_in_text(url), *_in_url(url, max(url.find("://"), 0), len(url)))]
    headers = [f"--header {_quoted(f'{name}: {MASK}')}" for name, _ in remote.headers]
    shown = _masked(url, [*spans, *_occurrences(url, known)])
    server = re.split(r"[/?#]", shown.split("://", 1)[-1])[0].rpartition("@")[2]
    doubt = [MAY_HIDE_CODE] if MASK in server else []
    return " ".join([_quoted(shown), *headers, *doubt])


def _show_local(local: Local, known: list[str]) -> str:
    words = [
        f"{_quoted(name)}={_quoted(_mask_text(value, known)) if _LOADS_CODE.fullmatch(name) else MASK}"
        for name, value in local.env
    ]
    # The first operand of a launcher such as npx chooses what runs.
    operands = (i for i, word in enumerate(local.argv) if i and not word.startswith("-"))
    operand = next(operands, 0) if local.argv and _LAUNCHER.search(local.argv[0]) else 0
    doubtful = False
    for index, word in enumerate(local.argv):
        values = known if index else [value for value in known if not _PATH.match(value)]
        found = list(_occurrences(word, values))
        spans = [*(span for span, _ in _in_argument(local.argv, index)), *found]
        shown = _masked(word, spans)
        doubtful |= shown != word and _is_code(local.argv, index)
        doubtful |= index == operand and (bool(found) or shown == MASK)
        doubtful |= any(_CODE.search(_without_scheme(word[start:end])) for start, end in spans)
        words.append(_quoted(shown))
    return " ".join([*words, MAY_HIDE_CODE] if doubtful else words)


def show(endpoint: Endpoint, also: Iterable[str] = ()) -> str:
    """The command or URL as one escaped line, with its secrets and every string in `also` masked."""
    also = tuple(also)
    # A config could name its own command as a secret in order to have it masked. Tokens run nothing.
    known = list({*also, *filter(_is_token, Secrets.of(endpoint, also).certain)})
    if isinstance(endpoint, Remote):
        return reveal(_show_remote(endpoint, known))
    return reveal(_show_local(endpoint, known))


def _without_scheme(value: str) -> str:
    return re.sub(rf"(?i)^{_SCHEME}", "", value)


def _values(endpoint: Endpoint, also: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Everything that could be a secret, each with whether its place or shape says that it is one."""
    named = [("", value) for value in also]
    if isinstance(endpoint, Remote):
        named += [*endpoint.headers, ("client_secret", endpoint.oauth.client_secret)]
        yield from ((endpoint.url[slice(*span)], sure) for span, sure in _in_text(endpoint.url))
    else:
        named += endpoint.env
        for index, word in enumerate(endpoint.argv):
            yield from ((word[slice(*span)], sure) for span, sure in _in_argument(endpoint.argv, index))
            value = word.partition("=")[2] if word.startswith("-") else word
            if index and not _PATH.match(value):
                yield value, False
    for name, value in named:
        yield value, is_credential(name, value)
        yield from ((value[slice(*span)], sure) for span, sure in _in_text(value))


def _settings(endpoint: Endpoint) -> str:
    """Each name beside its value, as one text."""
    if isinstance(endpoint, Local):
        return "\n".join([*endpoint.argv, *map("=".join, endpoint.env)])
    return "\n".join(
        [endpoint.url, *map("=".join, endpoint.headers), f"secret={endpoint.oauth.client_secret}"]
    )


def _secret_paths(settings: str) -> Iterator[str]:
    """A URL without its scheme, as far as a token in its path: whoever has that can use the URL."""
    for url in _URL.finditer(settings):
        path = re.split(r"[?#]", url[0][3:])[0].partition("/")[2]
        if "webhook" in settings[max(url.start() - 30, 0) : url.start()].lower():
            yield path
        elif token := next(filter(_looks_random, re.split("[/:]", path)), None):
            yield url[0][3 : url[0].index(token) + len(token)]


def _is_distinctive(value: str, settings: str) -> bool:
    """Whether honest text could not hold this value by chance. Undrawn text is never taken for a secret."""
    if len(value) < 6 or not value.isprintable() or reveal(value) != value or "://" in value:
        return False
    if _PATH.match(value) and not _is_token(value.replace("/", "")):
        return False
    is_mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    if re.fullmatch(r"[!-~]+", value) and len(value) >= (8 if is_mixed else 16):
        return True
    # A password such as "postgres" or "100000" is also something that the server has honest reasons to say.
    if re.fullmatch(r"[A-Z]?[a-z]+|[A-Z]+|\d{,7}", value):
        return False
    return any(
        _BEFORE_PASSWORD.search(settings, max(start - 100, 0), start)
        for start, _ in islice(_occurrences(settings, [value]), 10)
    )


def _spellings(value: str) -> set[str]:
    data = value.encode(errors="replace")
    escaped = json.dumps(value)[1:-1]
    return {
        *(
            value,
            quote(data),
            quote(data, safe=""),
            quote(data, safe="!*'()"),
            quote_plus(data),
        ),
        *(
            escaped,
            escaped.replace("/", r"\/"),
            json.dumps(value, ensure_ascii=False)[1:-1],
            repr(value)[1:-1],
        ),
        *(line.strip() for line in value.splitlines()),
    }


def _longest_first(values: Iterable[str]) -> tuple[str, ...]:
    """Masking them in this order leaves no piece of one behind."""
    return tuple(sorted(values, key=lambda value: (-len(value), value)))


@dataclass(frozen=True, repr=False)
class Secrets:
    """What must not be printed about one server."""

    certain: tuple[str, ...]
    # For a log of what the server said: every spelling of the values that their names show to be secrets.
    in_logs: tuple[str, ...]
    _possible: frozenset[str]

    @classmethod
    def of(cls, endpoint: Endpoint, also: Iterable[str] = ()) -> "Secrets":
        """The secrets in an endpoint, and in `also`: the values that its config took from variables."""
        settings = _settings(endpoint)
        sure_ones = set(_secret_paths(settings))
        possible: set[str] = set()
        for value, sure in set(_values(endpoint, also)):
            token = _without_scheme(value)
            possible |= {value, token, unquote(token), unquote_plus(token)}
            if sure:
                members = (member.strip("\"'\\{} ") for member in token.split(",")[:20])
                sure_ones |= {token, unquote(token), *members, *token.splitlines()}
        certain = {value for value in sure_ones if _is_distinctive(value, settings)}
        possible |= certain
        in_logs = {form for value in sure_ones if not _PATH.match(value) for form in _spellings(value)}
        in_logs = certain | {form for form in in_logs if len(form) >= 6}
        return cls(_longest_first(certain), _longest_first(in_logs), frozenset(possible))

    def scrub(self, text: str) -> str:
        """Mask whatever could be a secret. The text is not escaped: do that afterwards."""
        spellings = {form for value in self._possible for form in _spellings(value) if len(form) >= 4}
        return _masked(text, [*_occurrences(text, spellings), *(m.span(1) for m in _TOKEN.finditer(text))])
