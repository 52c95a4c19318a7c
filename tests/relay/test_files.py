import random

import pytest

from relay import limits
from relay.actions import Ahead
from relay.errors import Refusal
from relay.protocol.chat import Redact, Send
from relay.protocol.files import Upload
from relay.protocol.model import Attachment
from relay.transport import transfer
from tests.relay.simulated import World


def run(peer, steps, between=lambda: None):
    reply = None
    try:
        while True:
            op = steps.send(reply)
            if isinstance(op, Ahead):
                reply = False
                continue
            reply = peer.call(op)
            between()
            assert peer.call(op) == reply  # any step may be resent
    except StopIteration as stop:
        return stop.value


@pytest.mark.parametrize("size", [0, 1, limits.CHUNK, 2 * limits.CHUNK + 7])
def test_a_file_comes_back_whole_though_the_relay_restarts_between_chunks(world, size):
    data = random.Random(size).randbytes(size)
    file = run(world.ann, transfer.upload("报告 ü.bin", data), lambda: world.crash(world.ann))
    sent = world.ann.send("", files=[file])
    assert sent.attachments[0].name == "报告 ü.bin"
    assert run(world.bob.connect(), transfer.download("", sent.seq, 0, sent.attachments[0])) == data


def test_a_damaged_oversized_or_borrowed_file_is_refused(world):
    assert world.ann.refusal(Upload("a", Attachment("a", 1, "0" * 64), 0, b"x")).code == "checksum"
    huge = Attachment("b", limits.ATTACHMENT + 1, "")
    assert world.ann.refusal(Upload("b", huge, 0, b"x")).code == "too_large"
    file = run(world.ann, transfer.upload("c", b"x"))
    assert world.bob.refusal(Send("", "mine", files=[file])).code == "file_not_found"


def test_the_quota_holds_uploads_but_never_an_answer(tmp_path):
    world = World(tmp_path, quota=1000)
    sent = world.ann.send("@bob look", files=[run(world.ann, transfer.upload("a", b"x" * 600))])
    assert world.ann.refusal(next(transfer.upload("b", b"x" * 600))).code == "quota"

    job, answer = world.bob.serve().begin(), "界" * limits.BODY
    body, files = run(world.bob, transfer.fit_answer(answer, job.delivery))
    world.bob.finish(job, body, files=files)
    posted = world.ann.log()[-1]
    assert "\ufffd" not in posted.body
    whole = run(world.ann, transfer.download("", posted.seq, 0, posted.attachments[0]))
    assert whole.decode() == answer

    for message in sent, posted:
        world.ann.call(Redact("", message.seq))
    run(world.ann, transfer.upload("never sent", b"x" * 600))
    world.wait(limits.DAY + 2 * limits.HOUR)
    assert not any(world.room.file_bytes.values())


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("../../evil.sh", "evil.sh"),
        ("C:\\Users\\x\\a.txt", "a.txt"),
        ("..", "_.."),
        (".bashrc", "_.bashrc"),
        ("", "attachment"),
        ("a\x1b[2J\n\u202e.txt", "a .txt"),
        ("界" * 200 + ".md", "界" * 73 + ".md"),
    ],
)
def test_a_name_never_leaves_its_folder(tmp_path, name, saved):
    assert transfer.save(tmp_path, name, b"x") == tmp_path / saved


def test_saving_replaces_nothing_and_follows_no_link(tmp_path):
    (tmp_path / "a.txt").symlink_to(tmp_path / "elsewhere")
    assert transfer.save(tmp_path, "a.txt", b"1").name == "a-2.txt"
    assert transfer.save(tmp_path, "a.txt", b"2").name == "a-3.txt"
    assert not (tmp_path / "elsewhere").exists()
    with pytest.raises(Refusal, match="Cannot read"):
        transfer.read_file(tmp_path)
