"""One connection between a host and a server, with no I/O. The guard, the proxy and the scanner drive it.

A driver shows the session each request of the host and each result, error and notification of the
server, and tells it when the lock changes. It does what the `Decision` says, and decides nothing itself.

In warn mode every decision is to forward. When enforcing, these hold:

1. An item with an error never reaches the host, unless a person approved that exact form.
2. With a lock, every pinned item that reaches the host is a form in one server's approval. A server that
   the person trusts has no pinned items.
3. An item reaches the host whole as it was sent, whole as it was approved, or not at all.
4. A request that uses an item is judged by a listing that came after the list last changed. If there is
   none, the driver lists first. A change that is announced while a request waits does not hold it up again.
   A listing that is merely old is read again too, and stands if the server is too busy to give a new one.
5. A request that uses a refused, withheld or rejected item never reaches the server.
6. After a refused `server/discover`, the `initialize` that a client falls back on is refused too.
7. A skill's file reaches the host only if it has the digest that the approved manifest gives. One that no
   approved manifest has is checked for hidden text, if it may be read at all.
8. With a lock, an error to a handshake or a list reaches the host in our words.
9. A rejected item is left out, even in strict mode, and is no error.
10. A request for an item that was served as approved reaches the server only if it could not be misread.

A session is not safe for two threads at once.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from facevalue._base.reveal import Escaped
from facevalue._policy.approval import Approval
from facevalue._policy.candidates import Candidates
from facevalue._policy.decision import (
    CONNECTING,
    FORWARD,
    LIST_FIRST,
    Action,
    Decision,
    about,
    all_or_nothing,
    declaring_list_changes,
    deliver,
    fields_with_words,
    on_error_with_a_lock,
    on_error_with_no_lock,
    refusing_misread,
    refusing_rejected,
)
from facevalue._policy.options import Mode, Options
from facevalue._policy.session_state import ListingState, Sightings
from facevalue._policy.verdict import Verdict, judge, judge_content
from facevalue._protocol.contents import (
    SkillFiles,
    bodies_in,
    is_skill_uri,
    under,
    unlisted_skill,
    without_bodies,
)
from facevalue._protocol.kinds import (
    HANDSHAKES,
    LIST_CHANGED,
    LISTING_OF,
    LISTINGS,
    Item,
    Key,
    Pager,
    fits_template,
    is_advertised,
    is_handshake,
    is_metadata,
    items_of,
    kinds_in,
    listed_items,
    used_by,
)
from facevalue._rules.findings import TextFinding

if TYPE_CHECKING:
    from facevalue._policy.updates import StandIn

_KIND_LISTED_BY = {listing.method: listing.kind for listing in LISTINGS}
# How often a survey reads a list that keeps changing.
_READINGS = 3
# Seconds to wait for a page. With a lock, a call cannot pass without its listing, so wait out a busy server.
_WAIT_WITH_A_LOCK = 600
_WAIT_WITH_NO_LOCK = 30
_WAIT_TO_REFRESH = 10
# A read lists only as a precaution, and some servers never answer that.
_WAIT_FOR_A_READ = 2
# A slow list is believed for this many times as long as it took, so that calls seldom wait for it.
_SLOW_LIST_FACTOR = 10
_ASKED_FOR = Escaped("been asked for, and may not be used")


@dataclass(slots=True, eq=False)
class Request:
    """A request to the server. Make one with `Session.request`."""

    method: str
    params: Mapping[str, Any] = field(repr=False)
    # The item that it uses, if any.
    key: Key | None
    # When it came, by the counter of the session's `ListingState`.
    time: int
    # True if the driver sent it for itself, so that the host never sees the answer.
    is_own: bool
    # The session's count of changes to the lock when the driver listed for this request, if it has.
    listed_under: int | None = None
    # True if the driver listed for this request, and did not get to the last page.
    listing_failed: bool = False


class Session:
    """Decides what may pass between one host and one server."""

    def __init__(
        self,
        options: Options,
        approvals: Mapping[str, Approval] | None = None,
        *,
        notifies: bool = False,
        others: Sightings | None = None,
        max_age: float = 60,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`approvals` are the servers of the lock that this one may be. None means that there is no lock.

        `notifies` says that the driver sends `list_changed` for the kinds that `lock_changed` returns.
        `others` is shared by the connections of one process. A listing is old after `max_age` seconds.
        """
        self.options = options
        self._notifies = notifies
        # After a survey, the kinds whose lists were still changing.
        self.unsettled: list[str] = []
        self._candidates: Candidates | None = None
        if approvals is not None:
            self._candidates = Candidates(approvals)
        self._listed = ListingState(others)
        self._has_others = others is not None
        self._max_age = max_age
        self._clock = clock
        # For each kind, the time at which its last listing becomes old.
        self._old_at = dict.fromkeys(LISTING_OF, 0.0)
        # The refusal of a `server/discover`, kept to refuse the `initialize` that follows it.
        self._refused_handshake: Decision | None = None
        # It goes up each time that the lock changes in a way that matters to this connection.
        self._lock_number = 0
        self._offers_skills = False
        self._listed_skills: dict[str, Any] = {}

    @property
    def server(self) -> str | None:
        """The name that the user gave this server, here or in the lock, if that can be told."""
        if self.options.name:
            return self.options.name
        if self._candidates is None or self._candidates.is_unknown:
            return None
        return self._candidates.name

    # From the host

    def request(self, method: str, params: object = None, *, is_own: bool = False) -> Request:
        """Note a request that is about to be decided on, or sent."""
        given = params if isinstance(params, dict) else {}
        if method in HANDSHAKES:
            # A client that connects again may find another version of the server.
            self.lost_track()
            if method == "server/discover":
                self._refused_handshake = None
        elif method in _KIND_LISTED_BY and given.get("cursor") is None:
            self._listed.begin(_KIND_LISTED_BY[method])
            if not is_own:
                # A call that follows this request must be judged by what the server lists from now on.
                self._listed.may_have_changed([_KIND_LISTED_BY[method]])
        key = used_by(method, given)
        if self._has_others and key:
            self._listed.hear_of(key)
        return Request(method, given, key, time=self._listed.now, is_own=is_own)

    def decide(self, request: Request) -> Decision:
        """Whether a request may go to the server. It must list first at most once under one lock."""
        if not self.options.enforcing:
            return FORWARD
        if request.method == "initialize" and self._refused_handshake:
            return self._refused_handshake
        key = request.key
        if key is None:
            return FORWARD
        kind = key[0]
        # Nearly every call ends here: its item was clean in a listing that is still fresh.
        if kind != "resource" and self._listed.is_clean(key) and self._clock() < self._old_at[kind]:
            return FORWARD
        if self._is_rejected(key):
            return refusing_rejected(key)
        has_listed = request.listed_under == self._lock_number
        if not has_listed and self._kinds_to_list(key, request.time):
            return LIST_FIRST
        return self._decide_on_use(key, request)

    def _decide_on_use(self, key: Key, request: Request) -> Decision:
        """For a request whose lists are as fresh as they will get."""
        kind, name = key
        if kind == "resource":
            objection = self._objection_to_uri(name)
        else:
            objection = self._objection(key, request)
        if objection is not None:
            return about(Item(*key, None), objection, enforcing=True)
        stand_in = self._listed.stand_in_for(key)
        if stand_in is None:
            return FORWARD
        advice = stand_in.advice_on(request.params.get("arguments"))
        if advice:
            return refusing_misread(key, advice)
        return FORWARD

    def lists_before(self, request: Request) -> Iterator[tuple[Pager, float]]:
        """The lists to read for a request that must wait, each with the seconds to wait for a page.

        The driver asks for their pages in requests of its own.
        """
        request.listed_under = self._lock_number
        if request.key is None:
            return
        for kind, seconds in self._kinds_to_list(request.key, request.time).items():
            since = self._listed.now
            started = self._clock()
            yield Pager(LISTING_OF[kind], _params_as_for(request)), seconds
            request.listing_failed = not self._listed.end_reading(kind, since)
            took = min(self._clock() - started, _WAIT_TO_REFRESH)
            self._old_at[kind] = self._clock() + max(self._max_age, _SLOW_LIST_FACTOR * took)

    def survey(self) -> Iterator[Pager]:
        """Every list, for a scan. One that changes while the scan is connected is read again."""
        kinds = [listing.kind for listing in LISTINGS]
        begun_at: dict[str, int] = {}
        for _ in range(_READINGS):
            for kind in kinds:
                begun_at[kind] = self._listed.now
                yield Pager(LISTING_OF[kind])
            kinds = [kind for kind, time in begun_at.items() if self._listed.changed_at(kind) > time]
        self.unsettled = kinds

    # From the server

    @staticmethod
    def checks_result(request: Request | None, result: object) -> bool:
        """Whether `Session.result` has anything to check. It has not in a tool's answer, for example."""
        return request is None or request.method == "resources/read" or is_metadata(result, request.method)

    def result(self, request: Request | None, result: object) -> Decision:
        """`request` is None if clients could disagree on which request this result answers."""
        decision = FORWARD
        if request is None or request.method == "resources/read":
            decision = self._resource(request, result)
        method = request.method if request else None
        if decision.refusal is None and is_metadata(result, method):
            assert isinstance(result, dict)
            return self._metadata(request, result)
        return decision

    def error(self, request: Request | None, error: object) -> Decision:
        """`request` is as for `result`."""
        if request is not None and request.method not in CONNECTING:
            return FORWARD
        if self._candidates is None or not self.options.enforcing:
            return on_error_with_no_lock(error, enforcing=self.options.enforcing)
        is_routine = request is not None and (request.is_own or request.method == "server/discover")
        return on_error_with_a_lock(error, is_routine=is_routine)

    def content(self, value: object) -> Decision:
        """Anything from the server that is not metadata."""
        if not self.options.content:
            return FORWARD
        return all_or_nothing(judge_content(value), enforcing=self.options.enforcing)

    def sampling_tools(self, part: object) -> Decision:
        """The tools that a server offers the model when it asks for sampling. They are never pinned.

        `part` is the parameters of a server's message, or a result, which may ask for input.
        """
        items = _sampling_tools_in(part)
        if not items:
            return FORWARD
        return all_or_nothing(judge(items), enforcing=self.options.enforcing)

    def envelope(self, fields: dict[str, Any]) -> Decision:
        """What a message holds beside its result, error or parameters. Some hosts quote it."""
        verdict = judge([Item("", "", fields, pinnable=False)])
        return all_or_nothing(verdict, enforcing=self.options.enforcing)

    def fault(self, rule: str, what: Escaped) -> Decision:
        """A message that cannot be read in just one way. `what` holds none of the server's text."""
        return about(
            Item("", "", None, pinnable=False), TextFinding(rule, what), enforcing=self.options.enforcing
        )

    def notified(self, method: object) -> None:
        if method in LIST_CHANGED.values():
            self._listed.may_have_changed([kind for kind, name in LIST_CHANGED.items() if name == method])

    def lost_track(self) -> None:
        """The server has restarted, or a message that may have been a listing was lost."""
        self._listed.may_have_changed(LISTING_OF)

    # From the lock

    def lock_changed(self, approvals: Mapping[str, Approval]) -> list[str]:
        """Returns the kinds that the host should list again."""
        if self._candidates is None:
            self._candidates = Candidates(approvals)
            self._listed.forget()
            return []
        before = self._approved_forms()
        if not self._candidates.follow(approvals):
            return []
        after = self._approved_forms()
        self._lock_number += 1
        self._listed.forget()
        self._refused_handshake = None
        if not self.options.enforcing:
            return []
        return [kind for kind in LIST_CHANGED if before[kind] != after[kind]]

    def _approved_forms(self) -> dict[str, list[object]]:
        """For each kind, all that decides what the host gets of its list."""
        by_kind: dict[str, list[object]] = {kind: [] for kind in LIST_CHANGED}
        for approval in self._approvals:
            for kind, deciding in by_kind.items():
                rejected = {key for key in approval.rejected if key[0] in (kind, "server")}
                forms = {key: forms for key, forms in approval.forms.items() if key[0] == kind}
                deciding.append((approval.pins(kind), rejected, forms))
        return by_kind

    @property
    def _approvals(self) -> list[Approval]:
        if self._candidates is None:
            return []
        return self._candidates.approvals

    # Listings

    def _metadata(self, request: Request | None, result: dict[str, Any]) -> Decision:
        items = items_of(result)
        approval = None
        if self._candidates:
            approval = self._candidates.best_for(items, is_named=self.options.name is not None)
        rejected = [item for item in items if item.pinnable and self._is_rejected(item.key)]
        left_out = set(rejected)
        verdict = judge([item for item in items if item not in left_out], approval)
        if approval is not None:
            _refuse_words_in_protocol_fields(verdict)
        options = self.options
        if request and request.is_own and options.enforcing:
            # The driver's own listing must go on past a bad item, to learn of the one that was called.
            options = options._replace(mode=max(options.mode, Mode.WITHHOLD))
        decision, served = deliver(result, verdict, approval, options, rejected)
        if self._candidates:
            forms = (Item(*item.key, stand_in.form) for item, stand_in in served.items())
            self._candidates.keep_those_covering([*verdict.covered, *forms])
        self._remember(request, result, decision, served)
        decision = decision._replace(page=result)
        if is_handshake(result) or (request and request.method in HANDSHAKES):
            return self._handshake(result, decision)
        return decision

    def _remember(
        self,
        request: Request | None,
        result: dict[str, Any],
        decision: Decision,
        served: Mapping[Item, "StandIn"],
    ) -> None:
        assert decision.verdict
        items = decision.verdict.items
        errors = {
            error.item: error for error in decision.verdict.findings.first_errors if error.item not in served
        }
        is_last_page = result.get("nextCursor") is None
        self._listed_skills.update((item.name, item.value) for item in items if item.kind == "skill")
        has_more = not is_last_page and not decision.refusal
        is_own = request is not None and request.is_own
        kinds = {*kinds_in(result), *(item.kind for item in items)} - {"server"}
        for kind in kinds:
            self._listed.record(kind, items, errors, served, more=has_more, is_own=is_own)
            self._old_at[kind] = max(self._old_at[kind], self._clock() + self._max_age)
        if request is None or request.method not in _KIND_LISTED_BY:
            return
        is_first_page = request.params.get("cursor") is None
        if is_first_page and is_last_page:
            self._listed.end_reading(_KIND_LISTED_BY[request.method], request.time)

    def _handshake(self, result: dict[str, Any], decision: Decision) -> Decision:
        self._offers_skills |= is_advertised(LISTING_OF["skill"], result)
        # The answer to `initialize` names one version, and the answer to `server/discover` lists several.
        answers_initialize = "protocolVersion" in result
        if decision.refusal:
            if not answers_initialize:
                self._refused_handshake = decision._replace(outcomes={}, page=None)
            return decision
        if self._refused_handshake and self.options.enforcing:
            # A client answers a refused `server/discover` by trying `initialize`.
            return self._refused_handshake
        if self._notifies and self.options.mode is Mode.AS_APPROVED and answers_initialize:
            declared = declaring_list_changes(decision.replacement or result)
            if declared is not result:
                return decision._replace(action=Action.REPLACE, replacement=declared)
        return decision

    # Uses of an item

    def _kinds_to_list(self, key: Key, since: int) -> dict[str, float]:
        """The lists to read before this item is used, each with the seconds to wait for a page."""
        kind = key[0]
        if kind == "resource":
            return dict.fromkeys(self._kinds_to_list_for_a_read(key, since), _WAIT_FOR_A_READ)
        is_judged = self._listed.is_known(key, since)
        if not is_judged and self._candidates is None:
            # With no lock an unlisted item may be used, so it is enough that we have tried to read its list.
            is_judged = self._listed.is_read(kind, since)
        if is_judged and self._clock() >= self._old_at[kind]:
            return {kind: _WAIT_TO_REFRESH}
        if is_judged:
            return {}
        if self._candidates is None:
            return {kind: _WAIT_WITH_NO_LOCK}
        if self._candidates.may_approve(key):
            return {kind: _WAIT_WITH_A_LOCK}
        # No listing can help an item that has no approval.
        return {}

    def _kinds_to_list_for_a_read(self, key: Key, since: int) -> list[str]:
        kinds = ["template"]
        if self._offers_skills:
            kinds.append("skill")
        # Resources can be very many, so list them only to give a refusal another chance.
        if self._listed.error_of(key) or self._is_a_stranger:
            kinds.append("resource")
        return [kind for kind in kinds if not self._listed.is_read(kind, since)]

    @property
    def _is_a_stranger(self) -> bool:
        """Whether there is a lock, and no sign that this server is in it."""
        if self._candidates is None:
            return False
        if self.options.name is None and not self._candidates.has_passed_anything:
            return True  # Nothing ties it to any of the lock's servers yet.
        return not any(each.has_a_server for each in self._approvals)

    @property
    def _is_pinned(self) -> bool:
        """Whether the server's items need an approval. They do not with no lock, or with trust."""
        return self._candidates is not None and not any(each.trusted for each in self._approvals)

    def _is_rejected(self, key: Key) -> bool:
        """A session that only warns leaves nothing out, and reports a rejected item as unapproved."""
        return self._candidates is not None and self.options.enforcing and self._candidates.rejects(key)

    def _objection(self, key: Key, request: Request) -> TextFinding | None:
        """Why a tool, prompt or event may not be used."""
        error = self._listed.error_of(key)
        if error:
            return TextFinding(error.rule, _ASKED_FOR)
        if self._candidates is None or self._listed.is_known(key, request.time):
            return None
        if request.listing_failed:
            return TextFinding("unreadable", "been asked for, and the server did not give its list")
        return TextFinding("unapproved", _ASKED_FOR)

    def _objection_to_uri(self, uri: str) -> TextFinding | None:
        """Why a resource may not be read."""
        skill_files = self._skill_files()
        if self._is_a_stranger or skill_files.holds(uri):
            if skill_files.may_be_read(uri):
                return None
            return TextFinding("unapproved", _ASKED_FOR)
        error = self._listed.error_of(("resource", uri))
        if error:
            return TextFinding(error.rule, _ASKED_FOR)
        # With `since=0`, a listing of any age will do.
        if self._listed.is_known(("resource", uri), since=0):
            return None
        return self._objection_by_templates(uri)

    def _objection_by_templates(self, uri: str) -> TextFinding | None:
        """A URI that was never listed is judged by the templates that it fits."""
        if any(fits_template(uri, template) for template in self._rejected_names("template")):
            return TextFinding("unapproved", "been rejected")
        errors = []
        for template, error in self._listed.errors_of("template"):
            if not fits_template(uri, template):
                continue
            if error is None:
                return None  # It fits a clean template, so the host may rightly ask for it.
            errors.append(error)
        if not errors:
            return None
        return TextFinding(errors[0].rule, _ASKED_FOR)

    def _rejected_names(self, kind: str) -> list[str]:
        keys = (key for approval in self._approvals for key in approval.rejected if key[0] == kind)
        return [key[1] for key in keys if self._is_rejected(key)]

    def _skill_files(self) -> SkillFiles:
        """If items are pinned, only approved manifests count. Otherwise the clean listed ones do too."""
        manifests: dict[str, list[Any]] = {}
        for uri, listed in self._listed_skills.items():
            manifests[uri] = []
            if not (self._is_pinned or self._listed.error_of(("skill", uri))):
                manifests[uri].append(listed)
        for approval in self._approvals:
            for (kind, uri), forms in approval.forms.items():
                if kind == "skill":
                    manifests.setdefault(uri, []).extend(forms)
        for uri in self._rejected_names("skill"):
            manifests[uri] = []
        return SkillFiles(manifests)

    def _resource(self, request: Request | None, result: object) -> Decision:
        """A skill's file is instructions for the model. Any other resource is content."""
        skill_files = self._skill_files()
        bodies = bodies_in(result)
        if request is None:
            # We do not know which URI this answers, so we cannot look up its digest.
            if bodies == []:
                return FORWARD
            if skill_files:
                return self.fault("ambiguous-json", "a resource that could pass for a skill's file")
            return self._as_content(result)

        uri = str(request.params.get("uri"))
        is_in_a_known_skill = skill_files.holds(uri)
        if not is_in_a_known_skill and not is_skill_uri(uri):
            return FORWARD
        if not is_in_a_known_skill or skill_files.is_dynamic(uri):
            # It is a skill's file with no digest to compare, so the rules are all that can check it.
            return self._as_content(result)
        if not skill_files.pins(uri, bodies):
            return self._changed_file(uri, bodies, skill_files)
        if self._is_pinned:
            # A person has read the bodies, and nothing else in this result.
            return self._as_content(without_bodies(result))
        return self._as_content(result)

    def _as_content(self, result: object) -> Decision:
        return all_or_nothing(judge_content(result), enforcing=self.options.enforcing)

    def _changed_file(self, uri: str, bodies: list[bytes] | None, skill_files: SkillFiles) -> Decision:
        found = TextFinding("changed", "a body that is not the one in its skill's manifest")
        if not (bodies and skill_files.is_unlisted(uri)):
            return about(Item("file", uri, None, pinnable=False), found, enforcing=self.options.enforcing)
        # No listing will ever show this change, so make up a page that the proxy can keep for a person.
        page = {"skill": unlisted_skill(uri, bodies[0])}
        return about(items_of(page)[0], found, enforcing=self.options.enforcing)._replace(page=page)


