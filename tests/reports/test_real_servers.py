"""Reviews of real servers are short, and drop nothing."""

import html
import json
import re

import click
import pytest

from facevalue._policy.approval import Approval
from facevalue._policy.choice import Choice, apply
from facevalue._policy.review import Review
from facevalue._policy.snapshot import Snapshot
from facevalue._reports.page import page
from facevalue._reports.review_text import review_lines

from support import invoke, json_lines, shared

# A signature or a heading says these by its shape, as docs/reviewing.md explains.
SAID_BY_SHAPE = {"name", "uri", "uriTemplate", "description", "instructions", "serverInfo", "arguments"}
SAID_BY_SHAPE |= {"inputSchema", "type", "properties", "required", "items"}


def strings_in(value, names=False):
    """Every key and string. A parameter's name counts even if it is also a keyword."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for member in value:
            yield from strings_in(member)
    elif isinstance(value, dict):
        for key, member in value.items():
            if names or key not in SAID_BY_SHAPE:
                yield key
            if key == "inputSchema" and isinstance(member, dict) and member.get("type") == "object":
                member = member | {"type": None}  # A list of parameters is an object.
            yield from strings_in(member, key == "properties" and not names)


def ink(text):
    return re.sub(r"[\s│┆⇥]", "", text)


def read_back(shown):
    """What a review says, with its marks turned back into characters."""
    shown = re.sub(r"\n +┆", "", shown)
    shown = re.sub(r"⟦U\+(\w+) ([\d,]+) times⟧", lambda m: f"<U+{m[1]}>" * int(m[2].replace(",", "")), shown)
    shown = re.sub(r"⟦-.*?⟧|⟦[\d,]+ line breaks⟧", "", shown, flags=re.S)
    shown = re.sub(r"⟦\+(.*?)⟧", r"\1", shown, flags=re.S)
    return ink(re.sub(r"<U\+(\w+)>", lambda match: chr(int(match[1], 16)), shown))


def in_the_terminal(review):
    return read_back(click.unstyle("\n".join(review_lines([review], 100))))


def on_the_page(review):
    """What can be read without opening a fold."""
    main = re.search(r"<main>.*</main>", page([review]), re.S)[0]
    return read_back(html.unescape(re.sub(r"<details.*?</details>|<[^>]*>", "", main, flags=re.S)))


def missing(review, shown, known=()):
    assert review.pending or not review.counts.get("tool")
    pinned = {text for item in review.pending if item.state != "removed" for text in strings_in(item.value)}
    return [text for text in pinned.difference(known) if ink(text) not in shown]


def saved(name):
    return json.loads(shared(f"corpus/upgrades/{name}.json").read_bytes())["servers"][0]["results"]


@pytest.mark.parametrize(("server", "first", "upgrade"), [("notion", 500, 484), ("playwright", 360, 292)])
def test_a_large_server_and_its_upgrade_are_short_enough_to_read(server, first, upgrade):
    old, new = (shared(f"corpus/upgrades/{server}-{age}.json") for age in ("old", "new"))
    assert invoke("approve", old, "--yes").exit_code == 0
    for options, most in (([], first), (["--lock", "facevalue.lock"], upgrade)):
        lines = invoke("review", new, *options, env={"COLUMNS": "100"}).stdout.splitlines()
        assert 100 < len(lines) <= most and max(map(len, lines)) <= 100


@pytest.mark.parametrize("server", ["notion", "playwright"])
@pytest.mark.parametrize("ages", [("old", "new"), ("new", "old")])
def test_an_upgrade_shows_every_string_that_was_not_approved(server, ages):
    old, new = (saved(f"{server}-{age}") for age in ages)
    first, servers = Review(Snapshot("s", old), Approval()), {}
    apply([Choice(first, first.pending)], servers)
    review = Review(Snapshot("s", new), servers["s"])
    for shown in (in_the_terminal(review), on_the_page(review)):
        assert missing(review, shown, known=strings_in(old)) == []


@pytest.mark.slow
def test_every_key_and_string_of_every_listing_is_shown():
    listings = [[result] for path in shared("corpus/listings").iterdir() for result in json_lines(path)]
    for path in shared("corpus/live").iterdir():
        listings.append([message["result"] for message in json_lines(path) if "result" in message])
    assert len(listings) > 1200
    for number, results in enumerate(listings):
        review = Review(Snapshot("s", results), Approval(pin_resources=True))
        assert missing(review, in_the_terminal(review)) == []
        # The page is drawn from the same lines, so a sample shows that it draws them all.
        if number % 10 == 0:
            assert missing(review, on_the_page(review)) == []


@pytest.mark.parametrize(
    ("server", "name"), [("notion", "API-update-page-markdown"), ("playwright", "browser_run_code_unsafe")]
)
def test_an_upgrade_leads_with_new_destructive_tools_and_ends_with_shared_schemas(server, name):
    invoke("approve", shared(f"corpus/upgrades/{server}-old.json"), "--yes")
    done = invoke("review", shared(f"corpus/upgrades/{server}-new.json"), "--lock", "facevalue.lock")
    summary, cards = done.stdout.split("\n\n", 1)
    assert name in re.search(r"^  Destructive .*(\n {17}.*)*", summary, re.M)[0]
    before = cards[: cards.index(f"\ntool {name} ")].split("\ntool ")[1:]
    assert all(
        "[withheld]" in card or re.match(r"\S+  \[new\].*destructiveHint=true", card, re.S) for card in before
    )
    if server == "playwright":
        assert re.findall(r"has lost, each because it has a (\w+)", summary) == ["riskier", "new"]
        assert "\ntool browser_click  [withheld] it has a new required parameter, target\n" in cards
    assert "paragraphBlockRequest  " not in cards[: cards.rindex("\ntool ")]
    assert done.exit_code == 1 and not re.search(r"FAILED|\d errors", done.stdout)
    assert re.search(r"^ +differs \w+ .*\d+ items\s+new\s+or\s+changed", done.stdout, re.M | re.S)


def test_an_upgrade_counts_each_tool_once_and_names_those_that_became_destructive():
    old, new = (
        {tool["name"]: tool for result in saved(f"notion-{age}") for tool in result.get("tools", ())}
        for age in ("old", "new")
    )
    invoke("approve", shared("corpus/upgrades/notion-old.json"), "--yes")
    done = invoke("review", shared("corpus/upgrades/notion-new.json"), "--lock", "facevalue.lock")
    summary = re.sub(r"\n {17}", " ", done.stdout.split("\n\n")[0])

    counts = dict(re.findall(r"^  (New|Reworded|Changed|Removed) +(\d+) tools?", summary, re.M))
    assert int(counts["New"]) == len(new.keys() - old.keys())
    changed = [name for name in new.keys() & old.keys() if new[name] != old[name]]
    assert int(counts.get("Reworded", 0)) + int(counts.get("Changed", 0)) == len(changed)
    turned = {name for name in changed if new[name]["annotations"].get("destructiveHint")}
    named = re.search(r"did not say so when you approved: (.*)", summary)[1]
    assert turned and set(named.split(", ")) == turned
