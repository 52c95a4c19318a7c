// Applying the server's patches, and the few things that the script draws by itself.

const $ = (id) => document.getElementById(id);
const isTouch = matchMedia("(pointer: coarse)").matches;
const OWN_ATTRIBUTES = new Set(["data-picked", "inert", "disabled", "aria-selected"]);

function element(name, className, text = "") {
  return Object.assign(document.createElement(name), { className, textContent: text });
}

function say(node, text) {
  node.textContent = text;
  node.hidden = !text;
}

function toast(text) {
  say($("toast"), text);
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => say($("toast"), ""), 3000 + 40 * text.length);
}

function confirmed(question) {
  const dialog = $("confirm");
  $("question").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

function applyPatch(region, { put = [], drop = [], whole }) {
  const items = new Map([...region.children].map((item) => [item.dataset.key, item]));
  const kept = new Set(put.map(([key]) => key));
  for (const key of whole ? items.keys() : drop) if (!kept.has(key)) items.get(key)?.remove();
  for (const [key, before, html] of put) {
    const fresh = element("div", "");
    fresh.dataset.key = key;
    fresh.innerHTML = html;
    if (items.has(key)) morph(items.get(key), fresh);
    else items.set(key, fresh);
    const next = before ? items.get(before).nextSibling : region.firstChild;
    if (next !== items.get(key)) region.insertBefore(items.get(key), next);
  }
}

// Changing nodes in place keeps the focus, the selection and whatever is being typed.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.do !== fresh.dataset?.do) {
    return old.replaceWith(fresh);
  }
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OWN_ATTRIBUTES.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const children = [...fresh.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  children.forEach((child, at) => (old.childNodes[at] ? morph(old.childNodes[at], child) : old.append(child)));
}

// Other ports of this host get the cookie, so it counts only with the key from pairing.
const signed = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, key: kept.get("key") ?? "" })}`;

// Drafts and unsent messages. If the browser's storage is off or full, they last as long as the tab.
const kept = {
  memory: new Map(),
  get(key) {
    return JSON.parse(this.memory.get(key) ?? this.storage()?.getItem(key) ?? "null");
  },
  set(key, value) {
    this.memory.delete(key);
    try {
      if (value === null) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(value));
    } catch {
      this.memory.set(key, JSON.stringify(value));
    }
  },
  keys() {
    return [...new Set([...this.memory.keys(), ...Object.keys(this.storage() ?? {})])].sort();
  },
  clear() {
    for (const key of this.keys()) if (key !== "key") this.set(key, null);
  },
  storage() {
    try {
      return localStorage;
    } catch {
      return null;
    }
  },
};
