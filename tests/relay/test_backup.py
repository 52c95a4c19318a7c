import asyncio
import os
import shutil

import pytest

from relay import folder
from relay.errors import Refusal
from relay.protocol.chat import History
from relay.protocol.mailbox import AwaitAnswers
from relay.protocol.members import AddAgent
from relay.protocol.session import new_secret
from relay.server.process import admin
from relay.transport import links, transfer
from relay.transport.blocking import BlockingClient
from tests.relay.hand_runner import HandRunner
from tests.relay.test_tls import PublicRelay


async def go_back(relay, backup):
    await relay.kill()
    shutil.rmtree(relay.data)
    admin.restore(relay.data, backup)
    await relay.start()


async def test_a_live_backup_restores_with_its_files_and_certificate(tmp_path):
    async with PublicRelay(tmp_path / "data") as relay:
        ann, pin = await relay.human("ann"), links.parse(relay.url).pin
        sent = await ann.send("general", "kept", files=[await ann.run(transfer.upload("a", b"hi"))])
        admin.backup(relay.data, tmp_path / "backup")
        assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
        await go_back(relay, tmp_path / "backup")
        assert links.parse(relay.url).pin == pin
        (sent,) = (await ann.call(History("general"))).messages
        assert await ann.run(transfer.download("general", 1, 0, sent.attachments[0])) == b"hi"


async def test_a_restore_leaves_its_files_to_the_folders_owner(tmp_path):
    async with PublicRelay(tmp_path / "data") as relay:
        admin.backup(relay.data, tmp_path / "backup")
    (service := tmp_path / "service").mkdir()
    owner = os.geteuid() or 61587  # only root can write for another
    os.chown(service, owner, -1)

    admin.restore(service, tmp_path / "backup")

    assert {path.name: path.stat().st_uid for path in service.iterdir()} == dict.fromkeys(
        ["relay.db", "relay.pem", "relay.lock"], owner
    )


async def test_a_restore_follows_a_link_whose_folder_was_moved_away(relay, tmp_path):
    admin.backup(relay.data, tmp_path / "backup")
    (tmp_path / "link").symlink_to(tmp_path / "private" / "data")

    admin.restore(tmp_path / "link", tmp_path / "backup")

    assert (tmp_path / "private" / "data" / folder.DATABASE).exists()


async def test_neither_backup_nor_restore_overwrites_anything(relay, tmp_path):
    admin.backup(relay.data, tmp_path / "backup")
    (tmp_path / "junk").write_text("junk" * 1000)
    attempts = {
        "file_exists": lambda: admin.backup(relay.data, tmp_path / "backup"),
        "data_in_use": lambda: admin.restore(relay.data, tmp_path / "backup"),
        "not_found": lambda: admin.backup(tmp_path / "nowhere", tmp_path / "other"),
        "bad_data": lambda: admin.restore(tmp_path / "new", tmp_path / "junk"),
    }
    for code, attempt in attempts.items():
        with pytest.raises(Refusal) as refused:
            attempt()
        assert refused.value.code == code
    assert not (tmp_path / "new" / folder.DATABASE).exists()
    await asyncio.to_thread(admin.stop, relay.data)
    with pytest.raises(Refusal, match="never overwritten"):
        admin.restore(relay.data, tmp_path / "backup")


async def test_a_follower_that_is_ahead_of_a_restored_relay_misses_nothing(team, tmp_path):
    await team.ann.send("general", "before")
    admin.backup(team.relay.data, tmp_path / "backup")
    feed = team.bob.follow("general", since=0)
    for body in "lost 1", "lost 2":
        await team.ann.send("general", body)
    assert [(await anext(feed)).seq for _ in range(3)] == [1, 2, 3]
    await go_back(team.relay, tmp_path / "backup")
    for body in "abc":
        await team.ann.send("general", body)
    assert [(await anext(feed)).body for _ in range(3)] == ["a", "b", "c"]


async def test_ids_are_not_reused_and_work_that_ran_since_is_not_run_again(team, tmp_path):
    request = await team.ann.send("general", "@bob go")
    admin.backup(team.relay.data, tmp_path / "backup")
    lost = await team.ann.call(AddAgent("general", "lost", new_secret()))
    bob = await HandRunner(team.bob).serve()
    job = await bob.begin()
    await go_back(team.relay, tmp_path / "backup")
    assert (await bob.finish(job, "done")).state == "replied"
    assert (await team.ann.call(AddAgent("general", "new", new_secret()))).id > lost.id
    page = await team.ann.call(History("general", thread=request.seq))
    assert [m.body for m in page.messages] == ["@bob go", "done"]


async def test_a_wait_for_a_request_that_a_restore_lost_gets_no_other_answer(relay, tmp_path):
    ann = await relay.human("ann")
    await ann.call(AddAgent("general", "bob", new_secret()))
    admin.backup(relay.data, tmp_path / "backup")
    sent = await ann.send("general", "@bob is it safe?")
    waiting = ann.submit(AwaitAnswers("general", sent.seq))
    with BlockingClient(relay.url, ann.token) as command:
        await asyncio.to_thread(command.call, History("general"))
        await go_back(relay, tmp_path / "backup")
        await ann.send("general", "@bob is the sky blue?")

        for call in waiting, asyncio.to_thread(command.call, AwaitAnswers("general", sent.seq, 0)):
            with pytest.raises(Refusal, match="no message 1"):
                await call


async def test_a_token_that_a_restore_lost_is_not_just_called_revoked(relay, tmp_path):
    await relay.human("ann")
    admin.backup(relay.data, tmp_path / "backup")
    late = await relay.human("late")
    await go_back(relay, tmp_path / "backup")

    with pytest.raises(Refusal, match="newer than the backup"):
        await relay.connect(late.token)
