"""The text report of `scan`: where, what a person sees, what the model gets, and what to do."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

from facevalue._base.reveal import BLANK, Escaped, brief, counted, reveal
from facevalue._policy.review import Review
from facevalue._protocol.kinds import Item
from facevalue._reports.terminal import COLOUR_OF, Span, painted, paragraph, styled, wrapped
from facevalue._rules.findings import ItemFinding, short_pointer
from facevalue._rules.rules import DRIFT, RULES, SEVERITIES

# The rules whose findings a review draws as changes to an item, and so does not list.
_SHOWN_AS_CHANGES = (*DRIFT, "removed")
# The rules for text that markup hides, and those for characters that draw nothing.
_MARKUP = ("hidden-markup", "hidden-text")
_UNDRAWN = ("tag-characters", "invisible-payload", "stray-invisible")

_MOST_GROUPS = 40  # Groups of findings that are printed for one review.
_MOST_IN_AN_EXCERPT = 40  # Findings that one excerpt shows.
_FEW_LINES = 5  # Line numbers that a group's heading lists.

# These count characters.
_CONTEXT = 60  # Shown on each side of the findings.
_EXCERPT = 400  # Shown of any one piece of text.
_MOST_DRAWN = 20 * _EXCERPT  # Given to the Markdown parser, to learn what a person sees.
_MOST_MARKERS = 24  # Shown of a piece in which each character may become a marker.
_FEW_BLANKS = 8  # A longer run of blanks is counted, and not shown.
_NARROW = 60  # In a narrower terminal, an excerpt goes below its label.

_GUTTER = Escaped("   | ")
_GAP = Span("ours", "[...]")


def report(reviews: Sequence[Review], width: int | None, *, quiet: bool = False) -> Iterator[Escaped]:
    """Every finding, then a line for each review. With `quiet`, nothing is said of those that are clean."""
    for review in reviews:
        yield from diagnostics(review, width)
    for review in reviews:
        if not quiet or review.findings.total or review.status == "not-checked":
            yield from status_lines(review, width)
    if len(reviews) != 1 and not quiet:
        yield BLANK
        yield from paragraph(_totals(reviews), width)


def diagnostics(review: Review, width: int | None, *, in_review: bool = False) -> Iterator[Escaped]:
    """The findings of one server, skill or file.

    `in_review` is for `review` and `approve`. They go on to show the whole text and its changes, so
    excerpts and differences from the lock are left out here.
    """
    groups = groups_of(review.findings.worst_first(), in_review)[:_MOST_GROUPS]
    for index, group in enumerate(groups):
        first = group[0]
        yield from finding_lines(review, group, width, in_review=in_review)
        # One remedy serves a run of findings under the same rule.
        is_last_of_its_rule = index + 1 == len(groups) or groups[index + 1][0].rule != first.rule
        if is_last_of_its_rule and not in_review:
            rule = RULES[first.rule]
            remedy = rule.remedy.replace("server", noun_of(review))
            yield from paragraph(reveal(f"{rule.summary} {remedy}"), width, _blue("   = "), " " * 5)
        yield BLANK
    counts = review.findings.by_rule
    total = sum(counts[rule] for rule in counts if not in_review or rule not in _SHOWN_AS_CHANGES)
    rest = total - sum(map(len, groups))
    if rest:
        more = counted(rest, "more finding")
        if review.findings.is_undercount:
            more = f"at least {more}"
        name = brief(review.name, 80)
        yield from paragraph(f"... and {more} in {name}.", width)
        yield BLANK


def finding_lines(
    review: Review, group: list[ItemFinding], width: int | None, *, in_review: bool, most: int = _EXCERPT
) -> Iterator[Escaped]:
    """One group of findings: what it is, where it is, and what it hides, cut to `most` characters."""
    first = group[0]
    heading = reveal(f"{first.severity}[{first.rule}]")
    top, *more = paragraph(f"{heading}: {summary_of(group, in_review=in_review)}", width, "", "  ")
    yield top.replace(heading, styled(heading, COLOUR_OF[first.severity], bold=True), 1)
    yield from more
    lead = _blue("  --> ")
    for place in _places(review, first):
        yield from paragraph(place, width, lead, " " * 6)
        lead = " " * 6
    if first.text and not in_review:
        yield from _excerpts(group, width)
    elif first.decoded:
        label = Escaped("it says" if first.rule in _MARKUP else "decoded")
        yield from paragraph(f'{label}: "{decoded_of(group, most)}"', width, _blue(_GUTTER), _GUTTER)
    if in_review and first.severity == "error":
        yield from paragraph(reveal(RULES[first.rule].summary), width, _blue("   = "), " " * 5)


def is_comment(finding: ItemFinding) -> bool:
    """Whether it is an ordinary HTML comment in a file. Authors write those in good faith."""
    is_in_a_file = finding.item.kind == "file" and finding.rule == "hidden-markup"
    return is_in_a_file and finding.text.startswith("<!--", finding.start)


def groups_of(findings: Iterable[ItemFinding], in_review: bool = True) -> list[list[ItemFinding]]:
    """Findings of one rule in one string or file, together."""
    groups: dict[object, list[ItemFinding]] = defaultdict(list)
    for finding in findings:
        if not in_review or finding.rule not in _SHOWN_AS_CHANGES:
            groups[finding.item, finding.path, finding.in_key, finding.rule].append(finding)
    return [sorted(group, key=lambda finding: finding.start) for group in groups.values()]


def summary_of(group: list[ItemFinding], *, in_review: bool = True) -> Escaped:
    """What a group of findings is, and in a file, where the others are."""
    first, *others = group
    what = first.what
    if in_review and all(is_comment(finding) for finding in group):
        what = Escaped("a comment")
    if not others:
        return what
    if first.item.kind != "file":
        return f"{what}, and {len(others):,} more in the same text"
    lines = [Escaped(f"{line}") for line in dict.fromkeys(map(_line_of, others[:_FEW_LINES]))]
    noun = Escaped("line" if len(lines) == 1 else "lines")
    if len(others) > _FEW_LINES:
        lines.append("...")
    return f"{what}, and {len(others):,} more like it ({noun} {', '.join(lines)})"


def _line_of(finding: ItemFinding) -> int:
    return finding.text.count("\n", 0, finding.start) + 1


def decoded_of(group: list[ItemFinding], most: int = _EXCERPT) -> Escaped:
    """What a group of findings hides."""
    parts = [finding.decoded or "" for finding in group]
    if group[0].rule in _MARKUP:
        # A template repeats its comments many times.
        return brief(" / ".join(dict.fromkeys(map(on_one_line, filter(None, parts)))), most)
    return brief("".join(parts), most)


def on_one_line(text: str) -> str:
    """For a short quotation, in which a mark for each line break would look like hidden text."""
    return re.sub(r"[ \t\r\n]+", " ", text).strip(" ")


def place_of(finding: ItemFinding) -> Escaped:
    """The item, and the field or the line within it."""
    if finding.item.kind == "file" and finding.path == ("text",) and finding.text:
        column = finding.start - finding.text.rfind("\n", 0, finding.start)
        return f"{finding.item.label}, line {_line_of(finding)}, column {column}"
    where, cut = short_pointer(finding.path, 200)
    if not where:
        return finding.item.label
    field = reveal(where)
    if cut:
        field += "... (cut)"
    if finding.in_key:
        return f"{finding.item.label}, in the key {field}"
    return f"{finding.item.label} at {field}"


def _places(review: Review, finding: ItemFinding) -> Iterator[Escaped]:
    """The place that an editor can open, if there is one, and then the place in the server's listing."""
    place = place_in_file(review, finding)
    if place:
        file = place.file.removeprefix(os.getcwd() + os.sep)
        numbers = [number for number in (place.line, place.column) if number]
        yield ":".join([reveal(file), *(str(number) for number in numbers)])
    if not place or not _is_on_disk(finding.item):
        yield f"{brief(review.name, 80)}: {place_of(finding)}"


