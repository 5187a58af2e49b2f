// Brings the page in line with a fresh drawing by changing only what differs. An element that stays in the document
// keeps its focus, its scroll and the text selected in it.

const keyOf = (node) =>
  node instanceof Element ? node.id || node.dataset.key || `${node.tagName}.${node.getAttribute("class")}` : "text";

function patchNode(node, fresh) {
  if (!(node instanceof Element)) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  node.listeners = fresh.listeners;
  if (node.adopt) node.adopt(fresh);
  else patch(node, [...fresh.childNodes]);
  return node;
}

/** Makes `parent`'s children look like `drawn`. An element with an `adopt(fresh)` method updates its own children. */
export function patch(parent, drawn) {
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const children = drawn.map((fresh) => {
    const node = unused.get(keyOf(fresh))?.shift();
    return node ? patchNode(node, fresh) : fresh;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  // Moving a node takes the focus and the selection out of it, so the others move round such a node.
  const inUse = [document.activeElement, getSelection().anchorNode];
  const pinned = inUse.map((used) => children.find((node) => node.contains(used))).find(Boolean);
  let next = null;
  for (const node of children.toReversed()) {
    if (node !== pinned && (node.parentNode !== parent || node.nextSibling !== next)) parent.insertBefore(node, next);
    next = node;
  }
}
