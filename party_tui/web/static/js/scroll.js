// Keeping the reader's place while the page changes. A log's scroller is laid out from its end.

const isLog = () => getComputedStyle($("scroller")).flexDirection === "column-reverse";
const isAtEnd = () => isLog() && $("scroller").scrollTop > -48;
const topOf = (node) => node.getBoundingClientRect().top;
const itemCalled = (key) => $("main").querySelector(`[data-key="${key}"]`);

function firstInView() {
  const edge = topOf($("scroller"));
  const items = [...$("main").children].filter((item) => item.dataset.key !== "older");
  return items.find((item) => item.getBoundingClientRect().bottom > edge);
}

// The message to come back to after a reconnect, or 0 for the end.
function readingAt() {
  const isFollowing = isAtEnd() && !itemCalled("newer");
  return isFollowing ? 0 : (firstInView()?.firstElementChild?.dataset.seq ?? 0);
}

function keepingPlace(change) {
  const follows = isAtEnd() && !itemCalled("newer");
  const anchor = isLog() && !follows && firstInView();
  const top = anchor && topOf(anchor);
  const decisions = () => [...$("main").querySelectorAll(".decision")];
  const tops = new Map(decisions().map((node) => [node, topOf(node)]));
  change();
  if (follows) $("scroller").scrollTop = 0;
  else if (anchor?.isConnected) $("scroller").scrollTop += topOf(anchor) - top;
  // A decision that slides under a finger must not take the tap that was meant for another.
  for (const node of decisions()) {
    if (Math.abs(topOf(node) - (tops.get(node) ?? Infinity)) < 8) continue;
    node.classList.add("moving");
    setTimeout(() => node.classList.remove("moving"), 500);
  }
}

function scrollToStart() {
  $("scroller").scrollTop = 0;
  $("main").querySelector(".focus")?.scrollIntoView({ block: "center" });
}

// Presses "Earlier messages" and "Later messages" as they come near.
function loadWhatIsNear() {
  const ahead = isAtEnd() ? 400 : 2 * innerHeight; // once scrolling, a far relay needs a head start
  for (const button of $("main").querySelectorAll("[data-auto]:not([disabled])")) {
    const top = topOf(button);
    if (link.isOpen && top > -ahead && top < innerHeight + ahead) button.click();
  }
}
