"""The manual's commands run, its links lead somewhere, and its generated pages are current."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import trustme

from scripts import protocol_reference
from tests.product.terminals import free_port
from tests.support import PATIENCE

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
RECIPES = "docs/how-to/recipes.md"


def blocks(page, language, start="", end=None):
    """Those between two headings, if they are given."""
    text = (ROOT / page).read_text()
    text = text[text.index(start) : end and text.index(end)]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


class Reader:
    """Types what a page shows, with this test's own addresses in place of the examples."""

    def __init__(self, terminals):
        self.terminals = terminals
        port = free_port()
        self.stand_ins = {
            "wss://relay.example:7447": f"wss://127.0.0.1:{port}",
            "0.0.0.0:7447": f"0.0.0.0:{port} --allow-webhook 127.0.0.1",
            "wss://laptop.example:7447": f"wss://127.0.0.1:{port}",
            "0.0.0.0:7448": "127.0.0.1:0",
            "https://ntfy.example": f"http://127.0.0.1:{port}",
        }
        self.stand_ins["claude-shop"] = "claude-project"
        self.printed, self.remarks = {}, {}

    def follow(self, block):
        machine = re.match(r"(?:# on ([^,\n]*))?", block)[1] or "this machine"
        for line in block.splitlines():
            if line.startswith("party "):
                self.printed[line] = self.type(self.terminals[machine], line)

    def own(self, text):
        for example, own in self.stand_ins.items():
            text = text.replace(example, own)
        return text

    def script(self, machine, text, **env):
        terminal = self.terminals[machine]
        options = {"cwd": terminal.root, "capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(["sh", "-c", self.own(text)], env=terminal.env | env, **options)

    def type(self, terminal, line):
        _, command, *words = shlex.split(self.own(line), comments=True)
        if command == "serve":
            if words[-1] == "&":
                return terminal.start(command, *words[:-1])
            return terminal.serve(*words)
        if command == "web":
            return terminal.start(command, *words).stdout.readline()
        output = json.dumps(terminal.relay(*words)[1]) if command == "relay" else None
        if not output:
            done = terminal.run(command, *words)
            assert done.status == 0, done.err
            output, self.remarks[line] = done.out, done.err
        if link := re.search(r"wss?://[^\s\"]+/join/\w+", output):
            self.stand_ins["LINK"] = link[0]
        return output


def test_the_readmes_commands_get_an_answer(terminals):
    reader = Reader(terminals)
    for block in blocks("README.md", "sh"):
        reader.follow(block)
    assert "ok" in reader.printed["party ask '@claude what does this project do?'"]


TUTORIAL_MODEL = {
    "what does": "run cat cart.py ;; "
    "say It adds up a shopping cart: total() sums the prices and subtracts a discount.",
    "Fix it": "say I will stop the total at zero. ;; "
    "run sed -i 's/sum(prices) - discount/max(0, &)/' cart.py ;; "
    "run python3 -Bc 'import cart; print(cart.total([5], 8))' ;; "
    "say Fixed: total() now stops at 0.",
    "write a test": r"run printf 'import cart\nassert cart.total([2, 3]) == 5\n' > test_cart.py ;; "
    "say I added test_cart.py.",
}


def steady(output):
    """Its lines, without what differs from run to run, or the order of the two streams."""
    output = re.sub(r"^claude: .*\n", "", output, flags=re.M)  # how far it has got by then
    output = re.sub(r"^This link carried a key.*\n", "", output, flags=re.M)  # a terminal asks
    varying = r"\d\d:\d\d:\d\d|done in .*|/\S+/shop\b|\S+:\d{4,5}\b|-[0-9a-f]{6}\b"
    return sorted(re.sub(varying, "…", output).splitlines())


def test_the_tutorial_prints_what_it_shows(terminals, mock):
    reader, laptop, box = Reader(terminals), terminals["this machine"], terminals["box"]
    page = (ROOT / "docs/tutorial.md").read_text()
    (project, _), *steps = re.findall(
        r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page, re.M | re.S
    )
    identity = "git config --global user.name Ann; git config --global user.email ann@example.org\n"
    assert reader.script("this machine", identity + project).returncode == 0
    assert reader.script("box", f"git clone -q {laptop.root}/shop").returncode == 0
    laptop.root, box.root = laptop.root / "shop", box.root / "shop"
    del reader.stand_ins["claude-shop"]

    for block, shown in steps:
        for words, script in TUTORIAL_MODEL.items():
            if words in block:
                mock.unscripted = f"[[steps {script}]]"
        reader.follow(block)
        if shown:
            line = block.splitlines()[-1]
            assert steady(reader.printed[line] + reader.remarks[line]) == steady(shown)

    assert reader.script("this machine", "python3 test_cart.py").returncode == 0
    assert "max(0," in (laptop.root / "cart.py").read_text()
    assert "/pair#" in json.loads(reader.printed["party web --listen 0.0.0.0:7448"])["pair"]


def test_the_recipes_work_in_order(terminals):
    reader = Reader(terminals)
    for block in blocks(RECIPES, "sh", end="## Claude writes"):
        reader.follow(block)
    asked = [output for line, output in reader.printed.items() if line.startswith("party ask")]
    assert [output.count("ok") for output in asked] == [1, 2, 1]
    assert asked[1].count("in worktree") == 2
    assert "why does your API answer 502?" in reader.printed["party decision list"]


def test_the_recipes_for_a_linked_machine_a_timer_and_ci_work(terminals, mock):
    reader, laptop = Reader(terminals), terminals["your laptop"]
    *linking, reviewing = blocks(RECIPES, "sh", "## Claude writes", "## A nightly")
    for block in *blocks(RECIPES, "sh")[:2], *linking:
        reader.follow(block)
    serve, write, review, apply = reviewing.splitlines()[1:]
    reader.type(laptop, serve)
    mock.unscripted = "[[steps run echo healthy > health.txt ;; say added]]"
    reader.type(laptop, write)
    reader.stand_ins["SEQ"] = str(laptop.all("history")[-1]["seq"])
    mock.unscripted = "[[say looks right]]"
    assert "looks right" in reader.type(laptop, review)
    assert mock.requests[-1]["path"].endswith("/responses")
    assert ".patch" in json.dumps(mock.requests[-1]["body"]["input"][-1])
    reader.type(laptop, apply)
    assert (laptop.root / "health.txt").read_text() == "healthy\n"

    timer, ci, job = blocks(RECIPES, "sh", "## A nightly")
    reader.follow(timer)
    (entry,) = blocks(RECIPES, "crontab")
    for _ in range(2):
        night = reader.script("box", entry.split(maxsplit=5)[5].replace(r"\%", "%"))
        assert night.returncode == 0, night.stderr
    (nightly,) = [one for one in laptop.all("history") if one["from"] == "timer@acme"]
    laptop("log", nightly["seq"], "--follow")
    assert laptop.one("why", nightly["seq"])["state"] == "replied"

    reader.follow(ci)
    token = reader.printed["party agent token ci"].strip()
    url = json.loads(reader.printed["party whoami --as ci --json"])["url"]
    commit = "echo more >> README; git -c user.name=A -c user.email=a@example.org commit -qam More"
    assert reader.script("the CI runner", commit).returncode == 0
    for verdict, status in ("PASS", 0), ("No PASS for this. FAIL", 1):
        mock.unscripted = f"[[say {verdict}]]"
        done = reader.script("the CI runner", job, PARTY_TOKEN=token, PARTY_URL=url)
        assert done.returncode == status and done.stdout.endswith(f"\n{verdict}\n"), done.stderr


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_the_nginx_configuration_carries_a_relay(terminals, tmp_path):
    authority, port = trustme.CA(), free_port()
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    vps, laptop = terminals["vps"], terminals["laptop"]
    laptop.env["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
    _, printed = vps.relay("--listen", "127.0.0.1:0", "--url", f"wss://127.0.0.1:{port}/party")
    inner = json.loads((vps.home / "relay" / "relay.json").read_text())["port"]

    (server,) = blocks("docs/how-to/relay.md", "nginx")
    server = server.replace("443", f"127.0.0.1:{port}").replace(":7447", f":{inner}")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    temporary = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        "daemon off; error_log stderr notice; pid nginx.pid; events {}"
        f"http {{ access_log off; {temporary} {server.replace('/etc/ssl/relay', str(tmp_path))} }}"
    )
    command = "nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as nginx:
        try:
            assert any("start worker process" in line for line in nginx.stderr)
            laptop("join", printed["invite"], "--name", "ann")
            assert laptop.one("send", "through nginx")["seq"] == 1
            assert laptop.one("invite")["invite"].startswith(f"wss://127.0.0.1:{port}/party/join/")
        finally:
            nginx.terminate()


def test_the_protocol_reference_is_current():
    assert protocol_reference.PAGE.read_text() == protocol_reference.page(), "run `make docs`"


def test_every_test_that_a_page_names_exists():
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    assert len(named) >= 9
    assert {name for name in named if f"def {name}(" not in source} == set()


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
