"""Seeded random days keep every guarantee, and fail when a rule is broken on purpose."""

import os
from collections import Counter

import pytest

from relay.server.core.room import Room
from relay.server.log import erasure
from relay.server.output.sight import Sight, TurnSight, WakeSight
from relay.server.turns import changes, steps
from relay.server.work import decisions, transitions
from tests.relay.machine.days import Day
from tests.relay.test_webhooks import receivers  # noqa: F401

DAYS = int(os.environ.get("PARTY_TESTS_DAYS", 14))
STEPS = 200


@pytest.fixture
def live_days(tmp_path, receivers, caplog):  # noqa: F811
    receiver = receivers()

    def live():
        met = Counter()
        for seed in range(DAYS):
            (folder := tmp_path / str(seed)).mkdir()
            met += Day(folder, receiver, seed).live_through(STEPS)
            # The relay survives its own bugs by logging them, which must not hide one here.
            assert not [record.exc_info for record in caplog.records if record.exc_info]
        return met

    return live


def test_random_days_keep_the_guarantees(live_days):
    met = live_days()
    assert met.keys() >= {
        *("turn of bob-worker", "turn of spy", "turn 2", "reply of live", "reply of hook"),
        *("request decided", "question decided", "tool decided", "retry", "webhook"),
        *("contract revise", "wrap-up closed", "removal", "restore", "taken steer", "missed steer"),
        *("download", "kept approval"),
    }


def always(*_, **__):
    return True


def nothing(*_, **__):
    pass


def ignoring(kind):
    schedule = Room.schedule
    return lambda room, what, subject: what == kind or schedule(room, what, subject)


@pytest.mark.parametrize(
    ("complaint", "target", "name", "broken"),
    [
        ("leak: .* its owner's alone", Sight, "is_confidant", always),
        ("leak: .* its owner's alone", TurnSight, "is_confidant", always),
        ("leak: .* before the guests came", Sight, "first_seq", lambda *_: 1),
        ("leak: .* less trusted member", TurnSight, "trusts", always),
        ("leak: .* has not allowed", WakeSight, "trusts", always),
        ("leak: .* a change that", Sight, "reads_change", always),
        ("leak: .* its own org", Sight, "is_of_org", always),
        ("leak: .*kind='(sealed )?change'", changes, "erase", nothing),
        ("leak: .*kind='private'", steps, "erase_with", nothing),
        ("leak: erased text is on disk", erasure, "_remove", nothing),
        ("stuck: .* no timer", transitions, "set_deadline", nothing),
        ("stuck: .* (in a queue|that is free)", transitions, "_count_queued", nothing),
        ("stuck: .* nothing to decide", decisions, "ask", nothing),
        ("stuck: .* (no child|nothing to decide)", Room, "schedule", ignoring("parked")),
        ("stuck: .* an agent that is free", Room, "schedule", ignoring("agent")),
        ("stuck: .* steer", Room, "schedule", ignoring("steers")),
        ("came round again", Room, "next_number", lambda room, last: last + 1),
    ],
)
def test_a_broken_rule_is_caught(live_days, monkeypatch, complaint, target, name, broken):
    monkeypatch.setattr(target, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        live_days()
