"""Whatever becomes of a repository, its proxy and `status` agree on what is approved."""

import os
import random
import shutil
import sys
from pathlib import Path

import pytest

from facevalue._app.servers.locks import place_of_entry
from facevalue._app.servers.server_answers import take_servers
from facevalue._policy.approval import Approval
from facevalue._protocol.kinds import items_of
from facevalue._store.lock import editing
from facevalue._store.lock_format import dump

from support import HI, invoke, tool
from support.laptop import commit_all, configure, git, held, status, tools_through
from support.servers import Scripted
from support.systems import needs_git, write_policy

pytestmark = [pytest.mark.slow, needs_git]

TOOLS = [tool(name, f"Does {name}.") for name in ("a", "b", "c", "d")] + [tool("e", f"Does e.{HI}")]
ITEMS = items_of({"tools": TOOLS})
INFO = {"serverInfo": {"name": "db"}}


class Repository:
    """It has a server `db`, a second branch in a worktree, and a folder `sub`. Each method is one event."""

    def __init__(self, chance, folder):
        self.chance = chance
        self.server = Scripted(tools=TOOLS, **INFO)
        self.checkouts = [Path.cwd(), folder / "worktree"]
        self.spell_the_lock()
        for lock in ("facevalue.lock", "sub/facevalue.lock"):
            Path(lock).parent.mkdir(exist_ok=True)
            Path(lock).write_text(dump({"db": self._some_approval()}))
        git("init")
        commit_all()
        git("worktree", "add", self.checkouts[1])

    def _some_approval(self):
        approval = Approval().with_only([*items_of(INFO), *self.chance.sample(ITEMS, 3)])
        approval.reject(item.key for item in self.chance.sample(ITEMS, self.chance.randrange(2)))
        return approval

    @property
    def top(self):
        return next(each for each in self.checkouts if Path.cwd().is_relative_to(each))

    def spell_the_lock(self):
        lock = self.chance.choice(["facevalue.lock", "facevalue.lock", str(self.top / "facevalue.lock")])
        arguments = ["proxy", "--as-approved", "--lock", lock, "--name", "db", "--", *self.server.argv]
        configure(self.top / ".mcp.json", db={"command": "facevalue", "args": arguments})

    def move(self):
        os.chdir(self.chance.choice(self.checkouts) / self.chance.choice([".", "sub"]))

    def pull_a_teammates_approval(self):
        with editing(self.top / self.chance.choice(["facevalue.lock", "sub/facevalue.lock"])) as servers:
            servers["db"] = self._some_approval()

    def empty_the_nested_lock(self):
        (self.top / "sub/facevalue.lock").write_text(dump({}))

    def check_out_the_old_locks(self):
        git("checkout", "--", "facevalue.lock", "sub", cwd=self.top)

    def reject(self):
        assert invoke("reject", "db", "tool:" + self.chance.choice("abcde")).exit_code == 0

    def trust(self):
        invoke("trust", *self.chance.choice([["."], ["--server", "db"], ["--undo", "--server", "db"]]))

    def ship_a_policy(self):
        exclusive = self.chance.choice(["false", "false", "true"])
        policy = write_policy(f'lock = "approved.lock"\nexclusive = {exclusive}')
        name = self.chance.choice(["db", "company-db"])
        policy.with_name("approved.lock").write_text(dump({name: self._some_approval()}))

    def withdraw_the_policy(self):
        shutil.rmtree(write_policy("").parent)

    def say_yes_to_everything(self):
        invoke("approve", "--yes", "--accept-findings")
        assert held() is None


EVENTS = [
    *(Repository.move, Repository.move, Repository.spell_the_lock),
    *(
        Repository.pull_a_teammates_approval,
        Repository.empty_the_nested_lock,
        Repository.check_out_the_old_locks,
    ),
    *(Repository.reject, Repository.trust, Repository.say_yes_to_everything),
    *(Repository.ship_a_policy, Repository.withdraw_the_policy),
]


@pytest.mark.parametrize("seed", range(4))
def test_the_proxy_passes_just_what_status_takes_for_approved(seed, home, tmp_path, monkeypatch):
    (home / ".claude").mkdir()
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    chance = random.Random(seed)
    repository = Repository(chance, tmp_path)
    history, outcomes = [], set()
    for event in chance.sample(EVENTS, len(EVENTS)):
        history.append(event.__name__)
        event(repository)

        state = take_servers()
        [server] = state.servers
        approval = state.locks.in_force(place_of_entry(server.entry), ITEMS) or Approval()
        left = [item for item in ITEMS if not approval.rejects(item.key)]
        clean = [item for item in left if item.name != "e"]
        approved = {
            item.name for item in left if approval.covers(item) or (approval.trusted and item in clean)
        }

        assert set(tools_through(repository.top / ".mcp.json", "db")) == approved, history
        [reported] = status()[1]["servers"]
        assert reported["waiting"] == len(left) - len(approved), history
        outcomes.add(frozenset(approved))
    assert len(outcomes) > 1
