"""The web page: its first load on a mobile network, its latency, and its memory."""

import random
import ssl
import statistics
import tempfile
import time
from pathlib import Path

from bench.growth import write_history
from bench.measure import BODY, cpu_ms, memory_mb
from relay import folder
from relay.server.process import tls
from tests.web import chromium
from tests.web.network import Network
from tests.web.scene import Scene, Visitor

MESSAGES = 50_000
BROWSERS = 200
IDLE_SECONDS = 10
MOBILE = {"round_trip": 0.150, "bytes_a_second": 1_600_000 / 8}
# Each is noted in the frame that first shows it, in milliseconds from the navigation's start.
WATCH_THE_LOAD = """(function look() {
    const now = performance.now();
    if (document.querySelector("#composer:not([hidden])") && document.querySelector(".message")) {
        window.usable ??= now;
        if (link.isOpen) window.live = now;
    }
    if (!window.live) requestAnimationFrame(look);
})()"""
WATCH_FOR_MESSAGES = """() => new MutationObserver(() => (window.shownAt = Date.now()))
    .observe(document.getElementById("main"), {childList: true})"""


def fill(scene):
    scene.agent("bot")
    scene.relay.kill()
    scene.relay.wait()
    write_history(scene.root / "relay" / folder.DATABASE, MESSAGES)
    scene.start_relay()


def first_load(browser, visitor):
    """Over TLS, with nothing cached: bytes until it is live, and when it is usable and live."""
    with Network(visitor.port, **MOBILE) as network, browser.new_context(**chromium.PHONE) as new:
        name, _, value = visitor.cookie.removesuffix(visitor.key).partition("=")
        url = f"https://127.0.0.1:{network.port}"
        new.add_cookies([{"name": name, "value": value, "url": url, "secure": True}])
        page = new.new_page()
        page.add_init_script(f"localStorage.setItem('key', JSON.stringify('{visitor.key}'))")
        page.add_init_script(WATCH_THE_LOAD)
        page.goto(f"{url}/c/general")
        page.wait_for_function("() => window.live")
        return network.received / 1000, *page.evaluate("[usable, live]")


def latencies(browser, scene):
    """From just before the send to the message being in the document."""
    with browser.new_context(**chromium.DESKTOP) as context:
        page = context.new_page()
        page.goto(scene.pair_link().replace("/pair#", "/c/general#"))
        page.wait_for_selector("#stage")
        page.wait_for_function("() => link.isOpen")
        page.evaluate(WATCH_FOR_MESSAGES)
        for _ in range(40):
            time.sleep(random.uniform(0.1, 0.3))
            sent = time.time() * 1000
            seq = scene.say(scene.raj, BODY).seq
            page.wait_for_selector(f"[data-seq='{seq}']")
            yield page.evaluate("shownAt") - sent


def rows():
    with tempfile.TemporaryDirectory(prefix="party-bench-") as root, Scene(Path(root)) as scene:
        fill(scene)
        tls.make_certificate(pem := Path(root) / "page.pem")
        scene.serve("--cert", pem, "--key", pem)
        trust = ssl.create_default_context(cafile=pem)
        trust.check_hostname = False
        (visitor := Visitor(scene, trust)).pair(scene.link)
        tabs, pid = [visitor.tab("/c/general")], scene.web.pid
        before = cpu_ms(pid)
        time.sleep(IDLE_SECONDS)
        yield "party web's memory, idle with one browser", memory_mb(pid), None, 60, "MB"
        percent = (cpu_ms(pid) - before) / IDLE_SECONDS / 10
        yield "party web's processor time, idle", percent, None, None, "%"
        with chromium.launch("--ignore-certificate-errors") as browser:
            loads = [first_load(browser, visitor) for _ in range(5)]
            size, usable, live = map(statistics.median, zip(*loads, strict=True))
            yield "the page's first load, until it is live", size, None, 60, "kB"
            yield "the page is usable, at 150 ms and 1.6 Mbit/s", usable, None, 1000, "ms"
            yield "the page is live, at 150 ms and 1.6 Mbit/s", live, None, None, "ms"
            slowest = statistics.quantiles(latencies(browser, scene), n=20)[-1]
            yield "a message reaches the page, p95", slowest, None, 50, "ms"
        tabs += [visitor.tab("/c/general") for _ in range(BROWSERS - 1)]
        yield f"party web's memory with {BROWSERS} browsers", memory_mb(pid), None, None, "MB"
        began = time.perf_counter()
        key = f"m{scene.say(scene.raj, BODY).seq}"
        for tab in tabs:
            tab.until(lambda tab=tab: tab.regions["main"][-1][0] == key)
        took = (time.perf_counter() - began) * 1000
        yield f"a message reaches the last of {BROWSERS} browsers", took, None, None, "ms"
