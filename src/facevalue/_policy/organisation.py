"""An organisation's policy, and what it makes of any other approval.

The policy recognises one of its servers in two ways: by the name of the host's entry, or by a listed item
that is exactly one that it approves for that server. The name that a server gives itself is never enough,
because any server can give any name, and many keep their framework's default.

1. An item that is exactly as the policy has it is approved, whichever server lists it.
2. The policy's rejections hold for each server that it recognises.
3. A recognised server also gets the policy's setting for resources, and the policy's forms stand in for its
   changed items. For this, the entry's name alone is not enough: something that the server has sent must
   also match the policy.
4. If the policy is `exclusive`, only the rejections of other locks count.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from facevalue._base.errors import Problem
from facevalue._base.reveal import BLANK, Escaped
from facevalue._policy.approval import Approval, Servers, form_of, same
from facevalue._protocol.kinds import SERVER_INFO, Item, Key

# In a server's name, this comes before the name that the policy has for it, as in "my-notes@policy:notes".
_TIE = "@policy:"
_MOST_REMEMBERED = 1000


class Match(NamedTuple):
    """An item that is exactly one of the forms that the policy has for `server`."""

    server: str
    key: Key
    # Its place among that server's forms of the item.
    position: int


@dataclass(eq=False)
class Policy:
    """With no arguments there is no policy, and it changes nothing."""

    servers: Mapping[str, Approval] = field(default_factory=dict)
    exclusive: bool = False
    # Whom to ask for an approval, as a clause.
    advice: Escaped = BLANK
    # Why it cannot be read. It is then exclusive and empty, since nobody knows what it rejects.
    problem: Problem | None = None

    def __bool__(self) -> bool:
        return bool(self.servers) or self.exclusive

    def applied(self, name: str, own: Approval | None, listed: Iterable[Item] = ()) -> Approval | None:
        """The approval in force for a name, or None if neither the policy nor the other lock has it.

        `own` is what the other lock holds under `name`, and `listed` is what the server is known to list.
        """
        if not self:
            return own
        items = list(listed)
        approval = self.for_entry(name, own, self.matches_in(items))
        if approval is None or not items:
            return approval
        # The policy may approve more than this person's copy offers. A review must not call that "removed".
        wanted = {item.key for item in items}.union(own.forms if own else ())
        return approval.but(forms={key: forms for key, forms in approval.forms.items() if key in wanted})

    def for_entry(self, name: str, own: Approval | None, listed: set[Match]) -> Approval | None:
        """As `applied`, for a server whose items have already been matched."""
        # What the other lock approves under this name is known to have been listed too.
        matches = listed | self.matches_in(own.items if own else ())
        by_name = self._named(name)
        is_known_to_the_policy = bool(matches or by_name)
        other_lock_counts = own is not None and not self.exclusive
        if not is_known_to_the_policy and not other_lock_counts:
            return None
        by_item = _recognised_by(matches)
        # An unrelated server may have an entry of the same name, and must not be given this one's words.
        # So the name counts only if a match confirms it. Otherwise we go by the items.
        servers = by_name & {match.server for match in matches}
        if not servers:
            servers = by_item
        approval = self.merged(own, matches, servers)
        return approval.but(rejected=approval.rejected | self.rejections_of(by_name | by_item))

    def name_for(self, name: str, listed: Iterable[Item]) -> str:
        """The name under which to wrap a server that lists these items.

        If only its items show which of the policy's servers it is, the name says so too. Otherwise an update
        that changed every item would put it out of the policy's reach.
        """
        by_item = _recognised_by(self.matches_in(listed))
        if len(by_item) != 1 or self._named(name):
            return name
        return name + _TIE + by_item.pop()

    def merged(self, own: Approval | None, matches: Iterable[Match], servers: Collection[str]) -> Approval:
        """`own` with the forms that were matched, and with all that these servers of the policy agree on."""
        own = own or Approval()
        if self.exclusive:
            own = Approval(rejected=own.rejected)
        theirs = [self.servers[server] for server in sorted(servers)]
        # The person's forms were approved for this very entry, so they are the ones to stand in.
        forms = _common_forms(theirs) | own.forms
        for match in sorted(matches):
            form = self.servers[match.server].forms[match.key][match.position]
            known = forms.get(match.key, [])
            if not any(same(old, form) for old in known):
                forms[match.key] = [*known, form]
        resources_are_data = bool(theirs) and not any(each.pin_resources for each in theirs)
        return own.but(
            forms=forms,
            pin_resources=own.pin_resources and not resources_are_data,
            is_for_a_stranger=not (own.forms or theirs),
        )

    def rejections_of(self, servers: Iterable[str]) -> dict[Key, str]:
        rejected: dict[Key, str] = {}
        for server in sorted(servers):
            rejected |= self.servers[server].rejected
        return rejected

    def matches_in(self, items: Iterable[Item]) -> set[Match]:
        matches = set()
        for item in items:
            if not item.pinnable:
                continue
            for server in self._holders.get(item.key, ()):
                for position, form in enumerate(self.servers[server].forms[item.key]):
                    if same(form, form_of(item)):
                        matches.add(Match(server, item.key, position))
        return matches

    def may_approve(self, key: Key) -> bool:
        return key in self._holders

    def _named(self, name: str) -> set[str]:
        """The policy's server that this name stands for, as a set of one. It is empty if there is none."""
        tied_to = name.partition(_TIE)[2]  # "notes", for "my-notes@policy:notes".
        unqualified = name.rpartition("@")[0]  # "db", for an entry `db` that its lock calls "db@shop".
        for each in (name, tied_to, unqualified):
            if each and each in self.servers:
                return {each}
        return set()

    @cached_property
    def _holders(self) -> dict[Key, list[str]]:
        holders = defaultdict(list)
        for name, approval in self.servers.items():
            for key in approval.forms:
                holders[key].append(name)
        return dict(holders)


