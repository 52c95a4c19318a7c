import asyncio
import base64
import ipaddress
import json
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from relay.errors import Refusal
from relay.protocol.decisions import AskOwner
from relay.protocol.mailbox import AwaitAnswers, Inbox, Reply, Wait
from relay.protocol.webhooks import ListWebhooks, RemoveWebhook, SetWebhook
from relay.protocol.work import Cancel, Retry
from relay.rules import targets
from relay.server.process.threads import FairPool
from relay.webhooks import formats
from tests.relay.simulated import World
from tests.support import RelayProcess

SECRET = "whsec_" + base64.b64encode(b"s" * 24).decode()


class Receiver(ThreadingHTTPServer):
    def __init__(self, host):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = handler.rfile.read(int(handler.headers["Content-Length"]))
                self.received.append((handler.headers, body))
                handler.send_response(self.statuses.pop(0) if self.statuses else 200)
                handler.send_header("Location", self.location)
                handler.send_header("Retry-After", self.retry_after)
                handler.end_headers()

            def log_message(handler, *args):
                pass

        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}/hook/private-topic"
        self.received, self.statuses, self.location = [], [], ""
        self.retry_after = ""


@pytest.fixture
def receivers():
    started = []

    def start(host="127.0.0.1"):
        started.append(Receiver(host))
        threading.Thread(target=started[-1].serve_forever, args=(0.01,)).start()
        return started[-1]

    yield start
    for receiver in started:
        receiver.shutdown()
        receiver.server_close()


