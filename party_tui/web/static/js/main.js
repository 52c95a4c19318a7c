// Showing what the server sends, and sending it what the user does.

let facts = {};
let lastSeen = "";
let revealed = null;

function show({ facts: latest, patches = {} }) {
  if (latest && facts.account && latest.account !== facts.account) {
    link.hangUp(); // the browser was paired as someone else meanwhile
    return location.reload();
  }
  const hasMoved = latest && latest.url !== facts.url;
  if (hasMoved) for (const name of ["main", "dock"]) $(name).replaceChildren();
  keepingPlace(() => {
    for (const [name, patch] of Object.entries(patches)) applyPatch($(name), patch);
    if (latest) takeFacts(latest, hasMoved);
  });
  if (hasMoved) arrived();
  review.restore();
  typed.restore();
  // What a button has just made, such as a code or a comment, is brought into view.
  const made = [...$("main").querySelectorAll("[data-reveal]")];
  const isNew = (node) => !hasMoved && revealed && !revealed.has(node.dataset.reveal);
  made.find(isNew)?.scrollIntoView({ block: "nearest" });
  revealed = new Set(made.map((node) => node.dataset.reveal));
  showStatus();
  looked();
}

function takeFacts(latest, hasMoved) {
  if (kept.get("account") !== latest.account) kept.clear();
  kept.set("account", latest.account);
  if (latest.box && !latest.box.reply_to) kept.set("box", { ...latest.box, goes_on_from: 0, quote: "" });
  if (!hasMoved && latest.latest !== facts.latest) $("spoken").textContent = latest.latest;
  facts = latest;
  document.title = facts.title;
  document.body.dataset.page = facts.page;
  navigator.setAppBadge?.(facts.badge).catch(() => {});
  composer.open(facts.box);
}

function arrived() {
  scrollToStart();
  const input = $("main").querySelector("[autofocus]") ?? (facts.box && !isTouch && $("text"));
  (input || $("scroller")).focus({ preventScroll: true });
}

function showStatus() {
  const status = link.isLost ? OFFLINE : facts.outage || facts.outdated || "";
  document.body.classList.toggle("offline", link.isLost);
  if (status === $("status").textContent) return;
  say($("status"), status);
  outbox.draw();
}

function opened(url) {
  if (url !== here()) go(here());
  lastSeen = "";
  outbox.send();
  if (composer.box) composer.preview();
  if (!opened.before) {
    startWorker(); // only now, so that what it fetches does not slow the first load
    refreshSubscription();
  }
  opened.before = true;
}

// Only the browser knows that something was really painted in front of someone.
function looked() {
  looked.timer ??= setTimeout(() => {
    looked.timer = null;
    $("to-end").hidden = !isLog() || (isAtEnd() && !itemCalled("newer"));
    loadWhatIsNear();
    if (!facts.seen || !link.isOpen || document.hidden || !(isTouch || document.hasFocus())) return;
    const seen = { ...facts.seen, up_to: isAtEnd() ? facts.seen.up_to : 0 };
    if (JSON.stringify(seen) !== lastSeen) link.call(seen);
    lastSeen = JSON.stringify(seen);
  }, 200);
}

async function go(url) {
  if (url !== here()) history.pushState(null, "", url);
  showMenu(false);
  document.body.classList.add("loading");
  await link.call({ op: "go", url });
  document.body.classList.remove("loading");
}

async function goToEnd() {
  if (itemCalled("newer") && composer.box) await go(composer.box.place);
  $("scroller").scrollTop = 0;
}

function signOut(refusedKey) {
  link.hangUp();
  kept.clear();
  if (kept.get("key") === refusedKey) kept.set("key", null); // another tab may have paired anew
  // A browser that has its cookie and has lost its key would be given the empty frame for ever.
  location.replace(opened.before ? "/" : "/pair");
}

function showMenu(isShown) {
  document.body.classList.toggle("menu-open", isShown);
  if (isShown) $("nav").querySelector("a")?.focus();
}

function pick(node) {
  for (const old of document.querySelectorAll("[data-picked]:not(.line)")) old.removeAttribute("data-picked");
  node?.setAttribute("data-picked", "");
}