def _is_on_disk(item: Item) -> bool:
    """Whether it is a file that an editor can open. The files of a skill that a server lists are not."""
    return item.kind == "file" and not item.is_skill_file


def _blue(text: Escaped) -> Escaped:
    return styled(text, "blue", bold=True)


class _Excerpt(NamedTuple):
    """The findings that are near enough to show together, and the stretch of their text around them."""

    findings: list[ItemFinding]
    start: int
    end: int
    is_cut_before: bool
    is_cut_after: bool


def _excerpt_around(group: list[ItemFinding]) -> _Excerpt:
    first = group[0]
    text = first.text
    near = [finding for finding in group if finding.start < first.start + _EXCERPT][:_MOST_IN_AN_EXCERPT]
    top = 0
    bottom = len(text)
    if first.item.kind == "file":
        # In a document, the line of the first finding is context enough.
        near = [finding for finding in near if "\n" not in text[first.start : finding.start]]
        top = text.rfind("\n", 0, first.start) + 1
        end_of_line = text.find("\n", near[-1].end)
        if end_of_line >= 0:
            bottom = end_of_line
    start = max(top, first.start - _CONTEXT)
    end = min(bottom, near[-1].end + _CONTEXT)
    return _Excerpt(near, start, end, is_cut_before=start > top, is_cut_after=end < bottom)


