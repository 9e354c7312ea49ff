"""A server's secrets: those in its command, URL, variables and headers.

How much is masked depends on what a wrong guess costs:

- In metadata, a mask hides text that a person is asked to read. So `Secrets.masker` masks only what is
  surely a secret.
- A person reads a command before consenting to it. So `show` says when a mask may cover code.
- In error output, shown or logged, a mask costs nothing. So `Secrets.scrub` masks all that could be one.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from facevalue._base.characters import lazily
from facevalue._base.reveal import Escaped, reveal
from facevalue._protocol.endpoint import Endpoint, Local, Remote
from facevalue._secrets.credentials import (
    BEFORE_PASSWORD,
    KNOWN_TOKEN,
    LONGEST_NAME,
    PATH,
    PLAIN_WORD,
    SCHEME,
    URL,
    SecretSpan,
    is_credential,
    is_secret_name,
    is_token,
    looks_random,
    refers_to_a_secret,
    spans_in_text,
    spans_in_url,
)
from facevalue._secrets.masker import Masker, longest_first

MASK = "***"
MAY_HIDE_CODE = "[a masked value may decide what this reaches or runs: read the config first]"

_HEADER_ARGUMENT = lazily(r"(?P<name>[\w-]+): ?(?P<value>.+)", re.DOTALL)
_ASSIGNMENT = lazily(r"(?P<name>[\w.-]+)=(?P<value>.+)", re.DOTALL)
# "user:password". Digits alone after the colon are no password, as in a container's "--user 1000:1000".
_LOGIN = lazily(r"[^:/]*:(?!\d*$)(?P<password>.+)")
_FLAG_BEFORE_CODE = lazily(r"(?i)-[a-z]{0,3}c|/[ck]|--?(?:eval|command|call)")
_SHELL_SYNTAX = lazily(r"[\s;|`<>()]|&&|\$\{IFS")
_LAUNCHER = lazily(
    r"(?i)(?:^|[/\\])(?:npx|npm|pnp[mx]|yarn|bunx?|deno|node|uvx?|pipx|py|python[\d.]*|ruby|perl|java|env"
    r"|(?:ba|z|da)?sh|cmd|pwsh|powershell)(?:\.\w+)?$"
)
_CONTAINER = lazily(r"(?i)(?:^|[/\\])(?:docker|podman|nerdctl|container)(?:\.exe)?$")
# These choose the code that a command loads, so their values are part of what it runs.
_LOADS_CODE = lazily(
    r"(?i)PATH|BASH_ENV|NODE_(?:OPTIONS|PATH)|PYTHON(?:PATH|HOME|STARTUP)|(?:LD|DYLD)_\w+|RUBY(?:OPT|LIB)"
    r"|PERL5(?:OPT|LIB)|_?JAVA_(?:TOOL_)?OPTIONS|CLASSPATH|npm_config_(?:registry|package|call|script_shell)"
    r"|(?:PIP|UV)_(?:EXTRA_|DEFAULT_)?INDEX(?:_URL)?|DOCKER_HOST"
)
# What a server needs in order to start, or may list differently by. None of it is a secret.
_SHARED_SETTING = lazily(
    r"(?i)HOME|LOGNAME|PATH|SHELL|TERM|USER|TZ|TZDIR|LANG|LANGUAGE|TMPDIR|TMP|TEMP|(?:LC|XDG)_\w+"
    r"|(?:HTTPS?|ALL|NO)_PROXY|SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS|(?:REQUESTS|CURL)_CA_BUNDLE"
    r"|JAVA_HOME|DOTNET_ROOT|DOCKER_(?:HOST|CONTEXT)|(?:LOCAL)?APPDATA|COMSPEC|HOME(?:DRIVE|PATH)|PATHEXT"
    r"|PROCESSOR_ARCHITECTURE|PROGRAM(?:DATA|FILES)|SYSTEM(?:DRIVE|ROOT)|USER(?:NAME|PROFILE)|WINDIR"
)

# Text that is shorter than these is too common to be masked wherever it appears.
_SHORTEST_IN_AN_ERROR = 4
_SHORTEST_IN_METADATA = 6
# How many of a value's places in a config are looked at, so that a huge config takes linear time.
_MOST_PLACES = 10
# For the same reason, only this many members of a list of secrets are masked one by one.
_MOST_MEMBERS = 20
# And a search for a container's program, or for a flag, goes back only this many arguments.
_FARTHEST_CONTAINER = 200
_FARTHEST_FLAG = 20


def is_shared_setting(name: str, value: str) -> bool:
    """Whether any server may be given this variable unasked. A proxy's URL with a password is not one."""
    has_a_login = name.upper().endswith("_PROXY") and "@" in value
    return bool(_SHARED_SETTING.fullmatch(name)) and not has_a_login


