// The front page: a period's totals, and its conversations.

import { bars, chart, key } from "./charts.js";
import { card, facts, h, meta, slot, table, tag } from "./dom.js";
import { ESTIMATED, MEASURED, headline, ledger, orDash, saving, share } from "./figures.js";
import { ago, clientName, compact, count, day, moment, percent, projectName, titleOf, whole } from "./format.js";
import { loading, welcome } from "./messages.js";

const PERIODS = [
  ["1", "Today"],
  ["7", "Last 7 days"],
  ["30", "Last 30 days"],
  ["", "All time"],
];
const DEFAULTS = { days: "30", project: "", client: "", q: "", limit: "25" };
const MOST_GROUPS = 12;
const DAY_MILLISECONDS = 86_400_000;

function everyDay({ days, since, today }) {
  const known = new Map(days.map((one) => [one.day, one]));
  const last = Date.parse(today);
  const first = Math.min(
    Math.max(Date.parse(days[0]?.day ?? today), since ? Date.parse(since) : 0),
    last - 6 * DAY_MILLISECONDS,
  );
  return Array.from({ length: Math.round((last - first) / DAY_MILLISECONDS) + 1 }, (_, index) => {
    const date = new Date(first + index * DAY_MILLISECONDS).toISOString().slice(0, 10);
    return known.get(date) ?? { day: date };
  }).filter((one) => !since || one.day >= since);
}

function byDay(stats) {
  const days = everyDay(stats);
  const net = days.map((one) => one.tokens?.net ?? 0);
  const shadow = days.map((one) => one.tokens?.shadow ?? 0);
  const top = net.map((value, index) => Math.max(0, value) + shadow[index]);
  const describe = (index) => {
    const { tokens, requests } = days[index];
    const wouldSave = tokens?.shadow ? `; shadow mode would have saved ${compact(tokens.shadow)}` : "";
    const saved = `${compact(tokens?.net)} tokens saved (${percent(tokens?.net_share)}) in ${count(requests, "request")}`;
    return `${day(days[index].day)}: ${requests ? saved + wouldSave : "no requests"}`;
  };
  const keys = [
    net.some((value) => value < 0) && key("miss", "Net loss"),
    shadow.some(Boolean) && key("recall", "Shadow"),
  ];
  const title = "Net tokens saved by day";
  const draw = (scale) => [
    bars(scale, "saved", days.length, (index) => [0, Math.max(0, net[index])]),
    bars(scale, "miss", days.length, (index) => [0, Math.min(0, net[index])]),
    bars(scale, "recall", days.length, (index) => [Math.max(0, net[index]), top[index]]),
  ];
  const label = (index) => day(days[index].day);
  const shape = { id: "days", title, height: 204, size: days.length, values: [...net, ...top] };
  return card(title, [keys, ESTIMATED()], chart({ ...shape, label, draw, describe }));
}

function conversationCell(one) {
  const about = meta(h("span", { title: one.project }, projectName(one.project)), clientName(one.client), one.model);
  about.classList.add("small", "clip");
  const tags = [
    one.warnings.length > 0 && tag("warning", "limpet"),
    one.is_paused && tag("paused", "warning"),
    one.is_subagent && tag("subagent"),
  ];
  const link = h("a", { href: `#/c/${one.id}`, id: `open-${one.id}` }, titleOf(one));
  return [h("span.clip", tags, tags.some(Boolean) && " ", link), about];
}

const CONVERSATION_COLUMNS = [
  ["Conversation", conversationCell, "wide"],
  ["Requests", (one) => whole(one.requests), "number"],
  ["Input", (one) => compact(one.measured.input), "number"],
  ["From cache", (one) => percent(one.measured.cache_read_share), "number"],
  ["Misses", (one) => orDash(one.measured.cache_misses), "number"],
  ["Recalls", (one) => orDash(one.measured.recalls), "number"],
  ["Net saved", saving, "number"],
  ["Share", share, "number"],
  ["Last active", (one) => h("span.soft", { title: moment(one.last_seen) }, ago(one.last_seen)), "number"],
];

