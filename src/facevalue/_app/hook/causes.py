"""What the hook finds in the working folder, as plain data that it can keep until something changes.

Each thing is given as a digest, under the name of its cause. So the hook can count what it finds in several
folders without counting anything twice, and no name of a server or an item reaches a model.

`about_servers` and `about_files` each give a dict with some of these keys:

- "holding": for each cause, the digests of what holds a prompt.
- "news": the same, for what a proxy already keeps from the model. The person is only told of it.
- "left_unwrapped": the digests of the servers that the person runs without the proxy on purpose.
- "waiting": for the digest of each file that holds a prompt, what `lacks_an_answer` needs to know later.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from facevalue._app import migration
from facevalue._app.files.file_answers import Answer, FileAnswers
from facevalue._hosts.known.catalog import host_with_id, loading_variables
from facevalue._hosts.known.host import Host
from facevalue._store.answers import Version
from facevalue._store.cache import digest
from facevalue._store.lock import read_policy
from facevalue._store.trust import Trust, lasting_path

_CAUSE_OF = {
    Answer.HIDES_TEXT: "hidden text",
    Answer.UNCHECKED: "unchecked file",
    Answer.COMMENT: "comment",
    Answer.UNAPPROVED: "new file",
}


def about_servers(host_id: str | None, configs: Sequence[Path] = ()) -> dict[str, Any]:
    """What waits of the servers that this host runs here, or of those in `configs`."""
    from facevalue._app.servers.server_answers import take_servers

    if not configs:
        migration.upgrade()
    found = take_servers(configs, host=_host(host_id))
    holding, news, left_unwrapped = defaultdict(list), defaultdict(list), []
    for server in found.servers:
        key = digest([str(server.entry.path), server.entry.name])
        if server.state == "trusted":
            left_unwrapped.append(key)
        elif server.state == "waiting" and server.is_open:
            holding["open server"].append(key)
        elif server.state == "waiting":
            news["blocked server"].append(key)
    holding["lock"] = [digest(lock) for lock in found.repositories]
    holding["unread file"] = [digest(str(path)) for path in found.unchecked]
    if found.locks.policy.problem:
        holding["policy"] = ["policy"]

    for server_key, change in found.changes.items():
        news["withheld"] += [digest([server_key, label]) for label in change.withheld]
        other_items = change.actions.total() - len(change.withheld)
        # The hook counts digests, so each of these items gets one. It is made from all that waits of the
        # server, so that a later change to the same server is news again.
        state = digest([server_key, sorted(change.record.actions.items())])
        news["change"] += [f"{state}-{number}" for number in range(other_items)]
    if found.blind_spot:
        news["blind spot"] = ["blind spot"]
    return {"holding": holding, "news": news, "left_unwrapped": left_unwrapped}


def about_files(host_id: str | None) -> dict[str, Any]:
    """What waits of the files that this host loads here."""
    migration.upgrade()
    holding, waiting = defaultdict(list), {}
    for file in FileAnswers(Trust.read(), read_policy()).loaded_by(_host(host_id)):
        if file.holds_a_prompt:
            # A host that starts in a worktree may load the main checkout's copy of a file as well.
            key = digest([str(lasting_path(file.path)), sorted(file.version)])
            holding[_CAUSE_OF[file.answer]].append(key)
            waiting[key] = {
                "folder": os.getcwd(),
                "path": str(file.path),
                "version": sorted(file.version),
                "answer": file.answer.value,
            }
    return {"holding": holding, "waiting": waiting}


def lacks_an_answer(host_id: str, held: dict[str, Any]) -> bool:
    """Whether a text that once held a prompt has had no answer. Nothing may hold the prompt now."""
    path, version, answer = Path(held["path"]), Version(held["version"]), Answer(held["answer"])
    trust = Trust.read()
    answers = FileAnswers(trust, read_policy())
    if answer is not Answer.UNCHECKED and answers.approved.covers(version):
        return False
    now = [file for file in answers.loaded_by(_host(host_id)) if file.path == path]
    # It is still there and holds nothing, so it has been trusted, or let through unchecked.
    if any(file.version == version for file in now):
        return False
    # Trust in its source answers an ordinary text, whatever has become of the file since.
    is_trusted = trust.covers(path) or any(file.answer is Answer.TRUSTED for file in now)
    return not (answer is Answer.UNAPPROVED and is_trusted)


def is_held(host: Host) -> bool:
    """Whether the hook would hold this host's prompt in the working folder."""
    parts = about_servers(host.id), about_files(host.id)
    return any(keys for part in parts for keys in part["holding"].values())


def variables_in_force() -> dict[str, str]:
    """Those that are set, of the variables that decide what a host loads."""
    return {name: os.environ[name] for name in loading_variables() if os.environ.get(name)}


def _host(host_id: str | None) -> Host | None:
    if host_id is None:
        return None
    return host_with_id(host_id)
