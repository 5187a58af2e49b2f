// One conversation: its context and cache by request, its misses, and the results that Limpet changed.

import { area, bars, chart, dot, flag, key, line } from "./charts.js";
import { changedResults } from "./changes.js";
import { card, disclosure, facts, h, meta, table } from "./dom.js";
import { MEASURED, headline, ledger } from "./figures.js";
import { clientName, compact, count, moment, titleOf, whole } from "./format.js";
import { linkTo } from "./place.js";

function heading(one) {
  const pause =
    one.is_paused && h("p.note", "Paused: nothing new is cut. To end the pause, run ", h("code.command", one.resume));
  const about = meta(
    one.project,
    clientName(one.client),
    one.is_subagent && "subagent",
    one.models,
    moment(one.started),
    h("code", one.id),
  );
  const back = h("a", { href: linkTo("/"), id: "back" }, "← All conversations");
  return [h("div", h("p.small", back), h("h1", titleOf(one)), about), pause];
}

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const outcome = ({ status }) =>
  status === null ? "no answer" : status >= 400 ? `refused with ${status}` : "no counts reported";

function contextChart(id, requests) {
  const sent = requests.map((one) => one.input);
  const without = requests.map((one) => one.without_limpet);
  const shadowed = requests.map((one) => (one.input === null ? null : one.input - one.shadow_tokens));
  const differs = (values) => values.some((value, index) => value !== sent[index]);
  const estimates = [
    (differs(without) || !differs(shadowed)) && { colour: "saved", name: "without Limpet", values: without },
    differs(shadowed) && { colour: "recall", name: "with shadow cuts", values: shadowed },
  ].filter(Boolean);
  const marked = (isMarked, mark) => requests.map((one, index) => one.input !== null && isMarked(one) && mark(index));
  const draw = (scale) => [
    area(
      scale,
      "wash.c-sent",
      sent,
      sent.map((value) => (value === null ? null : 0)),
    ),
    estimates.map(({ colour, values }) => [
      area(scale, `band.c-${colour}`, values, sent),
      line(scale, `dashed.c-${colour}`, values),
    ]),
    line(scale, "c-sent", sent),
    requests.length < 12 && marked(Boolean, (index) => dot(scale, "sent", index, sent[index], 3.5)),
    marked(
      (one) => one.recalls > 0,
      (index) => dot(scale, "recall", index, sent[index]),
    ),
    marked(
      (one) => one.miss !== null,
      (index) => flag(scale, index, Math.max(sent[index], without[index])),
    ),
  ];
  const describe = (index) => {
    const one = requests[index];
    if (one.input === null) return `Request ${one.number}: ${outcome(one)}`;
    const events = [
      one.new_cuts && count(one.new_cuts, "new cut"),
      one.recalls && count(one.recalls, "recall"),
      one.miss?.explanation,
    ];
    const others = estimates.map(({ name, values }) => `, about ${compact(values[index])} ${name}`);
    const sizes = `${whole(one.input)} tokens sent${others.join("")}`;
    return [`Request ${one.number}: ${sizes}`, ...events.filter(Boolean)].join(" · ");
  };
  const keys = [
    key("sent", "Sent (measured)"),
    estimates.map(({ colour, name }) => key(colour, `${capitalised(name)} (estimated)`)),
    key("recall.round", "Recall"),
    key("miss", "Cache miss"),
  ];
  const shape = { id: `context-${id}`, title: "Context by request", height: 230, size: requests.length };
  return card(
    shape.title,
    keys,
    chart({ ...shape, values: [...sent, ...without], label: (index) => index + 1, draw, describe }),
  );
}

