"""The text report of `scan`: where, what a person sees, what the model gets, and what to do."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from facevalue._base.reveal import brief, counted, reveal
from facevalue._policy.snapshot import Audit
from facevalue._reports.terminal import COLOUR_OF, Span, painted, paragraph, styled, wrapped
from facevalue._rules.findings import Problem, short_pointer
from facevalue._rules.rules import DRIFT, RULES, SEVERITIES

_SHOWN = 40
_CONTEXT = 60
_EXCERPT = 400
_GAP = Span("ours", "[...]")


def report(audits: Sequence[Audit], width: int | None) -> Iterator[str]:
    for audit in audits:
        yield from diagnostics(audit, width)
    for audit in audits:
        yield from status_lines(audit, width)
    if len(audits) != 1:
        yield ""
        yield from paragraph(_summary(audits), width)


def diagnostics(audit: Audit, width: int | None, *, in_review: bool = False) -> Iterator[str]:
    """A review shows the whole text, and the differences from the lock, so here they are left out."""
    groups, rest = grouped(audit, _SHOWN, in_review)
    for index, group in enumerate(groups):
        first = group[0]
        rule = first.hit.rule
        heading = f"{first.severity}[{rule}]"
        for at, line in enumerate(paragraph(f"{heading}: {summary_of(group)}", width, "", "  ")):
            yield (
                line
                if at
                else line.replace(heading, styled(heading, COLOUR_OF[first.severity], bold=True), 1)
            )
        yield from paragraph(
            f"{brief(audit.snapshot.name, 80)}: {place_of(first)}", width, _blue("  --> "), " " * 6
        )
        if first.text and not in_review:
            yield from _excerpts(group, width)
        elif first.hit.decoded:
            yield from paragraph(f'decoded: "{decoded_of(group)}"', width, _blue("   | "), "   | ")
        # One remedy serves a run of findings under the same rule.
        if not in_review and (index + 1 == len(groups) or groups[index + 1][0].hit.rule != rule):
            yield from paragraph(
                f"{RULES[rule].summary} {RULES[rule].remedy}", width, _blue("   = "), " " * 5
            )
        yield ""
    if rest:
        floor = "at least " * audit.problems.is_undercount
        yield from paragraph(
            f"... and {floor}{counted(rest, 'more finding')} in {brief(audit.snapshot.name, 80)}.", width
        )
        yield ""


def grouped(audit: Audit, most: int, in_review: bool) -> tuple[list[list[Problem]], int]:
    """Findings of one rule in one string, together, and how many findings that leaves out."""
    left_out = (*DRIFT, "removed") if in_review else ()
    problems = [problem for problem in audit.problems.worst_first() if problem.hit.rule not in left_out]
    runs = groupby(problems, lambda p: (id(p.item), p.path, p.in_key, p.hit.rule))
    groups = [list(group) for _, group in islice(runs, most)]
    total = sum(count for rule, count in audit.problems.by_rule.items() if rule not in left_out)
    return groups, total - sum(map(len, groups))


def summary_of(group: list[Problem]) -> str:
    more = f", and {len(group) - 1:,} more in the same text" if len(group) > 1 else ""
    return group[0].hit.message + more


def decoded_of(group: list[Problem]) -> str:
    return brief("".join(problem.hit.decoded or "" for problem in group), _EXCERPT)


def place_of(problem: Problem) -> str:
    where, cut = short_pointer(problem.path, 200)
    field = (
        f"{', in the key' if problem.in_key else ' at'} {reveal(where)}{'... (cut)' * cut}" if where else ""
    )
    return problem.item.label + field


def _blue(text: str) -> str:
    return styled(text, "blue", bold=True)


def _excerpts(group: list[Problem], width: int | None) -> Iterator[str]:
    from facevalue._reports.marks import as_drawn

    text = group[0].text
    start = max(0, group[0].hit.start - _CONTEXT)
    shown = [problem for problem in group if problem.hit.start < start + _EXCERPT][:40]
    end = min(len(text), shown[-1].hit.end + _CONTEXT)
    gets: list[Span] = []
    sees: list[str] = []
    done = start
    for problem in shown:
        hit = problem.hit
        inside = text[hit.start : hit.end]
        gets += [Span("text", reveal(text[done : hit.start])), *_hidden_part(inside, hit.decoded)]
        sees += [text[done : hit.start], "" if hit.rule == "hidden-markup" else inside[: 20 * _EXCERPT]]
        done = hit.end
    gets.append(Span("text", reveal(text[done:end])))
    seen = re.sub(r"\s+", " ", as_drawn("".join([*sees, text[done:end]])))
    rows = [("the model gets", gets)]
    if group[0].hit.rule == "hidden-markup" and text[group[0].hit.start] not in "<[":
        rows.insert(0, ("a person sees", [Span("text", reveal(as_drawn(sees[0])))]))
    elif group[0].hit.rule in ("tag-characters", "invisible-payload", "stray-invisible", "hidden-markup"):
        rows.insert(0, ("a person sees", [Span("text", brief(seen, _EXCERPT))]))
    for label, spans in rows:
        yield from _row(label, [_GAP] * (start > 0) + spans + [_GAP] * (end < len(text)), width)
    if len(group) > 1 and group[0].hit.decoded:
        yield from _row("all decoded", [Span("hidden", decoded_of(group))], width)


def _hidden_part(inside: str, decoded: str | None) -> list[Span]:
    from facevalue._reports.marks import as_drawn, inline, ours

    if decoded is None:
        return [Span("mark", brief(inside, 24 if not inside.isprintable() else _EXCERPT))]
    cut = f"... ({len(decoded) - _EXCERPT:,} more characters)" if len(decoded) > _EXCERPT else ""
    among = brief(as_drawn(inside[: 20 * _EXCERPT]), _EXCERPT)
    return [Span("text", among), ours(f"hidden: {inline(decoded[:_EXCERPT])}{cut}", "hidden")]


def _row(label: str, spans: list[Span], width: int | None) -> Iterator[str]:
    gutter = _blue("   | ")
    indent = 2 if width and width < 60 else 16
    if indent == 2:
        yield gutter + styled(label, dim=True)
    for index, line in enumerate(wrapped(spans, width - 5 - indent) if width else [spans]):
        lead = " " * indent if index or indent == 2 else styled(label.ljust(indent), dim=True)
        yield gutter + lead + (painted(line).removeprefix(" ") if index else painted(line))


def tally(counts: dict[str, int]) -> str:
    return ", ".join(counted(counts[severity], severity) for severity in SEVERITIES if counts[severity])


def contents_of(audit: Audit) -> str:
    parts = [counted(number, kind) for kind, number in audit.counts.items() if number or kind == "tool"]
    if any(item.key == ("server", "instructions") for item in audit.items):
        parts.append("instructions")
    contents = ", ".join(parts) or "no items"
    if audit.snapshot.whole and not audit.reason and (unlisted := audit.unlisted):
        return f"{contents} (no list of {' or '.join(f'{kind}s' for kind in unlisted)} to check)"
    return contents


def status_lines(audit: Audit, width: int | None) -> Iterator[str]:
    word, colour = {"checked": ("ok", "green"), "skipped": ("skipped", "cyan")}.get(
        audit.status, ("not checked", "yellow")
    )
    if audit.problems.failed:
        word, colour = "FAILED", "red"
    parts = [contents_of(audit)] if audit.items or not audit.reason else []
    parts += filter(None, [tally(audit.problems.counts)])
    if accepted := audit.verdict.accepted.total:
        parts.append(f"{counted(accepted, 'finding')} accepted in the lock")
    if audit.approval and not audit.problems.failed and not audit.reason:
        parts.append("as approved")
    if audit.approval and not audit.approval.forms and audit.problems.by_rule["unapproved"]:
        parts.append("the lock has nothing under this name")
    if audit.reason:
        parts.append(f"not fully checked: {audit.reason}" if audit.problems.failed else audit.reason)
    origin = f" ({audit.snapshot.origin})" if audit.snapshot.origin else ""
    text = f"{brief(audit.snapshot.name, 80)}{origin}: {'; '.join(parts)}"
    yield from paragraph(text, width, styled(f"{word:>11} ", colour, bold=True), " " * 12)
    for line in audit.snapshot.stderr:
        yield from paragraph(line, width, styled("     stderr | ", dim=True), "            | ")


def _summary(audits: Sequence[Audit]) -> str:
    statuses = Counter(audit.status for audit in audits)
    counts = {severity: sum(audit.problems.counts[severity] for audit in audits) for severity in SEVERITIES}
    states = ", ".join(
        f"{number:,} {status.replace('-', ' ')}" for status, number in sorted(statuses.items())
    )
    found = tally(counts) or ("no findings" if statuses["checked"] else "nothing was checked")
    return f"{counted(len(audits), 'server')}{': ' + states if states else ''}. {found.capitalize()}."