def _params_as_for(request: Request) -> dict[str, Any]:
    """For a request of our own. In the protocol with no handshake, every request must say who is asking."""
    meta = request.params.get("_meta")
    if not isinstance(meta, dict):
        return {}
    stamps = {name: value for name, value in meta.items() if name.startswith("io.modelcontextprotocol/")}
    if not stamps:
        return {}
    return {"_meta": stamps}


def _refuse_words_in_protocol_fields(verdict: Verdict) -> None:
    """These fields are never pinned, and a client would quote a wrong value in an error."""
    for item in verdict.items:
        if item.pinnable or type(item.value) is not dict:
            continue
        for key in fields_with_words(item.value):
            verdict.findings.add(TextFinding("unapproved", "a value that MCP does not allow"), item, (key,))


def _sampling_tools_in(part: object) -> list[Item]:
    if not isinstance(part, dict):
        return []
    # A server asks for sampling in a request of its own, or inside a result that asks for input.
    requests = []
    for asks in under(part, "inputrequests"):
        if isinstance(asks, dict):
            requests += [params for ask in asks.values() for params in under(ask, "params")]
    if under(part, "maxtokens") or under(part, "messages"):
        requests.append(part)
    items = []
    for params in requests:
        for tools in under(params, "tools"):
            if isinstance(tools, list):
                items += listed_items(LISTING_OF["tool"], tools, ("tools",))
    return items
