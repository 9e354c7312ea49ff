"""The text report of `scan`: where, what a person sees, what the model gets, and what to do."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

from facevalue._base.reveal import BLANK, Escaped, brief, counted, reveal
from facevalue._policy.review import Review
from facevalue._reports.terminal import COLOUR_OF, Span, painted, paragraph, styled, wrapped
from facevalue._rules.findings import ItemFinding, short_pointer
from facevalue._rules.rules import DRIFT, RULES, SEVERITIES

_SHOWN_AS_CHANGES = (*DRIFT, "removed")
_MARKUP = ("hidden-markup", "hidden-text")
_UNDRAWN = ("tag-characters", "invisible-payload", "stray-invisible")
_MOST_GROUPS = 40
_CONTEXT = 60
_EXCERPT = 400
_FEW_BLANKS = 8
_FEW_LINES = 5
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
    """A review shows the whole text, and the differences from the lock, so there they are left out."""
    groups = groups_of(review.findings.worst_first(), in_review)[:_MOST_GROUPS]
    for index, group in enumerate(groups):
        first = group[0]
        yield from finding_lines(review, group, width, in_review=in_review)
        # One remedy serves a run of findings under the same rule.
        if not in_review and (index + 1 == len(groups) or groups[index + 1][0].rule != first.rule):
            rule = RULES[first.rule]
            remedy = rule.remedy.replace("server", noun_of(review))
            yield from paragraph(reveal(f"{rule.summary} {remedy}"), width, _blue("   = "), " " * 5)
        yield BLANK
    counts = review.findings.by_rule
    total = sum(counts[rule] for rule in counts if not in_review or rule not in _SHOWN_AS_CHANGES)
    if rest := total - sum(map(len, groups)):
        floor = Escaped("at least " * review.findings.is_undercount)
        name = brief(review.name, 80)
        yield from paragraph(f"... and {floor}{counted(rest, 'more finding')} in {name}.", width)
        yield BLANK


def finding_lines(
    review: Review, group: list[ItemFinding], width: int | None, *, in_review: bool, most: int = _EXCERPT
) -> Iterator[Escaped]:
    """One group of findings: what it is, where it is, and at `most` so many characters that it hides."""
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
        label = Escaped("it says" if is_comment(first) else "decoded")
        yield from paragraph(f'{label}: "{decoded_of(group, most)}"', width, _blue("   | "), "   | ")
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
    return f"{what}, and {len(others):,} more ({noun} {', '.join(lines)})"


def _line_of(finding: ItemFinding) -> int:
    return finding.text.count("\n", 0, finding.start) + 1


def decoded_of(group: list[ItemFinding], most: int = _EXCERPT) -> Escaped:
    """What a group of findings hides."""
    between = " " if group[0].rule in _MARKUP else ""
    return brief(between.join(finding.decoded or "" for finding in group), most)


def place_of(finding: ItemFinding) -> Escaped:
    """The item, and the field or the line within it."""
    if finding.item.kind == "file" and finding.path == ("text",) and finding.text:
        column = finding.start - finding.text.rfind("\n", 0, finding.start)
        return f"{finding.item.label}, line {_line_of(finding)}, column {column}"
    where, cut = short_pointer(finding.path, 200)
    field = Escaped(f"{', in the key' if finding.in_key else ' at'} {reveal(where)}{'... (cut)' * cut}")
    return finding.item.label + (field if where else "")


def _places(review: Review, finding: ItemFinding) -> Iterator[Escaped]:
    """The place that an editor can open, if there is one, and then the place in the server's listing."""
    place = place_in_file(review, finding)
    if place:
        file = place.file.removeprefix(os.getcwd() + os.sep)
        yield ":".join([reveal(file), *(str(number) for number in place[1:] if number)])
    if not place or finding.item.kind != "file" or not finding.item.pinnable:
        yield f"{brief(review.name, 80)}: {place_of(finding)}"


def _blue(text: Escaped) -> Escaped:
    return styled(text, "blue", bold=True)


