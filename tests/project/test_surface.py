"""Whatever a user's program can depend on. `surface.txt` may gain lines, and must never lose one."""

import dataclasses
import inspect
import json
import subprocess
import sys
from pathlib import Path

import click

import facevalue
from facevalue._cli.commands import cli
from facevalue._rules.rules import RULES

from support import HI, invoke, json_lines, run, tool, write_json


def python_names():
    for name in facevalue.__all__:
        value = getattr(facevalue, name)
        yield f"python {name}"
        if inspect.isfunction(value):
            for parameter in inspect.signature(value).parameters.values():
                default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
                yield f"python {name}({parameter.name}{default}) {parameter.kind.description}"
    for cls in (facevalue.Finding, facevalue.Review, facevalue.ReviewItem):
        names = {*(field.name for field in dataclasses.fields(cls)), *vars(cls)}
        yield from (f"python {cls.__name__}.{name}" for name in names if not name.startswith("_"))
    yield from (f"python MetadataRejected.{name}" for name in vars(facevalue.MetadataRejected("")))
    yield f"python MetadataRejected is a {facevalue.MetadataRejected.__base__.__name__}"


def flags():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        yield f"command {name}"
        for parameter in cli.get_command(context, name).params:
            for flag in (
                parameter.opts + parameter.secondary_opts if isinstance(parameter, click.Option) else ()
            ):
                choices = getattr(parameter.type, "choices", None) or ["" if parameter.is_flag else "VALUE"]
                yield from (f"command {name} {flag} {choice}".strip() for choice in choices)


def keys_of(value, path):
    if isinstance(value, list):
        for member in value:
            yield from keys_of(member, f"{path}[]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            yield from keys_of(member, f"{path}.{key}")


def json_keys():
    result = {"tools": [tool("a", HI)]}
    listing = write_json(Path("s.json"), result)
    config = write_json(Path("mcp.json"), {"mcpServers": {"s": {"command": "x"}}})
    yield from keys_of(json.loads(invoke("scan", listing, "--format", "json").stdout), "json scan ")
    yield from keys_of(json.loads(invoke("servers", config, "--format", "json").stdout), "json servers ")
    yield from keys_of(json.loads(invoke("status", config, "--format", "json").stdout), "json status ")
    invoke("approve", write_json(Path("s.json"), {"tools": [tool("a")]}), "--yes", "--lock", "old.lock")
    invoke("approve", write_json(listing, result), "--yes", "--accept-findings", "--lock", "new.lock")
    for command in (["review", listing, "--lock", "old.lock"], ["diff", "old.lock", "new.lock"]):
        keys = keys_of(json.loads(invoke(*command, "--format", "json").stdout), f"json {command[0]} ")
        # Below "value" are the server's own keys.
        yield from (key for key in keys if ".value." not in key)
    run("proxy", "--log", "log", "--", "cat", stdin=json.dumps({"id": 1, "result": result}) + "\n")
    yield from keys_of(json_lines(Path("log"))[0], "json proxy-log ")


def surface():
    rules = (f"rule {name} {rule.severity}" for name, rule in RULES.items())
    return sorted({*python_names(), *flags(), *json_keys(), *rules})


def test_nothing_public_is_removed_or_added_unawares():
    recorded, now = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(surface())
    assert recorded - now == set(), "released programs may depend on these"
    assert now - recorded == set(), "add these to surface.txt, if they are to be kept for ever"


def test_version():
    assert run("--version").stdout.startswith("facevalue 2.")


def test_completion_in_a_real_shell():
    script = f"""
        PATH={Path(sys.executable).parent}:$PATH
        eval "$(facevalue completion bash)"
        COMP_WORDS=(facevalue approve --acc) COMP_CWORD=2
        _facevalue_completion facevalue
        echo "${{COMPREPLY[@]}}"
    """
    assert (
        subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "--accept-findings\n"
    )
