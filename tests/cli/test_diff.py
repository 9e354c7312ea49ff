"""`facevalue diff`."""

import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support import HI, has_nothing_undrawn, invoke, shared, tool, write_json

MARKUP = "[a](https://a.test) ![b](https://a.test/b.png) <img src=x> @octocat #1\n```\n# H\n~~~\n````"


def lock(path, *flags, **servers):
    """Approve each server's listing, or its tools, in the lock at `path`."""
    for name, listed in servers.items():
        listing = write_json(Path("listing.json"), listed if isinstance(listed, dict) else {"tools": listed})
        done = invoke(
            "approve", listing, "--name", name, "--lock", path, "--yes", "--accept-findings", *flags
        )
        assert done.exit_code == 0, done.output
    return path


def servers_in(old, new):
    done = invoke("diff", old, new, "--format", "json")
    return {server["name"]: server for server in json.loads(done.stdout)["servers"]}


def test_it_gives_what_was_added_changed_and_removed_and_nothing_else():
    listed = {"instructions": "Be kind.", "tools": [tool("a", "Old words."), tool("same")]}
    lock("old", s=listed, gone=[tool()], kept=[tool()])
    lock("new/", s=[tool("a", "New words."), tool("same"), tool("b")], fresh=[], kept=[tool()])

    servers = servers_in("old", "new")

    assert {name: server["state"] for name, server in servers.items()} == {
        "fresh": "added",
        "gone": "removed",
        "s": "changed",
    }
    items = {item["name"]: item for item in servers["s"]["items"]}
    assert {name: item["state"] for name, item in items.items()} == {
        "a": "changed",
        "b": "added",
        "instructions": "removed",
    }
    assert items["a"]["changes"] == [
        {"pointer": "/description", "action": "changed", "old": "Old words.", "new": "New words."}
    ]
    for format_ in ("text", "markdown"):
        done = invoke("diff", "old", "new", "--format", format_)
        assert done.exit_code == 0 and "1 added, 1 changed, 1 removed" in done.stdout
        assert "New" in done.stdout and "kept" not in done.stdout


def test_a_file_and_a_folder_that_approve_the_same_do_not_differ():
    done = invoke("diff", lock("old", a=[tool()], b=[]), lock("new/", a=[tool()], b=[]))
    assert (done.exit_code, done.stdout) == (0, "The two locks approve the same.\n")


@pytest.mark.parametrize("format_", ["text", "markdown", "json"])
@pytest.mark.parametrize("listed", [[tool("a", HI)], {"resources": [{"uri": "a://b", "name": HI}]}])
def test_only_an_error_that_the_new_lock_adds_fails(format_, listed):
    bad = lock("bad", s=listed)
    done = invoke("diff", "/dev/null", bad, "--format", format_)
    assert done.exit_code == 1 and "tag-characters" in done.stdout and has_nothing_undrawn(done.stdout)
    assert invoke("diff", bad, bad, "--format", format_).exit_code == 0
    assert invoke("diff", bad, "/dev/null", "--format", format_).exit_code == 0


def test_a_second_form_is_shown_as_a_change_and_dropping_one_is_said():
    lock("one", s=[tool("a", "In Paris.")])
    lock(lock("two", s=[tool("a", "In Paris.")]), "--keep", s=[tool("a", "In Tokyo.")])

    [item] = servers_in("one", "two")["s"]["items"]

    assert (item["state"], item["changes"][0]["new"], item["findings"]) == ("changed", "In Tokyo.", [])
    assert "also keeps 1 older form" in invoke("diff", "one", "two").stdout
    assert "drops 1 form" in invoke("diff", "two", "one").stdout


def test_unpinning_resources_is_said():
    done = invoke("diff", lock("old", s=[tool()]), lock("new", "--no-pin-resources", s=[tool()]))
    assert "need no approval" in done.stdout


def test_a_missing_lock_is_not_an_empty_one():
    assert invoke("diff", "absent", lock("new", s=[tool()])).exit_code == 2


def assert_only_code_holds_outside_text(markdown):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert not [token for token in (*tokens, *inline) if token.type.startswith(("html", "link", "image"))]
    prose = "".join(token.content for token in inline if token.type == "text")
    assert not set("@#<[`") & set(prose)
    return [token.content for token in tokens if token.type == "fence"]


def test_in_markdown_a_servers_text_stays_text():
    hostile = {"instructions": MARKUP, "tools": [tool(MARKUP, MARKUP, **{MARKUP: 1})]}
    new = lock("new", **{"` @octocat <b>``\n# [a](b)": hostile, "`": [tool()]})
    fences = assert_only_code_holds_outside_text(
        invoke("diff", "/dev/null", new, "--format", "markdown").stdout
    )
    assert len(fences) == 2 and "@octocat" in fences[0] + fences[1]


def test_markdown_fits_a_comment_and_a_long_review_crowds_out_no_other():
    long = [tool(f"t{number}", f"{number} \u8aad\u3080" * 50) for number in range(300)]
    new = lock("new", a=long, b=[tool("b", "The short one.")], c=long)
    text = invoke("diff", "/dev/null", new, "--format", "markdown").stdout
    assert 50_000 < len(text.encode()) < 65_536 and text.count("**Cut:**") == 2
    assert "The short one." in assert_only_code_holds_outside_text(text)[1]


def test_among_many_servers_the_one_with_an_error_is_not_cut():
    servers = {f"{number:03}" + HI * 50: {} for number in range(200)}
    servers["z"] = {"tools": {"a": [tool("a", HI)]}}
    new = write_json(Path("new"), {"version": 1, "servers": servers})
    done = invoke("diff", "/dev/null", new, "--format", "markdown")
    assert done.exit_code == 1 and len(done.stdout.encode()) < 65_536
    assert "tag-characters" in done.stdout and "**Cut:** 171 more" in done.stdout


def test_real_upgrades_fit_a_comment():
    for age in ("old", "new"):
        for name in ("notion", "playwright"):
            listing = shared(f"corpus/upgrades/{name}-{age}.json")
            assert invoke("approve", listing, "--name", name, "--lock", age, "--yes").exit_code == 0
    done = invoke("diff", "old", "new", "--format", "markdown")
    assert done.exit_code == 0 and len(done.stdout.encode()) < 65_536
    assert len(assert_only_code_holds_outside_text(done.stdout)) == 2


def test_it_says_that_a_skills_text_is_not_in_the_lock():
    skill = {"uri": "skill://k", "resources": [{"uri": "skill://k", "digest": "sha256:0"}]}
    new = write_json(Path("new"), {"version": 1, "servers": {"s": {"skills": {"skill://k": [skill]}}}})
    done = invoke("diff", "/dev/null", new)
    assert done.exit_code == 0 and "only the digests" in done.stdout and "FAILED" not in done.stdout
