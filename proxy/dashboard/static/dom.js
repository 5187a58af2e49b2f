// Builds the page. Strings only ever become text nodes or attribute values, never markup.

const SVG = "http://www.w3.org/2000/svg";
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Control characters and direction overrides, made visible. */
function visible(text) {
  return text.replaceAll("\r\n", "\n").replace(HIDDEN, (char) => {
    const code = char.charCodeAt(0);
    return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

function nodes(children) {
  const shown = [children].flat(Infinity).filter((child) => child || child === 0);
  return shown.map((child) => (child instanceof Node ? child : visible(String(child))));
}

function build(element, classes, children) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== null) element.setAttribute(name, value);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** `h("a.quiet", { href }, "text")`. A function among the attributes listens for the event of that name. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, children);
}

/** A part of a page that is redrawn only when its data changes, and keeps focus and open sections when it is. */
export function slot(draw) {
  const element = h("div.stack");
  let drawn;
  element.show = (...data) => {
    const state = JSON.stringify(data);
    if (state === drawn) return;
    drawn = state;
    const focused = element.contains(document.activeElement) && document.activeElement.id;
    const opened = [...element.querySelectorAll("details[open]")].map((details) => details.id);
    element.replaceChildren(...nodes(draw(...data)));
    for (const id of opened) document.getElementById(id)?.reopen();
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  };
  return element;
}

/** A closed section whose content is built when it is first opened. */
export function disclosure(id, title, draw) {
  const details = h("details", { id }, h("summary", { id: `${id}-title` }, title));
  const fill = () => details.children.length === 1 && details.append(...nodes(draw()));
  details.addEventListener("toggle", fill);
  details.reopen = () => {
    fill();
    details.open = true;
  };
  return details;
}

export function card(title, extras, ...body) {
  return h("section.card", h("div.row", h("h2.grow", title), extras), body);
}

/** Each column is [heading, cell of a row, class]. */
export function table(columns, rows) {
  const classed = (tag, name) => (name ? `${tag}.${name}` : tag);
  const head = h(
    "tr",
    columns.map(([title, , name]) => h(classed("th", name), { scope: "col" }, title)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      columns.map(([, cell, name]) => h(classed("td", name), cell(row))),
    ),
  );
  return h("div.scroll", h("table", h("thead", head), h("tbody", body)));
}

export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function meta(...items) {
  return h(
    "p.meta.soft",
    items
      .flat()
      .filter(Boolean)
      .map((item) => h("span", item)),
  );
}

export const tag = (text, kind) => h(kind ? `span.tag.${kind}` : "span.tag", text);