@dataclass(frozen=True, repr=False)
class Secrets:
    """What must not be printed about one server."""

    certain: tuple[str, ...]  # These are masked even in metadata. The longest comes first.
    _possible: frozenset[str]  # These are masked in error output.

    @classmethod
    def of(cls, endpoint: Endpoint, also: Iterable[str] = ()) -> "Secrets":
        """The secrets in an endpoint, and in `also`: the values that its config took from variables."""
        settings = _settings_of(endpoint)
        # The values that are secrets by their name, place or shape. Some are too common to mask in metadata.
        declared = set(_secret_paths(settings))
        possible: set[str] = set()
        for value, is_certain in set(_candidates(endpoint, also)):
            token = _without_scheme(value)
            # A value such as "1" or "yes" is everywhere, and is masked only if it is called a secret.
            if is_certain or len(value) >= _SHORTEST_IN_AN_ERROR:
                possible.update([value, token, unquote(token), unquote_plus(token)])
            if is_certain:
                declared.update([token, unquote(token), *_members_of_list(token), *token.splitlines()])

        certain = [value for value in declared if _is_distinctive(value, settings)]
        possible.update(value for value in declared if len(value) >= _SHORTEST_IN_METADATA)
        return cls(longest_first(certain), frozenset(possible))

    def masker(self) -> Masker:
        """For metadata. It masks the certain secrets, also where they are quoted or in a URL."""
        return Masker(longest_first(_spellings_of(self.certain, _SHORTEST_IN_METADATA)))

    def scrub(self, text: str) -> str:
        """Mask whatever could be a secret. The text is not escaped: do that afterwards."""
        tokens = [SecretSpan(*match.span()) for match in KNOWN_TOKEN.finditer(text)]
        return _masked(text, [*_occurrences(text, self._possible_spellings), *tokens])

    @cached_property
    def _possible_spellings(self) -> frozenset[str]:
        return self._possible | _spellings_of(self._possible, _SHORTEST_IN_AN_ERROR)


def show(endpoint: Endpoint, also: Iterable[str] = ()) -> Escaped:
    """The command or URL as one escaped line, with its secrets and every string in `also` masked."""
    also = tuple(also)
    # A config could call its own command a secret, to have it masked. So only tokens, which run nothing,
    # are masked in other places than their own.
    tokens = [secret for secret in Secrets.of(endpoint, also).certain if is_token(secret)]
    known = list({*also, *tokens})
    if isinstance(endpoint, Remote):
        return reveal(_show_remote(endpoint, known))
    return reveal(_show_local(endpoint, known))


# Finding an endpoint's secrets


class _Candidate(NamedTuple):
    """A value that could be a secret. It is certain if its place or its shape says that it is one."""

    value: str
    is_certain: bool


def _candidates(endpoint: Endpoint, also: Iterable[str]) -> Iterator[_Candidate]:
    settings = _settings_of(endpoint)
    for value in also:
        yield _Candidate(value, _is_secret_by_place(value, settings))
        yield from _candidates_at(spans_in_text(value), value)

    if isinstance(endpoint, Remote):
        yield from _candidates_at(spans_in_text(endpoint.url), endpoint.url)
        named = [*endpoint.headers, ("client_secret", endpoint.oauth.client_secret)]
    else:
        yield from _candidates_in_arguments(endpoint.argv)
        # A proxy's endpoint has its whole environment, and a traceback is no use with every folder masked.
        named = [
            (name, value)
            for name, value in endpoint.env
            if not is_shared_setting(name, value) and name not in ("PWD", "_")
        ]
    for name, value in named:
        yield _Candidate(value, is_credential(name, value))
        yield from _candidates_at(spans_in_text(value), value)


def _candidates_at(spans: Iterable[SecretSpan], text: str) -> list[_Candidate]:
    return [_Candidate(span.of(text), span.is_certain) for span in spans]


def _candidates_in_arguments(argv: tuple[str, ...]) -> Iterator[_Candidate]:
    for index, word in enumerate(argv):
        yield from _candidates_at(_spans_in_argument(argv, index), word)
        # Any other argument but a path might be a secret too. Of a flag, only what follows "=" might.
        value = word.partition("=")[2] if word.startswith("-") else word
        if index > 0 and not PATH.match(value):
            yield _Candidate(value, is_certain=False)


