// Choosing the lines of a change that a comment is about. A second tap extends the choice.

const review = {
  choose(line) {
    const form = $("comment");
    if (!form) return;
    const row = Number(line.dataset.row);
    const file = line.closest("[data-file]").dataset.file;
    const goesOn = !form.hidden && file === this.file;
    if (goesOn && row === this.anchor && !form.elements.text.value) return this.close();
    if (!goesOn) Object.assign(this, { anchor: row, file });
    this.mark(Math.min(this.anchor, row), Math.max(this.anchor, row));
    this.keep();
    form.hidden = false;
    form.elements.text.focus();
    line.scrollIntoView({ block: "nearest" });
  },

  mark(first, last) {
    $("comment").dataset.with = JSON.stringify({ first, last });
    for (const line of $("main").querySelectorAll(".line[data-row]")) {
      const row = Number(line.dataset.row);
      line.toggleAttribute("data-picked", first <= row && row <= last);
    }
  },

  // A phone drops a page that is in the background.
  keep() {
    const { anchor, file } = this;
    const { dataset, elements } = $("comment");
    const text = elements.text.value;
    kept.set(`comment:${facts.url}`, text ? { text, anchor, file, ...JSON.parse(dataset.with) } : null);
  },

  restore() {
    const form = $("comment");
    const draft = form?.hidden && kept.get(`comment:${facts.url}`);
    if (!draft) return;
    Object.assign(this, { anchor: draft.anchor, file: draft.file });
    this.mark(draft.first, draft.last);
    form.elements.text.value = draft.text;
    form.hidden = false;
  },

  close() {
    kept.set(`comment:${facts.url}`, null);
    this.mark(-1, -1);
    $("comment").reset();
    $("comment").hidden = true;
  },
};
