// Messages stay in the browser until the relay has them. Each has a key, so a repeat is harmless.

const KEYS_LAST = 6 * 24 * 3600 * 1000; // the relay remembers one for seven days

const outbox = {
  isSending: false,

  all() {
    const keys = kept.keys().filter((key) => key.startsWith("unsent:"));
    return keys.map((key) => kept.get(key)).filter(Boolean);
  },

  add(place, draft, fields) {
    this.newest = Math.max(Date.now(), (this.newest ?? 0) + 1); // keys sort in the order of writing
    const key = `${this.newest}-${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
    kept.set(`unsent:${key}`, { place, draft, post: { op: "post", key, ...fields } });
    this.draw();
    this.send();
  },

  // One at a time, so that they keep their order.
  async send() {
    const [unsent] = this.all();
    if (!unsent || this.isSending || !link.isOpen) return;
    this.isSending = true;
    const isOld = Date.now() - parseInt(unsent.post.key) > KEYS_LAST;
    const tooLate = { error: "This waited too long. See whether it arrived, or send it again." };
    const reply = isOld ? tooLate : await link.call(unsent.post);
    this.isSending = false;
    if (reply.again) return setTimeout(() => this.send(), 2000);
    if (reply.error && kept.get(`unsent:${unsent.post.key}`)) composer.takeBack(unsent, reply.error);
    kept.set(`unsent:${unsent.post.key}`, null);
    this.draw();
    this.send();
  },

  draw() {
    const state = link.isLost || facts.outage ? "Waiting for the network" : "Sending…";
    const mine = this.all().filter(({ place }) => place === composer.box?.place);
    const rows = mine.map(({ draft }) => {
      const row = element("article", "message unsent");
      const text = [draft.text, ...draft.files.map((file) => file.name)].join("\n").trim();
      row.append(element("p", "", text), element("small", "", state));
      return row;
    });
    $("unsent").replaceChildren(...rows);
  },
};
