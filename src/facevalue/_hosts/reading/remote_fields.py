"""A remote entry's fields, turned into those of a local entry that runs `proxy --url`, and back.

Whatever may be a secret goes to the proxy in a variable of the same entry, spelled as it was. So the
host still expands it by its own rules, and it never stands on a command line, which other users can read.
"""

import re
from collections.abc import Container, Sequence
from typing import Any

from facevalue._base.reveal import brief
from facevalue._hosts.known.host import EntryProblem, Format
from facevalue._hosts.reading import shapes
from facevalue._hosts.reading.shapes import Fields
from facevalue._hosts.reading.variables import Resolver, pattern_of, reference
from facevalue._hosts.syntax import Number, at
from facevalue._policy.options import ProxyFlags
from facevalue._protocol.endpoint import OAUTH_VARIABLES, PLACEHOLDER, Local, OAuth, Remote, is_url

NOTE_VARIABLE = "FACEVALUE_UNWRAP"
_URL = "FACEVALUE_URL"
_HEADER = "FACEVALUE_HEADER_"

# Keys that mean the same in a local entry. Any other may be a setting for the connection, which the host
# would no longer make, and some hosts refuse their whole config over one.
_HARMLESS = frozenset(
    """
    type transportType transport name display_name description comment note icon version gallery source dev
    enabled disabled required bundled timeout connectionTimeout startup_timeout_sec startup_timeout_ms
    tool_timeout_sec supports_parallel_tool_calls trust autoApprove alwaysAllow alwaysLoad
    default_tools_approval_mode tools includeTools excludeTools include_tools exclude_tools disabledTools
    enabled_tools disabled_tools available_tools env_keys
    """.split()  # noqa: SIM905
)
# What the proxy needs to reach a server as its host did, and to find what `login` saved.
_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
_PASSED_ON = (
    *(*_PROXIES, *map(str.lower, _PROXIES)),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "XDG_STATE_HOME"),
)


def obstacle(fields: Fields, remote: Remote, format: Format, resolver: Resolver) -> EntryProblem | None:
    """Why this entry cannot be wrapped, if it cannot."""
    for key, value in _without_address(fields, format).items():
        is_comment = key.startswith(("_", "//", "$"))
        if key in (format.command, format.args):
            return EntryProblem("it has both a command and a URL", "remove one")
        if value is not None and key not in (*_HARMLESS, format.env) and not is_comment:
            key += f".{next(iter(value))}" if value and isinstance(value, dict) else ""
            return EntryProblem(
                f'the proxy cannot take over its "{brief(key, 60)}" setting', "remove that key to wrap it"
            )
    if pattern_of(format.variables).search(remote.url):
        if format.expands_remote_only:
            return EntryProblem(
                "its host would not fill in the variable in its URL for the proxy", "write the URL out"
            )
    elif not is_url(remote.url):
        return EntryProblem("its URL does not begin with http:// or https://", "give one that does")
    # The host leaves such a header out while its variable is unset. The proxy would not start.
    for _, variable in shapes.pairs_of(fields, format.header_variables or ""):
        if resolver.lookup(variable) is None:
            return EntryProblem(f"the proxy would need the variable {brief(variable, 60)}", "set it first")
    return None


def keeps_back(name: str) -> EntryProblem:
    """The problem of an entry that asks for a variable which its host never puts in a URL or a header."""
    return EntryProblem(
        f"its host never sends {brief(name, 60)} to a server, but would give it to the proxy",
        "unwrap it if it is wrapped, and remove that variable",
    )


def moved_values(written: Local) -> list[str]:
    """What stood in the URL and the headers of an entry before it was wrapped."""
    return [value for name, value in written.env if name.startswith((_HEADER, _URL))]


