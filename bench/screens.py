"""The TUI and the web page, for `bench.far`. `party web` is beside its browser."""

import asyncio
import contextlib
import json
from functools import partial
from types import SimpleNamespace

from bench.distance import ROUND_TRIP
from bench.measure import BODY, took
from bench.review import PAGE_DOWN
from bench.tui import CLEAR, PAGE_UP, TWO_FRAMES, Terminal
from tests.tui.tmux import PARTY_TUI
from tests.web.scene import Visitor


async def opened(terminal, command, wanted):
    await terminal.press(command)
    return await terminal.press("\r", wanted)


async def screen(scene, link):
    env, times = scene.machine.party.env, {}
    for place in contextlib.nullcontext(), contextlib.nullcontext(), link.far():
        with place:
            async with Terminal([PARTY_TUI, "--channel", "general"], env) as terminal:
                found = {"opening": await terminal.shows("the latest news")}
                await asyncio.sleep(0.5)
                found["a key"] = await terminal.press("Ж", "Ж")
                await terminal.press(CLEAR)
                for name, (command, wanted) in views(scene).items():
                    found[name] = await opened(terminal, command, wanted)
                    await terminal.press("q", "Message #")
                found["another channel"] = await opened(terminal, "/switch other", "channel's news")
        for name, taken in found.items():
            times.setdefault(name, []).append(taken)
    for name, (*nearby, far) in times.items():
        near = min(nearby)
        yield f"TUI: {name}", (near, max(far - near, 0) / ROUND_TRIP), None


def views(scene):
    return {
        "a turn's steps": (f"/log {scene.turn}", f"step {1000 * scene.scale}."),
        "a diff": (f"/diff {scene.turn}", "line 20"),
    }


async def never_waiting(scene, link):
    """The slowest of several keys, once each view is open."""

    async def paging(key, wanted):
        return [await terminal.press(key, wanted) for _ in range(5)]

    steps, diff = views(scene).values()
    async with Terminal([PARTY_TUI, "--channel", "general"], scene.machine.party.env) as terminal:
        await terminal.shows("the latest news")
        times = []
        for view, key, wanted in (steps, PAGE_UP, "step "), (diff, PAGE_DOWN, "line "):
            await opened(terminal, *view)
            await asyncio.sleep(0.3)
            with link.stalled():
                times += await paging(key, wanted)
                await terminal.press("q", "Message #")
        with link.stalled():
            times += await terminal.typing(5)
            times += await terminal.scrolling(3)
        name = "TUI: the slowest key or page while the link is stalled"
        yield name, max(times), None, TWO_FRAMES, "ms"
        with link.far():
            slowest = max(await terminal.scrolling(30))
        yield "TUI: the slowest page up through far history", slowest, None, ROUND_TRIP, "ms"
    async with browser(scene) as visitor:
        tab = await asyncio.to_thread(visitor.tab, "/c/general")
        with link.stalled():
            tab.submit({"op": "more", "older": True})
            tab.submit({"op": "post", "key": "stalled", "channel": "general", "text": "hello"})
            taken = await took(asyncio.to_thread(tab.do, "typing", text="@b", before_caret="@b"))
        yield "the page: names for a key while the link is stalled", taken, None, TWO_FRAMES, "ms"
        await asyncio.to_thread(tab.shows, "hello")


@contextlib.asynccontextmanager
async def browser(scene):
    web = scene.machine.party.start("web", "--listen", "127.0.0.1:0", "--json")
    printed = json.loads(await asyncio.to_thread(web.stdout.readline))
    with contextlib.ExitStack() as exits:
        exits.callback(web.kill)
        visitor = Visitor(SimpleNamespace(url=printed["url"], enter_context=exits.enter_context))
        await asyncio.to_thread(visitor.pair, printed["pair"])
        yield visitor


async def page(scene, link):
    async with browser(scene) as visitor:
        tab = await asyncio.to_thread(visitor.tab, "/c/general")

        def do(op, **fields):
            return asyncio.to_thread(tab.do, op, **fields)

        async def post(**fields):
            assert "error" not in await asyncio.to_thread(tab.post, BODY, **fields)

        async def contents(url):
            assert b"data-seq" in (await asyncio.to_thread(visitor.contents, url)).body

        def go(url):
            return lambda _=None: do("go", url=url)

        chat, turn = go("/c/general"), scene.turn
        actions = {
            "its first messages": (partial(contents, "/c/general"), None),
            "going live": (partial(asyncio.to_thread, visitor.tab, "/c/general"), None),
            "a link to an old message": (partial(contents, "/c/general/150"), None),
            "a key": (lambda: do("typing", text="@b", before_caret="@b"), None),
            "sending": (post, None),
            "replying": (partial(post, reply_to=scene.latest), None),
            "older history": (lambda: do("more", older=True), None),
            "a new channel": (lambda name: do("go", url=f"/c/{name}"), scene.new_channel),
            "a thread": (go(f"/c/general/thread/{turn}"), chat),
            "a turn's steps": (go(f"/c/general/turn/{turn}"), chat),
            "a diff": (go(f"/c/general/change/{turn}"), chat),
            "answering a decision": (
                lambda seq: do("decide", channel="general", seq=seq, choice="yes"),
                scene.question,
            ),
        }
        for name, (action, prepare) in actions.items():
            yield f"the page: {name}", await link.times(action, prepare), None
