"""`facevalue setup`: work through the queue, and add the hook."""

import sys
from collections.abc import Sequence
from pathlib import Path

from facevalue._app import inventory
from facevalue._app.commands.queue import Queue
from facevalue._app.hook import offer as hook_offer
from facevalue._app.inventory import Inventory
from facevalue._app.questions.question import Person
from facevalue._app.servers.protect import Scope
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import reveal
from facevalue._store.own_folder import refuse_under_an_agent


def setup(configs: Sequence[Path], person: Person, *, unattended: bool, hook: bool = False) -> Inventory:
    """Gives the inventory as it then is.

    If the run is `unattended`, nobody reads the reviews. `hook` offers the hook again where it was declined.
    """
    refuse_throw_away(Path(sys.prefix))
    # Recording an answer would refuse too, but only after the person had read it all.
    refuse_under_an_agent()
    Queue(person, Scope(configs, only_new=unattended)).run()
    hook_offer.install(person, also_declined=hook)
    if configs:
        return inventory.take_for_ci(configs)
    return inventory.take()


def refuse_throw_away(environment: Path) -> None:
    """Hosts will start facevalue by its path, and every server would stop once that was cleaned away."""
    # uv and pipx mark their caches with this file. uv puts one in every virtual environment too.
    for folder in environment.parents:
        if (folder / "CACHEDIR.TAG").exists():
            raise FacevalueError(
                f"This facevalue is in the cache {reveal(str(folder))}, as under uvx or `pipx run`. "
                "Your servers would stop when that is cleaned. "
                "Install it with `uv tool install` or `pipx install`, and run `facevalue setup` again."
            )
