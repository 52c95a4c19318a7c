"""Draws the manual's pictures of the web page, from `party web --demo`."""

import base64
import json
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.party import Party
from tests.web import chromium

FOLDER = Path(__file__).parent.parent / "screenshots"
PHONE = chromium.PHONE | {"device_scale_factor": 2}
SIDE_BY_SIDE = """<style>
body { margin: 0; padding: 16px; display: flex; gap: 24px; }
img { width: 360px; border-radius: 26px; box-shadow: 0 0 0 6px #3a3a48; }
</style>"""


def picture(page, scheme):
    page.emulate_media(color_scheme=scheme)
    return page.screenshot(animations="disabled")


def phone_pictures(page, url):
    page.get_by_role("button", name="Understood").tap()
    page.wait_for_selector(".decision", timeout=120_000)
    expect(page.locator(".note")).to_have_count(0)
    yield picture(page, "light")
    page.goto(f"{url}/c/general")
    page.locator("#text").fill("@qa also try KWD, it has three decimals")
    expect(page.locator("#wakes")).to_have_text("wakes qa")
    yield picture(page, "dark")
    page.locator("#text").fill("")
    page.locator(".fate", has_text="backend").get_by_role("link", name="Steps").tap()
    page.wait_for_selector(".call")
    yield picture(page, "light")
    page.locator(".ending a.button").tap()
    page.locator(".line.plus", has_text="scaleb").first.tap()
    page.keyboard.type("What about a currency that is not in the table?")
    page.get_by_role("button", name="Add the comment").tap()
    page.wait_for_selector(".remark")
    yield picture(page, "dark")


def main():
    with tempfile.TemporaryDirectory() as root, Party(Path(root)) as party:
        printed = json.loads(party.start("web", "--demo", "--json").stdout.readline())
        with chromium.launch() as browser:
            phone = browser.new_page(**PHONE)
            phone.goto(printed["pair"])
            pictures = [base64.b64encode(p).decode() for p in phone_pictures(phone, printed["url"])]
            sheet = browser.new_page(viewport={"width": 1544, "height": 772})
            images = (f'<img src="data:image/png;base64,{each}">' for each in pictures)
            sheet.set_content(SIDE_BY_SIDE + "".join(images))
            sheet.screenshot(path=FOLDER / "web-phone.png", omit_background=True)
            desktop = browser.new_page(
                **chromium.DESKTOP, storage_state=phone.context.storage_state()
            )
            desktop.goto(f"{printed['url']}/c/general")
            desktop.locator("#text").fill("@qa also try KWD, it has three decimals")
            expect(desktop.locator("#wakes")).to_have_text("wakes qa")
            (FOLDER / "web-desktop.png").write_bytes(picture(desktop, "light"))


if __name__ == "__main__":
    main()
