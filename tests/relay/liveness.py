"""Each piece of open work has something that will move it. `World` checks after every step."""

from collections import Counter

from relay.server.work import presence

_OPEN_WORK = """
SELECT id, state, recipient, channel, lane, thread, not_before, via, home,
    EXISTS (SELECT 1 FROM work AS child
        WHERE child.parent = work.id AND child.open AND child.reported_in IS NULL),
    EXISTS (SELECT 1 FROM decisions WHERE delivery = work.id AND decisions.state = 'pending')
FROM work WHERE open
"""
_WAITING_STEERS = """
SELECT id, steers FROM work INDEXED BY work_steers
WHERE steers IS NOT NULL AND steer_state = 'waiting'
"""


def check(room):
    rows = room.store.db.execute(_OPEN_WORK).fetchall()
    queued, active = Counter(), [row for row in rows if row[1] in ("claimed", "running")]
    steers = dict(room.store.db.execute(_WAITING_STEERS))
    turns_ahead = {row[0] for row in rows if not row[1].startswith("waiting")} - set(steers)
    for id, state, agent, channel, lane, thread, not_before, _, _, child, decision in rows:
        if state == "queued":
            queued[agent, channel, lane] += 1
            if id in steers:
                assert steers.pop(id) in turns_ahead, f"stuck: {id} steers work that has no turn"
            else:
                _check_queued(room, id, agent, channel, lane, thread, not_before, active)
        elif state == "waiting_owner":
            assert decision, f"stuck: {id} waits for its owner, who has nothing to decide"
        else:
            assert ("deadline", id) in room.timers, f"stuck: {id} is {state} with no timer"
            assert child or state != "waiting_agents", f"stuck: {id} waits for no child"
    assert not steers, "a steer waits, and is not queued"
    places = {(id, *lane): n for id, lanes in room.queues.items() for lane, n in lanes.items()}
    assert places == queued, "stuck: queued work has no place in a queue"


def _check_queued(room, id, agent, channel, lane, thread, not_before, active):
    """With a runner that is free, only a hold keeps it, and one that lifts has a timer."""
    runner = room.attendance[agent].runner_in(channel)
    theirs = [row for row in active if row[2] == agent]
    if not runner or sum(row[8] == runner.home for row in theirs) >= runner.slots:
        return
    if any(row[5] == thread and row[7] == "serve" for row in theirs):
        return
    member = room.members[agent]
    hold = presence.hold(room, member, channel, lane)
    waits = room.now() < max(not_before, member.hold_until)
    assert hold or waits, f"stuck: {id} waits for an agent that is free"
    if not hold or hold.until:
        has_timer = ("agent", agent) in room.timers or ("hold", agent) in room.timers
        assert has_timer, f"stuck: {id} is held until a time, with no timer"
