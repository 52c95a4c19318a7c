"""What an agent runs with and where, as one reader may have it."""

from __future__ import annotations

import msgspec

from relay.protocol.model import Member
from relay.server.core.room import Room
from relay.server.output.sight import Sight
from relay.store.machines import ProfileRow
from relay.store.rows import MemberRow

_decode_settings = msgspec.json.Decoder(dict[str, list[str]]).decode


def settings(profile: ProfileRow) -> dict[str, list[str]]:
    return _decode_settings(profile.settings)


def add_to(view: Member, agent: MemberRow, room: Room, sight: Sight) -> None:
    view.sandboxed = agent.sandboxed
    profile = room.store.find(ProfileRow, agent.id)
    if not (profile and sight.reads_profile(agent)):
        return
    view.runner = profile.runner
    view.model, view.effort = profile.model or None, profile.effort or None
    if sight.is_of_org(agent.org):
        view.machine, view.folder = profile.machine or None, profile.folder or None
        view.branch = profile.branch or None
        view.in_place = room.attendance[agent.id].in_place
        view.worktree, view.read_only = bool(profile.worktree), bool(profile.read_only)
        view.workers = profile.workers
    if sight.is_confidant(agent, None):
        view.settings = settings(profile)