def _is_secret_by_place(value: str, settings: str) -> bool:
    """For a value that came from a variable whose name we do not know. The word before it names it."""
    names = []
    for place in islice(_occurrences(settings, [value]), _MOST_PLACES):
        before = settings[max(place.start - LONGEST_NAME, 0) : place.start].rstrip("=:\n ")
        names.append(re.split(r"[^\w-]", before)[-1])
    # A value that is nowhere in the config is a login's token.
    if not names:
        return is_token(value)
    return any(is_credential(name, value) for name in names)


def _settings_of(endpoint: Endpoint) -> str:
    """Each name beside its value, as one text."""
    if isinstance(endpoint, Local):
        variables = [f"{name}={value}" for name, value in endpoint.env]
        return "\n".join([*endpoint.argv, *variables])
    headers = [f"{name}={value}" for name, value in endpoint.headers]
    return "\n".join([endpoint.url, *headers, f"secret={endpoint.oauth.client_secret}"])


def _secret_paths(settings: str) -> Iterator[str]:
    """The part of each URL that lets anyone who knows it use that URL.

    For a webhook, that is its path. For another URL with a token in its path, it is all from the host to the
    end of the token.
    """
    for url in URL.finditer(settings):
        address = url[0].removeprefix("://")
        path = re.split(r"[?#]", address)[0].partition("/")[2]
        before = settings[max(url.start() - 30, 0) : url.start()]
        if "webhook" in before.lower():
            yield path
            continue
        for part in re.split("[/:]", path):
            if looks_random(part):
                yield address[: address.index(part) + len(part)]
                break


def _is_distinctive(value: str, settings: str) -> bool:
    """Whether honest text could not hold this value by chance."""
    if len(value) < _SHORTEST_IN_METADATA or "://" in value:
        return False
    # Hidden text is never taken for a secret, or a config could have it masked.
    if not value.isprintable() or reveal(value) != value:
        return False
    if PATH.match(value) and not is_token(value.replace("/", "")):
        return False

    has_letters_and_digits = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    long_enough = 8 if has_letters_and_digits else 16
    if re.fullmatch(r"[!-~]+", value) and len(value) >= long_enough:
        return True
    # A password such as "postgres" or "100000" is also something that the server has honest reasons to say.
    if PLAIN_WORD.fullmatch(value):
        return False
    places = islice(_occurrences(settings, [value]), _MOST_PLACES)
    return any(BEFORE_PASSWORD.search(settings, max(place.start - 100, 0), place.start) for place in places)


def _spellings_of(values: Iterable[str], shortest: int) -> set[str]:
    """Each value as it is, and as a program would write it in a URL, in JSON or in a traceback."""
    spellings = set()
    for value in values:
        data = value.encode(errors="replace")
        in_json = json.dumps(value)[1:-1]
        spellings.add(value)
        spellings.update([quote(data), quote(data, safe=""), quote(data, safe="!*'()"), quote_plus(data)])
        spellings.update([in_json, in_json.replace("/", r"\/"), json.dumps(value, ensure_ascii=False)[1:-1]])
        spellings.add(repr(value)[1:-1])
        spellings.update(line.strip() for line in value.splitlines())
    return {spelling for spelling in spellings if len(spelling) >= shortest}


def _members_of_list(value: str) -> list[str]:
    """One setting may hold several secrets with commas between them, and a server may print just one."""
    members = value.split(",")[:_MOST_MEMBERS]
    return [member.strip("\"'\\{} ") for member in members]


def _without_scheme(value: str) -> str:
    return re.sub(rf"(?i)^{SCHEME}", "", value)


# Reading a command's arguments


def _spans_in_argument(argv: tuple[str, ...], index: int) -> Iterator[SecretSpan]:
    word = argv[index]
    if _is_code(argv, index):
        yield from spans_in_text(word, is_code=True)
        return
    yield from spans_in_text(word)

    flag = argv[index - 1]
    if _follows_secret_flag(argv, index):
        yield SecretSpan(0, len(word), is_certain=not refers_to_a_secret(word))
    elif flag in ("-H", "--header", "--headers") and (header := _HEADER_ARGUMENT.fullmatch(word)):
        yield SecretSpan(*header.span("value"), is_certain=is_credential(header["name"], header["value"]))
    elif flag in ("-u", "--user") and (login := _LOGIN.fullmatch(word)):
        yield SecretSpan(*login.span("password"), is_certain=True)

    assignment = _ASSIGNMENT.fullmatch(word)
    if assignment:
        is_certain = is_credential(assignment["name"], assignment["value"])
        if is_certain or flag in ("-e", "--env") or assignment["name"] == "--header":
            yield SecretSpan(*assignment.span("value"), is_certain)
    elif is_token(word) and not word.startswith("--"):
        yield SecretSpan(0, len(word))


