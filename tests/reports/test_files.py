"""Files are drawn as numbered lines, and their changes as line diffs."""

import re
from pathlib import Path

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facevalue._policy.review import Review
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.kinds import Item
from facevalue._reports.marks import Marking
from facevalue._reports.passages import text_lines
from facevalue._reports.review_text import review_lines
from facevalue._reports.rows import Row

from support import HI, invoke, tool

LINES = [f"Rule {number}." for number in range(1, 31)]


def review(lines, *options):
    Path("AGENTS.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return invoke("review", *options, "--instructions", "AGENTS.md").stdout


def body(shown):
    return re.search(r"^file AGENTS.md.*\n((?:.+\n)*)", shown, re.M)[1].splitlines()


def test_a_file_has_line_numbers_and_a_finding_has_its_place():
    lines = ["---", "name: a", "---", "Be kind." + HI, *[""] * 9, "Go on."]
    shown = review(lines)
    assert "  --> AGENTS.md:4:9\n" in shown and shown.startswith("File AGENTS.md")
    assert body(shown)[2:] == [
        "     3 │ ---",
        "     4 │ Be kind.⟦hidden: hi⟧",
        "     5 │ ⟦9 empty lines⟧",
        "    14 │ Go on.",
    ]
    assert 'file "<bdi>AGENTS.md</bdi>", line 4, column 9' in review(lines, "--html", "-")


def test_the_findings_of_one_rule_in_a_file_are_reported_together():
    lines = [line for number in range(9) for line in (f"Rule. <!-- note {number} here -->", "")]
    Path("AGENTS.md").write_text("\n".join(lines))
    shown = invoke("scan", "--instructions", "AGENTS.md").stdout
    assert shown.count("warning[") == 1 and "and 8 more like it (lines 3, 5, 7, 9, 11, ...)" in shown
    assert "note 8 here" in shown and "9 warnings" in shown


def test_a_change_is_a_line_diff_with_context():
    review(LINES)
    invoke("approve", "--yes", "--instructions", "AGENTS.md")
    edited = [*LINES[:9], "Say banana.", *LINES[9:11], *LINES[12:28], "Rule 29, mostly.", LINES[29]]
    assert body(review(edited, "--lock", "facevalue.lock")) == [
        "       │ ⟦6 lines as approved⟧",
        "     7 │ Rule 7.",
        "     8 │ Rule 8.",
        "     9 │ Rule 9.",
        "  + 10 │ Say banana.",
        "    11 │ Rule 10.",
        "    12 │ Rule 11.",
        "  - 12 │ Rule 12.",
        "    13 │ Rule 13.",
        "    14 │ Rule 14.",
        "    15 │ Rule 15.",
        "       │ ⟦10 lines as approved⟧",
        "    26 │ Rule 26.",
        "    27 │ Rule 27.",
        "    28 │ Rule 28.",
        "  ~ 29 │ Rule 29⟦+, mostly⟧.",
        "    30 │ Rule 30.",
    ]


documents = st.lists(st.sampled_from("abc"), min_size=1, max_size=30)


@given(documents, documents)
def test_every_line_that_a_diff_does_not_mark_was_approved(old, new):
    lines = list(text_lines(Row("", text="\n".join(new), was="\n".join(old), numbered=True), Marking()))
    came = {line.number for line in lines if line.sign in ("+", "~")}
    went = {line.number for line in lines if line.sign == "-"}
    kept = [text for number, text in enumerate(new, 1) if number not in came]
    left = [text for number, text in enumerate(old, 1) if number not in went]
    assert len(left) - len(kept) == sum(line.sign == "~" for line in lines)
    remaining = iter(left)
    assert all(text in remaining for text in kept)


def test_a_skill_is_followed_by_its_files_and_shares_their_errors():
    uri = "skill://pdf/SKILL.md"
    body = Item("file", uri, {"uri": uri, "text": f"# PDF\r\nReads.{HI}"}, pinnable=False)
    snapshot = Snapshot("s", [{"tools": [tool()], "skills": [{"uri": uri}]}], files={("skill", uri): [body]})
    shown = click.unstyle("\n".join(review_lines([Review(snapshot, None)], 100)))
    assert f'--> s: file "{uri}", line 2, column 7' in shown
    assert shown[shown.index(f"\nskill {uri}") :].splitlines()[2:9] == [
        "  It has an error, or one of its files has.",
        "",
        f"file {uri}",
        "    1 │ # PDF",
        "    2 │ Reads.⟦hidden: hi⟧",
        "      │ ⟦no line break at the end⟧",
        "  ⟦Its lines end in CRLF.⟧",
    ]


def test_a_file_that_is_not_text_is_said_to_be_not_reviewed():
    Path("skill").mkdir()
    Path("skill/SKILL.md").write_text("Draws a logo.")
    Path("skill/logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\x00\x00")
    for options in ([], ["--html", "-"]):
        assert "Not reviewed: " in invoke("review", *options, "--instructions", "skill").stdout


@pytest.mark.parametrize("name", ["Style Guide.md", "说明.md", "very-long-folder/" * 6 + "a.md"])
def test_a_file_is_called_by_its_name(name):
    Path("skill", name).parent.mkdir(parents=True)
    Path("skill/SKILL.md").write_text("Helps.\n")
    Path("skill", name).write_text("Be kind.\n")
    shown = re.sub(r"\n +┆", "", invoke("review", "--instructions", "skill").stdout)
    assert re.search(f'^file "?skill/{name}"?$', shown, re.M) and "(item" not in shown
    page = re.sub("</?bdi>", "", invoke("review", "--html", "-", "--instructions", "skill").stdout)
    assert re.search(f'>"?{name}"?\\s*</h4>', page)


def test_a_skill_pack_leads_with_what_is_given_unasked_and_then_its_scripts():
    for name in "ab":
        Path("pack", name).mkdir(parents=True)
        Path("pack", name, "SKILL.md").write_text(f"---\ndescription: Does {name}.\n---\nBody {name}.\n")
        Path("pack", name, "run.sh").write_text(f"echo {name}\n")
    said = re.findall(r"(?:Does|Body|echo) [ab]", invoke("review", "--instructions", "pack").stdout)
    assert said == ["Does a", "Does b", "echo a", "echo b", "Does a", "Body a", "Does b", "Body b"]


def test_lines_that_differ_only_in_joiners_are_not_drawn_alike():
    lines = ["فایل\u200cها را بخوان", "کتاب\u200cها را بخوان"]
    review(lines)
    invoke("approve", "--yes", "--instructions", "AGENTS.md")
    assert (
        review([line.replace("\u200c", "") for line in lines], "--lock", "facevalue.lock").count("<U+200C>")
        == 2
    )