function cacheChart(id, requests) {
  const read = requests.map((one) => one.cache_read ?? 0);
  const written = requests.map((one, index) => read[index] + (one.cache_write ?? 0));
  const all = requests.map((one) => (one.cache_read === null ? 0 : (one.input ?? 0)));
  const draw = (scale) => [
    bars(scale, "read", requests.length, (index) => [0, read[index]]),
    bars(scale, "write", requests.length, (index) => [read[index], written[index]]),
    bars(scale, "sent", requests.length, (index) => [written[index], Math.max(written[index], all[index])]),
  ];
  const describe = (index) => {
    const one = requests[index];
    const counts =
      one.input === null ? outcome(one) : `${whole(one.cache_read)} tokens read, ${whole(one.cache_write)} written`;
    return `Request ${one.number}: ${counts}${one.miss ? ` · ${one.miss.explanation}` : ""}`;
  };
  const keys = [key("read", "Read"), key("write", "Written"), key("sent", "Uncached"), MEASURED()];
  const shape = { id: `cache-${id}`, title: "Cache by request", height: 140, size: requests.length };
  return card(shape.title, keys, chart({ ...shape, values: all, label: (index) => index + 1, draw, describe }));
}

function misses({ timeline, measured }) {
  const missed = timeline.filter((one) => one.miss);
  const columns = [
    ["Request", (one) => one.number],
    [
      "Cause",
      (one) => [h(one.miss.cause === "limpet" ? "b.bad" : "b", one.miss.name), h("p.soft.small", one.miss.explanation)],
      "wide",
    ],
    ["Tokens not read", (one) => compact(one.miss.tokens), "number"],
  ];
  const none =
    measured.cache_misses === null
      ? "Unknown: the provider has reported no cache counts."
      : "None. Each request read what the one before had cached.";
  return card("Cache misses", MEASURED(), missed.length ? table(columns, missed) : h("p.soft", none));
}

function signedBlocks({ signed }) {
  return card(
    "Signed reasoning blocks",
    MEASURED(),
    facts([
      ["Produced by the model", whole(signed.produced)],
      ["Sent back by the client, over all requests", whole(signed.received)],
      ["Forwarded by Limpet", h(signed.forwarded === signed.received ? "span" : "b.bad", whole(signed.forwarded))],
      [
        "Dropped or flagged by the provider",
        h(signed.flagged_by_provider ? "b.bad" : "span", whole(signed.flagged_by_provider)),
      ],
    ]),
  );
}

function keptWhole(kept) {
  const reasons = Object.entries(kept).map(([why, number]) => [capitalised(why), whole(number)]);
  return card("Results sent whole, and why", null, reasons.length ? facts(reasons) : h("p.soft", "None so far."));
}

const REQUEST_COLUMNS = [
  ["Request", (one) => one.number],
  ["Time", (one) => moment(one.at), "tight"],
  ["Status", (one) => one.status ?? "no answer", "tight"],
  ["History", (one) => one.prefix.replace("_", " "), "tight"],
  ["Sent", (one) => whole(one.input), "number"],
  ["Without Limpet", (one) => whole(one.without_limpet), "number"],
  ["Cache read", (one) => whole(one.cache_read), "number"],
  ["Cache write", (one) => whole(one.cache_write), "number"],
  ["Output", (one) => whole(one.output), "number"],
  ["Signed in / forwarded", (one) => `${one.signed_in} / ${one.signed_forwarded}`, "number"],
  ["Overhead", (one) => `${one.overhead_ms.toFixed(1)} ms`, "number"],
];

function draw(one, place) {
  document.title = `Conversation ${one.id.slice(0, 8)} · Limpet`; // Browsers keep and sync titles, so no text goes in.
  const requests = () => table(REQUEST_COLUMNS, one.timeline);
  return h(
    "div.stack",
    heading(one),
    headline(one),
    one.measured.input !== null && contextChart(one.id, one.timeline),
    one.measured.cache_read !== null && cacheChart(one.id, one.timeline),
    h("div.columns", ledger(one, place), misses(one)),
    changedResults(one.results, place),
    h("div.columns", keptWhole(one.kept_whole), signedBlocks(one)),
    h("section.card", disclosure(place, "requests", `${count(one.requests, "request")}, as a table`, requests)),
  );
}

export const conversationPage = {
  name: "conversation",
  defaults: { q: "", kind: "", recalled: "" },
  query: (_, id) => ({ id }),
  draw,
};