def _excerpts(group: list[ItemFinding], width: int | None) -> Iterator[Escaped]:
    """The text around a group of findings, as a person sees it and as the model gets it."""
    first = group[0]
    excerpt = _excerpt_around(group)
    rows = []
    if first.rule in (*_MARKUP, *_UNDRAWN):
        rows.append((Escaped("a person sees"), [Span("text", _as_seen(excerpt))]))
    rows.append((Escaped("the model gets"), _as_given(excerpt)))
    for label, spans in rows:
        if excerpt.is_cut_before:
            spans.insert(0, _GAP)
        if excerpt.is_cut_after:
            spans.append(_GAP)
        yield from _row(label, spans, width)
    if len(group) > 1 and first.decoded:
        yield from _row("all decoded", [Span("hidden", decoded_of(group))], width)


def _pieces(excerpt: _Excerpt) -> Iterator[tuple[str, ItemFinding | None]]:
    """The excerpt's text in order. A piece that a finding covers comes with that finding."""
    text = excerpt.findings[0].text
    done = excerpt.start
    for finding in excerpt.findings:
        yield text[done : finding.start], None
        yield text[max(finding.start, done) : finding.end], finding
        done = max(done, finding.end)
    yield text[done : excerpt.end], None


def _as_given(excerpt: _Excerpt) -> list[Span]:
    spans = []
    for piece, finding in _pieces(excerpt):
        if finding:
            spans += _hidden_part(piece, finding)
        else:
            spans.append(Span("text", reveal(piece)))
    return spans


def _as_seen(excerpt: _Excerpt) -> Escaped:
    from facevalue._rules.dialog import as_drawn  # It loads the Markdown parser, which a clean scan can skip.

    first = excerpt.findings[0]
    is_whole_text = excerpt.start == 0 and excerpt.end == len(first.text)
    if first.rule == "hidden-markup" and first.decoded is None:
        # The finding is padding, and what follows it is out of sight.
        source = first.text[excerpt.start : first.start]
    elif is_whole_text and len(first.text) <= _MOST_DRAWN:
        source = first.text
    elif first.rule in _MARKUP:
        # Markup that is cut short would be drawn wrongly, so the hidden parts are left out here.
        source = "".join(piece for piece, finding in _pieces(excerpt) if not finding)
    else:
        source = "".join(piece[:_MOST_DRAWN] for piece, _ in _pieces(excerpt))
    return brief(re.sub(r"\s+", " ", as_drawn(source)), _EXCERPT)


