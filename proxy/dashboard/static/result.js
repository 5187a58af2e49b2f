// One tool result: the original with its omitted spans shaded, or the text that the model was sent.

import { card, facts, h, meta, slot, tag } from "./dom.js";
import { count, moment, score, titleOf, whole } from "./format.js";

const EDGE_LINES = 5;

/** Long stretches show their two ends until asked for the rest. */
function folded(text, isExpanded) {
  const lines = text.replace(/^\n|\n$/g, "").split("\n");
  const hidden = lines.length - 2 * EDGE_LINES;
  if (isExpanded || hidden < 2 * EDGE_LINES) return h("pre", lines.join("\n"));
  const unfold = () => {
    const full = h("pre", { tabindex: -1 }, lines.join("\n"));
    holder.replaceChildren(full);
    full.focus({ preventScroll: true });
  };
  const holder = h(
    "div",
    h("pre", lines.slice(0, EDGE_LINES).join("\n")),
    h("button.more", { type: "button", click: unfold }, `Show ${whole(hidden)} more lines`),
    h("pre", lines.slice(-EDGE_LINES).join("\n")),
  );
  return holder;
}

function originalPiece(piece, isExpanded) {
  if (!piece.reason) return piece.original.trim() && folded(piece.original, isExpanded);
  if (!piece.is_omitted) {
    const header = h("header.row", h("b", piece.explanation), h("span.soft", "Added by Limpet"));
    return h("section.piece.added", header, folded(piece.sent, isExpanded));
  }
  const header = h(
    "header.row",
    h("b", `Lines ${piece.first}–${piece.last} ${piece.is_shadow ? "would be omitted" : "omitted"}`),
    h("span.grow", piece.explanation),
    piece.score !== null && h("span", `Score ${score(piece.score)} (chance of being needed)`),
    piece.was_recalled && tag("recalled later", "recall"),
  );
  const marker = !piece.is_shadow && h("p.marker", "In their place: ", h("code", piece.sent));
  const text = piece.original === null ? h("pre", "(not archived)") : folded(piece.original, isExpanded);
  return h(`section.piece.omitted${piece.is_shadow ? ".shadow" : ""}`, header, text, marker);
}

function asSent({ pieces, is_archived: isArchived }) {
  const shown = pieces.map((piece) => [
    piece.reason && !piece.is_shadow ? h("mark", piece.sent) : piece.sent,
    !isArchived && "\n",
  ]);
  return h("pre", shown);
}

function aside(one) {
  const known = [
    ["Original", one.original_chars === null ? "not archived" : `${whole(one.original_chars)} characters`],
    [
      one.saved_chars < 0 ? "Added" : one.is_shadow ? "Would save" : "Saved",
      `${whole(Math.abs(one.saved_chars))} characters`,
    ],
    ["Omitted", `${count(one.omitted_lines, "line")} in ${count(one.gaps, "span")}`],
    ["Recalled", count(one.recalled, "time")],
    ["Policy", one.policy],
    ["Judge", one.judge ?? "not asked"],
  ];
  const advice = one.protections.map(({ setting, effect }) =>
    h("div", h("code", setting), h("span.soft.small", effect)),
  );
  const caveat = h("p.soft.small", "Settings apply to new results. This one is frozen, so that the cache stays valid.");
  return h(
    "div.stack",
    card("This result", null, facts(known)),
    advice.length > 0 && card("To keep results like it", null, h("div.advice", advice), caveat),
  );
}

export function resultPage(id) {
  const view = { isSent: false, isExpanded: false };
  let latest;
  const toggle = (name, text, isPressed, change) => {
    const click = () => element.show(latest, Object.assign(view, change));
    return h("button", { id: name, type: "button", "aria-pressed": isPressed, click }, text);
  };
  const element = slot((one, { isSent, isExpanded }) => {
    const from = one.conversation;
    const back = h(
      "a.clip",
      { href: from ? `#/c/${from.id}` : "#/", id: "back" },
      `← ${from ? titleOf(from) : "All conversations"}`,
    );
    const toggles = [
      !isSent && toggle("expand", "Expand all", isExpanded, { isExpanded: !isExpanded }),
      toggle("original", "Original", !isSent, { isSent: false }),
      toggle("sent", "As sent", isSent, { isSent: true }),
    ];
    const output = h("div.output", isSent ? asSent(one) : one.pieces.map((piece) => originalPiece(piece, isExpanded)));
    return [
      h(
        "div",
        h("p.small", back),
        h("h1", one.label || "A tool result"),
        meta(one.tool, moment(one.at), h("code", one.id)),
      ),
      !one.is_archived && h("p.note", "The original is not in the archive, so only what Limpet changed can be shown."),
      h(
        "div.with-aside",
        card(
          isSent ? "What the model saw" : "What the tool printed",
          toggles,
          one.call && h("pre.call", one.call),
          output,
        ),
        aside(one),
      ),
    ];
  });
  return {
    name: "result",
    element,
    query: () => ({ id }),
    show(data) {
      document.title = `Result ${data.id} · Limpet`;
      latest = {
        ...data,
        conversation: data.conversation && { id: data.conversation.id, title: data.conversation.title },
      };
      element.show(latest, view);
    },
  };
}
