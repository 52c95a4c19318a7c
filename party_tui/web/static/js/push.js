// Turning notifications on, one step at a time, so that a failure says which step it was.

const toBase64 = (buffer) => btoa(String.fromCharCode(...new Uint8Array(buffer)));
const toBase64Url = (buffer) => toBase64(buffer).replace(/=/g, "").replace(/\+/g, "-").replace(/\//g, "_");
const failAfter = (seconds) => new Promise((_, reject) => setTimeout(reject, seconds * 1000));

async function subscribe() {
  const { pushManager } = await Promise.race([navigator.serviceWorker.ready, failAfter(10)]);
  const old = await pushManager.getSubscription();
  const isUseless = old && (facts.push_ended || toBase64Url(old.options.applicationServerKey) !== facts.push_key);
  if (isUseless) await old.unsubscribe();
  const options = { userVisibleOnly: true, applicationServerKey: facts.push_key };
  const { endpoint, keys } = (await Promise.race([pushManager.subscribe(options), failAfter(20)])).toJSON();
  return { op: "subscribe", subscription: { endpoint, ...keys } };
}

async function testPush(button) {
  let command, arrival;
  const ask = async (what) => {
    const { error } = await link.call(what);
    return error ? Promise.reject({ said: error }) : true;
  };
  const steps = {
    secure: () => isSecureContext && !workerError,
    support: () => "PushManager" in window && "Notification" in window,
    permission: async () => (await Notification.requestPermission()) === "granted",
    subscribe: async () => (command = await subscribe()),
    register: () => ask(command),
    send() {
      arrival = new Promise((resolve) => (testPush.arrived = resolve));
      return ask({ op: "test_push" });
    },
    arrive: () => Promise.race([arrival, failAfter(20)]),
  };
  const rows = [...$("push-steps").children];
  for (const row of rows) row.className = "";
  $("push-steps").hidden = false;
  button.disabled = true;
  for (const row of rows) {
    row.className = "trying";
    try {
      row.className = (await steps[row.dataset.step]()) ? "passed" : "failed";
    } catch (error) {
      row.className = "failed";
      if (error?.said) row.lastChild.textContent = error.said;
    }
    if (row.className === "failed") break;
  }
  button.disabled = false;
}

// A browser may replace its subscription at any time, and its service may end one.
function refreshSubscription() {
  if (!(facts.takes_pushes || facts.push_ended) || window.Notification?.permission !== "granted") return;
  subscribe().then((command) => link.call(command), () => {});
}

let workerError = null;

function startWorker() {
  const workers = navigator.serviceWorker;
  if (!workers) return;
  // It is refused under a certificate that the user has only clicked past.
  workers.register("/worker.js").catch((error) => (workerError = error));
  workers.onmessage = ({ data }) => (data.open ? go(data.open) : testPush.arrived?.(true));
}
