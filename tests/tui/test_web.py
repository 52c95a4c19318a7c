import json
import re
import urllib.request


async def test_web_serves_the_page_and_shows_a_code_that_signs_in(screen):
    async with screen((80, 24)) as ann:
        try:
            await ann.enter("/web --url http://party.example.com")
            await ann.sees("would send your cookie")
            ann.ui.composer.change_draft(text="")
            ann.ui.composer.fill("")
            await ann.enter("/web --listen 127.0.0.1:0")
            await ann.sees("Scan this", "█▀▀▀▀▀█", "/pair#")
            url, code = re.search(r"(http://\S+)/pair#(\S+)", ann.text).groups()
            body = json.dumps({"code": code}).encode()
            request = urllib.request.Request(f"{url}/pair", body, {"Origin": url})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                assert "HttpOnly" in reply.headers["Set-Cookie"]
            await ann.sees("For a phone, press W")
            await ann.press("W")
            await ann.sees("warns of the certificate", "https://")
            assert "Only this machine" not in ann.text
        finally:
            ann.ui.machine.stop_runners(lambda: None)
