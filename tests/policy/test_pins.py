"""What counts as a change."""

import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facevalue._policy.approval import Approval
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import items_of
from facevalue._rules.public import as_findings
from facevalue._store.lock_format import dump, load

from support import HI, invoke, shared, tool, write_json
from support.servers import Scripted
from support.strategies import at, json_values, paths_in, plain_texts, pointer_to, replaced, tools


def drift(before, after, *options):
    """Approve one listing, and scan another against the lock."""
    path = Path("s.json")
    assert invoke("approve", write_json(path, before), "--yes", "--accept-findings", *options).exit_code == 0
    done = invoke("scan", write_json(path, after), "--lock", "facevalue.lock", "--format", "json")
    findings = json.loads(done.stdout)["servers"][0]["findings"]
    assert done.exit_code == any(finding["severity"] == "error" for finding in findings)
    return [(finding["rule"], finding["item"], finding["pointer"]) for finding in findings]


@pytest.mark.parametrize(
    ("before", "after", "pointer"),
    [
        ({"x": {"a": 1, "b": 2}}, {"x": {"b": 2, "a": 1}}, None),
        ({"x": 1}, {"x": 1.0}, None),
        ({"x": 2**63 - 1}, {"x": 2**63 - 1}, None),
        ({"x": 2**63 - 1}, {"x": 2**63 - 2}, "/x"),
        ({"x": True}, {"x": 1}, "/x"),
        ({"x": [0]}, {"x": [False]}, "/x/0"),
        ({"x": None}, {}, "/x"),
        ({"description": "caf\xe9"}, {"description": "cafe\u0301"}, "/description"),
        ({}, {"_meta": {}}, "/_meta"),
        (
            {"annotations": {"destructiveHint": True}},
            {"annotations": {"destructiveHint": False}},
            "/annotations/destructiveHint",
        ),
        ({"title": "A"}, {"title": "B"}, "/title"),
    ],
)
def test_a_tool(before, after, pointer):
    found = drift({"tools": [tool() | before]}, {"tools": [tool() | after]})
    assert found == ([("changed", "add", pointer)] if pointer else [])


def test_prompts_templates_skills_and_the_server_itself():
    def server(word):
        return {
            "instructions": word,
            "serverInfo": {"name": "s", "title": word, "version": word},
            "prompts": [{"name": "p", "description": word}],
            "resourceTemplates": [{"uriTemplate": "t", "name": word}],
            "skills": [{"uri": "k", "digest": word}],
        }

    assert drift(server("one"), server("two")) == [
        ("changed", "instructions", "/instructions"),
        ("changed", "serverInfo", "/serverInfo/title"),
        ("changed", "p", "/description"),
        ("changed", "t", "/name"),
        ("changed", "k", "/digest"),
    ]


def test_server_info_is_pinned_in_any_case():
    found = drift({"serverInfo": {"name": "s"}}, {"serverInfo": {"name": "s", "TITLE": "New"}})
    assert found == [("changed", "serverInfo", "/serverInfo/TITLE")]


def test_a_renamed_tool_is_shown_beside_the_removed_one():
    found = drift({"tools": [tool("add", "Adds numbers.")]}, {"tools": [tool("sum", "Adds numbers.")]})
    assert found == [("unapproved", "sum", ""), ("removed", "add", "")]
    shown = invoke("review", "s.json", "--lock", "facevalue.lock").stdout
    assert re.search(r"\(renamed from\) +\u2502 add\n", shown)
    assert "\u27e6-add\u27e7\u27e6+sum\u27e7" in shown


@pytest.mark.parametrize("order", [1, -1])
def test_a_twin_of_an_approved_tool_is_unapproved(order):
    twins = [tool(), tool(description="Other.")][::order]
    assert drift({"tools": [tool()]}, {"tools": twins}) == [
        ("unapproved", "add", ""),
        ("look-alike-name", "add", "/name"),
    ]