def _hidden_part(inside: str, finding: ItemFinding) -> list[Span]:
    """The text `inside` a finding, drawn so that a person can see it."""
    # These load the Markdown parser, which a clean scan can skip.
    from facevalue._reports.marks import inline, ours
    from facevalue._rules.dialog import as_drawn

    decoded = finding.decoded
    if decoded is None:
        # It spells no message, so show the characters themselves.
        if len(inside) > _FEW_BLANKS and inside.isspace():
            return [ours(counted(len(inside), "blank character"), "mark")]
        if inside.isprintable():
            return [Span("mark", brief(inside, _EXCERPT))]
        return [Span("mark", brief(inside, _MOST_MARKERS))]
    if finding.rule in _MARKUP:
        return [Span("hidden", brief(inside, _EXCERPT))]
    # The message is encoded. Show what is visible among its characters, and then what they say.
    hidden = inline(decoded[:_EXCERPT])
    if len(decoded) > _EXCERPT:
        hidden += f"... ({len(decoded) - _EXCERPT:,} more characters)"
    visible = brief(as_drawn(inside[:_MOST_DRAWN]), _EXCERPT)
    return [Span("text", visible), ours(f"hidden: {hidden}", "hidden")]


def _row(label: Escaped, spans: list[Span], width: int | None) -> Iterator[Escaped]:
    gutter = _blue(_GUTTER)
    indent = 16
    lead = styled(label.ljust(indent), dim=True)
    if width and width < _NARROW:
        # There is no room beside the label, so it gets a line of its own.
        yield gutter + styled(label, dim=True)
        indent = 2
        lead = " " * indent
    first, *more = wrapped(spans, width - len(_GUTTER) - indent) if width else [spans]
    yield gutter + lead + painted(first)
    for line in more:
        yield gutter + " " * indent + painted(line).removeprefix(" ")


def _tally(counts: dict[str, int]) -> Escaped:
    return ", ".join(counted(counts[severity], severity) for severity in SEVERITIES if counts[severity])


def noun_of(review: Review) -> Escaped:
    """What is reviewed: a "server", or on disk a "file" or the folder of a "skill"."""
    if set(review.counts) != {"file"}:
        return Escaped("server")
    if review.name.endswith("/"):
        return Escaped("skill")
    return Escaped("file")


def contents_of(review: Review) -> Escaped:
    """How many items of each kind were listed."""
    parts = [counted(number, kind) for kind, number in review.counts.items() if number or kind == "tool"]
    if any(item.key == ("server", "instructions") for item in review.snapshot.items):
        parts.append("instructions")
    contents = Escaped(", ".join(parts) or "no items")
    if review.snapshot.whole and not review.reason and review.unlisted:
        kinds = Escaped(" or ".join(f"{reveal(kind)}s" for kind in review.unlisted))
        return f"{contents} (no list of {kinds} to check)"
    return contents


class Standing(NamedTuple):
    """How a review stands, in a word or two, and how severe that is."""

    word: Escaped
    severity: str


def standing_of(review: Review) -> Standing:
    """How a review stands. Only hidden text is called "errors", and a difference from the lock is not."""
    findings = review.findings
    if findings.counts["error"] > _differences_in(review):
        return Standing("errors", "error")
    if review.status == "skipped":
        return Standing("skipped", "note")
    if review.status == "not-checked":
        return Standing("not checked", "warning")
    if findings.failed and review.approval and review.approval.forms:
        return Standing("differs", "warning")
    if findings.failed:
        return Standing("new", "warning")
    if findings.by_rule["removed"]:
        return Standing(f"{findings.by_rule['removed']:,} removed", "note")
    if review.approval:
        return Standing("as approved", "ok")
    return Standing("no errors", "ok")


def _differences_in(review: Review) -> int:
    return sum(review.findings.by_rule[rule] for rule in DRIFT)


