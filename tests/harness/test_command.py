import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from runner.harness import command
from runner.harness.base import Answered, DidNothing, Failed
from runner.harness.process import reaper
from runner.harness.steps import Lines, Status

ENV = {"PATH": "/usr/bin:/bin"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and setsid")
LAUNCHERS = ["", pytest.param("setsid", marks=linux_only)]


@pytest.fixture
def script(make_agent):
    def make(text, environ=ENV, **options):
        return make_agent("command", environ, argv=("sh", "-c", text), **options)

    return make


@pytest.mark.parametrize(
    "body", ["`echo x` $(echo y) \"a\" 'b'\n\n  c", "/help", "-rf", "界" * 70_000], ids=len
)
async def test_the_request_arrives_unchanged(script, workspace, body):
    assert await script("tee copy").answer(body) == body
    assert (workspace / "copy").read_bytes() == body.encode()


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("echo '  42'", Answered("  42")),
        (r"printf '\357\273\27742\r\n'", Answered("42")),
        ("echo ' '", Answered("")),
        ("echo busy >&2; exit 75", DidNothing("try_later", "busy")),
        (
            "echo half; echo status: a >&2; echo broke >&2; exit 3",
            Failed("command_failed", "broke"),
        ),
        ("exit 3", Failed("command_failed", "sh exited with status 3.")),
    ],
)
async def test_the_exit_status_decides_the_ending(script, text, ending):
    assert (await script(text).run("unread " * 50_000)).ending == ending


async def test_a_missing_program_is_found_at_start_and_provably_does_nothing(make_agent):
    agent = make_agent("command", ENV, argv=("no-such-program",))

    [finding] = await agent.harness.check()
    ending = (await agent.run(credentials=b"token")).ending

    assert (finding.state, finding.detail) == ("error", "no-such-program is not a program on PATH.")
    assert isinstance(ending, DidNothing)
    assert not list(agent.harness.folder.glob("jobs/*"))


async def test_long_lines_on_both_outputs_end_normally(script):
    line = "head -c 1048576 /dev/zero | tr '\\0' x"
    assert await script(f"{line} >&2; {line}").answer() == "x" * 1048576


@pytest.mark.parametrize("padding", ["", "x", "xx"])
async def test_no_cut_falls_inside_a_character(script, monkeypatch, padding):
    monkeypatch.setattr(command, "MAX_ANSWER_BYTES", 100_000)
    text = padding + "界" * 50_000 + padding

    answer = await script("cat").answer(text)
    failure = (await script("cat >&2; exit 1").run(text)).ending

    assert answer.endswith(command.CUT_NOTE) and len(answer.encode()) <= 100_000
    assert text.startswith(answer.removesuffix(command.CUT_NOTE))
    assert len(failure.detail) > 100 and text.endswith(failure.detail)


async def test_endless_output_takes_bounded_memory(script, monkeypatch):
    monkeypatch.setattr(command, "MAX_ANSWER_BYTES", 100_000)
    tracemalloc.start()
    try:
        await script("yes | head -c 50000000; yes | head -c 50000000 >&2").answer()
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


async def test_only_status_lines_become_activity(script):
    seen = []
    agent = script("echo + token >&2; printf 'status: bui' >&2; echo lding >&2; echo x >&2")
    await agent.run(on_step=seen.append)
    assert [step for step in seen if isinstance(step, Status)] == [Status("building")]
    lines = [step.data for step in seen if isinstance(step, Lines)]
    assert b"".join(lines) == b"+ token\nstatus: building\nx\n"
    assert all(data.endswith(b"\n") for data in lines)


async def test_the_reaper_holds_a_lock_until_it_is_done(script, tmp_path):
    with (tmp_path / "lock").open("w") as first:
        fcntl.flock(first, fcntl.LOCK_EX)
        agent = script("cat", reaper_holds=(first.fileno(),))
    with (tmp_path / "lock").open("w") as second:
        with pytest.raises(BlockingIOError):
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await agent.harness.close()
        fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)


async def test_only_listed_variables_are_inherited(script):
    environ = ENV | {"GITHUB_TOKEN": "a", "PARTY_AS": "ann", "WANTED": "b", "LC_TIME": "C"}
    agent = script("env", environ, pass_env=("WANTED",))

    lines = set((await agent.answer(env={"PARTY_SEQ": "7"})).splitlines())

    assert {"WANTED=b", "LC_TIME=C", "PARTY_SEQ=7"} <= lines
    assert not {"GITHUB_TOKEN=a", "PARTY_AS=ann"} & lines


async def test_credentials_are_in_a_private_file_for_the_turn_only(script):
    agent = script('echo "$PARTY_JOB $(cat $PARTY_JOB) $(ls -l $PARTY_JOB)"')

    path, content, mode, *_ = (await agent.answer(credentials=b"token")).split()

    assert (content, mode[:10]) == ("token", "-rw-------")
    assert not os.path.exists(path)


async def test_turns_go_on_after_the_temporary_folder_is_cleaned_away(script):
    agent = script("cat $PARTY_JOB")
    shutil.rmtree(agent.harness.folder)
    assert await agent.answer(credentials=b"token") == "token"


async def test_turns_run_where_there_are_no_process_descriptors(script, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    assert await script("cat").answer("hello") == "hello"


def open_descriptors():
    """What this process has open, but for /proc, which a sweep for strays may be reading now."""
    targets = Counter()
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            targets[os.readlink(descriptor)] += 1
    return Counter({name: n for name, n in targets.items() if not name.startswith("/proc")})


@linux_only
async def test_many_turns_leave_no_descriptors_or_files(script):
    agent = script("cat")
    before = open_descriptors()

    answers = await asyncio.gather(*(agent.answer(str(n)) for n in range(40)))

    assert answers == [str(n) for n in range(40)]
    assert not open_descriptors() - before
    assert not list(agent.harness.folder.glob("jobs/*"))


@pytest.mark.parametrize("launcher", LAUNCHERS)
async def test_a_grandchild_ends_with_the_turn(script, lifeline, workspace, launcher):
    os.mkfifo(workspace / "go")
    turn = asyncio.create_task(script(f"{lifeline.held_by(launcher)} cat go").answer())
    await lifeline.started()
    await asyncio.to_thread((workspace / "go").write_text, "done")

    assert await turn == "done"
    await lifeline.ended()


async def test_cancelling_ends_a_group_that_ignores_sigterm_and_no_other(
    script, lifeline, monkeypatch
):
    monkeypatch.setattr(reaper, "GRACE_S", 0.1)
    agent = script(f'if [ -n "$OTHER" ]; then cat {lifeline.path}.go; exit; fi; '
                   f"trap '' TERM; {lifeline.held_by()} wait")  # fmt: skip
    go = Path(f"{lifeline.path}.go")
    os.mkfifo(go)
    other = asyncio.create_task(agent.answer(env={"OTHER": "1"}))
    turn = asyncio.create_task(agent.run())
    await lifeline.started()

    turn.cancel()
    await asyncio.wait([turn])
    await lifeline.ended()
    await asyncio.to_thread(go.write_text, "untouched")

    assert turn.cancelled()
    assert await other == "untouched"


async def test_a_killed_reaper_is_replaced(script):
    agent = script("cat")
    folder, first = agent.harness.folder, agent.harness._supervisor._reaper
    first.send_signal(signal.SIGKILL)
    first.wait()

    assert await agent.answer("still here") == "still here"
    await agent.harness.close()
    assert not folder.exists()


def test_the_command_harness_loads_no_other():
    code = "import sys, runner.harness.command; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"runner.harness.model", "runner.harness.sandbox.reach"} & set(loaded)