function groups(title, rows, nameOf) {
  const columns = [
    [title, (one) => h("span.clip", { title: one.name }, nameOf(one.name)), "wide"],
    ["Conversations", (one) => whole(one.conversations), "number"],
    ["Input", (one) => compact(one.measured.input), "number"],
    ["Net saved", saving, "number"],
    ["Share", share, "number"],
  ];
  const rest = rows.length > MOST_GROUPS && h("p.soft.small", `And ${whole(rows.length - MOST_GROUPS)} smaller ones.`);
  return card(`By ${title.toLowerCase()}`, null, table(columns, rows.slice(0, MOST_GROUPS)), rest);
}

function breakdown({ projects, clients, miss_causes: causes }) {
  const missed =
    causes.length > 0 &&
    card("Cache misses by cause", MEASURED(), facts(causes.map((one) => [one.name, whole(one.misses)])));
  return h(
    "div.columns",
    groups("Project", projects, projectName),
    h("div.stack", groups("Client", clients, clientName), missed),
  );
}

/** Folders that share a name are told apart by their whole path. */
function projectOptions(paths) {
  const names = paths.map(projectName);
  return paths.map((path, index) => [
    path,
    names.indexOf(names[index]) === names.lastIndexOf(names[index]) ? names[index] : path,
  ]);
}

export function overviewPage(parameters, refresh) {
  const state = Object.fromEntries(
    Object.entries(DEFAULTS).map(([name, value]) => [name, parameters.get(name) ?? value]),
  );

  function set(changes) {
    Object.assign(state, { limit: DEFAULTS.limit }, changes);
    const changed = Object.entries(state).filter(([name, value]) => value !== DEFAULTS[name]);
    history.replaceState(null, "", changed.length ? `#/?${new URLSearchParams(changed)}` : "#/");
    refresh();
  }

  function choice(name, label, options) {
    const listed = options.some(([value]) => value === state[name])
      ? options
      : [...options, [state[name], state[name]]];
    const attributes = { id: name, "aria-label": label, change: (event) => set({ [name]: event.target.value }) };
    return h(
      "select",
      attributes,
      listed.map(([value, text]) => h("option", { value, selected: value === state[name] ? "" : null }, text)),
    );
  }

  const filters = slot((projects, clients) =>
    h(
      "div.row",
      h("h1.grow", "Overview"),
      choice("project", "Project", [["", "All projects"], ...projectOptions(projects)]),
      choice("client", "Client", [["", "All clients"], ...clients.map((client) => [client, clientName(client)])]),
      choice("days", "Period", PERIODS),
    ),
  );
  const totals = slot((stats) => {
    if (!stats) return loading();
    return stats.conversations > 0 && [headline(stats), h("div.columns", byDay(stats), ledger(stats))];
  });
  const list = slot((conversations, matching) => [
    matching
      ? table(CONVERSATION_COLUMNS, conversations)
      : h("p.soft", "No conversation matches. Try a longer period, or fewer filters."),
    matching > conversations.length &&
      h(
        "div.row",
        h(
          "button",
          { id: "more", type: "button", click: () => set({ limit: String(conversations.length + 200) }) },
          "Show more",
        ),
        h("span.soft.small", `${whole(conversations.length)} of ${whole(matching)}`),
      ),
  ]);
  const search = h("input", {
    id: "search",
    type: "search",
    value: state.q,
    placeholder: "Filter by task or id",
    "aria-label": "Filter conversations",
    "aria-keyshortcuts": "/",
    input: (event) => set({ q: event.target.value }),
  });
  const problem = slot((text) => text && h("p.note", `Titles and originals are missing: ${text}`));
  const rest = slot((stats) => stats?.conversations > 0 && breakdown(stats));
  const full = h("div.stack", filters, problem, totals, card("Conversations", search, list), rest);
  const empty = welcome();

  return {
    name: "overview",
    query() {
      return this.element ? state : { ...state, quick: 1 };
    },
    show(data) {
      this.isIncomplete = !data.stats;
      this.element = data.recorded ? full : empty;
      filters.show(data.all_projects, data.all_clients);
      problem.show(data.archive_problem);
      totals.show(data.stats);
      list.show(data.conversations, data.matching, Math.floor(Date.now() / 60_000));
      rest.show(data.stats);
    },
  };
}
