// The service worker: notifications, and an empty page to start from when offline.
// It keeps no messages, so a device that is signed out holds none.

const SCRIPT = "{{script}}";
const isRoom = (url) => /^\/(c\/|digest$|settings$|$)/.test(new URL(url).pathname);

addEventListener("install", (event) => {
  event.waitUntil(caches.open(SCRIPT).then((cache) => cache.addAll(["/offline", SCRIPT])));
  skipWaiting();
});

addEventListener("activate", (event) => {
  const dropOld = (names) => Promise.all(names.map((name) => name === SCRIPT || caches.delete(name)));
  event.waitUntil(caches.keys().then(dropOld).then(() => clients.claim()));
});

addEventListener("fetch", (event) => {
  const { pathname } = new URL(event.request.url);
  if (pathname === SCRIPT) {
    event.respondWith(caches.match(SCRIPT).then((found) => found ?? fetch(event.request)));
  } else if (event.request.mode === "navigate" && isRoom(event.request.url)) {
    event.respondWith(pageOrOffline(event.request));
  }
});

// A proxy answers 502 while the server is down, and a tunnel answers nothing at all.
async function pageOrOffline(request) {
  const fetched = fetch(request);
  const late = new Promise((resolve) => setTimeout(resolve, 5000));
  const response = await Promise.race([fetched, late]).catch(() => null);
  return response?.status < 500 ? response : ((await caches.match("/offline")) ?? fetched);
}

addEventListener("push", (event) => {
  const { title, body, url } = event.data.json();
  const options = { body, tag: url, data: url, icon: "/icon-192.png", renotify: true };
  const tell = async () => (await openPages()).forEach((page) => page.postMessage({}));
  event.waitUntil(registration.showNotification(title, options).then(tell));
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(openItem(event.notification.data));
});

// Also one that a hard reload took past this worker, but no tab that shows a picture.
async function openPages() {
  return (await clients.matchAll({ includeUncontrolled: true })).filter((page) => isRoom(page.url));
}

async function openItem(url) {
  const [page] = await openPages();
  if (!page) return clients.openWindow(url);
  page.postMessage({ open: url });
  return page.focus();
}
