"""Settling the turns that an earlier process of this home left behind."""

import time
from contextlib import suppress

from relay.errors import Refusal
from relay.protocol.serving import Finish, Lease
from runner.serve.agent import Agent
from runner.serve.log import log
from runner.serve.steps import recorder, spool
from runner.serve.turn.endings import ALREADY_RAN, interruption
from runner.serve.turn.posting import insist, post
from runner.serve.turn.recording import Recording


async def settle_instance(agent: Agent, instance: str, leases: list[Lease]) -> None:
    """Wait until that process has gone, then finish what it did not."""
    began_waiting = time.monotonic()
    await agent.instance.outlive(instance)
    waited = time.monotonic() - began_waiting
    await spool.send_left(agent, instance)  # first, or a reader would stop at the outcome
    unsettled = {(lease.delivery, lease.fence): lease for lease in leases}
    with suppress(Refusal):
        agent.sessions.release_all_of(instance)
    for entry in agent.journal.entries(instance):
        begun = unsettled.pop((entry.delivery, entry.fence), None)
        recording = Recording(agent, entry.id)
        if entry.outcome or begun:
            await recording.recover()
            outcome = entry.outcome or interruption(
                entry.delivery, entry.fence, resumable=bool(entry.resumable)
            )
            if begun and not entry.outcome:
                outcome.seconds = begun.seconds + waited
                await recorder.mark_cut_off(agent.client, entry.seq, begun)
            await post(agent, outcome, entry.id, entry.channel, entry.seq)
        else:  # the relay has ended it, or never agreed to its start
            recording.discard()
            with suppress(Refusal):
                agent.journal.settle(entry.id, ran=True)
    for lease in unsettled.values():
        await settle_unjournaled(agent, lease)


async def settle_unjournaled(agent: Agent, lease: Lease) -> None:
    """A lease with no open entry never ran, unless the relay has forgotten its end."""
    finish = Finish(lease.delivery, lease.fence, "unstarted")
    if agent.journal.has_run_lease(lease.delivery, lease.fence):
        finish = Finish(
            lease.delivery, lease.fence, "failed", reason="restored", detail=ALREADY_RAN
        )
    with suppress(Refusal):
        delivery = await insist(agent.name, lambda: agent.client.call(finish))
        if finish.outcome == "unstarted" or delivery.reason == "restored":
            what = "had not started" if finish.outcome == "unstarted" else "has run already"
            log(agent.about(delivery.channel, delivery.seq), f"{what}; now {delivery.state}")
