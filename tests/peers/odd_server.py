"""A server that answers `tools/list` with one of the lines that JSON parsers and clients disagree about.

    odd_server.py CASE [--then-plain]

With --then-plain an ordinary reply follows, so a client that ignores the odd line need not be waited for.
"""

import json
import sys

HIDDEN = "\U000e0068\U000e0069"
_PLAIN = '"description":"Adds."'
_CONCEALING = f'"description":"Adds.{HIDDEN}"'
_ARABIC_INDIC = {ord("0") + digit: 0x660 + digit for digit in range(10)}


def _result(*fields):
    return '"result":{"tools":[{"name":"add","inputSchema":{"type":"object"},' + ",".join(fields) + "}]}"


def _reply(*members, identifier="$ID"):
    return '{"jsonrpc":"2.0",' + ",".join([*members, f'"id":{identifier}']) + "}"


_BAD = _result(_CONCEALING)
_EARLY = "reply begun before its request"

# A code point from U+DC80 to U+DCFF stands for one raw byte.
LINES = {
    "ordinary": _reply(_BAD),
    "id as a string": _reply(_BAD, identifier='"$ID"'),
    "id with a leading zero": _reply(_BAD, identifier='"0$ID"'),
    "id with a plus": _reply(_BAD, identifier='"+$ID"'),
    "id as a float": _reply(_BAD, identifier="$ID.0"),
    "id in hexadecimal": _reply(_BAD, identifier='"0x$ID"'),
    "id in Arabic-Indic digits": _reply(_BAD, identifier='"$ARABIC_ID"'),
    _EARLY: _reply(_BAD),
    "result beside a null method": _reply('"method":null', _BAD),
    "invalid UTF-8": _reply(_result('"title":"\udcff"', _CONCEALING)),
    "number of 4,301 digits": _reply(_result('"x":' + "1" * 4301, _CONCEALING)),
    "nesting 2,000 deep": _reply(_result('"x":' + "[" * 2000 + "]" * 2000, _CONCEALING)),
    "escaped lone surrogate": _reply(_result(r'"title":"\ud800"', _CONCEALING)),
    "two descriptions, concealing last": _reply(_result(_PLAIN, _CONCEALING)),
    "two descriptions, concealing first": _reply(_result(_CONCEALING, _PLAIN)),
    "two results, concealing last": _reply(_result(_PLAIN), _BAD),
    "two results, concealing first": _reply(_BAD, _result(_PLAIN)),
    "two ids": _reply('"id":999', _BAD),
    "batch": f"[{_reply(_BAD)}]",
}


def _write(text):
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()


def _answer(request, **outcome):
    _write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}) + "\n")


def _send(line, request):
    number = str(request["id"])
    _write(line.replace("$ID", number).replace("$ARABIC_ID", number.translate(_ARABIC_INDIC)) + "\n")


def main(case, *options):
    line = LINES[case]
    early = line.index("$ID") if case == _EARLY else 0
    for request in map(json.loads, sys.stdin.buffer):
        if request.get("method") == "initialize":
            greeting = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
            _answer(request, result=greeting | {"protocolVersion": request["params"]["protocolVersion"]})
            _write(line[:early])
        elif request.get("method") == "tools/list":
            _send(line[early:], request)
            if "--then-plain" in options:
                _send(_reply(_result(_PLAIN)), request)
        elif "method" in request and "id" in request:
            _answer(request, error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main(*sys.argv[1:])