class UnderPolicy(dict[str, Approval]):
    """A lock's approvals, and a policy that a connection must apply to them as its server lists items.

    With `is_named`, the connection is the one server in it. Otherwise it may be any, or any of the policy's.
    """

    def __init__(self, approvals: Mapping[str, Approval], policy: Policy, *, is_named: bool) -> None:
        super().__init__(approvals)
        self.policy = policy
        self._is_named = is_named
        self._remembered: dict[frozenset[Match], Servers] = {}

    def in_force(self, listed: set[Match]) -> Servers:
        """The approvals by name. The names are the same whatever was listed."""
        if self._is_named:
            return Servers(
                {name: self.policy.for_entry(name, own, listed) or Approval() for name, own in self.items()}
            )
        # A gateway may connect for every call, and each connection to one server has the same matches.
        key = frozenset(listed)
        servers = self._remembered.get(key)
        if servers is None:
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered = {}
            servers = self._remembered[key] = self._candidates(listed)
        return servers

    def _candidates(self, listed: set[Match]) -> Servers:
        """Every server that a connection with no name could be. One name in both locks is one server."""
        policy = self.policy
        recognised = _recognised_by(listed)
        rejected = policy.rejections_of(recognised)
        candidates = {}
        for name, theirs in policy.servers.items():
            # Until an item matches, a server can pass only the name that it gives itself.
            infos = range(len(theirs.forms.get(SERVER_INFO, ())))
            matches = {Match(name, SERVER_INFO, position) for position in infos}
            candidates[name] = policy.merged(self.get(name), matches, recognised & {name})
        for name, own in self.items():
            # The policy's rejections also reach a server by its name in the other lock.
            with_name = policy.for_entry(name, own, set()) or own
            approval = candidates.get(name) or policy.merged(own, listed, recognised)
            candidates[name] = approval.but(rejected=with_name.rejected)
        return Servers(
            {name: each.but(rejected=each.rejected | rejected) for name, each in candidates.items()}
        )


def _recognised_by(matches: Iterable[Match]) -> set[str]:
    """The policy's servers that these matches point to. Info does not count, as any server can copy it."""
    return {match.server for match in matches if match.key != SERVER_INFO}


def _common_forms(approvals: list[Approval]) -> dict[Key, list[Any]]:
    """The forms that all of these have. Where they differ, a form could be meant for another server."""
    if not approvals:
        return {}
    first, *others = approvals
    common: dict[Key, list[Any]] = {}
    for item in first.items:
        if all(other.covers(item) for other in others):
            common.setdefault(item.key, []).append(item.value)
    return common
