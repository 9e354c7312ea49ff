"""A remote entry's fields, turned into those of a local entry that runs `proxy --url`, and back.

A header's value goes to the proxy in a variable of the same entry, spelled as it was. So the host
still expands it by its own rules, and it never stands on a command line, which other users can read.
"""

import re
from collections.abc import Sequence
from urllib.parse import parse_qsl

from facevalue._base.reveal import brief
from facevalue._configs import shapes
from facevalue._configs.entry import EntryProblem
from facevalue._configs.hosts import Host
from facevalue._configs.proxy_line import ProxyLine
from facevalue._configs.shapes import Fields
from facevalue._configs.variables import FORMS, pattern_of
from facevalue._protocol.endpoint import PLACEHOLDER, Remote
from facevalue._secrets.secrets import MASK, Secrets, is_credential, show

_HEADER = "FACEVALUE_HEADER_"
# Settings for a connection that the host would no longer make.
_OF_THE_HOST = (
    *("oauth", "auth", "authProviderType", "headersHelper"),
    *("scopes", "oauth_resource", "requestOptions", "apiKey", "socket"),
)


def _reference(name: str, host: Host) -> str | None:
    """How this host writes a use of the variable `name`."""
    form = next((form for form in host.variables if FORMS[form][0] == "variable"), None)
    return form and re.sub("VAR|NAME", name, form)


def _how_to_use_a_variable(host: Host) -> str:
    if host.bearer_variable:
        return f"name a variable in {host.bearer_variable} or {host.header_variables} instead"
    if reference := _reference("TOKEN", host):
        return f"put it in a variable, and write {reference} there"
    return "set the proxy up by hand, with --header-env"


def _refuse_secrets(remote: Remote, host: Host) -> None:
    variables = pattern_of(host.variables)
    for name, value in remote.headers:
        # A variable's default is as literal as the text around it.
        text = variables.sub(lambda use: use[use.lastindex or 0].partition(":-")[2], value)
        literal = re.sub(r"(?i)^(?:bearer|basic|token)\b", "", text).strip()
        if literal and (is_credential(name, value) or is_credential("", literal)):
            raise EntryProblem(
                f"its {brief(name, 40)} header holds a credential, which is never moved;"
                f" {_how_to_use_a_variable(host)}"
            )
    address, _, query = remote.url.partition("?")
    private = any(len(value) >= 8 or is_credential(name, value) for name, value in parse_qsl(query))
    if (
        private
        or variables.search(query)
        or MASK in show(Remote(address))
        or Secrets.of(Remote(remote.url)).certain
    ):
        raise EntryProblem(
            "its URL may hold a credential, which would be visible on a command line; send that in a header"
        )
    if used := variables.search(address):
        if host.expands_remote_only or is_credential(used[used.lastindex or 0], ""):
            raise EntryProblem("its URL uses a variable that cannot go on a command line; write the URL out")
    else:
        shapes.require_http(address)


def to_proxy(fields: Fields, remote: Remote, host: Host, words: Sequence[str]) -> Fields:
    """`words` is the proxy's command line, as far as its URL."""
    _refuse_secrets(remote, host)
    new = {key: value for key, value in fields.items() if key not in host.urls}
    *outer, last = shapes.header_keys(fields, host)
    for key in (last, host.header_variables, host.bearer_variable):
        new.pop(key or "", None)
    if outer and isinstance(new.get(outer[0]), dict) and new[outer[0]].keys() <= {last}:
        del new[outer[0]]
    if setting := next((key for key in _OF_THE_HOST if new.get(key) is not None), None):
        raise EntryProblem(f'the proxy cannot take over its "{setting}" setting; remove that to wrap it')
    if host.command in fields or host.args in fields:
        raise EntryProblem("it has both a command and a URL; remove one")

    env: dict[str, str] = {}
    templates: list[tuple[str, str]] = []
    for name, value in remote.headers:
        if host.expands_remote_only and pattern_of(host.variables).search(value):
            templates.append(
                (name, pattern_of(host.variables).sub(lambda m: f"{{{m[m.lastindex or 0]}}}", value))
            )
        else:
            env[variable := f"{_HEADER}{len(env) + 1}"] = value
            templates.append((name, f"{{{variable}}}"))
    named = [(name, "", variable) for name, variable in shapes.pairs_of(fields, host.header_variables or "")]
    if bearer := shapes.text_of(fields, host.bearer_variable):
        named.append(("Authorization", "Bearer ", bearer))
    templates += [(name, f"{scheme}{{{variable}}}") for name, scheme, variable in named]

    argv = [*words, "--url", remote.url]
    if remote.transport != "auto":
        argv += "--transport", remote.transport
    for name, template in templates:
        argv += "--header-env", f"{name}: {template}"
    new |= {host.command: argv[0], host.args: argv[1:]} if host.args else {host.command: argv}
    if named and host.passed:
        new[host.passed] = list(dict.fromkeys(variable for _, _, variable in named))
    if key := shapes.type_key(fields):
        new[key] = host.stdio_type
    return with_variables(new, host, env)


def with_variables(fields: Fields, host: Host, variables: dict[str, str]) -> Fields:
    shapes.pairs_of(fields, host.env)
    return fields | {host.env: (fields.get(host.env) or {}) | variables} if variables else fields


def from_proxy(fields: Fields, line: ProxyLine, host: Host, note: str) -> Fields:
    """The host's usual way to write the server behind `line`. `note` is a variable to leave out."""
    new = {key: value for key, value in fields.items() if key not in (host.command, host.args)}
    own = dict(shapes.pairs_of(fields, host.env))
    key = shapes.type_key(fields)
    untyped = [url for url, transport in host.urls.items() if transport == line.transport and not key]
    new[untyped[0] if untyped else "url" if "url" in host.urls else next(iter(host.urls))] = line.get("--url")
    if not untyped:
        new[key or "type"] = host.sse_type if line.transport == "sse" else host.http_type

    taken = {note}

    def written(match: re.Match[str]) -> str:
        if match[1] in own and (match[1].startswith(_HEADER) or not host.expands_remote_only):
            taken.add(match[1])
            return own[match[1]]
        if reference := _reference(match[1], host):
            return reference
        raise EntryProblem("its host cannot fill a header from a variable; take the proxy out by hand")

    headers = dict(line.headers("--header"))
    for name, template in line.headers("--header-env"):
        use = PLACEHOLDER.fullmatch(template.removeprefix("Bearer ") if name == "Authorization" else template)
        if not (host.bearer_variable and use and use[1] not in own):
            headers[name] = PLACEHOLDER.sub(written, template)
        elif template == use[0]:
            key = host.header_variables or ""
            new[key] = dict(shapes.pairs_of(new, key)) | {name: use[1]}
        else:
            new[host.bearer_variable] = use[1]
    if headers:
        *outer, last = host.headers
        new |= {outer[0]: {last: headers}} if outer else {last: headers}
    if host.bearer_variable:
        new.pop(host.passed or "", None)
    if taken & own.keys():
        new[host.env] = {name: value for name, value in fields[host.env].items() if name not in taken}
        if not new[host.env]:
            del new[host.env]
    return new
