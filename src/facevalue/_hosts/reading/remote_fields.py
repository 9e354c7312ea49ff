"""A remote entry's fields, turned into those of a local entry that runs `proxy --url`, and back.

Whatever may be a secret goes to the proxy in a variable of the same entry, spelled as it was. So the
host still expands it by its own rules, and it never stands on a command line, which other users can read.
"""

import re
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from facevalue._base.reveal import brief
from facevalue._hosts.known.host import EntryProblem, Format, Keys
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
            if value and isinstance(value, dict):
                key = f"{key}.{next(iter(value))}"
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
    outer, headers = _outer_and_key(shapes.header_keys(fields, format))
    taken = (*format.urls, headers, format.header_variables, format.bearer_variable, format.bearer_token)
    rest = {key: value for key, value in _without_oauth(fields, format).items() if key not in taken}
    if outer and isinstance(rest.get(outer), dict):
        rest[outer] = {key: value for key, value in rest[outer].items() if key != headers}
        if not rest[outer]:
            del rest[outer]
    return rest


def _outer_and_key(keys: Keys) -> tuple[str | None, str]:
    """A setting stands in the entry itself, or in one table of it. This is that table, and its own key."""
    if len(keys) == 1:
        return None, keys[0]
    return keys[0], keys[-1]


def _passing_on(name: str, format: Format) -> str | None:
    """The value that hands the proxy a variable which the host would filter out."""
    if name not in _PASSED_ON or not format.filters_environment:
        return None
    # While the variable is not set, such a host would pass on the text "${NAME}". "${NAME:-}" gives "".
    if "${VAR}" in format.variables:
        return reference(f"{name}:-", format)
    return reference(name, format)


def is_passed_on(name: str, value: str, format: Format) -> bool:
    """Whether this variable of an entry only hands on a network setting of the host's."""
    return value == _passing_on(name, format)


def _is_private(url: str, format: Format) -> bool:
    """Whether a URL may hold a secret, so that it must stay off the command line."""
    from facevalue._secrets.secrets import MASK, Secrets, show

    has_variable = pattern_of(format.variables).search(url)
    return bool("?" in url or has_variable or MASK in show(Remote(url)) or Secrets.of(Remote(url)).certain)


def to_proxy(
    fields: Fields, remote: Remote, format: Format, words: Sequence[str], environment: Container[str] = ()
) -> Fields:
    """`words` is the proxy's command line, as far as its URL. `environment` names what is set."""
    argv, env = list(words), {}
    if _is_private(remote.url, format):
        argv += "--url-env", _URL
        env[_URL] = remote.url
    else:
        argv += "--url", remote.url
    if remote.transport != "auto":
        argv += "--transport", remote.transport
    headers = _headers_for_the_proxy(fields, remote, format)
    for template in headers.templates:
        argv += "--header-env", template
    env |= headers.new_variables
    for setting, value in oauth_of(fields, format)._asdict().items():
        if value:
            env[OAUTH_VARIABLES[setting]] = value

    new = _without_address(fields, format)
    if format.args:
        new |= {format.command: argv[0], format.args: argv[1:]}
    else:
        new[format.command] = argv
    if format.passed and format.filters_environment:
        new[format.passed] = list(dict.fromkeys([*headers.hosts_variables, *_PASSED_ON]))
    if key := shapes.type_key(fields):
        new[key] = format.stdio_type
    own = dict(shapes.pairs_of(fields, format.env))
    for name in _PASSED_ON:
        value = _passing_on(name, format)
        if value and name in environment and name not in own:
            env[name] = value
    return with_variables(new, format, env)


class _Headers(NamedTuple):
    # The values for --header-env, such as "Authorization: {FACEVALUE_HEADER_1}".
    templates: list[str]
    # The variables that the entry gains, and those that the host must pass on from its own environment.
    new_variables: dict[str, str]
    hosts_variables: list[str]


def _headers_for_the_proxy(fields: Fields, remote: Remote, format: Format) -> _Headers:
    headers = _Headers(templates=[], new_variables={}, hosts_variables=[])
    uses = pattern_of(format.variables)
    for name, value in remote.headers:
        if format.expands_remote_only and uses.search(value):
            # This host would not expand the value in a variable, so the proxy does. Each use of a variable
            # becomes the proxy's {NAME}. The name is in the only group of the pattern that has matched.
            template = uses.sub(lambda use: "{" + use[use.lastindex or 0] + "}", value)
        else:
            variable = f"{_HEADER}{len(headers.new_variables) + 1}"
            headers.new_variables[variable] = value
            template = f"{{{variable}}}"
        headers.templates.append(f"{name}: {template}")
    for name, variable in shapes.pairs_of(fields, format.header_variables or ""):
        headers.templates.append(f"{name}: {{{variable}}}")
        headers.hosts_variables.append(variable)
    if bearer := shapes.text_of(fields, format.bearer_variable):
        headers.templates.append(f"Authorization: Bearer {{{bearer}}}")
        headers.hosts_variables.append(bearer)
    return headers


