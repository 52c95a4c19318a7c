// Signing in with a code, from a link's fragment or typed.

function startPairing() {
  const form = $("pairing");
  const { code, name } = form.elements;
  const readLink = () => {
    code.value = location.hash.slice(1);
    history.replaceState(null, "", here());
    // With a note, the browser is signed in already, and a link alone must not change that.
    if (code.value && !$("note").textContent) form.requestSubmit();
    else code.focus();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    form.inert = true;
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const body = JSON.stringify({ code: code.value, name: name.value, zone });
    const reply = await fetch(signed("/pair"), { method: "POST", body })
      .then((response) => response.json())
      .catch(() => ({ error: true, message: "The server is out of reach. Try again." }));
    if (!reply.error && !reply.needs_name) {
      kept.set("key", reply.key || null);
      return location.replace(here() === "/pair" ? "/" : here());
    }
    form.inert = false;
    say($("refused"), reply.error ? reply.message : "");
    if (!reply.needs_name) return;
    form.querySelector("h1").textContent = "You are invited";
    $("note").textContent = reply.message;
    $("code-field").hidden = $("help").hidden = true;
    $("name-field").hidden = false;
    name.required = true;
    name.focus();
  };
  onhashchange = readLink;
  readLink();
}
