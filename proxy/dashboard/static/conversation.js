// One conversation: its context and cache by request, its misses, and the results that Limpet changed.

import { area, bars, chart, dot, flag, key, line } from "./charts.js";
import { card, disclosure, facts, h, meta, slot, table, tag } from "./dom.js";
import { MEASURED, headline, ledger, orDash } from "./figures.js";
import { clientName, compact, count, moment, titleOf, whole } from "./format.js";

const FIRST_RESULTS = 40;

function heading(one) {
  const pause =
    one.is_paused && h("p.note", "Paused: nothing new is cut. ", h("code", "limpet resume"), " ends the pause.");
  const about = meta(
    one.project,
    clientName(one.client),
    one.is_subagent && "subagent",
    one.models,
    moment(one.started),
    h("code", one.id),
  );
  return [
    h("div", h("p.small", h("a", { href: "#/", id: "back" }, "← All conversations")), h("h1", titleOf(one)), about),
    pause,
  ];
}

const outcome = ({ status }) =>
  status === null ? "no answer" : status >= 400 ? `refused with ${status}` : "no counts reported";

function contextChart(id, requests) {
  const sent = requests.map((one) => one.input);
  const isShadow =
    requests.some((one) => one.shadow_tokens > 0) && requests.every((one) => one.without_limpet <= one.input);
  const other = requests.map((one) =>
    isShadow && one.input !== null ? one.input - one.shadow_tokens : one.without_limpet,
  );
  const [colour, otherName] = isShadow ? ["recall", "With shadow cuts"] : ["saved", "Without Limpet"];
  const marked = (isMarked, mark) => requests.map((one, index) => one.input !== null && isMarked(one) && mark(index));
  const draw = (scale) => [
    area(
      scale,
      "wash.c-sent",
      sent,
      sent.map((value) => (value === null ? null : 0)),
    ),
    area(scale, `band.c-${colour}`, other, sent),
    line(scale, `dashed.c-${colour}`, other),
    line(scale, "c-sent", sent),
    requests.length < 12 && marked(Boolean, (index) => dot(scale, "sent", index, sent[index], 3.5)),
    marked(
      (one) => one.recalls > 0,
      (index) => dot(scale, "recall", index, sent[index]),
    ),
    marked(
      (one) => one.miss !== null,
      (index) => flag(scale, index, Math.max(sent[index], other[index])),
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
    const sizes = `${whole(one.input)} tokens sent, about ${compact(other[index])} ${isShadow ? "with shadow cuts" : "without Limpet"}`;
    return [`Request ${one.number}: ${sizes}`, ...events.filter(Boolean)].join(" · ");
  };
  const keys = [
    key("sent", "Sent (measured)"),
    key(colour, `${otherName} (estimated)`),
    key("recall.round", "Recall"),
    key("miss", "Cache miss"),
  ];
  const shape = { id: `context-${id}`, title: "Context by request", height: 230, size: requests.length };
  return card(
    shape.title,
    keys,
    chart({ ...shape, values: [...sent, ...other], label: (index) => index + 1, draw, describe }),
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
  const reasons = Object.entries(kept).map(([why, number]) => [why[0].toUpperCase() + why.slice(1), whole(number)]);
  return card("Results sent whole, and why", null, reasons.length ? facts(reasons) : h("p.soft", "None so far."));
}

const RESULT_COLUMNS = [
  ["Request", (one) => one.request],
  [
    "Call",
    (one) => h("span.clip", h("a", { href: `#/r/${one.id}`, id: `open-${one.id}` }, h("code", one.label || one.id))),
    "wide",
  ],
  [
    "What happened",
    (one) => [one.is_shadow && tag("shadow", "recall"), one.reasons.map(({ reason, name }) => tag(name, reason))],
    "tight",
  ],
  ["Recalled", (one) => orDash(one.recalled), "number"],
  ["Lines omitted", (one) => orDash(one.omitted_lines), "number"],
  ["Characters saved", (one) => whole(one.saved_chars), "number"],
];

function results(all) {
  const rest = all.slice(FIRST_RESULTS);
  return card(
    "Results that Limpet changed",
    null,
    all.length ? table(RESULT_COLUMNS, all.slice(0, FIRST_RESULTS)) : h("p.soft", "None. Every result was sent whole."),
    rest.length > 0 &&
      disclosure("later-results", count(rest.length, "later result"), () => table(RESULT_COLUMNS, rest)),
  );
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

export function conversationPage(id) {
  const element = slot((one) => [
    heading(one),
    headline(one),
    one.measured.input !== null && contextChart(id, one.timeline),
    one.measured.cache_read !== null && cacheChart(id, one.timeline),
    h("div.columns", ledger(one), misses(one)),
    results(one.results),
    h("div.columns", keptWhole(one.kept_whole), signedBlocks(one)),
    h(
      "section.card",
      disclosure("requests", `${count(one.requests, "request")}, as a table`, () =>
        table(REQUEST_COLUMNS, one.timeline),
      ),
    ),
  ]);
  return {
    name: "conversation",
    element,
    query: () => ({ id }),
    show(data) {
      document.title = `Conversation ${data.id.slice(0, 8)} · Limpet`; // Browsers keep and sync titles, so no text goes in.
      element.show(data);
    },
  };
}
