from relay.actions import changes
from relay.protocol.changes import Captured
from relay.transport import transfer
from tests.mcp.support import seq_in
from tests.relay.hand_runner import HandRunner

PATCH = b"diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\x1b[2J\n"


async def test_a_live_session_sees_the_counts_and_reads_the_change(bob, team):
    runner = await HandRunner(team.api).serve()
    seq = seq_in(await bob("send", text="@api fix it"))
    job = await runner.begin()
    upload = await team.api.run(transfer.upload("change", changes.pack(PATCH)))
    done = await runner.finish(job, "fixed", change=Captured(9, 9, 9, upload, False), branch="fix")

    assert 'changed 9 files +9 −9 in worktree "fix"' in await bob("read", id=str(done.answer_seq))
    assert await bob("read", id=str(seq), diff=True) == (
        "1 file +1 −1\n> f (modified)\n> @@ -1,1 +1,1 @@\n> -old\n> +new␛[2J"
    )
