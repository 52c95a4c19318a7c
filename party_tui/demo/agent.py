"""`python -m party_tui.demo.agent NAME PACE FOLDER`: a real runner whose model is a script."""

import sys
from contextlib import nullcontext

from msgspec.structs import replace

from party_tui.cli.main import party
from party_tui.demo import script
from party_tui.demo.play import Play
from relay.protocol.machines import Describe
from runner import whereabouts
from runner.harness.base import Answered, Failed, Outcome, Turn, Usage
from runner.harness.command import Command
from runner.harness.registry import HARNESSES, HarnessSpec

_TOKENS_A_CALL, _DOLLARS_A_CALL = 2100, 0.03


class Scripted(Command):
    """Its command is `sh -s NAME PACE`, through which a part can call `party`."""

    async def run(self, turn: Turn) -> Outcome:
        *_, name, pace = self.options.argv
        run = super().run
        play = Play(turn, float(pace), lambda line: run(replace(turn, prompt=line)))
        with turn.steering.receiving(play.steers.append) if turn.steering else nullcontext():
            said = await script.PARTS[name](play)
        usage = Usage(_TOKENS_A_CALL * play.calls, 0, _DOLLARS_A_CALL * play.calls)
        return Outcome(said if isinstance(said, Failed) else Answered(said), usage=usage)


def main(name: str, pace: str, folder: str) -> None:
    implementation = "party_tui.demo.agent:Scripted"
    HARNESSES["script"] = HarnessSpec("script", implementation, steering=True, cost=True)
    # A script has no model, and its temporary folder is of no use to anyone.
    whereabouts.describe = lambda runner, folder, keys: Describe(runner="")
    flags = "--as", name, "--runner", "script", "--workspace", folder
    sys.argv[1:] = ["serve", *flags, "--", "sh", "-s", name, pace]
    party()


if __name__ == "__main__":
    main(*sys.argv[1:])