// A button's command, or its form's, with the form's fields.
async function perform(button, form) {
  const { do: command = form?.dataset.do, confirm, with: more = form?.dataset.with } = button.dataset;
  if (confirm && !(await confirmed(confirm))) return;
  const fields = form ? Object.fromEntries(new FormData(form)) : {};
  button.disabled = true;
  const reply = await link.call({ ...JSON.parse(command), ...fields, ...JSON.parse(more ?? "{}") });
  button.disabled = false;
  if (reply.error) return toast(reply.error);
  if (form?.id === "comment") review.close();
  else if (form) typed.drop(form);
  if (reply.go) go(reply.go);
  looked();
}

function clicked(event) {
  pick(event.target.closest(".message"));
  const node = event.target.closest("a, button, [data-menu], [data-row]");
  if (!node) return;
  const { dataset } = node;
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || node.target);
  if (node.matches("a[href^='/']:not([download])") && isPlain) {
    event.preventDefault();
    go(node.getAttribute("href"));
  } else if (dataset.do && !node.form) perform(node, null);
  else if ("menu" in dataset) showMenu(!document.body.classList.contains("menu-open"));
  else if (dataset.reply) composer.replyTo({ reply_to: +dataset.reply, quote: dataset.quote, isChosen: true });
  else if (dataset.complete) composer.insert(dataset.complete, true);
  else if (dataset.insert && composer.box) composer.insert(dataset.insert, false);
  else if (dataset.copy) navigator.clipboard.writeText(dataset.copy).then(() => toast("Copied."));
  else if ("push" in dataset) testPush(node);
  else if (node.type === "reset") review.close();
  else if (node.closest("[data-row]") && getSelection().isCollapsed) review.choose(node.closest("[data-row]"));
}

function submitted(event) {
  const { target: form, submitter } = event;
  if (form.method === "dialog") return;
  event.preventDefault();
  if (form.id === "composer") composer.submit(JSON.parse(submitter?.dataset.with ?? "{}"));
  else if (form.dataset.do) perform(submitter ?? form.querySelector("button"), form);
  else go(`${form.getAttribute("action")}?${new URLSearchParams(new FormData(form))}`);
}

// A page loads as an empty frame, since the browser sends no key with it. To ask again on the same
// connection takes one round trip, where the websocket takes four.
async function fillFrame() {
  const url = here();
  const response = await fetch(signed(location.pathname, Object.fromEntries(new URLSearchParams(location.search))));
  const { body } = new DOMParser().parseFromString(await response.text(), "text/html");
  if (facts.url || url !== here() || !body.dataset.facts) return;
  for (const item of body.querySelectorAll("[id] > [data-key]")) $(item.parentNode.id).append(item);
  takeFacts(JSON.parse(body.dataset.facts), true);
  arrived();
}

function start() {
  composer.start();
  if (document.body.dataset.online) {
    if (location.protocol === "https:") fillFrame().catch(() => {}); // the websocket does it too
  } else {
    // The offline page. One can still write to the channel that was open last.
    link.isLost = true;
    composer.open(kept.get("box"));
  }
  showStatus();
  addEventListener("click", clicked);
  addEventListener("submit", submitted);
  addEventListener("input", ({ target }) => (target.form?.id === "comment" ? review.keep() : typed.keep(target)));
  addEventListener("keydown", ({ key }) => key === "Escape" && showMenu(false));
  addEventListener("popstate", () => here() !== facts.url && go(here()));
  addEventListener("storage", ({ key }) => {
    // Tabs share a draft, so one that held an older text would write over the other's.
    if (composer.box && key === `draft:${composer.box.place}`) composer.load();
    outbox.draw();
  });
  addEventListener("offline", () => link.lose());
  addEventListener("online", () => link.connect());
  addEventListener("focus", looked);
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden) link.probe();
    looked();
  });
  $("scroller").addEventListener("scroll", looked, { passive: true });
  $("to-end").onclick = goToEnd;
  // iOS lays its keyboard over the page, and does not make the page smaller.
  visualViewport.onresize = () => {
    const { height, scale } = visualViewport;
    document.body.style.height = scale === 1 && height < innerHeight - 1 ? `${height}px` : "";
    if (scale === 1) scrollTo(0, 0);
  };
  link.connect();
}

if (document.body.dataset.page === "pair") startPairing();
else start();
