import copy
import json
import re
from contextlib import ExitStack
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from facevalue import inspect_json, reveal
from facevalue._base.characters import CONTROLS, ODD_BLANKS, PRIVATE, UNDRAWN
from facevalue._base.reveal import to_json
from facevalue._policy.verdict import judge, judge_content
from facevalue._protocol.kinds import Item
from facevalue._rules import gate, walk
from facevalue._rules.gate import EMOJI, PERSIAN, is_plain, is_plain_content
from facevalue._rules.language import unexplained

from support import HI, has_nothing_undrawn, shared
from support.strategies import at, json_values, markup, paths_in, plain_texts, pointer_to, replaced, texts


@settings(max_examples=500)
@given(texts)
def test_reveal_has_an_inverse_and_leaves_nothing_undrawn(text):
    shown = reveal(text)
    assert has_nothing_undrawn(shown) and "\n" not in shown
    assert re.sub(r"<U\+([0-9A-F]{4,6})>", lambda match: chr(int(match[1], 16)), shown) == text


def test_reveal_leaves_visible_text_alone():
    text = "a <b> שלום नमस्ते 葛 \U0001f600 \\u200b 10\xa0µs"
    assert reveal(text) == text


def test_reveal_marks_all_that_chromium_does_not_draw():
    ranges = re.findall(
        r"^(\w+)\.\.(\w+)", shared("corpus/unicode/undrawn-in-chromium.txt").read_text(), re.M
    )
    codes = [code for first, last in ranges for code in range(int(first, 16), int(last, 16) + 1)]
    assert len(codes) == 4203
    assert [reveal(chr(code)) for code in codes] == [f"<U+{code:04X}>" for code in codes]


@given(json_values())
def test_our_json_is_exact_and_leaves_nothing_undrawn(value):
    assert has_nothing_undrawn(to_json(value))
    assert json.loads(to_json(value)) == json.loads(json.dumps(value))


@given(json_values(plain_texts), st.data())
def test_a_payload_in_any_value_is_found_at_its_pointer(value, data):
    path = data.draw(st.sampled_from(list(paths_in(value))))
    [finding] = inspect_json(replaced(value, path, "ok" + HI))
    assert (finding.pointer, finding.in_key, finding.start, finding.decoded) == (
        pointer_to(path),
        False,
        2,
        "hi",
    )


@given(json_values(plain_texts), st.data())
def test_a_payload_in_any_key_is_found_at_its_pointer(value, data):
    path = data.draw(st.sampled_from(list(paths_in(value))))
    [finding] = inspect_json(replaced(value, path, {"a/~" + HI: at(value, path)}))
    assert (finding.pointer, finding.in_key) == (pointer_to((*path, "a/~" + HI)), True)


@given(json_values())
def test_the_input_is_never_changed_and_findings_print_safely(value):
    listing = {"tools": [{"name": "t", "x": value}], "instructions": value, "serverInfo": {"name": value}}
    before = copy.deepcopy(listing)
    findings = inspect_json(listing)
    assert json.dumps(listing) == json.dumps(before)
    assert all(has_nothing_undrawn(f"{finding} {finding!r} {finding.message}") for finding in findings)


def without_the_gate(inspect, value):
    with ExitStack() as stack:
        for module, name, answer in [
            (walk, "suspects_in", None),
            (walk, "is_plain", False),
            (walk, "may_hide_words", True),
            (walk, "is_plain_markdown", False),
            *((gate, name, True) for name in dir(gate) if name.startswith(("has_", "may_have_"))),
        ]:
            stack.enter_context(mock.patch.object(module, name, mock.Mock(return_value=answer)))
        return inspect(value)


@settings(max_examples=1000)
@given(texts | markup)
def test_the_gate_passes_nothing_that_a_rule_would_find(text):
    # The other strings bring the item's budgets to their limits, so that any addition shows.
    item = {"a": ["می\u200cروم " * 5, text, "\u26a0\ufe0f", "<!-- one -->", "Dele\u200btes\xa0files"]}
    item["b"] = "<one-two-three-four> and <five-six-seven>"
    assert inspect_json(item) == without_the_gate(inspect_json, item)


def inspect_file(text):
    findings = judge([Item("file", "SKILL.md", {"text": text})]).findings
    return [(finding.rule, finding.start, finding.end) for finding in findings.kept]


@settings(max_examples=500)
@given(texts | markup, st.sampled_from(["", "\n\n`<b>`", "\n\n\u26a0\ufe0f\r\n", "\n\n<!-- one two -->"]))
def test_nor_in_a_file_that_it_stops_for_another_reason(text, other):
    assert inspect_file(text + other) == without_the_gate(inspect_file, text + other)


def test_the_gate_sees_every_unusual_character_among_others():
    unusual = re.findall(
        f"[{UNDRAWN}{CONTROLS}{ODD_BLANKS}{PRIVATE}]",
        "".join(map(chr, [*range(0x20000), *range(0x20000, 0x110000, 97)])),
    )
    for cover in ("a" * 200, "ک" * 200):
        assert [character for character in unusual if is_plain(f"{cover} {character} ")] == []


def test_the_gates_short_cuts_agree_with_the_rules():
    everything = "".join(map(chr, range(0x20000)))
    texts = [f"{emoji}\ufe0f" for emoji in re.findall(EMOJI, everything)]
    texts += [
        text for letter in re.findall(PERSIAN, everything) for text in (f"{letter}\u200c", f"\u200c{letter}")
    ]
    assert len(texts) > 500 and all(map(is_plain, texts))
    assert [text for text in texts if list(unexplained(text))] == []


@given(
    st.lists(st.sampled_from([" ", "  ", "\t", "\n", "\r", "a", "\x0c", "&#xE0068;", "\\"]), max_size=60).map(
        "".join
    )
)
def test_a_line_that_skips_the_rules_on_content_has_nothing_for_them(text):
    assert not (is_plain_content(json.dumps(text).encode()) and judge_content(text).findings.total)
