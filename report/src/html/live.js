// Fetches a page again and changes it in place, so that focus, scrolling and what has been typed stay.
const INTERVAL_MS = 1500;
// Reading a running campaign holds up its results, so a slow page rests this many times as long as it took.
const REST_FACTOR = 10;
const MOST_REST_MS = 30_000;

const parse = (text) => new DOMParser().parseFromString(text, "text/html");

// What makes an element the same one for the reader, wherever an update puts it.
function identity(element) {
  const region = element.closest("[aria-label]")?.getAttribute("aria-label");
  const own = element.getAttribute("href") ?? element.getAttribute("name") ?? element.getAttribute("aria-label");
  return JSON.stringify([region, own ?? (element.matches("summary, button") ? element.textContent : "")]);
}

function counterpart(element, main, freshMain) {
  const wanted = identity(element);
  const alike = (root) => [...root.querySelectorAll(element.localName)].filter((it) => identity(it) === wanted);
  return alike(freshMain)[alike(main).indexOf(element)];
}

// Pairs an element and its ancestors with those of its counterpart. Nothing is paired if they do not match up.
function pairs(element, main, freshMain) {
  const found = new Map();
  let fresh = counterpart(element, main, freshMain);
  for (let old = element; old !== main; [old, fresh] = [old.parentNode, fresh.parentNode]) {
    if (fresh?.nodeName !== old.nodeName) return null;
    found.set(old, fresh);
  }
  return fresh === freshMain ? found : null;
}

// If the focused element is gone, the focus goes to the table around it, and never to what takes its place.
function keepFocus(main, freshMain) {
  let element = document.activeElement;
  for (; element && element !== main && main.contains(element); element = element.parentNode.closest("[tabindex]")) {
    const found = pairs(element, main, freshMain);
    if (found) {
      element.focus({ preventScroll: true });
      return found;
    }
  }
  if (element === main) main.focus({ preventScroll: true });
  return new Map();
}

function update(old, fresh, paired) {
  if (old.isEqualNode(fresh)) return;
  const alike = old.nodeType === Node.ELEMENT_NODE && old.nodeName === fresh.nodeName;
  if (!alike) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const chosen = old.nodeName === "SELECT" && old.name === fresh.name ? old.value : null;
  const [had, has] = [[...old.childNodes], [...fresh.childNodes]];
  // A node loses the focus when it is moved, so the others are arranged around it.
  const kept = had.findIndex((child) => paired.has(child));
  if (kept < 0) {
    updateAll(had, has, (child) => old.append(child), paired);
  } else {
    const at = has.indexOf(paired.get(had[kept]));
    updateAll(had.slice(0, kept), has.slice(0, at), (child) => had[kept].before(child), paired);
    updateAll(had.slice(kept), has.slice(at), (child) => old.append(child), paired);
  }
  if (chosen !== null && [...old.options].some((option) => option.value === chosen)) old.value = chosen;
}

function updateAll(had, has, add, paired) {
  has.forEach((child, index) => (had[index] ? update(had[index], child, paired) : add(child)));
  had.slice(has.length).forEach((child) => child.remove());
}

async function get(address) {
  try {
    const response = await fetch(address);
    return { status: response.status, text: await response.text() };
  } catch {
    return { status: 0 };
  }
}

function explain({ status, text }) {
  if (status === 200) return "";
  if (status === 0 || status === 503) return "Not connected; trying again.";
  if (status === 401) return "You are signed out. Reload the page to sign in.";
  if (status === 404) return "This campaign has been deleted.";
  return `This page is out of date: ${parse(text).getElementById("message")?.textContent ?? `error ${status}`}`;
}

// Gives the answer that says most about the page's state.
async function bringUpToDate(main) {
  const { live, version, versionAddress } = main.dataset;
  if (versionAddress) {
    const answer = await get(versionAddress);
    if (answer.status !== 200 || (answer.text === version && live === undefined)) return answer;
  }
  const answer = await get(location.href);
  if (answer.status === 200) {
    const fresh = parse(answer.text);
    const freshMain = fresh.querySelector("main");
    document.title = fresh.title;
    update(main, freshMain, keepFocus(main, freshMain));
  }
  // The campaign is there, so it is something else on the page that cannot be found.
  return answer.status === 404 ? { ...answer, status: 400 } : answer;
}

async function refresh() {
  const main = document.querySelector("main[data-live], main[data-version]");
  if (!main) return;
  const began = performance.now();
  if (!document.hidden) {
    const [line, message] = [document.getElementById("status"), explain(await bringUpToDate(main))];
    if (line.textContent !== message) line.textContent = message;
  }
  const rest = Math.min(REST_FACTOR * (performance.now() - began), MOST_REST_MS);
  setTimeout(refresh, Math.max(INTERVAL_MS, rest));
}

setTimeout(refresh, INTERVAL_MS);
