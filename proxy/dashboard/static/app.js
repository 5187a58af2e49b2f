// Chooses the page for the address, and keeps it up to date.

import { get, onSharedToken, signIn } from "./api.js";
import { conversationPage } from "./conversation.js";
import { failed, loading, locked } from "./messages.js";
import { overviewPage } from "./overview.js";
import { resultPage } from "./result.js";

const POLL_MILLISECONDS = 2000;
const THEMES = ["auto", "light", "dark"];
const PAGES = { c: conversationPage, r: resultPage };

const main = document.getElementById("main");
const status = document.getElementById("status");
let page;
let timer;
let latest = 0;

function display(element) {
  if (main.firstChild !== element) main.replaceChildren(element);
}

function report(text, isDown) {
  if (status.textContent !== text) status.textContent = text;
  status.classList.toggle("down", isDown);
}

async function refresh() {
  clearTimeout(timer);
  const asked = ++latest;
  const answer = await get(page.name, page.query());
  if (asked !== latest) return;
  timer = setTimeout(() => document.hidden || refresh(), POLL_MILLISECONDS);
  if (answer.status === 0) return report("Not connected. Run limpet dashboard again.", true);
  report(answer.status === 200 ? "Updating live" : "", false);
  if (answer.status === 200) {
    page.show(answer.data);
    display(page.element);
    if (page.isIncomplete) refresh();
  } else {
    const message = answer.status === 401 ? locked() : failed(answer.data.error);
    if (!main.firstChild?.isEqualNode(message)) display(message);
  }
}

async function navigate() {
  await signIn();
  const [, kind, id] = location.hash.match(/^#\/([cr])\/([\w-]+)$/) ?? [];
  page = kind ? PAGES[kind](id) : overviewPage(new URLSearchParams(location.hash.split("?")[1]), refresh);
  document.title = "Limpet";
  display(loading());
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  await refresh();
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  document.getElementById("theme").textContent = `Theme: ${theme}`;
  localStorage.setItem("theme", theme);
}

setTheme(localStorage.getItem("theme") ?? "auto");
document.getElementById("theme").addEventListener("click", () => {
  setTheme(THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length]);
});
document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
document.addEventListener("visibilitychange", () => document.hidden || (page && refresh()));
addEventListener("hashchange", navigate);
onSharedToken(() => page && refresh());
navigate();