def with_variables(fields: Fields, format: Format, variables: dict[str, str]) -> Fields:
    """The fields, with these variables added."""
    shapes.pairs_of(fields, format.env)  # This raises if the entry's own variables are malformed.
    if not variables:
        return fields
    return fields | {format.env: (fields.get(format.env) or {}) | variables}


def from_proxy(fields: Fields, flags: ProxyFlags, format: Format) -> Fields:
    """The host's usual way to write the server behind `flags`."""
    new = {key: value for key, value in fields.items() if key not in (format.command, format.args)}
    own = dict(shapes.pairs_of(fields, format.env))
    # The entry's variables that only served the proxy.
    taken = {NOTE_VARIABLE, *OAUTH_VARIABLES.values()}
    taken.update(name for name in own if is_passed_on(name, own[name], format))

    def written(name: str) -> str:
        """What stands in the host's entry where the proxy read this variable."""
        if name in own and (name.startswith((_HEADER, _URL)) or not format.expands_remote_only):
            taken.add(name)
            return own[name]
        if use := reference(name, format):
            return use
        raise EntryProblem("its host cannot fill in a variable there", "take the proxy out by hand")

    url = flags.get("--url") or written(flags.get("--url-env") or "")
    new |= _address_fields(url, flags.transport, shapes.type_key(fields), format)

    headers = dict(map(_split_header, flags.all("--header")))
    if "${VAR}" not in format.variables:
        # The proxy read these variables, and the host would not.
        headers = {
            name: re.sub(rf"\${PLACEHOLDER.pattern}", lambda use: written(use[1]), value)
            for name, value in headers.items()
        }
    for name, template in map(_split_header, flags.all("--header-env")):
        is_bearer = name == "Authorization" and template.startswith("Bearer ")
        value = template.removeprefix("Bearer ") if is_bearer else template
        one_variable = PLACEHOLDER.fullmatch(value)
        # Codex has keys of its own for a header that is one variable of its environment.
        if format.bearer_variable and one_variable and one_variable[1] not in own:
            if is_bearer:
                new[format.bearer_variable] = one_variable[1]
            else:
                key = format.header_variables or ""
                new[key] = dict(shapes.pairs_of(new, key)) | {name: one_variable[1]}
        else:
            headers[name] = PLACEHOLDER.sub(lambda use: written(use[1]), template)
    if headers:
        outer, key = _outer_and_key(format.headers)
        if outer:
            new[outer] = {key: headers}
        else:
            new[key] = headers

    new |= _oauth_fields(OAuth(*(own.get(variable, "") for variable in OAUTH_VARIABLES.values())), format)
    if format.bearer_variable:
        # `to_proxy` added this list, so that Codex would pass the headers' variables on to the proxy.
        new.pop(format.passed or "", None)
    if taken & own.keys():
        new[format.env] = {name: value for name, value in fields[format.env].items() if name not in taken}
        if not new[format.env]:
            del new[format.env]
    return new


def _address_fields(url: str, transport: str, type_key: str | None, format: Format) -> Fields:
    """An entry that had no type gets none, if one of the host's keys for a URL means this transport."""
    if type_key is None:
        for key, meant in format.urls.items():
            if meant == transport:
                return {key: url}
    url_key = "url" if "url" in format.urls else next(iter(format.urls))
    return {url_key: url, type_key or "type": format.sse_type if transport == "sse" else format.http_type}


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
    for keys in format.oauth.values():
        outer, own_key = _outer_and_key(keys)
        if outer is None:
            rest.pop(own_key, None)
        elif isinstance(rest.get(outer), dict):
            rest[outer] = {key: value for key, value in rest[outer].items() if key != own_key}
            if not rest[outer]:
                del rest[outer]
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
    for setting, keys in format.oauth.items():
        if not values[setting]:
            continue
        outer, key = _outer_and_key(keys)
        if outer:
            fields.setdefault(outer, {})[key] = values[setting]
        else:
            fields[key] = values[setting]
    return fields
