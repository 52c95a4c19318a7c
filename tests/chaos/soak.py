"""Watch a runner's and the relay's memory, descriptors and files over many turns."""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from runner.changes import exchange
from tests.serve.machines import Machine
from tests.support import RelayProcess

SAMPLES = 5
SLACK_KIB = 2048
# Each turn has steps and a change.
JOB = 'read -r text; echo "$text" > README; seq 20 >&2; echo "$text"'


def sizes_in(folders):
    """Of each file that is still there when it is looked at."""
    sizes = {}
    for folder, _, names in (entry for top in folders for entry in os.walk(top)):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
    return sizes


def measure(pid, *folders):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    files = sizes_in(folders)
    # A runner remembers for a time which proofs it has used, so that none starts a turn twice.
    history = {one for one in files if one.match("relay.db*") or one.match("proofs/*")}
    return {
        "KiB": int(status["VmRSS"].split()[0]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "files": len(files),
        "KiB on disk": sum(files[path] for path in files.keys() - history) // 1024,
        "KiB of history": sum(files[path] for path in history) // 1024,
    }


async def tidied(home):
    """A turn's own files go just after its answer. Any that stay are then measured."""
    with suppress(TimeoutError):
        async with asyncio.timeout(5):
            while any(map(os.listdir, [*home.glob("*/*/steps"), *home.glob("*/*/changes")])):
                await asyncio.sleep(0.05)


async def read_back(owner, answer):
    steps = [step.text async for step in owner.steps("general", answer.seq, follow=True)]
    assert "\n".join(steps).split() == [str(number) for number in range(1, 21)], steps
    fetched = await owner.run(exchange.fetch(owner.keys, "general", answer.seq))
    assert f"+{answer.answer}\n".encode() in fetched.changes[0].encode(), fetched


async def soak(root, turns):
    """Each sample, as {"runner": figures, "relay": figures}."""
    samples = []
    (root / "tmp").mkdir()
    async with RelayProcess(root / "relay") as relay:
        ann = await relay.human("ann")
        machine = Machine(root / "bob", TMPDIR=str(root / "tmp"))
        machine.make_repository()
        await machine.sign_in(relay.url, (await relay.agent(ann, "bob")).token)
        try:
            served = await machine.serve("--runner", "command", "--", "sh", "-c", JOB)
            began = time.monotonic()
            for turn in range(1, turns + 1):
                (answer,) = await ann.ask("general", f"turn {turn}", to=["bob"])
                assert answer.answer == f"turn {turn}", answer
                await read_back(ann, answer)
                served.log = ""
                if turn % (turns // SAMPLES) == 0:
                    await tidied(machine.home)
                    runner = measure(served.process.pid, machine.home, root / "tmp")
                    samples.append(
                        {"runner": runner, "relay": measure(relay.process.pid, relay.data)}
                    )
                    print(f"{turn} turns, {time.monotonic() - began:.0f} s: {samples[-1]}")
        finally:
            await machine.close()
    return samples


def growth(samples):
    """What grew in the second half. The history has to."""
    middle, last = samples[len(samples) // 2], samples[-1]
    slack = {"KiB": SLACK_KIB, "descriptors": 0, "files": 0, "KiB on disk": 256}
    return [
        f"the {process}'s {figure} grew from {before} to {last[process][figure]}"
        for process in last
        for figure, before in middle[process].items()
        if figure in slack and last[process][figure] > before + slack[figure]
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.chaos.soak", description=__doc__)
    parser.add_argument("--turns", type=int, default=20_000, help="default: %(default)s")
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        grown = growth(asyncio.run(soak(Path(folder), parser.parse_args().turns)))
    sys.exit("\n".join(grown) or None)
