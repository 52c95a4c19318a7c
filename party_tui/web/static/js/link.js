// The websocket. It notices a connection that has silently died, and comes back by itself.

const SIGNED_OUT = 4001;
const NOT_DONE = "You are offline, so that was not done. Only what you type in the message box waits.";
const OFFLINE = "You are offline. What you send from the message box waits until you are back.";
const here = () => location.pathname + location.search;

const link = {
  socket: null,
  isOpen: false,
  isLost: false,
  calls: new Map(),
  nextId: 1,
  tries: 0,

  connect() {
    this.hangUp();
    this.attempt = new Promise((resolve) => (this.endAttempt = resolve));
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const url = here();
    const query = { url, zone, reading: facts.url === url ? readingAt() : 0 };
    const key = kept.get("key");
    this.socket = new WebSocket(location.origin.replace("http", "ws") + signed("/live", query));
    this.socket.onmessage = ({ data }) => this.receive(JSON.parse(data), url);
    this.socket.onclose = ({ code }) => (code === SIGNED_OUT ? signOut(key) : this.lose());
    this.timer = setTimeout(() => this.lose(), 20000);
  },

  receive(frame, url) {
    if (frame.version) return frame.version === document.body.dataset.version || location.reload();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.probe(), this.calls.size > 1 ? 5000 : 25000);
    this.isProbing = false;
    if (frame.id) {
      this.calls.get(frame.id)?.(frame);
      return this.calls.delete(frame.id);
    }
    const isFirst = !this.isOpen;
    Object.assign(this, { isOpen: true, isLost: false, tries: 0 });
    show(frame);
    if (isFirst && this.isOpen) opened(url);
    this.endAttempt();
  },

  // Resolves with the reply. One that has `again` may not have been carried out.
  async call(command) {
    if (!this.isOpen && !this.isLost) await this.attempt; // the page has only just loaded
    if (!this.isOpen) return { error: NOT_DONE, again: true };
    if (!this.isProbing && command.op !== "ping") {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.probe(), 3000);
    }
    const id = this.nextId++;
    const wellFormed = (_, value) => value?.toWellFormed?.() ?? value;
    this.socket.send(JSON.stringify({ id, do: command }, wellFormed));
    return new Promise((resolve) => this.calls.set(id, resolve));
  },

  // After a sleep or a change of network, a socket can look open for minutes.
  probe() {
    if (!this.socket) return this.connect();
    if (!this.isOpen || this.isProbing) return;
    this.isProbing = true;
    this.call({ op: "ping" });
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.lose(), 6000);
  },

  lose() {
    this.hangUp();
    this.isLost = true;
    showStatus();
    const delay = Math.min(250 * 2 ** this.tries++, 8000);
    this.timer = setTimeout(() => this.connect(), delay * (0.5 + Math.random()));
  },

  hangUp() {
    this.endAttempt?.();
    clearTimeout(this.timer);
    if (this.socket) Object.assign(this.socket, { onmessage: null, onclose: null }).close();
    Object.assign(this, { socket: null, isOpen: false, isProbing: false });
    const error = "The connection was lost. When it is back, see whether that took effect.";
    for (const resolve of this.calls.values()) resolve({ error, again: true });
    this.calls.clear();
  },
};