def _excerpts(group: list[ItemFinding], width: int | None) -> Iterator[Escaped]:
    """The text round a group of findings, as a person sees it and as the model gets it."""
    from facevalue._rules.dialog import as_drawn

    first, text = group[0], group[0].text
    shown = [finding for finding in group if finding.start < first.start + _EXCERPT][:40]
    top, bottom = 0, len(text)
    if first.item.kind == "file":
        # In a document, the line of the first finding is context enough.
        shown = [finding for finding in shown if "\n" not in text[first.start : finding.start]]
        top, bottom = text.rfind("\n", 0, first.start) + 1, (text + "\n").index("\n", shown[-1].end)
    start, end = max(top, first.start - _CONTEXT), min(bottom, shown[-1].end + _CONTEXT)
    gets: list[Span] = []
    sees: list[str] = []
    done = start
    for finding in shown:
        inside = text[max(finding.start, done) : finding.end]
        gets += [Span("text", reveal(text[done : finding.start])), *_hidden_part(inside, finding)]
        sees += [text[done : finding.start], "" if first.rule in _MARKUP else inside[: 20 * _EXCERPT]]
        done = max(done, finding.end)
    gets.append(Span("text", reveal(text[done:end])))
    if first.rule == "hidden-markup" and first.decoded is None:
        drawn = sees[0]  # It is padding, and what follows is out of sight.
    elif start == 0 and end == len(text) <= 20 * _EXCERPT:
        drawn = text
    else:
        drawn = "".join([*sees, text[done:end]])  # Markup that is cut short would be drawn wrongly.
    seen = re.sub(r"\s+", " ", as_drawn(drawn))
    rows = [(Escaped("the model gets"), gets)]
    if first.rule in (*_MARKUP, *_UNDRAWN):
        rows.insert(0, (Escaped("a person sees"), [Span("text", brief(seen, _EXCERPT))]))
    for label, spans in rows:
        yield from _row(label, [_GAP] * (start > top) + spans + [_GAP] * (end < bottom), width)
    if len(group) > 1 and first.decoded:
        yield from _row("all decoded", [Span("hidden", decoded_of(group))], width)


def _hidden_part(inside: str, finding: ItemFinding) -> list[Span]:
    from facevalue._reports.marks import inline, ours
    from facevalue._rules.dialog import as_drawn

    decoded = finding.decoded
    if decoded is None and len(inside) > _FEW_BLANKS and inside.isspace():
        return [ours(counted(len(inside), "blank character"), "mark")]
    if decoded is None:
        return [Span("mark", brief(inside, _EXCERPT if inside.isprintable() else 24))]
    if finding.rule in _MARKUP:
        return [Span("hidden", brief(inside, _EXCERPT))]
    cut = Escaped(f"... ({len(decoded) - _EXCERPT:,} more characters)" * (len(decoded) > _EXCERPT))
    among = brief(as_drawn(inside[: 20 * _EXCERPT]), _EXCERPT)
    return [Span("text", among), ours(f"hidden: {inline(decoded[:_EXCERPT])}{cut}", "hidden")]


def _row(label: Escaped, spans: list[Span], width: int | None) -> Iterator[Escaped]:
    gutter = _blue("   | ")
    indent = 2 if width and width < 60 else 16
    if indent == 2:
        yield gutter + styled(label, dim=True)
    for index, line in enumerate(wrapped(spans, width - 5 - indent) if width else [spans]):
        lead: Escaped = " " * indent if index or indent == 2 else styled(label.ljust(indent), dim=True)
        yield gutter + lead + (painted(line).removeprefix(" ") if index else painted(line))


def _tally(counts: dict[str, int]) -> Escaped:
    return ", ".join(counted(counts[severity], severity) for severity in SEVERITIES if counts[severity])


def noun_of(review: Review) -> Escaped:
    """What is reviewed: a "server", or on disk a "file" or the folder of a "skill"."""
    if set(review.counts) != {"file"}:
        return Escaped("server")
    return Escaped("skill" if review.name.endswith("/") else "file")


def contents_of(review: Review) -> Escaped:
    """How many items of each kind were listed."""
    parts = [counted(number, kind) for kind, number in review.counts.items() if number or kind == "tool"]
    if any(item.key == ("server", "instructions") for item in review.snapshot.items):
        parts.append("instructions")
    contents = Escaped(", ".join(parts) or "no items")
    if review.snapshot.whole and not review.reason and (unlisted := review.unlisted):
        return f"{contents} (no list of {' or '.join(f'{reveal(kind)}s' for kind in unlisted)} to check)"
    return contents


