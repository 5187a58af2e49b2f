// The totals of a period or of one conversation.

import { card, disclosure, h, table, tag } from "./dom.js";
import { compact, count, dollars, percent, whole } from "./format.js";

export const ESTIMATED = () => tag("estimated", "estimated");
export const MEASURED = () => tag("measured");

const tone = (amount) => (amount > 0 ? ".good" : amount < 0 ? ".bad" : "");
export const signed = (amount, text) => h(`span${tone(amount)}`, text);

function tile(title, basis, figure, detail) {
  return h("section.card.tile", h("div.row", h("h2", title), basis), h("p.figure", figure), h("p.soft.small", detail));
}

const isOnlyShadow = ({ tokens }) => tokens?.shadow > 0 && !tokens.omitted;

function tokensTile(report) {
  const { tokens } = report;
  if (!tokens) return tile("Net tokens saved", null, "unknown", "The provider has reported no counts.");
  const without = compact(tokens.without_limpet);
  if (isOnlyShadow(report)) {
    const detail = `${percent(tokens.shadow_share)} of ${without} input tokens`;
    return tile("Would have saved", ESTIMATED(), compact(tokens.shadow), detail);
  }
  const detail = `${percent(tokens.net_share)} of ${without} input tokens`;
  return tile("Net tokens saved", ESTIMATED(), signed(tokens.net, compact(tokens.net)), detail);
}

function dollarsTile(report) {
  const { usd } = report;
  if (!usd) return tile("Net at API prices", null, "unknown", "No request could be priced.");
  const spent = `${dollars(usd.spent)} spent`;
  if (isOnlyShadow(report))
    return tile("Would be worth", ESTIMATED(), dollars(usd.shadow), `At API prices, beside ${spent}`);
  const isPartial = usd.net === null;
  const detail = isPartial
    ? "The known part only; see the note below"
    : `${percent(usd.known_net_share)} of the bill; ${spent}`;
  const basis = isPartial ? tag("partial", "warning") : ESTIMATED();
  return tile("Net at API prices", basis, signed(usd.known_net, dollars(usd.known_net)), detail);
}

export function headline(report) {
  const { measured, tokens } = report;
  const misses =
    measured.cache_misses === null
      ? "The provider has reported no cache counts."
      : `${count(measured.cache_misses, "miss")}, ${measured.cache_misses_by_limpet || "none"} caused by Limpet`;
  const recalls = `${count(measured.cuts, "cut")}, ${count(measured.recalls, "recall")}`;
  return [
    report.warnings.map((text) => h("p.note.alarm", text)),
    h(
      "div.tiles",
      tokensTile(report),
      dollarsTile(report),
      tile("Input read from cache", MEASURED(), percent(measured.cache_read_share), misses),
      tile("Tool output left out", MEASURED(), percent(measured.tool_output_left_out_share), recalls),
    ),
    tokens?.shadow > 0 &&
      h(
        "p.note.info",
        `Shadow mode sent everything. Its cuts would have left out about ${compact(tokens.shadow)} tokens. `,
        "That is an upper bound: it cannot know what the agent would have recalled.",
      ),
    report.caveats.map((text) => h("p.note", text)),
  ];
}

const METHOD = [
  "Input, cache and output counts are the provider's own. Omitted text is counted in characters, and turned into " +
    "tokens at the rate seen in that conversation.",
  "It is priced as the cache would have priced it: one write, then cheap reads. That is why dollars and tokens differ.",
  "A request that answers a recall counts in full against the saving. Other extra steps that a cut may cause, such as " +
    "reading a file again, cannot be seen here; only a paired trial measures those.",
  "On a subscription you do not pay these prices. Fewer tokens stretch its limits instead.",
];

export function ledger({ tokens, usd }) {
  const less = (amount) => (amount === null || amount === undefined ? null : -amount);
  const rows = [
    ["Left out of requests", compact(tokens?.omitted), dollars(usd?.omitted)],
    ["Recalls: their text and extra requests", compact(less(tokens?.recalls)), dollars(less(usd?.recalls))],
    ["Cache rewrites caused by Limpet", "", dollars(less(usd?.cache_rewrites))],
    ["Judge", "", dollars(less(usd?.judge))],
    ["Net saving", signed(tokens?.net, compact(tokens?.net)), signed(usd?.net, dollars(usd?.net))],
  ];
  const columns = [
    [h("span.unseen", "Item"), (row) => row[0]],
    ["Tokens", (row) => row[1], "number"],
    ["At API prices", (row) => row[2], "number"],
  ];
  const method = disclosure("method", "How this is worked out", () =>
    h(
      "div.stack.soft",
      METHOD.map((text) => h("p", text)),
    ),
  );
  return card("From cuts to net saving", ESTIMATED(), h("div.ledger", table(columns, rows)), h("div.small", method));
}

/** A row's saving, for lists. */
export function saving(report) {
  const { tokens } = report;
  if (!tokens) return h("span.soft", "unknown");
  if (isOnlyShadow(report)) return [tag("shadow", "recall"), ` ${compact(tokens.shadow)}`];
  return signed(tokens.net, compact(tokens.net));
}

export const share = (report) =>
  h("span.soft", percent(report.tokens?.[isOnlyShadow(report) ? "shadow_share" : "net_share"]));

export const orDash = (number) => (number === 0 ? h("span.soft", "–") : whole(number));
