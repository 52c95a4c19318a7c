"""Sets up the demo's room, plays the people's lines, and clears it all away."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from party_tui.demo import project, script
from party_tui.demo.stage import CHECKOUT, VIEWER
from relay.actions.turns import steering
from relay.errors import Refusal
from relay.protocol.channels import AddToChannel, CreateChannel, GetCharter, SetCharter, SetRole
from relay.protocol.chat import Send
from relay.protocol.mailbox import AwaitAnswers
from relay.protocol.members import Invite
from relay.protocol.session import new_secret
from relay.protocol.work import Work
from relay.transport import links, transfer
from relay.transport.blocking import BlockingClient
from runner.identity import enrolment
from runner.identity.home import Home
from runner.programs import python_module

CHANNEL = "general"


class Director:
    def __init__(self, folder: Path, pace: float, exits: ExitStack) -> None:
        self._folder = folder
        self._pace = pace
        self._exits = exits
        self.home = Home(folder / "home")
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            del os.environ[name]  # they would point git at a repository of the user's
        os.environ.update(PARTY_HOME=str(self.home.path), PARTY_KEYRING="off")

    def _start(self, *command: str, **options: Any) -> subprocess.Popen[bytes]:
        quiet: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        process = subprocess.Popen(command, cwd=self._folder, **(quiet | options))
        self._exits.enter_context(process)
        self._exits.callback(process.kill)
        return process

    def set_up(self) -> None:
        project.create(self._folder / CHECKOUT)
        flags = "--data", str(self._folder / "relay"), "--listen", "127.0.0.1:0", "--org", "acme"
        relay = self._start(*python_module("relay"), *flags, stdout=subprocess.PIPE)
        assert relay.stdout
        self._viewer = enrolment.join(
            self.home, json.loads(relay.stdout.readline())["invite"], VIEWER
        )
        self._ann = ann = self._exits.enter_context(self.home.login(self._viewer).connect())
        for name, role in script.ROLES.items():
            enrolment.add_agent(self.home, self._viewer, name, CHANNEL, role)
        ann.call(CreateChannel("release"))
        self._raj = self._invite("raj", Invite(CHANNEL, new_secret()))
        self._sam = self._invite("sam", Invite(CHANNEL, new_secret(), "guest", "globex", True))
        ann.call(AddToChannel("release", "raj"))
        ann.call(SetRole(CHANNEL, VIEWER, "On call this week"))
        ann.call(SetCharter(CHANNEL, script.CHARTER, ann.call(GetCharter(CHANNEL)).revision))

    def _invite(self, name: str, invite: Invite) -> BlockingClient:
        link = links.invite_link(self._ann.call(invite).url, invite.secret)
        client = self._exits.enter_context(BlockingClient.joining(link, new_secret(), name))
        assert client.welcome
        return client

    def start_runners(self) -> None:
        for name in script.PARTS:
            workspace = shutil.copytree(self._folder / CHECKOUT, self._folder / name)
            self._start(
                *python_module("party_tui.demo.agent"), name, str(self._pace), str(workspace)
            )

    def play(self) -> None:
        ann, sam = self._ann, self._sam
        with suppress(Refusal):  # the viewer may do anything meanwhile, or leave
            self._raj.call(Send("release", script.RELEASE_NOTE))
            ann.call(Send(CHANNEL, script.SOAK, due=time.time() + 9 * 3600))
            for request in script.BAKEOFF, script.DEPLOY:
                ann.call(AwaitAnswers(CHANNEL, ann.call(Send(CHANNEL, request)).seq))
            log = sam.run(transfer.upload("webhook-errors.log", script.ERROR_LOG.encode()))
            sam.call(Send(CHANNEL, script.REPORT, files=[log]))
            time.sleep(self._pace)
            ann.call(Send(CHANNEL, script.HANDOFF))
            time.sleep(4 * self._pace)
            for work in ann.call(Work(CHANNEL)):
                if work.to.startswith("backend@") and work.state == "running":
                    ann.call(steering(work, script.STEER))


def main(pace: float) -> None:
    with tempfile.TemporaryDirectory(prefix="party-demo-") as folder, ExitStack() as exits:
        director = Director(Path(folder), pace, exits)
        director.set_up()
        print(director.home.path, flush=True)
        director.start_runners()
        threading.Thread(target=director.play, daemon=True).start()
        sys.stdin.read()


if __name__ == "__main__":
    main(float(sys.argv[1]))