def verdict_of(review: Review) -> tuple[Escaped, str]:
    """How a review stands, in a word or two, and how severe that is. A difference is not called an error."""
    findings, approval = review.findings, review.approval
    if findings.counts["error"] > sum(findings.by_rule[rule] for rule in DRIFT):
        return Escaped("errors"), "error"
    if review.status != "checked":
        return (
            (Escaped("skipped"), "note")
            if review.status == "skipped"
            else (Escaped("not checked"), "warning")
        )
    if findings.failed:
        return Escaped("differs" if approval and approval.forms else "new"), "warning"
    if removed := findings.by_rule["removed"]:
        return f"{removed:,} removed", "note"
    return Escaped("as approved" if approval else "no errors"), "ok"


def status_lines(review: Review, width: int | None, *, in_review: bool = False) -> Iterator[Escaped]:
    """The outcome for one server. Only a scan counts each difference from the lock as an error."""
    findings, approval = review.findings, review.approval
    word, severity = verdict_of(review)
    if severity == "error" or (findings.failed and not in_review):
        word, severity = Escaped("FAILED"), "error"
    elif review.status == "checked" and not findings.failed:
        word = Escaped("ok")
    counts = dict(findings.counts)
    if in_review:
        counts["error"] -= sum(findings.by_rule[rule] for rule in DRIFT)
        counts["note"] -= findings.by_rule["removed"]
    parts = [contents_of(review)] if review.snapshot.items or not review.reason else []
    parts += filter(None, [_tally(counts)])
    if in_review and (differing := sum(e.tracked and e.state in DRIFT for e in review.items)):
        parts.append(f"{counted(differing, 'item')} new or changed")
    if removed := findings.by_rule["removed"]:
        parts.append(f"{counted(removed, 'item')} removed")
    if accepted := review.verdict.accepted.total:
        parts.append(f"{counted(accepted, 'finding')} accepted in the lock")
    if approval and not (findings.failed or removed or review.reason):
        parts.append("as approved")
    if approval and not approval.forms and findings.by_rule["unapproved"]:
        parts.append("the lock has nothing under this name")
    if review.reason:
        parts.append(f"not fully checked: {review.reason}" if word == "FAILED" else review.reason)
    origin = Escaped(f" ({review.snapshot.origin})" if review.snapshot.origin else "")
    text = Escaped(f"{brief(review.name, 80)}{origin}: {'; '.join(parts)}")
    yield from paragraph(text, width, styled(f"{word:>11} ", COLOUR_OF[severity], bold=True), " " * 12)
    for line in review.snapshot.stderr:
        yield from paragraph(line, width, styled("     stderr | ", dim=True), "            | ")


def _totals(reviews: Sequence[Review]) -> Escaped:
    nouns = Counter(map(noun_of, reviews))
    what = Escaped(" and ".join(counted(number, noun) for noun, number in nouns.items()) or "0 servers")
    statuses = Counter(review.status for review in reviews)
    states = reveal(", ".join(f"{number:,} {state}" for state, number in sorted(statuses.items())))
    counts = {level: sum(review.findings.counts[level] for review in reviews) for level in SEVERITIES}
    found = _tally(counts) or Escaped("no findings" if statuses["checked"] else "nothing was checked")
    return f"{what}{': ' + states.replace('-', ' ') if states else ''}. {found.capitalize()}."


class Place(NamedTuple):
    """Lines and columns count from 1, in code points."""

    file: str
    line: int
    column: int | None = None


def place_in_file(review: Review, finding: ItemFinding) -> Place | None:
    """The place in an instruction file, a saved listing or a config. A typed URL or command has none."""
    snapshot, item = review.snapshot, finding.item
    if item.kind != "file" or not item.pinnable:
        return Place(snapshot.file, review.line_of(finding)) if snapshot.file else None
    file = snapshot.paths.get(item.name, item.name)
    text = item.value.get("text") if isinstance(item.value, dict) else None
    if finding.path != ("text",) or not isinstance(text, str):
        return Place(file, 1)
    offset = finding.start
    if finding.rule in DRIFT and review.approval:
        # A change is placed where the text first departs from the one that was approved.
        approved = [form.get("text") for form in review.approval.forms[item.key] if isinstance(form, dict)]
        olds = (old for old in approved if isinstance(old, str))
        offset = max((len(commonprefix([old, text])) for old in olds), default=0)  # noqa: RUF071
    return Place(file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))
