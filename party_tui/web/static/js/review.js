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

  close() {
    this.mark(-1, -1);
    $("comment").reset();
    $("comment").hidden = true;
  },
};
