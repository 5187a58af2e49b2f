// Charts over a run of requests or days. The pointer and the arrow keys move a cursor, which is read out in words.

import { h, svg } from "./dom.js";
import { compact } from "./format.js";

const MARGIN = { left: 42, right: 4, top: 16, bottom: 20 };
const WIDEST_BAR = 36;
const cursors = new Map(); // By chart, so that a live update leaves the cursor where it was.

export const key = (colour, text) => h(`span.key.c-${colour}`, text);

function roundStep(span) {
  const power = 10 ** Math.floor(Math.log10(span));
  return [1, 2, 5, 10].find((multiple) => multiple * power >= span) * power;
}

function scales(width, height, size, values) {
  const [least, most] = values.reduce(([a, b], value) => [Math.min(a, value ?? 0), Math.max(b, value ?? 0)], [0, 0]);
  const step = roundStep(Math.max(1, (most - least) / (height > 150 ? 6 : 3)));
  const low = Math.floor(least / step) * step;
  const high = Math.max(most, low + step);
  const band = (width - MARGIN.left - MARGIN.right) / size;
  return {
    band,
    ticks: Array.from({ length: Math.floor((high - low) / step) + 1 }, (_, index) => low + index * step),
    x: (index) => MARGIN.left + band * (index + 0.5),
    y: (value) => MARGIN.top + ((high - value) / (high - low)) * (height - MARGIN.top - MARGIN.bottom),
  };
}

function axes({ x, y, band, ticks }, width, height, size, label) {
  const every = roundStep(Math.max(1, 56 / band));
  const labelled = Array.from({ length: Math.floor(size / every) }, (_, index) => (index + 1) * every - 1);
  return [
    ticks.map((value) => [
      svg("line.grid", { x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
      svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, compact(value)),
    ]),
    labelled.map((index) => svg("text", { x: x(index), y: height - 3, "text-anchor": "middle" }, label(index))),
  ];
}

const points = ({ x, y }, values) =>
  values.flatMap((value, index) => (value === null ? [] : `${x(index)},${y(value)}`));

export const line = (scale, style, values) =>
  svg(`polyline.line.${style}`, { points: points(scale, values).join(" ") });

export const area = (scale, style, upper, lower) =>
  svg(`polygon.${style}`, { points: [...points(scale, upper), ...points(scale, lower).reverse()].join(" ") });

/** `span(index)` gives a bar's two ends. One path holds them all, so thousands stay quick. */
export function bars({ x, y, band }, colour, size, span) {
  const width = band < 3 ? band : Math.min(WIDEST_BAR, band * 0.74);
  const shapes = Array.from({ length: size }, (_, index) => {
    const [from, to] = span(index);
    return from === to ? "" : `M${x(index) - width / 2},${y(from)}V${y(to)}h${width}V${y(from)}z`;
  });
  return svg(`path.fill.c-${colour}`, { d: shapes.join("") });
}

export const dot = ({ x, y }, colour, index, value, r = 4.5) =>
  svg(`circle.mark.c-${colour}`, { cx: x(index), cy: y(value), r });

export const flag = ({ x, y }, index, value) =>
  svg("path.mark.c-miss", { d: `M${x(index)},${y(value) - 3}l-6,-11h12z` });

/** `values` set the vertical scale; `draw(scale)` gives the shapes; `describe(index)` is the cursor's text. */
export function chart({ id, title, height, size, values, label, draw, describe }) {
  const readout = h("p.readout", { "aria-live": "polite" });
  const cursor = svg("rect.cursor", { y: MARGIN.top, height: height - MARGIN.top - MARGIN.bottom });
  let scale;

  function point(index) {
    const at = index === undefined ? undefined : Math.max(0, Math.min(size - 1, index));
    cursors.set(id, at);
    readout.replaceChildren(h("span", describe(at ?? size - 1)));
    if (!scale) return;
    const width = at === undefined ? 0 : Math.max(2, Math.min(scale.band, WIDEST_BAR + 12));
    cursor.setAttribute("x", scale.x(at ?? 0) - width / 2);
    cursor.setAttribute("width", width);
  }

  function move(event) {
    const at = cursors.get(id) ?? size - 1;
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: size }[
      event.key
    ];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    point(to);
  }

  const frame = h("div.chart", {
    id,
    tabindex: 0,
    role: "application",
    "aria-label": `${title}. Use the arrow keys to read it.`,
    keydown: move,
    pointermove: (event) =>
      point(Math.floor((event.clientX - frame.getBoundingClientRect().left - MARGIN.left) / scale.band)),
    pointerleave: () => point(undefined),
  });
  frame.style.height = `${height}px`;
  const resizing = new ResizeObserver(() => {
    const width = frame.clientWidth;
    if (!frame.isConnected) return resizing.disconnect();
    scale = scales(width, height, size, values);
    frame.replaceChildren(
      svg("svg", { width, height, "aria-hidden": true }, axes(scale, width, height, size, label), draw(scale), cursor),
    );
    point(cursors.get(id));
  });
  resizing.observe(frame);
  point(cursors.get(id));
  return [frame, readout];
}
