// Builds and updates elements. A string is always a text node, so nothing here parses markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes a string is the class
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} Made
 * @param {Made} element
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  const given = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(given)) {
    if (value !== false && value !== undefined) {
      setAttribute(element, name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The content security policy forbids the style attribute, but not the object model.
  if (name === "style" && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Child[]} children */
function nodes(children) {
  return children
    .flat(2)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(String(child))));
}

/**
 * Gives `parent` these children by changing only what differs, so that focus, selected text and
 * scroll positions survive a refresh. Listeners do not carry over: use `on`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const [before, after] = [[...parent.childNodes], nodes(children)];
  for (const extra of before.slice(after.length)) extra.remove();
  after.forEach((wanted, index) => {
    const present = before[index];
    if (!present) parent.append(wanted);
    else if (!present.isEqualNode(wanted)) morph(present, wanted);
  });
}

/** @param {ChildNode} present @param {Node} wanted */
function morph(present, wanted) {
  const alike = present instanceof Element && wanted instanceof Element;
  if (!alike || present.tagName !== wanted.tagName || keyOf(present) !== keyOf(wanted)) {
    return present.replaceWith(wanted);
  }
  for (const name of present.getAttributeNames()) {
    // Whether details are open is the viewer's choice.
    if (!wanted.hasAttribute(name) && name !== "open") present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (present.getAttribute(name) !== value) setAttribute(present, name, value);
  }
  patch(present, [...wanted.childNodes]);
}

/**
 * A control that has come to mean something else must not keep its focus or what was typed in it.
 * @param {Element} element
 */
const keyOf = (element) =>
  ["href", "data-action", "data-key"].map((name) => element.getAttribute(name)).join();

/**
 * Handles clicks on any element within `root` that has the attribute `data-NAME`.
 * @param {Element} root
 * @param {string} name
 * @param {(value: string, element: HTMLElement) => void} handle
 */
export function on(root, name, handle) {
  root.addEventListener("click", ({ target }) => {
    const element = target instanceof Element && target.closest(`[data-${name}]`);
    if (element instanceof HTMLElement) handle(element.dataset[name] ?? "", element);
  });
}
