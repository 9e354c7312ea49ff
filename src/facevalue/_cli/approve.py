"""`facevalue approve`."""

import os
import shlex
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from facevalue._base import limits
from facevalue._base.reveal import brief, counted, reveal, to_json
from facevalue._cli import auditing
from facevalue._cli.options import DEFAULT_LOCK, FILE, WithCommand
from facevalue._cli.targets import Wanted, target_options
from facevalue._policy.approval import Approval
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.kinds import Item
from facevalue._reports import review as terminal
from facevalue._reports.terminal import styled
from facevalue._reports.view import Card, View
from facevalue._secrets.masking import MASK_SIGN
from facevalue._store import refused as kept
from facevalue._store.lock import editing, read_lock


@dataclass
class _Outcome:
    """What was agreed for one name. Several entries may share a name, and then they share its approval."""

    items: list[Item] = field(default_factory=list)
    still_listed: list[Item] = field(default_factory=list)
    gone: list[Item] = field(default_factory=list)


@click.command(cls=WithCommand)
@click.option("--lock", type=FILE, metavar="FILE", default=DEFAULT_LOCK, show_default=True)
@click.option("--accept-findings", is_flag=True, help="Approve items even though they have errors.")
@click.option("--keep", is_flag=True, help="Keep the older forms of changed items, and removed items, too.")
@click.option("--pin-resources", is_flag=True, help="Pin concrete resources too, from now on.")
@auditing.refused_option
@target_options
@click.pass_context
def approve(
    ctx: click.Context,
    /,
    lock: Path,
    accept_findings: bool,
    keep: bool,
    pin_resources: bool,
    refused: bool,
    **options: Any,
) -> None:
    """Show what the model will be given, and record exactly that in the lock.

    Takes the same TARGETs as scan. Only what differs from the lock is shown.
    """
    wanted, servers = Wanted(**options), read_lock(lock, missing_ok=True)
    snapshots = (
        auditing.refused_snapshots(wanted, lock) if refused else auditing.snapshots_of(wanted, thorough=True)
    )
    if pin_resources:
        servers = {s.name: replace(servers.get(s.name, Approval()), pin_resources=True) for s in snapshots}
    outcomes: dict[str, _Outcome] = {}
    codes = []
    for audit in auditing.audits_of(snapshots, servers):
        view = View(audit)
        auditing.echo_lines(terminal.review(view, terminal.review_width(), approving=True))
        if audit.status == "skipped":
            continue
        code, cards = _decide(view, wanted.yes, accept_findings)
        codes.append(code)
        if cards is not None:
            if audit.snapshot.name in outcomes:
                _say(0, "Another server has this name, so each may list what is approved for the other.")
            _note(outcomes.setdefault(audit.snapshot.name, _Outcome()), view, cards)
    _record(lock, outcomes, keep, pin_resources)
    _name_other_locks([snapshot for snapshot in snapshots if snapshot.name in outcomes], lock)
    for name in outcomes if refused and not any(codes) else ():
        kept.forget(name, lock)
        if name not in servers:
            click.echo("That was only what the host has asked for so far. To approve all of this server")
            click.echo(
                f"at once, run `facevalue approve --name {brief(name, 60)}` with its config or command."
            )
    ctx.exit(1 if 1 in codes else max(codes, default=3))


def _decide(view: View, yes: bool, accept_findings: bool) -> tuple[int, list[Card] | None]:
    """The exit code, and the cards that were agreed to."""
    audit = view.audit
    concealing = sum(map(audit.conceals, audit.items))
    failure = 1 if concealing else 3
    if audit.reason:
        return _say(failure, "Not approved: a server that was not fully listed and shown cannot be."), None
    cards = [card for card in view.cards if _is_approvable(card, view)]
    if max(Counter(card.item.key for card in cards).values(), default=0) > limits.FORMS:
        return _say(failure, f"Not approved: more than {limits.FORMS} of its items have one name."), None
    if yes and concealing and not accept_findings:
        what = counted(concealing, "item")
        return _say(1, f"Not approved: errors in {what}. To accept them, add --accept-findings."), None
    chosen = cards
    if cards and not yes:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            return _say(failure, "Not approved: there is no terminal to ask on. Add --yes to approve."), None
        chosen = _ask(view, cards, accept_findings)
        if not chosen:
            return _say(failure, "Not approved."), None
    agreed = set(map(id, chosen))
    left = [c for c in view.cards if id(c) not in agreed and audit.problems.first_error(c.item)]
    if left:
        why = (
            ""
            if len(chosen) < len(cards)
            else " Repeated keys, secrets and unpinned fields cannot be approved."
        )
        code = 1 if any(audit.conceals(card.item) for card in left) else 3
        return _say(code, f"Left unapproved: {counted(len(left), 'item')}.{why}"), chosen
    return 0, chosen


