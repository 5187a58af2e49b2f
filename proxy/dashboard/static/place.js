// Where the reader is on each page: its filters, open sections, scroll and focus. It lasts as long as the tab.

const recalled = (path) => JSON.parse(sessionStorage.getItem(`place ${path}`)) ?? {};
const address = (path, query) => `#${path}${query ? `?${query}` : ""}`;
const scrollers = () => [...document.querySelectorAll(".scroll")];

/** A page's address, with the filters that it had when the reader left it. */
export const linkTo = (path) => address(path, recalled(path).query);

export class Place {
  /** `defaults` names the choices that go into the address. `onChange` runs when the reader makes or opens one. */
  constructor(path, parameters, defaults, onChange) {
    Object.assign(this, { path, defaults, onChange });
    this.choices = Object.fromEntries(
      Object.entries(defaults).map(([name, value]) => [name, parameters.get(name) ?? value]),
    );
    const left = recalled(path);
    this.opened = new Set(left.opened);
    this.position = left.query === this.query ? left.position : undefined;
  }

  get query() {
    return String(new URLSearchParams(Object.entries(this.choices).filter(([name, to]) => to !== this.defaults[name])));
  }

  choose(changes) {
    Object.assign(this.choices, changes);
    history.replaceState(null, "", address(this.path, this.query));
    this.onChange(changes);
  }

  setOpen(id, isOpen) {
    if (this.opened.has(id) === isOpen) return;
    this.opened[isOpen ? "add" : "delete"](id);
    this.onChange({});
  }

  /** Call it only while the page is on screen. */
  save() {
    this.position = {
      top: scrollY,
      sideways: scrollers().map((one) => one.scrollLeft),
      focus: document.activeElement?.id,
    };
    const kept = { query: this.query, opened: [...this.opened], position: this.position };
    sessionStorage.setItem(`place ${this.path}`, JSON.stringify(kept));
  }

  restore() {
    const { top = 0, sideways = [], focus } = this.position ?? {};
    (document.getElementById(focus) ?? document.getElementById("main")).focus({ preventScroll: true });
    scrollers().forEach((one, index) => (one.scrollLeft = sideways[index] ?? 0));
    scrollTo(0, top);
  }
}
