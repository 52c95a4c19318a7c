import asyncio
import re

import pytest

from relay.actions import linking
from relay.protocol.channels import (
    CreateChannel,
    GetCharter,
    ListChannels,
    RemoveFromChannel,
    SetCharter,
)
from relay.protocol.chat import Who
from relay.protocol.members import Invite, Rename
from relay.protocol.session import new_secret
from relay.protocol.wrapup import StartWrapup
from tests.relay.hand_runner import HandRunner
from tests.relay.test_actions import stored_files
from tests.support import PATIENCE
from tests.tui.seat import MEDIUM, NARROW, WIDE, log_of, machine_for, seated


@pytest.mark.parametrize(
    ("size", "panes"),
    [
        (WIDE, ["channels", "presence", "chat", "decisions", "division"]),
        (MEDIUM, ["channels", "presence", "chat"]),
        (NARROW, ["chat"]),
    ],
)
async def test_each_width_shows_what_fits_and_any_pane_is_two_keys_away(screen, size, panes):
    async with screen(size) as ann:
        assert [pane.id for pane in ann.ui.frame.in_view()] == panes
        hints = {"d": "Nothing needs you", "w": "Nobody owes", "i": "All read", "v": "ACCOUNT"}
        for key, words in (hints | {"p": "AGENTS", "c": "▸ #general", "h": "revision"}).items():
            await ann.press("escape", key)
            await ann.sees(words)
            await ann.press("escape")


async def test_shrinking_a_wide_screen_to_any_width_keeps_it_usable(screen):
    async with screen() as ann:
        for width in 82, 80, 78, 76, 40, 4:
            await ann.pilot.resize_terminal(width, 24)
            await ann.pilot.resize_terminal(*WIDE)
        await ann.enter("still here")
        await ann.sees("still here", pane="chat")