def _without_address(fields: Fields, format: Format) -> Fields:
    """The fields that the proxy does not take over."""
    *outer, last = shapes.header_keys(fields, format)
    taken = (*format.urls, last, format.header_variables, format.bearer_variable, format.bearer_token)
    rest = {key: value for key, value in _without_oauth(fields, format).items() if key not in taken}
    if outer and isinstance(rest.get(outer[0]), dict):
        rest[outer[0]] = {key: value for key, value in rest[outer[0]].items() if key != last}
        if not rest[outer[0]]:
            del rest[outer[0]]
    return rest


def _passing_on(name: str, format: Format) -> str | None:
    """The value that hands the proxy a variable which the host would filter out."""
    if name not in _PASSED_ON or not format.filters_environment:
        return None
    # Without a default, such a host passes the reference itself while the variable is not set.
    return reference(f"{name}:-" if "${VAR}" in format.variables else name, format)


def is_passed_on(name: str, value: str, format: Format) -> bool:
    """Whether this variable of an entry only hands on a network setting of the host's."""
    return value == _passing_on(name, format)


def _is_private(url: str, format: Format) -> bool:
    from facevalue._secrets.secrets import MASK, Secrets, show

    has_variable = pattern_of(format.variables).search(url)
    return bool("?" in url or has_variable or MASK in show(Remote(url)) or Secrets.of(Remote(url)).certain)


def to_proxy(
    fields: Fields, remote: Remote, format: Format, words: Sequence[str], environment: Container[str] = ()
) -> Fields:
    """`words` is the proxy's command line, as far as its URL. `environment` names what is set."""
    new = _without_address(fields, format)
    env: dict[str, str] = {}
    templates: list[tuple[str, str]] = []
    for name, value in remote.headers:
        if format.expands_remote_only and pattern_of(format.variables).search(value):
            templates.append(
                (name, pattern_of(format.variables).sub(lambda m: f"{{{m[m.lastindex or 0]}}}", value))
            )
        else:
            env[variable := f"{_HEADER}{len(env) + 1}"] = value
            templates.append((name, f"{{{variable}}}"))
    named = [
        (name, "", variable) for name, variable in shapes.pairs_of(fields, format.header_variables or "")
    ]
    if bearer := shapes.text_of(fields, format.bearer_variable):
        named.append(("Authorization", "Bearer ", bearer))
    templates += [(name, f"{scheme}{{{variable}}}") for name, scheme, variable in named]

    if _is_private(remote.url, format):
        argv, env = [*words, "--url-env", _URL], {_URL: remote.url} | env
    else:
        argv = [*words, "--url", remote.url]
    if remote.transport != "auto":
        argv += "--transport", remote.transport
    for name, template in templates:
        argv += "--header-env", f"{name}: {template}"
    new |= {format.command: argv[0], format.args: argv[1:]} if format.args else {format.command: argv}
    client = oauth_of(fields, format)._asdict()
    env |= {OAUTH_VARIABLES[setting]: value for setting, value in client.items() if value}
    if format.passed and format.filters_environment:
        new[format.passed] = list(dict.fromkeys([*(variable for _, _, variable in named), *_PASSED_ON]))
    env |= {name: use for name in _PASSED_ON if name in environment and (use := _passing_on(name, format))}
    if key := shapes.type_key(fields):
        new[key] = format.stdio_type
    own = dict(shapes.pairs_of(fields, format.env))
    return with_variables(
        new, format, {name: value for name, value in env.items() if name not in _PASSED_ON or name not in own}
    )


def with_variables(fields: Fields, format: Format, variables: dict[str, str]) -> Fields:
    """The fields, with these variables added."""
    shapes.pairs_of(fields, format.env)
    return fields | {format.env: (fields.get(format.env) or {}) | variables} if variables else fields


