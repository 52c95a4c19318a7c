// What is half typed into a decision or a verdict. A phone drops a page that is in the background.

const typed = {
  key: (form) => `typed:${form.dataset.do}`,

  keep(input) {
    if (input.matches("form.inline input")) kept.set(this.key(input.form), input.value || null);
  },

  restore() {
    for (const input of document.querySelectorAll("form.inline input")) {
      input.value ||= kept.get(this.key(input.form)) ?? "";
    }
  },

  drop(form) {
    kept.set(this.key(form), null);
    form.reset();
  },
};
