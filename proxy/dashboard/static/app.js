// Chooses the page for the address, and keeps it up to date.
//
// A page has a `name` in the API, the `defaults` of its choices, `query(place, id, isFirst)` and `draw(data, place)`.

import { get, signIn } from "./api.js";
import { conversationPage } from "./conversation.js";
import { nodes } from "./dom.js";
import { failed, loading, locked } from "./messages.js";
import { overviewPage } from "./overview.js";
import { patch } from "./patch.js";
import { Place } from "./place.js";
import { resultPage } from "./result.js";

const POLL_MILLISECONDS = 2000;
const THEMES = ["auto", "light", "dark"];
const PAGES = { c: conversationPage, r: resultPage };

const main = document.getElementById("main");
const status = document.getElementById("status");
let visit; // The page, its id and its place; and its data, while that is on screen.
let timer;
let latest = 0;

function report(text, isDown) {
  if (status.textContent !== text) status.textContent = text;
  status.classList.toggle("down", isDown);
}

const draw = () => patch(main, nodes(visit.page.draw(visit.data, visit.place)));
const savePlace = () => visit?.data && visit.place.save();

function showMessage(message) {
  savePlace();
  if (visit) visit.data = visit.drawn = undefined;
  patch(main, [message]);
}

function showData(data) {
  const drawn = JSON.stringify([data, new Date().getMinutes()]); // "5 min ago" changes with no new data.
  if (drawn === visit.drawn) return;
  const isArriving = !visit.data;
  Object.assign(visit, { data, drawn });
  draw();
  if (isArriving) visit.place.restore();
}

async function refresh() {
  clearTimeout(timer);
  if (!visit) return;
  const asked = ++latest;
  const query = visit.page.query(visit.place, visit.id, !visit.data);
  const answer = await get(visit.page.name, query);
  if (asked !== latest) return;
  timer = setTimeout(() => document.hidden || refresh(), POLL_MILLISECONDS);
  if (answer.status === 0) return report("Not connected. Run limpet dashboard again.", true);
  report(answer.status === 200 ? "Updating live" : "", false);
  if (answer.status !== 200) return showMessage(answer.status === 401 ? locked() : failed(answer.data.error));
  showData(answer.data);
  if (query.quick) refresh();
}

function onChange(changes) {
  if (visit.data) draw();
  const asked = visit.page.query(visit.place, visit.id, false);
  if (Object.keys(changes).some((name) => name in asked)) refresh();
}

async function navigate() {
  showMessage(loading());
  visit = undefined;
  latest++;
  document.title = "Limpet";
  await signIn(refresh);
  const [, path = "/", kind, id, query] = location.hash.match(/^#(\/(?:([cr])\/([\w-]+))?)(?:\?(.*))?$/) ?? [];
  const page = PAGES[kind] ?? overviewPage;
  visit = { page, id, place: new Place(path, new URLSearchParams(query), page.defaults, onChange) };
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
document.addEventListener("visibilitychange", () => document.hidden || refresh());
history.scrollRestoration = "manual"; // The browser would scroll before the data has come.
addEventListener("hashchange", navigate);
addEventListener("pagehide", savePlace);
navigate();
