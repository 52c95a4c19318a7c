"""Holds the relay's history against what the senders and the jobs themselves recorded."""

from collections import Counter

from relay.protocol.model import OPEN_STATES

MODELS_ANSWER = "w1 w2 w3 w4 w5 w6 w7 w8"


def violations(evidence):
    """One sentence for each broken guarantee."""
    checks = _messages, _starts, _endings, _answers, _page, _steers, _steps, _changes
    found = [sentence for check in checks for sentence in check(evidence)]
    found += [f"orphan: process {pid} outlived its runner" for pid in evidence.orphans]
    found += [f"refused: {refusal}" for refusal in evidence.refused]
    return found + [f"crash: {crash}" for crash in evidence.crashes]


def summary(evidence):
    deliveries = [one for message in evidence.history for one in message.deliveries if one.wakes]
    ends = Counter(f"{one.state} ({one.reason})" if one.reason else one.state for one in deliveries)
    steers = Counter(
        f"{one.steer} by a {'model' if _is_for_a_model(evidence, one) else 'command'}"
        for one in deliveries
        if one.steer
    )
    return {
        "seconds": round(evidence.seconds),
        "requests acknowledged": len(evidence.acknowledged),
        "messages stored": len(evidence.history),
        "faults": dict(evidence.faults.most_common()),
        "turns started": sum(n for key, n in evidence.records.items() if key[0] == "start"),
        "interrupted by a kill": evidence.interrupted.total(),
        "retried on request": evidence.retried.total(),
        "late answers": sum(message.late for message in evidence.history),
        "sent through the page": len(evidence.posted),
        "sent through it again": evidence.reposted,
        "steers": dict(steers.most_common()),
        "requests with steps": sum(map(bool, evidence.steps.values())),
        "files written and applied": len(evidence.applied),
        "deliveries": dict(ends.most_common()),
    }


def _messages(evidence):
    seqs = [message.seq for message in evidence.history]
    if seqs != list(range(1, len(seqs) + 1)):
        yield "gap: the log is not numbered from 1 without gaps"
    if evidence.followed != seqs:
        yield "follower: it was not given each message once and in order"
    stored = {}
    for message in evidence.history:
        stored.setdefault(message.body, []).append(message.seq)
    for body, seq in evidence.acknowledged.items():
        if stored.get(body) != [seq]:
            yield f"lost or doubled: '{body}' was acknowledged as {seq}, and is {stored.get(body)}"


def _starts(evidence):
    recipients = {(agent, message.seq) for message, _, agent in evidence.deliveries()}
    for (event, agent, seq, turn), times in evidence.records.items():
        declined = evidence.records["nothing", agent, seq, turn]
        if event == "start" and times > 1 + declined + evidence.retried[agent, seq]:
            yield f"started twice: {agent} began turn {turn} of {seq} {times} times"
        if event == "start" and (agent, seq) not in recipients:
            yield f"rerouted: {agent} ran {seq}, which was not for it"


def _endings(evidence):
    for message, delivery, _ in evidence.deliveries():
        kind = "plain" if message.from_agent else message.body.split()[1]
        expected = {"quiet": "acknowledged", "fail": "command_failed"}.get(kind, "replied")
        expected = "acknowledged" if delivery.steer == "taken" else expected
        ended = delivery.reason if delivery.state == "failed" else delivery.state
        if delivery.state in OPEN_STATES:
            yield f"never ended: {message.seq} is {delivery.state} ({delivery.reason})"
        elif ended not in (expected, "interrupted"):
            yield f"wrong end: {message.seq} ({kind}) ended as {ended} ({delivery.detail})"
        elif ended == expected and kind != "model" and message.seq not in evidence.last_run:
            yield f"invented: {message.seq} ended as {ended}, and no job did that"
    for agent, times in evidence.interrupted.items():
        if times > evidence.killed[agent]:
            yield f"dropped: {agent} lost {times} turns to {evidence.killed[agent]} kills"


def _answers(evidence):
    said = Counter(message.body for message in evidence.history if message.from_agent)
    replies = Counter(message.reply_to for message in evidence.history if message.from_agent)
    for message, delivery, _ in evidence.deliveries():
        if _is_for_a_model(evidence, delivery):
            if (times := replies[message.seq]) > 1 or (times and delivery.steer == "taken"):
                yield f"answered twice: {message.seq}"
            continue
        texts = f"done {message.seq}", f"resumed {message.seq}"
        allowed = 1 + evidence.retried[delivery.to.partition("@")[0], message.seq]
        if sum(said[text] for text in texts) > allowed:
            yield f"answered twice: {message.seq}"
        if delivery.state == "replied":
            answer = evidence.history[delivery.answer_seq - 1]
            if answer.body not in texts or answer.sender != delivery.to:
                yield f"wrong answer: {message.seq} got '{answer.body}' from {answer.sender}"


def _page(evidence):
    stored = Counter(message.body for message in evidence.history)
    for body in evidence.posted:
        if stored[body] != 1:
            yield f"page: '{body}' was typed once, and is stored {stored[body]} times"


def _steers(evidence):
    """A steer that a command missed is a request, which the other checks cover."""
    heard = {(told.seq, told.as_steer) for one in evidence.conversations for told in one}
    most = Counter()
    for conversation in evidence.conversations:
        # A turn that is continued is given its request again.
        as_request = {told.seq for told in conversation if not told.as_steer}
        most |= Counter(told.seq for told in conversation if told.as_steer) + Counter(as_request)
    for message, delivery, _ in evidence.deliveries():
        if not delivery.steer:
            continue
        seq, taken = message.seq, delivery.steer == "taken"
        if (taken or _is_for_a_model(evidence, delivery)) and (seq, taken) not in heard:
            yield f"steer lost: {seq} is {delivery.steer}, and no model was given it so"
        if most[seq] > 1:
            yield f"steer given twice: {seq} is {most[seq]} times in one conversation"


def _steps(evidence):
    """Those of a turn that a kill cut off may stop short."""
    for message, delivery, _ in evidence.deliveries():
        seq, steps = message.seq, evidence.steps.get(message.seq, [])
        if delivery.state in OPEN_STATES or delivery.reason == "interrupted":
            continue
        if _is_for_a_model(evidence, delivery):
            said = "".join(step.text for step in steps if step.kind == "text")
            if delivery.state == "replied" and not said.strip().endswith(MODELS_ANSWER):
                yield f"steps: the answer to {seq} is not the end of '{said}'"
        elif run := evidence.last_run.get(seq):
            lines = [line.split() for step in steps for line in step.text.splitlines()]
            numbers = "".join(line[1] for line in lines if line[0] == run)
            if numbers != "123456":
                yield f"steps: those of {seq} are '{numbers}', not 1 to 6"


def _changes(evidence):
    """Also of a turn that a kill cut off. A job names its file after its request."""
    for key in evidence.written.keys() | evidence.carried.keys():
        (agent, name), carriers = key, evidence.carried.get(key, [])
        if name.split("-")[1:2] != [str(seq) for seq in carriers]:
            yield f"change: {agent}'s {name} is in the changes of {carriers}"
        elif (applied := evidence.applied.get(key)) != evidence.written.get(key):
            yield f"change: {agent}'s {name} is {applied!r} once applied"


def _is_for_a_model(evidence, delivery):
    return delivery.to.partition("@")[0] in evidence.models