def from_proxy(fields: Fields, flags: ProxyFlags, format: Format) -> Fields:
    """The host's usual way to write the server behind `flags`."""
    new = {key: value for key, value in fields.items() if key not in (format.command, format.args)}
    own = dict(shapes.pairs_of(fields, format.env))
    taken = {
        NOTE_VARIABLE,
        *OAUTH_VARIABLES.values(),
        *(name for name in own if is_passed_on(name, own[name], format)),
    }

    def written(name: str) -> str:
        if name in own and (name.startswith((_HEADER, _URL)) or not format.expands_remote_only):
            taken.add(name)
            return own[name]
        if use := reference(name, format):
            return use
        raise EntryProblem("its host cannot fill in a variable there", "take the proxy out by hand")

    key = shapes.type_key(fields)
    untyped = [url for url, transport in format.urls.items() if transport == flags.transport and not key]
    url = flags.get("--url") or written(flags.get("--url-env") or "")
    new[untyped[0] if untyped else "url" if "url" in format.urls else next(iter(format.urls))] = url
    if not untyped:
        new[key or "type"] = format.sse_type if flags.transport == "sse" else format.http_type

    headers = dict(map(_split_header, flags.all("--header")))
    if "${VAR}" not in format.variables:
        # The proxy read these variables, and the host would not.
        headers = {
            name: re.sub(rf"\${PLACEHOLDER.pattern}", lambda use: written(use[1]), value)
            for name, value in headers.items()
        }
    for name, template in map(_split_header, flags.all("--header-env")):
        use = PLACEHOLDER.fullmatch(template.removeprefix("Bearer ") if name == "Authorization" else template)
        if not (format.bearer_variable and use and use[1] not in own):
            headers[name] = PLACEHOLDER.sub(lambda use: written(use[1]), template)
        elif template == use[0]:
            key = format.header_variables or ""
            new[key] = dict(shapes.pairs_of(new, key)) | {name: use[1]}
        else:
            new[format.bearer_variable] = use[1]
    if headers:
        *outer, last = format.headers
        new |= {outer[0]: {last: headers}} if outer else {last: headers}
    new |= _oauth_fields(OAuth(*(own.get(variable, "") for variable in OAUTH_VARIABLES.values())), format)
    if format.bearer_variable:
        new.pop(format.passed or "", None)
    if taken & own.keys():
        new[format.env] = {name: value for name, value in fields[format.env].items() if name not in taken}
        if not new[format.env]:
            del new[format.env]
    return new


def _split_header(text: str) -> tuple[str, str]:
    name, _, value = text.partition(":")
    return name.strip(), value.strip()


_REDIRECT = "http://localhost:{}/callback"


def oauth_of(fields: Fields, format: Format) -> OAuth:
    """The settings as they are written."""
    found = {}
    for setting, keys in format.oauth.items():
        value = at(fields, keys)
        if isinstance(value, list):
            found[setting] = " ".join(shapes.list_of({keys[-1]: value}, keys[-1]))
        elif text := shapes.text_of({keys[-1]: value}, keys[-1]):
            found[setting] = text
    if "port" in found:
        found["redirect_uri"] = _REDIRECT.format(found["port"])
    found.setdefault("scopes", found.get("scope", ""))
    return OAuth(**{setting: found.get(setting, "") for setting in OAuth._fields})


def _without_oauth(fields: Fields, format: Format) -> Fields:
    """The fields that are left once these settings are taken out. `"oauth": false` goes too."""
    rest = {key: value for key, value in fields.items() if (key, value) != ("oauth", False)}
    for first, *inner in format.oauth.values():
        if inner and isinstance(rest.get(first), dict):
            rest[first] = {key: value for key, value in rest[first].items() if key != inner[0]}
        if not inner or rest.get(first) == {}:
            rest.pop(first, None)
    return rest


def _oauth_fields(settings: OAuth, format: Format) -> Fields:
    """The settings in the host's spelling."""
    port = re.fullmatch(_REDIRECT.format(r"(\d+)"), settings.redirect_uri)
    values: dict[str, Any] = settings._asdict() | {
        "scope": settings.scopes,
        "scopes": settings.scopes.split(),
        "port": port and Number(port[1]),
        "enabled": any(settings),
    }
    fields: Fields = {}
    for setting, (*outer, last) in format.oauth.items():
        if values[setting]:
            (fields.setdefault(outer[0], {}) if outer else fields)[last] = values[setting]
    return fields
