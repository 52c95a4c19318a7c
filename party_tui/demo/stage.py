"""Starting and ending the demo, from the screen's side."""

import os
import subprocess
from pathlib import Path
from typing import Self

from relay.errors import Refusal
from runner.identity.home import Home
from runner.programs import python_module

VIEWER = "ann"
CHECKOUT = "project"


class Stage:
    """`pace` scales the agents' pretended thinking time.

    The demo runs in a process of its own, which clears everything away when its standard input
    closes. So nothing is left even if the screen is killed.
    """

    def __init__(self, pace: float = 1) -> None:
        self._pace = pace

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [*python_module("party_tui.demo.director"), str(self._pace)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdout
        if not (path := self._process.stdout.readline().strip()):
            cause = self._process.communicate()[1].decode(errors="replace").strip()
            raise Refusal("demo", "The demo did not start. " + cause.rpartition("\n")[2])
        self.home = Home(Path(os.fsdecode(path)))
        self.checkout = self.home.path.with_name(CHECKOUT)
        self.viewer = self.home.named(VIEWER)
        return self

    def __exit__(self, *exc: object) -> None:
        self._process.communicate()