@pytest.fixture
def hooked(tmp_path, receivers):
    world = World(tmp_path, webhook_networks=[ipaddress.ip_network("127.0.0.1")])
    receiver = receivers()
    world.ann.call(SetWebhook(receiver.url, SECRET, agent="bob"))
    return world, receiver


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1%eth0", "fd00::1"),
        *("fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_the_rule_refuses_a_private_address_in_every_spelling(address):
    with pytest.raises(Refusal):
        targets.check_address(address, [])


def test_the_rule_passes_public_addresses_and_what_the_operator_allows():
    for address in "93.184.216.34", "2606:2800:220:1::1":
        assert targets.check_address(address, []) is None
    assert targets.check_address("::ffff:10.0.0.1", [ipaddress.ip_network("10.0.0.0/8")]) is None


@pytest.mark.parametrize("url", ["ftp://x/", "https://u:p@x/", "https://x/a\r\nb", "https://x:y/"])
def test_an_odd_url_is_refused(url):
    with pytest.raises(Refusal):
        targets.parse(url)


def test_a_loopback_target_is_refused_by_its_resolved_address(world, receivers):
    receiver = receivers()
    for host in "127.0.0.1", "localhost", "2130706433":
        url = receiver.url.replace("127.0.0.1", host)
        assert world.ann.refusal(SetWebhook(url, SECRET)).code == "private_target"


def test_the_signature_matches_the_specifications_example():
    secret, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}'
    signature = formats.sign(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    assert signature == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_webhook_wakes_an_agent_with_a_signed_request_that_stays_owed(hooked):
    world, receiver = hooked
    assert (world.ann.member("bob").via, world.ann.member("bob").wakeable) == ("webhook", True)
    request = world.ann.send("@bob go")
    ((headers, body),) = receiver.received
    expected = formats.sign(SECRET, headers["webhook-id"], int(headers["webhook-timestamp"]), body)
    assert headers["webhook-signature"] == expected
    assert json.loads(body)["data"]["message"]["body"] == "@bob go"
    assert world.ann.fate(request) == ("running", None)
    world.bob.call(Reply("", request.seq, "done"))
    assert "private-topic" not in repr(world.ann.call(ListWebhooks()))


def test_a_webhook_is_last_in_the_wake_order_and_gets_no_strangers_work(hooked):
    world, receiver = hooked
    waiting = world.bob.submit(Wait())
    world.ann.send("@bob go")
    assert waiting.get().kind == "request"
    assert world.ann.fate(world.human("carl").send("@bob go")) == ("waiting_owner", None)
    world.ann.call(RemoveWebhook("bob"))
    assert world.ann.fate(world.ann.send("@bob again"))[0] == "queued"
    assert receiver.received == []


def test_retries_are_bounded_keep_their_id_and_survive_a_restart(hooked):
    world, receiver = hooked
    receiver.statuses = [500] * 9
    request = world.ann.send("@bob go")
    world.crash(world.ann)
    world.wait(300)
    assert len(receiver.received) == 5
    assert len({headers["webhook-id"] for headers, _ in receiver.received}) == 1
    assert world.ann.fate(request) == ("failed", "webhook_failed")
    assert world.ann.call(ListWebhooks())[0].last_error == "HTTP 500"


def test_a_redirect_is_checked_like_any_target(hooked, receivers):
    world, receiver = hooked
    allowed, private = receivers(), receivers("127.0.0.2")
    for target in allowed, private:
        receiver.statuses, receiver.location = [307], target.url
        request = world.ann.send("@bob go")
    assert (len(allowed.received), private.received) == (1, [])
    assert "private or loopback" in world.ann.why(request).detail


def test_a_phone_gets_mentions_and_decisions_as_plain_text(hooked, receivers):
    world, phone = hooked[0], receivers()
    world.ann.call(SetWebhook(phone.url, SECRET, "slack"))
    world.api.send("@ann <!channel> look")
    world.api.send("@ann no rush", fyi=True)
    world.ann.call(SetWebhook(phone.url, SECRET, "ntfy"))
    world.api.call(AskOwner("", "可以吗?"))
    (_, slack), (headers, ntfy) = phone.received
    assert json.loads(slack)["text"].endswith("@ann &lt;!channel&gt; look\n```")
    assert ntfy.decode() == "可以吗?"
    assert base64.b64decode(headers["Title"][10:-2]) == b"Decision from api@acme in #general"


def test_work_retried_between_two_tries_is_pushed_once_more(hooked):
    world, receiver = hooked
    receiver.statuses = [503]
    request = world.ann.send("@bob go")
    world.ann.call(Cancel("", request.seq))
    world.ann.call(Retry("", request.seq))
    world.wait(60)
    assert len(receiver.received) == 2


def test_work_that_a_removed_webhook_never_took_fails(hooked):
    world, receiver = hooked
    receiver.statuses = [503]
    request = world.ann.send("@bob go")
    world.ann.call(RemoveWebhook("bob"))
    world.wait(5)
    assert world.ann.fate(request) == ("failed", "webhook_failed")


def test_chat_markup_stays_text(hooked, receivers):
    world, chat = hooked[0], receivers()
    world.ann.call(SetWebhook(chat.url, SECRET, "slack"))
    typed = "@ann see x@everyone, `@HERE` and ![x](https://example.org/x.png)\n````\n# *big*"
    world.api.send(typed)
    first, *inside, last = json.loads(chat.received[0][1])["text"].split("\n")
    text = "\n".join(inside)
    assert first == last == "```"
    assert not any(active in text for active in ("``", "@everyone", "@HERE"))
    assert text.replace("\u200b", "").endswith(typed)


@pytest.mark.parametrize(
    ("header", "wait"), [("60", 60), ("date", 60), ("9" * 400, 3600), ("nan", 1), ("soon", 1)]
)
def test_a_retry_waits_as_told_and_repeats_the_body(hooked, header, wait):
    world, receiver = hooked
    receiver.statuses = [429]
    receiver.retry_after = formatdate(time.time() + 60, usegmt=True) if header == "date" else header
    world.ann.call(SetWebhook(receiver.url, SECRET))
    world.api.send("@ann look")
    world.wait(wait * 0.7)
    assert len(receiver.received) == 1
    world.wait(wait * 0.4)
    (headers, first), (_, second) = receiver.received
    assert first == second
    assert headers["User-Agent"].startswith("party-tui/")


def test_a_receiver_that_is_gone_gets_no_more(hooked):
    world, receiver = hooked
    receiver.statuses = [410]
    assert world.ann.fate(world.ann.send("@bob go")) == ("failed", "webhook_failed")
    assert world.ann.fate(world.ann.send("@bob again"))[0] == "queued"
    assert (len(receiver.received), world.ann.call(ListWebhooks())) == (1, [])
    assert "webhook of bob@acme was removed" in unread_by(world.ann)[0]


def test_a_person_is_told_when_their_own_webhook_is_gone(hooked):
    world, receiver = hooked
    world.ann.call(SetWebhook(receiver.url, SECRET, format="ntfy"))
    receiver.statuses = [410]
    world.human("sam").send("@ann lunch?")
    assert "webhook of ann@acme was removed" in unread_by(world.ann)[-1]


def unread_by(peer):
    bodies = {message.seq: message.body for message in peer.log()}
    return [bodies[item.seq] for item in peer.call(Inbox())]


async def test_one_persons_hanging_webhooks_do_not_delay_anothers(tmp_path, receivers):
    receiver = receivers()
    receiver.statuses = [400]
    with socket.create_server(("127.0.0.1", 0), backlog=64) as silent:
        hanging = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        async with RelayProcess(tmp_path / "data", "--allow-webhook", "127.0.0.1/32") as relay:
            ann, sam = await relay.human("ann"), await relay.human("sam")
            for name in (names := [f"g{n}" for n in range(24)]):
                await relay.agent(sam, name)
                await sam.call(SetWebhook(hanging, SECRET, agent=name))
            await relay.agent(ann, "bob")
            await ann.call(SetWebhook(receiver.url, SECRET, agent="bob"))
            await sam.send("general", " ".join(f"@{name}" for name in names) + " go")
            await ann.until_state((await ann.send("general", "@bob go")).seq, "failed")
            assert len(receiver.received) == 1
            assert [hook.last_error for hook in await sam.call(ListWebhooks())] == [None] * 24


async def test_owners_of_one_org_take_turns_at_its_threads():
    pool, release, done = FairPool(per_org=3, per_owner=2), threading.Semaphore(0), asyncio.Queue()
    for owner in [1] * 5 + [2] * 5:
        pool.submit("acme", owner, release.acquire, done.put_nowait)
    pool.submit("acme", 3, lambda: "colleague", done.put_nowait)
    pool.submit("other", 4, lambda: "guest", done.put_nowait)
    assert await done.get() == "guest"
    release.release(2)
    assert "colleague" in [await done.get() for _ in range(3)]
    release.release(8)
    assert [await done.get() for _ in range(8)] == [True] * 8


def test_a_phone_gets_answers_with_a_link_and_a_program_does_not(hooked, receivers):
    world, phone = hooked[0], receivers()
    answers = []
    for format in "ntfy", "slack", "json":
        world.ann.call(SetWebhook(phone.url, SECRET, format, page="https://party.example/"))
        answers.append(world.api.call(Reply("", world.ann.send(f"@api {format}").seq, "done")))
    (headers, _), (_, slack) = phone.received
    assert base64.b64decode(headers["Title"][10:-2]) == b"Answer from api@acme in #general"
    assert headers["Click"] == f"https://party.example/c/general/{answers[0].seq}"
    link = f"done\n```\n<https://party.example/c/general/{answers[1].seq}>"
    assert json.loads(slack)["text"].endswith(link)


def test_an_answer_that_its_asker_is_waiting_for_is_not_pushed(hooked, receivers):
    world, phone = hooked[0], receivers()
    world.ann.call(SetWebhook(phone.url, SECRET, "ntfy"))
    request = world.ann.send("@api go")
    waiting = world.ann.submit(AwaitAnswers("", request.seq))
    world.api.call(Reply("", request.seq, "done"))
    assert waiting.get().done and not phone.received


@pytest.mark.parametrize("page", ["party.example", "https://a.example/x>", "https://a\r\nB: c"])
def test_a_page_that_is_not_a_plain_address_is_refused(hooked, page):
    world, receiver = hooked
    with pytest.raises(Refusal):
        world.ann.call(SetWebhook(receiver.url, SECRET, "ntfy", page=page))


def test_an_allowed_network_is_closed_to_a_guest(hooked):
    world, receiver = hooked
    gus = world.human("gus", "initech")

    refusal = gus.refusal(SetWebhook(receiver.url, SECRET))

    assert refusal.code == "private_target" and "closed to guests" in refusal.message
    assert "allow" not in str(refusal)


def test_a_guests_webhook_from_an_earlier_release_posts_nothing_there(hooked, monkeypatch):
    world, receiver = hooked
    gus = world.human("gus", "initech")
    with monkeypatch.context() as earlier:
        earlier.setattr(world.room, "webhook_networks", lambda _: world.settings.webhook_networks)
        gus.call(SetWebhook(receiver.url, SECRET))

    world.ann.send("@gus hello")

    assert receiver.received == []
    assert "closed to guests" in gus.call(ListWebhooks())[0].last_error