def _is_approvable(card: Card, view: View) -> bool:
    audit, item = view.audit, card.item
    if not item.pinnable or audit.problems.is_ambiguous(item):
        return False
    if audit.snapshot.masked and MASK_SIGN in to_json(item.value):
        return False
    # A resource that is not pinned is recorded only so that its errors are accepted.
    return bool(card.state) or audit.conceals(item)


def _ask(view: View, cards: list[Card], accept_findings: bool) -> list[Card]:
    audit = view.audit

    def accepts(some: list[Card]) -> bool:
        errors = sum(audit.conceals(card.item) for card in some)
        warning = f"Errors were found in {counted(errors, 'item')}. Accept them, for this exact content?"
        return accept_findings or not errors or click.confirm(styled(warning, "red", bold=True))

    answer = click.prompt(
        f'Approve {counted(len(cards), "item")} of "{brief(audit.snapshot.name, 60)}"? '
        "[y]es, [N]o, [i]tem by item",
        type=click.Choice(["y", "n", "i", "yes", "no"], case_sensitive=False),
        default="n",
        show_choices=False,
        show_default=False,
    )
    if answer != "i":
        return cards if answer.startswith("y") and accepts(cards) else []
    chosen = []
    for card in cards:
        auditing.echo_lines(["", *terminal.card_lines(card, terminal.review_width())])
        question = "Drop it from the lock?" if card.state == "removed" else "Approve it?"
        if click.confirm(question) and accepts([card]):
            chosen.append(card)
    return chosen


def _note(outcome: _Outcome, view: View, cards: list[Card]) -> None:
    outcome.items += [card.item for card in cards if card.state != "removed"]
    outcome.gone += [
        card.successor_of or card.item for card in cards if card.successor_of or card.state == "removed"
    ]
    outcome.still_listed += view.audit.verdict.covered


def _record(lock: Path, outcomes: dict[str, _Outcome], keep: bool, pin_resources: bool) -> None:
    if not outcomes:
        return
    with editing(lock) as servers:
        for name, outcome in outcomes.items():
            approval = servers.setdefault(name, Approval())
            approval.pin_resources |= pin_resources
            listed = {item.key for item in outcome.still_listed}
            for item in outcome.gone:
                if not keep and item.key not in listed:
                    approval.forms.pop(item.key, None)
            approval.add(outcome.items, outcome.still_listed, keep=keep)
    for name, outcome in outcomes.items():
        if outcome.items or outcome.gone:
            dropped = f", and dropped {len(outcome.gone):,}" if outcome.gone and not keep else ""
            done = f"Approved {counted(len(outcome.items), 'item')}{dropped}"
            click.echo(styled(f'{done} for "{brief(name, 60)}" in {reveal(str(lock))}.', "green", bold=True))
        else:
            click.echo(f'Nothing new to approve for "{brief(name, 60)}".')


def _name_other_locks(snapshots: list[Snapshot], lock: Path) -> None:
    """An approval in the wrong lock looks done, and leaves the host blocked."""
    for snapshot in snapshots:
        for other in dict.fromkeys(snapshot.proxy_locks):
            if os.path.realpath(other) != os.path.realpath(lock):
                whose = f'The proxy for "{brief(snapshot.name, 60)}" reads another lock.'
                _say(0, f"{whose} To approve there, use --lock {reveal(shlex.quote(other))}")


def _say(code: int, text: str) -> int:
    click.echo(styled(text, "yellow", bold=True) + "\n")
    return code