def test_findings_are_accepted_for_that_exact_content_only():
    dirty = tool("a", HI)
    assert drift({"tools": [dirty]}, {"tools": [dirty]}) == []
    found = drift({"tools": [dirty]}, {"tools": [dirty | {"title": "A"}]})
    assert [rule for rule, _, _ in found] == ["tag-characters", "changed"]


def test_resources_are_inspected_always_and_pinned_unless_they_are_data():
    def listing(uri, size=1, modified="2026-01-01T00:00:00Z"):
        return {"resources": [{"uri": uri, "size": size, "annotations": {"lastModified": modified}}]}

    assert drift(listing("a"), listing("b"), "--no-pin-resources") == []
    assert [rule for rule, _, _ in drift(listing("a"), listing(HI))] == ["tag-characters"]
    assert drift(listing("a"), listing("a", 2, "2026-02-02T00:00:00Z"), "--pin-resources") == []
    assert drift(listing("a"), listing("b"))[0] == ("unapproved", "b", "")
    assert [pointer for _, _, pointer in drift(listing("a"), listing("a", "words", "more words"))] == [
        "/size",
        "/annotations/lastModified",
    ]


def test_era_paging_and_order_do_not_count():
    from support import run

    server = Scripted(tools=[tool("a"), tool("b")], instructions="Hello.")
    assert run("approve", "--yes", "--", *server.argv).returncode == 0
    server.change(
        tools=[tool("b"), tool("a")],
        modern=True,
        page_size=1,
        serverInfo={"name": "scripted", "version": "2"},
    )
    assert run("scan", "--lock", "facevalue.lock", "--", *server.argv).returncode == 0
    assert json.loads(Path("facevalue.lock").read_text())["servers"]["scripted"]["server"] == {
        "instructions": [{"instructions": "Hello."}],
        "serverInfo": [{"serverInfo": {"name": "scripted"}}],
    }


@pytest.mark.slow
def test_every_real_listing_can_be_approved_and_then_scans_clean():
    folders = shared("corpus/listings"), shared("corpus/live")
    assert invoke("approve", *folders, "--yes").exit_code == 0
    done = invoke("scan", *folders, "--lock", "facevalue.lock", "--format", "json")
    servers = json.loads(done.stdout)["servers"]
    assert (done.exit_code, len(servers)) == (0, 1214)
    assert {finding["severity"] for server in servers for finding in server["findings"]} <= {"note"}


def stored(listed):
    """An approval that has been through the lock's text."""
    approval = Approval()
    approval.add(items_of({"tools": listed}), [], keep=False)
    return load(dump({"s": approval}))["s"]


@given(tools(plain_texts), st.data())
def test_any_single_change_is_reported_at_its_pointer(item, data):
    path = data.draw(
        st.sampled_from([path for path in paths_in(item) if path not in ((), ("name",))] or [None])
    )
    changed = replaced(item, path, "NEW") if path else item | {"x": 1}
    findings = as_findings(judge(items_of({"tools": [changed]}), stored([item])).findings)
    assert [(f.rule, f.pointer) for f in findings] == [
        ("changed", pointer_to(("tools", 0, *(path or ("x",)))))
    ]
    assert path is None or at(item, path) != "NEW"


def shuffled(value, chance):
    if isinstance(value, dict):
        return {key: shuffled(value[key], chance) for key in chance.sample(list(value), len(value))}
    return [shuffled(part, chance) for part in value] if isinstance(value, list) else value


@given(st.lists(tools(), max_size=3), json_values(), st.integers())
def test_no_reordering_is_a_change_and_the_lock_loses_nothing(listed, value, seed):
    listed = json.loads(json.dumps([item | {"x": value, "long": f"{value}. " * 30} for item in listed]))
    chance = random.Random(seed)
    again = shuffled(chance.sample(listed, len(listed)), chance)
    assert judge(items_of({"tools": again}), stored(listed)).findings.total == 0
    assert dump({"s": stored(again)}) == dump({"s": stored(listed)})