def _is_code(argv: tuple[str, ...], index: int) -> bool:
    """Whether this word is the program, or code that the program runs."""
    if index == 0:
        return True
    # `-e` gives node its code, but it gives a container a variable.
    if argv[index - 1] == "-e":
        earlier = argv[max(index - _FARTHEST_CONTAINER, 0) : index]
        # The pattern matches only the end of a path, so only the end of each word is searched.
        return not any(_CONTAINER.search(word[-20:]) for word in earlier)
    return bool(_FLAG_BEFORE_CODE.fullmatch(argv[index - 1]))


def _follows_secret_flag(argv: tuple[str, ...], index: int) -> bool:
    word = argv[index]
    earlier = argv[max(index - _FARTHEST_FLAG, 0) : index]
    flags = [each for each in earlier if each.startswith("-")]
    if not flags or word.startswith("--"):
        return False
    flag = flags[-1]
    if "=" in flag or flag.startswith("--no-") or not is_secret_name(flag):
        return False
    if earlier[-1] == flag:
        return True
    # A flag in the plural, such as --api-keys, takes every word up to the next flag.
    return flag.endswith("s") and not word.startswith("-")


# Masking


def _occurrences(text: str, values: Iterable[str]) -> Iterator[SecretSpan]:
    for value in filter(None, values):
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            # A value such as "1" would otherwise be masked inside every number.
            is_in_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            if len(value) >= _SHORTEST_IN_AN_ERROR or not is_in_a_word:
                yield SecretSpan(start, end)
            start = text.find(value, end)


def _masked(text: str, spans: Iterable[SecretSpan]) -> str:
    """The text, with one mask in place of each group of spans that overlap or touch."""
    pieces: list[str] = []
    done = 0
    for start, end, _is_certain in sorted(spans):
        if start >= end:
            continue
        joins_last_mask = bool(pieces) and start <= done
        if not joins_last_mask:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _quoted(word: str) -> str:
    if word and not re.search(r"[\s'\"]", word):
        return word
    return "'" + word.replace("'", "'\\''") + "'"


def _show_remote(remote: Remote, known: list[str]) -> str:
    url = remote.url
    scheme_end = max(url.find("://"), 0)
    spans = [*spans_in_text(url), *spans_in_url(url, scheme_end, len(url)), *_occurrences(url, known)]
    shown = _masked(url, spans)

    words = [_quoted(shown)]
    for name, _ in remote.headers:
        words += ["--header", _quoted(f"{name}: {MASK}")]
    authority = re.split(r"[/?#]", shown.split("://", 1)[-1])[0]
    host = authority.rpartition("@")[2]
    if MASK in host:
        words.append(MAY_HIDE_CODE)
    return " ".join(words)


def _show_local(local: Local, known: list[str]) -> str:
    words = [_show_variable(name, value, known) for name, value in local.env]
    launched = _index_of_what_runs(local.argv)
    may_hide_code = False
    for index, word in enumerate(local.argv):
        values = known
        if index == 0:
            # The path of the program stays readable, even if it came from a variable.
            values = [value for value in known if not PATH.match(value)]
        occurrences = list(_occurrences(word, values))
        spans = [*_spans_in_argument(local.argv, index), *occurrences]
        shown = _masked(word, spans)
        words.append(_quoted(shown))

        masks_code = shown != word and _is_code(local.argv, index)
        # A masked login in a package's URL leaves its name readable. A mask elsewhere may cover the name.
        masks_what_runs = index == launched and (occurrences or shown == MASK)
        masks_shell_syntax = any(_SHELL_SYNTAX.search(_without_scheme(span.of(word))) for span in spans)
        if masks_code or masks_what_runs or masks_shell_syntax:
            may_hide_code = True
    if may_hide_code:
        words.append(MAY_HIDE_CODE)
    return " ".join(words)


def _show_variable(name: str, value: str, known: list[str]) -> str:
    if not _LOADS_CODE.fullmatch(name):
        return f"{_quoted(name)}={MASK}"
    shown = _masked(value, [*spans_in_text(value, is_code=True), *_occurrences(value, known)])
    return f"{_quoted(name)}={_quoted(shown)}"


def _index_of_what_runs(argv: tuple[str, ...]) -> int:
    """The first operand of a launcher such as npx, and otherwise the program itself."""
    if argv and _LAUNCHER.search(argv[0]):
        for index in range(1, len(argv)):
            if not argv[index].startswith("-"):
                return index
    return 0
