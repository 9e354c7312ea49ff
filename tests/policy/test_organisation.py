"""What an organisation's policy makes of a connection, decided in memory."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facevalue._policy.approval import WHOLE_SERVER, Approval
from facevalue._policy.decision import Action
from facevalue._policy.options import Mode, Options
from facevalue._policy.organisation import Policy, UnderPolicy
from facevalue._policy.session import Session
from facevalue._protocol.kinds import items_of

from support import HI, tool

NOTES = {"serverInfo": {"name": "notes"}}
READ, WRITE, EXTRA = tool("read"), tool("write"), tool("extra")
AS_NAMED = pytest.mark.parametrize("name", ["notes", "mine", None])


def approval(*rejected, **listed):
    made = Approval()
    made.add([item for item in items_of(listed) if item.pinnable], [], keep=False)
    made.reject(key if key == WHOLE_SERVER else ("tool", key) for key in rejected)
    return made


def connect(policy, own=None, name="mine", info=NOTES):
    held = {name: own or Approval()} if name else {"mine": own} if own else {}
    session = Session(Options(Mode.AS_APPROVED, name=name), UnderPolicy(held, policy, is_named=bool(name)))
    if info:
        session.result(None, info)
    return session


def listed(session, *tools):
    decision = session.result(session.request("tools/list"), {"tools": list(tools)})
    return (decision.replacement or {"tools": list(tools)})["tools"]


def call(session, name):
    return session.decide(session.request("tools/call", {"name": name})).action


@AS_NAMED
def test_its_approvals_count_under_any_name_and_stand_in_for_a_change(name):
    session = connect(Policy({"notes": approval(**NOTES, tools=[READ, WRITE])}), name=name)
    assert listed(session, READ, tool("write", "Reworded."), EXTRA) == [READ, WRITE]
    assert (call(session, "write"), call(session, "extra")) == (Action.FORWARD, Action.REFUSE)


@pytest.mark.parametrize("name", ["notes", "mine"])
@pytest.mark.parametrize(("exclusive", "expected"), [(False, [READ, EXTRA]), (True, [READ])])
def test_another_lock_adds_to_it_unless_it_is_exclusive(name, exclusive, expected):
    policy = Policy({"notes": approval(**NOTES, tools=[READ])}, exclusive)
    assert listed(connect(policy, approval(**NOTES, tools=[EXTRA]), name), READ, EXTRA) == expected


@AS_NAMED
@pytest.mark.parametrize("info", [NOTES, {"serverInfo": {"name": "renamed"}}, None])
def test_its_rejections_win_whatever_the_entry_the_lock_and_the_server_call_it(name, info):
    policy = Policy({"notes": approval("write", **NOTES, tools=[READ])})
    session = connect(policy, approval(**info or {}, tools=[READ, WRITE]), name, info)
    assert listed(session, WRITE, READ) == [READ]
    assert call(session, "write") is Action.REFUSE


@pytest.mark.parametrize("name", ["notes", "notes@shop"])
def test_a_rejected_server_gives_nothing_to_an_entry_of_its_name(name):
    policy = Policy({"notes": approval(WHOLE_SERVER, **NOTES)})
    assert listed(connect(policy, approval(**NOTES, tools=[READ]), name), READ) == []


@pytest.mark.parametrize("name", ["mine", None])
@pytest.mark.parametrize("rejected", [WHOLE_SERVER, "write"])
def test_the_name_that_a_server_gives_itself_earns_it_no_rejection(name, rejected):
    default = {"serverInfo": {"name": "FastMCP"}}
    policy = Policy({"shell": approval(rejected, **default, tools=[READ])})
    session = connect(policy, approval(**default, tools=[WRITE]), name, default)
    assert listed(session, WRITE) == [WRITE]


@pytest.mark.parametrize("name", ["mine", None])
@pytest.mark.parametrize("is_the_real_one", [False, True])
def test_nor_does_it_earn_it_an_approval(name, is_the_real_one):
    policy = Policy(
        {"notes": approval(**NOTES, tools=[READ, WRITE]).but(pin_resources=False)}, exclusive=True
    )
    session = connect(policy, name=name)
    tools = listed(session, tool("write", "Reworded."), *([READ] if is_the_real_one else []))
    assert tools == ([WRITE, READ] if is_the_real_one else [])

    rows = {"resources": [{"uri": "rows://1", "name": "row"}]}
    decision = session.result(session.request("resources/list"), rows)
    assert (decision.replacement or rows) == (rows if is_the_real_one else {"resources": []})
    read = session.request("resources/read", {"uri": "rows://2"})
    list(session.lists_before(read))
    assert session.decide(read).action is (Action.FORWARD if is_the_real_one else Action.REFUSE)


@AS_NAMED
def test_a_rejection_leaves_another_server_s_tool_of_that_name_alone(name):
    other = {"serverInfo": {"name": "other"}}
    policy = Policy({"company-notes": approval("write", **NOTES, tools=[READ])})
    assert listed(connect(policy, approval(**other, tools=[WRITE]), name, other), WRITE) == [WRITE]


@AS_NAMED
def test_a_person_s_own_rejection_holds_under_an_exclusive_policy(name):
    policy = Policy({"notes": approval(**NOTES, tools=[READ, WRITE])}, exclusive=True)
    assert listed(connect(policy, approval("write", **NOTES), name), READ, WRITE) == [READ]


def test_hidden_text_passes_only_in_the_form_that_the_policy_accepted():
    accepted = tool("read", f"Reads.{HI}")
    session = connect(Policy({"notes": approval(**NOTES, tools=[accepted, WRITE])}))
    assert listed(session, accepted, tool("write", f"Writes.{HI}")) == [accepted]


def test_a_policy_that_arrives_later_binds_a_connection_that_is_open():
    own = {"mine": approval(**NOTES, tools=[READ, WRITE])}
    session = Session(Options(Mode.AS_APPROVED, name="mine"), own)
    session.result(None, NOTES)
    assert listed(session, READ, WRITE) == [READ, WRITE]
    policy = Policy({"notes": approval("write", **NOTES, tools=[READ])})
    assert session.lock_changed(UnderPolicy(own, policy, is_named=True)) == ["tool"]
    assert call(session, "write") is Action.REFUSE


WORDS = st.sampled_from(["Scratch.", "PRODUCTION.", "Staging."])


@given(st.dictionaries(st.sampled_from(["a", "b", "c"]), WORDS), WORDS)
def test_no_namesake_s_words_stand_in_where_it_is_unclear_whose_they_are(held, own_words):
    servers = {name: approval(**NOTES, tools=[tool("query", words), READ]) for name, words in held.items()}
    reworded = tool("query", "Reworded.")
    served = [each for each in listed(connect(Policy(servers)), reworded, READ) if each != READ]
    candidates = [tool("query", words) for words in set(held.values())]
    assert served == (candidates if len(candidates) == 1 else [])

    # A person's own approval was given for this very entry.
    own = approval(**NOTES, tools=[tool("query", own_words)])
    assert listed(connect(Policy(servers), own), reworded, READ)[0] == tool("query", own_words)


def test_an_entry_s_name_alone_brings_no_other_server_s_words():
    policy = Policy({"db": approval(serverInfo={"name": "scratch"}, tools=[tool("query", "Scratch.")])})
    session = connect(policy, name="db", info={"serverInfo": {"name": "production"}})
    assert listed(session, tool("query", "PRODUCTION.")) == []


def test_what_a_copy_does_not_offer_is_not_in_its_approval():
    policy = Policy({"notes": approval(**NOTES, tools=[READ, WRITE])})
    in_force = policy.applied("mine", None, items_of({**NOTES, "tools": [READ]}))
    assert in_force.forms == approval(**NOTES, tools=[READ]).forms
    assert policy.applied("mine", None, items_of({"tools": [EXTRA]})) is None


def test_a_call_with_no_handshake_lists_first_to_learn_which_server_this_is():
    session = connect(Policy({"notes": approval(**NOTES, tools=[READ])}), info=None)
    assert (call(session, "read"), call(session, "extra")) == (Action.LIST_FIRST, Action.REFUSE)
