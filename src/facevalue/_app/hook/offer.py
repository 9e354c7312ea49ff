"""Whether each host that a person uses has the hook, and offering it where it is missing."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from facevalue._app.questions.question import Person
from facevalue._base.errors import Problem
from facevalue._base.reveal import Escaped, brief, names_of
from facevalue._hosts.editing.plans import NotSaved
from facevalue._hosts.hooks import install as installing
from facevalue._hosts.hooks.states import HookState, hook_states
from facevalue._hosts.hooks.switches import NOT_YET_TRUSTED
from facevalue._hosts.machine import Machine
from facevalue._store.answers import editing_answers, read_answers
from facevalue._store.cache import digest
from facevalue._store.trust import lasting_path


class HostHook(NamedTuple):
    """One host, as `status` reports it."""

    name: str
    hook: Literal["on", "off", "declined", "unsupported"]
    # Why it is off, and what to do.
    problem: Problem | None
    # Whether `approve` would mend that by adding the hook.
    can_add: bool


def hooks_here(with_servers: Collection[str]) -> list[HostHook]:
    """`with_servers` names the hosts that have a server in some config."""
    declined = read_answers().declined
    return [
        HostHook(
            name=state.host.name,
            hook="declined" if _is_declined(state, declined) else state.state,
            problem=state.problem,
            can_add=state.can_add,
        )
        for state in hook_states(Machine.current(), with_servers)
    ]


def _decline_key(state: HookState) -> str:
    """What a no is recorded as in `answers.declined`.

    Going on with a hook that is switched off is another answer than refusing to add it. If only one project
    switches it off, that answer holds only there.
    """
    if state.can_add:
        return f"hook:{state.host.id}"
    if state.project:
        return f"hook:{state.host.id}:{digest(str(lasting_path(state.project)))}"
    return f"hook:{state.host.id}:switched off"


def _is_declined(state: HookState, declined: Collection[str]) -> bool:
    if state.problem == NOT_YET_TRUSTED:
        return False
    return state.state == "off" and _decline_key(state) in declined


def install(person: Person, *, also_declined: bool) -> None:
    """For `setup`: offer the hook where it is missing, and bring it up to date where it is not."""
    if also_declined:
        with editing_answers() as answers:
            answers.declined.clear()
    declined = read_answers().declined
    states = hook_states(Machine.current())
    _add([state for state in states if state.state == "on" or _is_switched_off(state)], person)
    _offer([state for state in states if state.can_add and not _is_declined(state, declined)], person)


def _is_switched_off(state: HookState) -> bool:
    return state.state == "off" and not state.can_add


def offer_what_is_missing(person: Person) -> list[int]:
    """For `approve`. Gives an exit code for each thing that waited."""
    declined = read_answers().declined
    states = [state for state in hook_states(Machine.current()) if not _is_declined(state, declined)]
    codes = _offer([state for state in states if state.can_add], person)
    for state in filter(_is_switched_off, states):
        name = brief(state.host.name)
        person.warn(f"{name} is not protected: {state.problem}.")
        # A hook that only waits for the host's own question is about to work, so there is nothing to decline.
        may_decline = person.is_present and state.problem != NOT_YET_TRUSTED
        where = Escaped("in this project" if state.project else "in every project")
        if may_decline and person.agrees(f"Go on using {name} with no hook {where}, and stop this warning?"):
            _decline([state])
            codes.append(0)
        else:
            codes.append(3)
    return codes


def _offer(states: Sequence[HookState], person: Person) -> list[int]:
    if not states:
        return []
    person.say(
        f"facevalue can add a hook to {names_of(state.host.name for state in states)}. The hook holds your "
        "prompt while a file or a server waits for your answer, so that the model does not get it."
    )
    if person.agrees("Add the hook?", default=True):
        codes = _add(states, person)
        with editing_answers() as answers:
            answers.declined -= set(map(_decline_key, states))
        if 0 in codes:
            person.say(
                "The hook works once its host has been restarted. To undo it all, run `facevalue unwrap`.\n"
            )
        return codes
    if not person.is_present:
        return [3]
    _decline(states)
    person.say("You will not be asked again. To add it later, run `facevalue setup --hook`.\n")
    return [0]


def _add(states: Sequence[HookState], person: Person) -> list[int]:
    codes = []
    for state in states:
        try:
            done = installing.add(state.host, Machine.current())
        except NotSaved as error:
            person.warn(f"Skipped {error}.")
            codes.append(3)
            continue
        codes.append(0)
        if done:
            person.say(done)
    return codes


def _decline(states: Sequence[HookState]) -> None:
    with editing_answers() as answers:
        answers.declined.update(map(_decline_key, states))
