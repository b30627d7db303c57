// The address holds the whole state: #view?fields. A view has restore(fields), fields() and show(signal).
import { apiView } from "./api.js";
import { byId, getJson, grouped, queryString } from "./common.js";
import { contactsView } from "./contacts.js";
import { distancesView } from "./distances.js";
import { restraintsView } from "./restraints.js";

const TYPING_PAUSE = 400;
const RETRY_PAUSE = 3000;
let views, current, running, timer;

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

const address = () => `#${current}?${queryString(views[current].fields())}`.replace(/\?$/, "");
const tabOf = (name) => document.querySelector(`nav a[href^="#${name}"]`);

async function showStatus() {
  const status = await getJson("api/v1/status");
  const sizes = `${grouped(status.chains)} chains · ${grouped(status.residues)} residues`;
  byId("status").textContent = `${sizes} · ≤ ${status.max_resolution} Å · checksum ${status.checksum.slice(0, 8)}`;
  byId("status").title = `${status.source}, set ${status.set_name}, checksum ${status.checksum}`;
}

async function show() {
  clearTimeout(timer);
  running?.abort();
  const { signal } = (running = new AbortController());
  const section = byId(current);
  history.replaceState(null, "", address());
  tabOf(current).href = address();
  section.setAttribute("aria-busy", "true");
  const outcomes = await Promise.allSettled([views[current].show(signal), showStatus()]);
  if (signal.aborted) return;
  complain(outcomes.find((outcome) => outcome.reason)?.reason.message ?? "");
  section.setAttribute("aria-busy", "false");
}

function followAddress() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  current = Object.hasOwn(views, name) ? name : "distances";
  for (const other of Object.keys(views)) {
    byId(other).hidden = other !== current;
    tabOf(other).ariaCurrent = other === current ? "page" : null;
  }
  document.title = `${tabOf(current).textContent} · protein-kb`;
  views[current].restore(new URLSearchParams(query));
  show();
}

function edited(event) {
  clearTimeout(timer);
  byId(current).setAttribute("aria-busy", "true");
  running?.abort();
  timer = setTimeout(show, event.inputType ? TYPING_PAUSE : 0);
}

async function share() {
  const link = new URL(address(), location).href;
  try {
    await navigator.clipboard.writeText(link);
    byId("share").textContent = "Copied";
    setTimeout(() => (byId("share").textContent = "Copy link"), 1500);
  } catch {
    prompt("The link to this view:", link); // browsers keep the clipboard from plain HTTP on other hosts
  }
}

async function start() {
  let choices;
  try {
    choices = await getJson("api/v1/choices");
  } catch (error) {
    complain(error.message);
    return setTimeout(start, RETRY_PAUSE);
  }
  views = {
    distances: distancesView(choices),
    restraints: restraintsView(choices),
    contacts: contactsView(),
    api: apiView(),
  };
  for (const form of document.forms) {
    form.addEventListener("input", edited);
    form.addEventListener("submit", (event) => event.preventDefault());
  }
  byId("share").onclick = share;
  addEventListener("hashchange", followAddress);
  followAddress();
}

start();