def status_lines(review: Review, width: int | None, *, in_review: bool = False) -> Iterator[Escaped]:
    """The outcome for one server. Only a scan counts each difference from the lock as an error."""
    word, severity = standing_of(review)
    has_failed = severity == "error" or (review.findings.failed and not in_review)
    if has_failed:
        word, severity = Escaped("FAILED"), "error"
    elif review.status == "checked" and not review.findings.failed:
        word = Escaped("ok")

    parts = _facts_about(review, in_review)
    if review.reason and has_failed:
        parts.append(f"not fully checked: {review.reason}")
    elif review.reason:
        parts.append(review.reason)
    name = brief(review.name, 80)
    if review.snapshot.origin:
        name += f" ({review.snapshot.origin})"

    lead = styled(f"{word:>11} ", COLOUR_OF[severity], bold=True)
    yield from paragraph(f"{name}: {'; '.join(parts)}", width, lead, " " * 12)
    for line in review.snapshot.stderr:
        yield from paragraph(line, width, styled("     stderr | ", dim=True), "            | ")


def _facts_about(review: Review, in_review: bool) -> list[Escaped]:
    findings = review.findings
    removed = findings.by_rule["removed"]
    counts = dict(findings.counts)
    differing = 0
    if in_review:
        # A review counts these as items that are new, changed or removed, and not as findings too.
        counts["error"] -= _differences_in(review)
        counts["note"] -= removed
        differing = sum(each.tracked and each.state in DRIFT for each in review.items)

    facts: list[Escaped] = []
    if review.snapshot.items or not review.reason:
        facts.append(contents_of(review))
    if any(counts.values()):
        facts.append(_tally(counts))
    if differing:
        facts.append(f"{counted(differing, 'item')} new or changed")
    if removed:
        facts.append(f"{counted(removed, 'item')} removed")
    if review.verdict.accepted.total:
        facts.append(f"{counted(review.verdict.accepted.total, 'finding')} accepted in the lock")
    if review.approval and not (findings.failed or removed or review.reason):
        facts.append("as approved")
    if review.approval and not review.approval.forms and findings.by_rule["unapproved"]:
        facts.append("the lock has nothing under this name")
    return facts


def _totals(reviews: Sequence[Review]) -> Escaped:
    nouns = Counter(map(noun_of, reviews))
    what = Escaped(" and ".join(counted(number, noun) for noun, number in nouns.items()) or "0 servers")
    statuses = Counter(review.status for review in reviews)
    if statuses:
        states = (f"{number:,} {state.replace('-', ' ')}" for state, number in sorted(statuses.items()))
        what += f": {reveal(', '.join(states))}"
    counts = {level: sum(review.findings.counts[level] for review in reviews) for level in SEVERITIES}
    if any(counts.values()):
        return f"{what}. {_tally(counts)}."
    if statuses["checked"]:
        return f"{what}. No findings."
    return f"{what}. Nothing was checked."


class Place(NamedTuple):
    """Lines and columns count from 1, in code points."""

    file: str
    line: int
    column: int | None = None


def place_in_file(review: Review, finding: ItemFinding) -> Place | None:
    """The place in an instruction file, a saved listing or a config. A typed URL or command has none."""
    snapshot, item = review.snapshot, finding.item
    if not _is_on_disk(item):
        if not snapshot.file:
            return None
        return Place(snapshot.file, review.line_of(finding))
    file = snapshot.paths.get(item.name, item.name)
    if not isinstance(item.value, dict):
        return Place(file, 1)
    text = item.value.get("text")
    if finding.path != ("text",) or not isinstance(text, str):
        return Place(file, 1)
    offset = finding.start
    if finding.rule in DRIFT and review.approval:
        # A change is placed where the text first departs from the one that was approved.
        approved = [form.get("text") for form in review.approval.forms[item.key] if isinstance(form, dict)]
        olds = (old for old in approved if isinstance(old, str))
        offset = max((len(commonprefix([old, text])) for old in olds), default=0)  # noqa: RUF071
    return Place(file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))
