"""Whatever has to start a process, against a process that does nothing."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

from bench.measure import BODY, room, took
from bench.wake import run
from tests.party import Party
from tests.serve.machines import SHELL

PARTY = str(Path(sys.executable).with_name("party"))
BARE = sys.executable, "-c", "pass"
WEBSOCKETS = sys.executable, "-c", "import msgspec, websockets.sync.client"
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}
WHO = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "who"}}
EVERYDAY = {"send": ["send", BODY], "who": ["who"], "history": ["history"]}
# Request 51 is an answered one, and 53 made a change.
OTHERS = (
    *("inbox", "work", "why 51", "log 51", "digest", "search x", "ask --to command true"),
    *("diff 53", "worktree list"),
)


async def medians(timed, times=30):
    """In turns, so that a noisy moment falls on all alike."""
    samples = [[await action() for action in timed.values()] for _ in range(times)]
    return dict(zip(timed, map(statistics.median, zip(*samples, strict=True)), strict=True))


def starting(*argv, **options):
    return lambda: took(run(argv, stderr=DEVNULL, **options))


async def first_mcp_who(env):
    began = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        PARTY, "mcp", "--as", "bot", stdin=PIPE, stdout=PIPE, env=env
    )
    for request in INITIALIZE, WHO:
        process.stdin.write(json.dumps(request).encode() + b"\n")
        assert "isError" not in json.loads(await process.stdout.readline())["result"]
    elapsed = (time.perf_counter() - began) * 1000
    await process.communicate(b"")
    return elapsed


async def woken(env):
    await run([PARTY, "send", f"@bot {time.time()}"], b"", env=env)
    return await starting(PARTY, "watch", "--once", "--as", "bot", env=env)()


async def on_its_own_relay(bench):
    machine = await bench.home_with_relay("own")
    party, env = machine.party, machine.party.env
    party("agent", "add", "bot")
    for _ in range(50):
        party("send", BODY)
    await machine.serve()
    party("ask", "--to", "command", "echo ok")
    (project := machine.party.root / "repository").mkdir()
    subprocess.run(["git", "init", "-q", project], env=env, check=True)
    await machine.serve("--name", "maker", *SHELL, cwd=project)
    party("ask", "--to", "maker", "seq 20 > made; echo ok")
    timed = {"floor": starting(*BARE, env=env), "`party --help`": starting(PARTY, "-h", env=env)}
    timed |= {f"`party {name}`": starting(PARTY, *argv, env=env) for name, argv in EVERYDAY.items()}
    timed["`party mcp` to its first `who`"] = lambda: first_mcp_who(env)
    targets = dict.fromkeys(timed, 5) | {"`party --help`": 4}
    for words in map(str.split, OTHERS):
        timed[f"`party {words[0]}`"] = starting(PARTY, *words, env=env)
    timed["`party watch --once`, with a request waiting"] = lambda: woken(env)
    measured = await medians(timed)
    floor = measured.pop("floor")
    for name, ms in measured.items():
        yield name, ms, floor, targets.get(name), "ms"


async def on_another_relay(bench):
    for _ in range(50):
        await bench.ann.send("general", BODY)
    env = (await bench.machine("file")).party.env
    keyring = {
        "PARTY_KEYRING": "",
        "PYTHON_KEYRING_BACKEND": "tests.cli.keyrings.Open",
        "PYTHONPATH": str(Path(__file__).parent.parent),
    }
    keyring_env = (await bench.machine("keyring", **keyring)).party.env
    timed = {name: starting(PARTY, *argv, env=env) for name, argv in EVERYDAY.items()}
    timed["keyring"] = starting(PARTY, "send", BODY, env=keyring_env)
    measured = await medians(timed | {"floor": starting(*WEBSOCKETS, env=env)})
    floor = measured["floor"]
    for name in EVERYDAY:
        yield f"`party {name}`, on another relay", measured[name], floor, 1.1, "ms"
    yield "`party send` there, with a file-backed keyring", measured["keyring"], floor, None, "ms"


def prompt_hook(folder, prompt):
    """This process stands in for claude. The floor is given the same input."""
    with Party(folder) as party:
        party("init")
        (project := folder / "project").mkdir()
        with party.start("setup", "claude", cwd=project) as setup:
            assert setup.wait() == 0, setup.stderr.read()
    hooks = json.loads((project / ".claude/settings.local.json").read_text())["hooks"]
    event = {
        "session_id": os.urandom(18).hex(),
        "transcript_path": "/t" * 60,
        "cwd": str(project),
        "prompt_id": os.urandom(18).hex(),
        "hook_event_name": "UserPromptSubmit",
        "prompt": prompt,
    }
    lines = {"hook": hooks["UserPromptSubmit"][0]["hooks"][0]["command"], "floor": "true"}
    options = {"stdin": json.dumps(event).encode(), "env": party.env}
    return {name: starting("/bin/sh", "-c", line, **options) for name, line in lines.items()}


async def rows():
    async with room() as bench:
        for section in on_its_own_relay, on_another_relay:
            async for row in section(bench):
                yield row
        for size, prompt, target in ("", BODY, 3), (", of 200 kB", BODY * 1000, None):
            hook = await medians(prompt_hook(bench.folder / f"live{len(prompt)}", prompt), 200)
            name = f"the hook before each prompt of a live claude{size}"
            yield name, hook["hook"], hook["floor"], target, "ms"
