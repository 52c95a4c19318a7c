// What is half typed into a decision or a verdict. A phone drops a page that is in the background.

const TYPED_INTO = "form.inline[data-do] input";

const typed = {
  key: (form) => `typed:${form.dataset.do}`,

  keep(input) {
    if (input.matches(TYPED_INTO)) kept.set(this.key(input.form), input.value || null);
  },

  restore() {
    for (const input of document.querySelectorAll(TYPED_INTO)) {
      input.value ||= kept.get(this.key(input.form)) ?? "";
    }
  },

  drop(form) {
    kept.set(this.key(form), null);
    form.reset();
  },
};
