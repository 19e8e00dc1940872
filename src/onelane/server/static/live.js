// Keeps a page current by fetching it again. Everything else works without a script.

const EVERY_MS = 2000;
const pulse = document.getElementById("pulse");
let freshAt = new Date();
let isPressed = false;

addEventListener("pointerdown", () => (isPressed = true));
for (const release of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(release, () => (isPressed = false));

function show(kind, words) {
  pulse.hidden = false;
  pulse.className = kind;
  if (pulse.textContent !== words) pulse.textContent = words;
}

// What somebody is filling in or copying must not change under their hands.
function isInUse() {
  return document.querySelector(":popover-open, main input:focus") || !getSelection().isCollapsed;
}

function replace(page) {
  const links = (address) => [...document.querySelectorAll("main a")].filter((a) => a.getAttribute("href") === address);
  const focused = document.activeElement;
  const address = focused.getAttribute("href");
  const nth = links(address).indexOf(focused);

  document.querySelector("main").replaceChildren(...page.querySelector("main").childNodes);
  document.title = page.title;

  (focused.id ? document.getElementById(focused.id) : links(address)[nth])?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    if (response.redirected) return location.reload(); // The token was revoked, or has expired.
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (isInUse()) {
      show("paused", "Paused");
    } else if (!isPressed) {
      replace(page);
      freshAt = new Date();
      show("live", "Live");
    }
  } catch {
    show("lost", `No answer: as of ${freshAt.toLocaleTimeString()}`);
  }
  setTimeout(refresh, document.hidden ? 5 * EVERY_MS : EVERY_MS);
}

show("live", "Live");
setTimeout(refresh, EVERY_MS);
