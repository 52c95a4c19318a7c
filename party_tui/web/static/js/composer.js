// The message box. Its draft is kept for each place; the server says whom the text would wake.

const LONGEST_PREVIEWED = 8000;
const LONGEST_TEXT = 256 * 1024;
const newDraft = () => ({ text: "", files: [], to: null });

const composer = {
  box: null,
  draft: newDraft(),
  uploads: new Set(),

  open(box) {
    const hasMoved = box?.place !== this.box?.place;
    this.box = box;
    $("composer").hidden = !box;
    if (box) {
      $("text").placeholder = box.placeholder;
      if (hasMoved) this.load();
      else this.drawTarget();
    }
    outbox.draw();
  },

  load() {
    this.draft = kept.get(`draft:${this.box.place}`) ?? newDraft();
    $("text").value = this.draft.text;
    this.changed();
  },

  // What the text replies to. Once typing has begun, nothing that arrives changes that.
  target() {
    const { reply_to, goes_on_from, quote, place } = this.box;
    const isWaiting = outbox.all().some((unsent) => unsent.place === place);
    return this.draft.to ?? (isWaiting ? { reply_to } : { reply_to, goes_on_from, quote });
  },

  edited() {
    const { draft } = this;
    draft.text = $("text").value;
    draft.error = "";
    if (!draft.to?.isChosen) draft.to = draft.text ? this.target() : null;
    this.changed();
  },

  replyTo(to) {
    this.draft.to = to;
    this.edited();
    $("text").focus();
  },

  changed() {
    const { draft } = this;
    const isBlank = !draft.text && !draft.files.length && !draft.to?.quote;
    kept.set(`draft:${this.box.place}`, isBlank ? null : draft);
    $("text").style.height = "auto";
    $("text").style.height = `${$("text").scrollHeight}px`;
    $("send").classList.toggle("idle", !draft.text.trim() && !draft.files.length);
    say($("refused"), draft.error ?? "");
    this.drawTarget();
    this.drawFiles();
    this.preview();
  },

  drawTarget() {
    const { quote } = this.target();
    $("replying").hidden = !quote;
    $("replying").querySelector("span").textContent = quote ?? "";
  },

  drawFiles() {
    const chips = this.draft.files.map((file) => {
      const chip = element("button", "file", `${file.name}  ✕`);
      Object.assign(chip, { type: "button", ariaLabel: `Remove ${file.name}` });
      chip.onclick = () => {
        this.draft.files = this.draft.files.filter((other) => other !== file);
        link.call({ op: "discard", ids: [file.id] });
        this.changed();
      };
      return chip;
    });
    const busy = [...this.uploads].map((file) => element("span", "file busy", `${file.name}…`));
    $("attached").replaceChildren(...chips, ...busy);
  },

  // One question at a time, so a slow link gets only the newest text.
  async preview() {
    this.isStale = true;
    if (this.isPreviewing) return;
    this.isPreviewing = true;
    while (this.isStale && this.box && link.isOpen) {
      this.isStale = false;
      const { reply_to, goes_on_from, fresh } = this.target();
      const text = this.draft.text.length > LONGEST_PREVIEWED ? "" : this.draft.text;
      const before_caret = text.slice(0, $("text").selectionStart).slice(-100);
      await link.call({ op: "typing", text, before_caret, reply_to, goes_on_from, fresh });
    }
    this.isPreviewing = false;
  },

  // With `completes`, it takes the place of the name that is being typed.
  insert(name, completes) {
    const text = $("text");
    const typed = completes && text.value.slice(0, text.selectionStart).match(/[@＠]\S*$/);
    if (completes && !typed) return;
    text.setRangeText(name, typed ? typed.index : text.selectionStart, text.selectionEnd, "end");
    text.focus();
    this.edited();
  },

  submit(options = {}) {
    const { draft, box } = this;
    if (!draft.text.trim() && !draft.files.length) return;
    if (this.uploads.size) return toast("A file is still on its way. Send this when it has arrived.");
    if (draft.text.length > LONGEST_TEXT) return toast("That is too long for a message. Attach it.");
    const { reply_to, goes_on_from, fresh } = this.target();
    const files = draft.files.map((file) => file.id);
    const fields = { channel: box.channel, text: draft.text, reply_to, goes_on_from, fresh, files };
    Object.assign(fields, { to: box.to, steer: box.steer });
    outbox.add(box.place, draft, { ...fields, ...options });
    kept.set(`draft:${box.place}`, null);
    this.load();
    goToEnd();
  },

  // A refused message goes back into its box, ahead of whatever was typed since.
  takeBack({ place, draft }, error) {
    const since = kept.get(`draft:${place}`) ?? newDraft();
    const text = [draft.text, since.text].filter(Boolean).join("\n");
    kept.set(`draft:${place}`, { ...draft, text, files: [...draft.files, ...since.files], error });
    if (place === this.box?.place) this.load();
    else toast(`Not sent, and back in its box: ${error}`);
  },

  async attach(file) {
    const { place } = this.box;
    this.uploads.add(file);
    this.drawFiles();
    try {
      const url = signed("/upload", { name: file.name });
      const reply = await (await fetch(url, { method: "POST", body: file })).json();
      const draft = kept.get(`draft:${place}`) ?? newDraft();
      if (reply.id) kept.set(`draft:${place}`, { ...draft, files: [...draft.files, reply] });
      else toast(reply.message);
    } catch {
      toast(`${file.name} did not arrive. Attach it again when the network is back.`);
    }
    this.uploads.delete(file);
    if (place === this.box?.place) this.draft = kept.get(`draft:${place}`) ?? this.draft;
    if (this.box) this.changed();
  },

  pressed(event) {
    if (event.isComposing || event.keyCode === 229) return;
    const isNaming = /[@＠]\S*$/.test($("text").value.slice(0, $("text").selectionStart));
    const offers = isNaming ? [...$("offers").querySelectorAll("button")] : [];
    const at = Math.max(offers.findIndex((offer) => offer.hasAttribute("data-picked")), 0);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (offers.length && step) pick(offers.at((at + step) % offers.length));
    else if (offers.length && !event.shiftKey && ["Enter", "Tab"].includes(event.key)) offers[at].click();
    else if (event.key === "Enter" && !event.shiftKey && !isTouch) this.submit();
    else if (event.key === "Escape" && !$("replying").hidden) this.leaveThread();
    else return;
    event.preventDefault();
  },

  leaveThread() {
    const fresh = Boolean(this.target().goes_on_from);
    this.replyTo({ reply_to: this.box.reply_to, fresh, isChosen: true });
  },

  start() {
    const attachAll = (event, files) => {
      if (!this.box || !files?.length) return;
      event.preventDefault();
      for (const file of files) this.attach(file);
    };
    $("text").oninput = () => this.edited();
    $("text").onkeydown = (event) => this.pressed(event);
    $("text").onpaste = (event) => event.clipboardData.getData("text") || attachAll(event, event.clipboardData.files);
    $("stage").ondragover = (event) => event.preventDefault();
    $("stage").ondrop = (event) => attachAll(event, event.dataTransfer.files);
    $("attach").onclick = () => $("picker").click();
    $("picker").onchange = (event) => {
      attachAll(event, [...$("picker").files]);
      $("picker").value = "";
    };
    $("replying").querySelector("button").onclick = () => this.leaveThread();
    // A tap on a button must not take the focus, and with it the keyboard, from the text.
    $("composer").onmousedown = (event) => event.target.closest("button") && event.preventDefault();
  },
};