async def test_work_is_a_tree_of_who_waits_on_whom_with_stories_and_cost(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.enter("@bob ship it")
        await ann.press("alt+w")
        await bob.turn("@api build it\n@api-tests test it", seconds=3, cost_usd=0.25)

        await ann.sees("ann → bob", "├ bob → api ", "└ bob → api-tests", "next:", pane="work")
        await ann.sees("waiting for other agents", "It is queued", pane="work")
        await ann.until(lambda: re.search(r"bob +1 +3 s .* \$0.25", ann.pane("today")))
        await ann.press("down", "x", "ctrl+y")
        await ann.sees("└ bob → api-tests", gone=["├ bob → api "], pane="work")


async def test_a_request_whose_runner_has_gone_does_not_read_as_running(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.enter("@bob ship it")
        await bob.begin()
        await ann.sees("► running", pane="chat")
        await team.bob.close()
        await ann.sees("? runner offline", gone=["running"], pane="chat")


async def test_a_role_set_from_the_division_table_reaches_the_charter(screen):
    async with screen() as ann:
        await ann.press("alt+v", "enter", *"Owns the API", "enter")
        await ann.sees("Owns the API", "acme:ann", pane="division")
        await ann.enter("/sync")
        await ann.sees("Owns the API", gone=["ap:division"], pane="charter")


async def test_a_concurrent_charter_edit_loses_neither_text(team, screen):
    start = await team.ann.call(SetCharter("general", "rules\n", await revision(team)))
    async with screen() as ann:
        await ann.press("alt+h", "e")
        await ann.sees("Ctrl+S save")
        await ann.press(*"mine", "enter")
        await team.ann.call(SetCharter("general", "theirs\nrules\n", start.revision))
        await ann.press("ctrl+s")
        await ann.sees("<<<<<<< yours", "mine", "theirs", "Someone saved the charter meanwhile")
        await ann.press("escape")

    async with screen() as ann:
        await ann.press("alt+h", "e")
        await ann.sees("<<<<<<< yours")
        await ann.press("ctrl+u", "ctrl+k", "delete", "down", "ctrl+k", "delete")
        await ann.press("down", "ctrl+k", "delete", "ctrl+s")
        await ann.sees("mine", "theirs", pane="charter")
        assert (await team.ann.call(GetCharter("general"))).body == "mine\ntheirs\nrules\n"


async def revision(team):
    return (await team.ann.call(GetCharter("general"))).revision


async def test_an_open_wrap_up_says_who_is_not_ready(team, screen):
    await HandRunner(team.bob).serve()
    async with screen() as ann:
        await team.ann.call(StartWrapup("general", "shipped", ["bob", "api"]))
        await ann.sees("Wrap-up v1 · not ready: api · 1 of 2 ready")
        await ann.enter("/wrapup cancel")
        await ann.sees(gone=["not ready"])


async def test_a_new_channel_opens_and_its_invite_lets_a_guest_in(team, screen):
    async with screen() as ann:
        await ann.enter("/new outage")
        await ann.sees("▸ #outage")
        await ann.enter("/invite")
        await ann.press(*"guest", "enter", *"globex", "enter")
        await ann.sees("party join ws://", "only on this machine")
        link = re.search(r"party join (\S+)", ann.text)[1]
        await ann.press("escape")
        await team.relay.redeem(link, "sam")

        await ann.sees("sam@globex", pane="presence")


async def test_a_mistyped_channel_is_named_with_the_nearest(screen):
    async with screen(channel="genral") as ann:
        await ann.sees("You are not in #genral. Did you mean #general?")


async def test_a_removed_guest_is_not_told_to_make_a_channel(team, tmp_path):
    gus = await team.relay.human("gus", org="globex")
    async with seated(machine_for(tmp_path / "gus", team.relay, gus)) as seat:
        await team.ann.call(RemoveFromChannel("general", "gus"))
        await seat.sees("No channels yet. /join LINK")


async def test_being_removed_from_the_last_channel_says_what_to_do(team, tmp_path):
    raj = await team.relay.human("raj")
    async with seated(machine_for(tmp_path / "raj", team.relay, raj)) as seat:
        await team.ann.call(RemoveFromChannel("general", "raj"))
        await seat.sees("You are in no channel.")
        await seat.enter("/new mine")
        await seat.sees("▸ #mine")


async def test_a_file_is_attached_previewed_and_saved(team, screen, tmp_path):
    (file := tmp_path / "trace 界.py").write_text("def broken(): ...\n" * 20_000)
    async with screen() as ann:
        await ann.enter(f"/attach '{file}'")
        await ann.sees("▤ trace 界.py", "/detach")
        await ann.enter("/detach")
        await ann.sees(gone=["▤ trace 界.py"])
        await ann.enter(f"/attach '{file}'")
        await ann.sees("▤ trace 界.py", "/detach")
        await ann.enter("see this")
        (sent,) = await log_of(team.ann, len)
        assert stored_files(team) == [file.name]
        assert [each.name for each in sent.attachments] == [file.name]

        await ann.sees("▤ trace 界.py", pane="chat")
        await ann.press("escape", "o")
        await ann.sees("def broken")
        await ann.press("s")
        await ann.sees("Saved as")
        assert (tmp_path / "user/Downloads" / file.name).read_bytes() == file.read_bytes()


async def test_a_missing_file_is_refused_with_its_name(screen):
    async with screen() as ann:
        await ann.enter("/attach /no/such.log")
        await ann.sees("Cannot read /no/such.log")


async def test_a_read_only_screen_changes_nothing(team, screen):
    await team.bob.send("general", "@ann look")
    async with screen(read_only=True) as wall:
        await wall.sees("@ann look", "read-only", gone=["Message #general"])
        await wall.press("up", "r")
        await wall.sees("This screen only watches.")
        await wall.press("w")
        await wall.sees("Nobody owes")
        wall.ui.attention.looked()
        assert "read" not in wall.ui._calls
    assert (await team.ann.call(ListChannels()))[0].mentions == 1


async def test_as_switches_to_another_identity_of_the_home(team, screen, machine):
    bob = machine.home.store(team.relay.url, team.bob.token, team.bob.welcome)
    async with screen() as ann:
        await ann.enter("/as bob")
        await ann.sees("agent on 127.0.0.1")
        await ann.press("enter")
        await ann.app.workers.wait_for_complete()
    assert ann.app.return_value == bob


async def test_the_theme_is_remembered(screen):
    async with screen() as ann:
        await ann.enter("/theme")
    async with screen() as ann:
        assert ann.app.theme == "light"


async def test_the_mouse_selects_and_presses_hints(team, screen):
    await team.ann.send("general", "click me")
    async with screen() as ann:
        await ann.sees("click me")
        await ann.pilot.click("#chat", offset=(8, ann.ui.chat.size.height))
        await ann.sees("▌  click me")
        await ann.pilot.click("#header", offset=(ann.text.index("Work"), 0))
        await ann.sees("Nobody owes")


async def test_a_direct_conversation_is_called_by_the_other_persons_name(team, screen):
    await team.relay.human("raj")
    async with screen() as ann:
        await ann.enter("/dm raj")
        await ann.sees("▸ @raj")
        await ann.enter("/leave")
        await ann.sees("Leave @raj?")


async def test_work_stays_with_a_member_who_is_renamed(team, screen):
    async with screen() as ann:
        await ann.enter("@bob ship it")
        await ann.sees("bob ○ queued", pane="chat")
        await team.ann.call(Rename("rob", "bob"))
        await ann.sees("rob ○ queued", pane="chat")
        await ann.enter("/cancel 1")
        await ann.sees("Cancel #1?")
        await ann.press("ctrl+y")
        await ann.sees("rob – cancelled", pane="chat")


async def test_a_second_invite_opens_its_channel(team, screen):
    carl = await team.relay.human("carl")
    await carl.call(CreateChannel("outage"))
    invitation = await carl.call(Invite("outage", secret := new_secret()))
    async with screen() as ann:
        await ann.paste(f"/join {invitation.url}/join/{secret}")
        await ann.press("enter")
        await ann.sees("▸ #outage", pane="channels")


async def test_a_link_with_a_key_is_used_only_if_you_made_it(team, screen):
    invitation = await team.ann.call(Invite("general", secret := new_secret()))
    async with screen() as ann:
        await ann.paste(f"/join {invitation.url}/pin/key/{'0' * 64}/join/{secret}")
        await ann.press("enter")
        await ann.sees("Did you make this link?")


async def join_own(ann, team, kind, **terms):
    invite = Invite("general", new_secret(), kind, **terms)
    _, link = await team.ann.run(linking.invite(invite, team.ann.keys))
    await ann.paste(f"/join {link}")
    await ann.press("enter")
    await ann.sees("Did you make this link?")
    await ann.press("ctrl+y")


async def test_the_screen_starts_anew_with_the_key_that_a_link_brought(team, screen, machine):
    successors = asyncio.Queue()
    async with screen() as ann:
        ann.app.exit = successors.put_nowait
        await join_own(ann, team, "self")
        assert await asyncio.wait_for(successors.get(), PATIENCE) == machine.identity
        del ann.app.exit


async def test_the_screen_does_not_go_on_as_a_machine_which_cannot_read(team, screen):
    async with screen() as ann:
        await join_own(ann, team, "machine", machine="box")
        await ann.sees("This machine is linked")


async def test_joining_under_a_name_that_is_taken_asks_for_another(team, screen, machine):
    invitation = await team.ann.call(Invite("general", secret := new_secret()))
    async with screen() as ann:
        await ann.paste(f"/join {invitation.url}/join/{secret} --name bob")
        await ann.press("enter")
        await ann.sees("is called bob", "Your name")
        await ann.enter("eve")
        await team.ann.until(Who("general"), lambda found: found[-1].name == "eve")
        await ann.app.workers.wait_for_complete()
    assert ann.app.return_value.name == "eve"
