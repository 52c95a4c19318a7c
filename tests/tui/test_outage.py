import asyncio
import shutil
import signal

from party_tui.state.drafts import Draft, Drafts
from relay.folder import SOCKET
from relay.protocol.channels import GetCharter, ListChannels
from relay.protocol.chat import Send
from relay.protocol.members import RevokeToken
from tests.tui.seat import bodies, machine_for, seated


async def test_what_is_sent_while_the_relay_is_away_goes_when_it_returns(team, screen):
    async with screen() as ann:
        await team.relay.kill()
        await ann.sees("The relay is out of reach")
        await ann.enter("one")
        await ann.enter("two")
        await ann.sees("2 unsent", "not sent yet")
        await team.relay.start()

        await ann.sees("two", gone=["out of reach", "not sent yet", "sending"])
        assert await bodies(team.ann, 2) == ["one", "two"]


async def test_unsent_messages_outlive_the_screen_and_are_sent_once(
    team, screen, machine, tmp_path
):
    await team.relay.kill()
    async with screen(connected=False) as ann:
        await ann.sees("The relay is out of reach")
        await ann.enter("@bob written offline")
        await ann.press(*"and a draft")
    shutil.copytree(machine.folder, kept := tmp_path / "kept")
    await team.relay.start()

    for _ in range(2):  # the second time, as if it had crashed before hearing the reply
        shutil.copytree(kept, machine.folder, dirs_exist_ok=True)
        async with screen() as ann:
            await ann.sees("bob ○ queued", "and a draft", gone=["sending"])

    assert await bodies(team.ann, 1) == ["@bob written offline"]
    assert not Drafts(machine.folder).outbox


async def test_an_order_is_refused_rather_than_held_back(team, screen):
    async with screen() as ann:
        await team.relay.kill()
        await ann.sees("out of reach")
        await ann.enter("/pause")
        await ann.sees("Try again when it is back.")


async def test_a_relay_restored_from_a_backup_replaces_what_was_shown(team, screen, tmp_path):
    await team.ann.send("general", "before the backup")
    await team.relay.kill()
    backup = tmp_path / "backup"
    shutil.copytree(team.relay.data, backup, ignore=shutil.ignore_patterns(SOCKET))
    await team.relay.start()
    await asyncio.gather(*(team.ann.send("general", f"lost {n}") for n in range(100)))
    async with screen() as ann:
        await ann.sees("lost 99")
        await ann.press("pageup")
        await team.relay.kill()
        shutil.rmtree(team.relay.data)
        shutil.copytree(backup, team.relay.data)
        await team.relay.start()

        await ann.sees("before the backup", gone=["lost"])


async def test_a_revoked_token_is_said_and_typing_is_not_lost(team, tmp_path):
    async with seated(machine_for(tmp_path / "bob", team.relay, team.bob)) as seat:
        await team.ann.call(RevokeToken(team.bob.token))
        store = seat.ui.store
        await seat.until(lambda: store.outage and store.outage.code == "not_signed_in")
        await seat.sees(store.outage.message[:40], "/join LINK", "/as picks")
        await seat.enter("still here")
        await seat.until(lambda: "✗" in seat.text and seat.ui.composer.text == "still here")


def test_two_screens_on_one_home_keep_each_others_unsent_messages(tmp_path):
    one, other = Drafts(tmp_path), Drafts(tmp_path)
    first = one.queue(Send("general", "a"), Draft("a"))
    other.queue(Send("general", "b"), Draft("b"))
    one.settle(first)
    one.close()
    other.close()

    assert [each.send.body for each in Drafts(tmp_path).outbox.values()] == ["b"]


def test_a_disk_that_fails_is_reported_and_typing_goes_on(tmp_path):
    (tmp_path / "file").touch()
    drafts, heard = Drafts(tmp_path / "file" / "folder"), []
    drafts.on_error = heard.append
    drafts.put("general", Draft("kept in memory"))
    drafts.close()

    assert drafts.get("general").text == "kept in memory"
    assert "lost if you quit" in heard[0]


async def test_an_order_that_a_dying_relay_never_took_is_not_carried_out_later(team, screen):
    async with screen() as ann:
        team.relay.process.send_signal(signal.SIGSTOP)
        await ann.enter("/pause")
        await team.relay.restart()
        await team.bob.send("general", "back again")
        await ann.sees("back again")

        assert not (await team.ann.call(ListChannels()))[0].paused
        assert ann.ui.composer.text == "/pause"


async def test_what_is_typed_while_the_charter_is_being_saved_is_kept(team, screen):
    async with screen() as ann:
        await ann.press("alt+h", "e")
        await ann.sees("Ctrl+S save")
        team.relay.process.send_signal(signal.SIGSTOP)
        try:
            await ann.press(*"first", "ctrl+s")
            await ann.press(*" second", "enter")
        finally:
            team.relay.process.send_signal(signal.SIGCONT)
        await ann.sees("first second", "typed since")
        await ann.press("ctrl+s")
        await ann.sees("first second", gone=["Ctrl+S save"])

    assert (await team.ann.call(GetCharter("general"))).body.startswith("first second")
