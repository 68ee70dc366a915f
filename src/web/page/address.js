// All that the reader has chosen is kept in the address, so that it can be shared and bookmarked.

import { make } from "./dom.js";

/** @typedef {Record<string, string | number>} Changes An empty value or 0 removes its name. */

/** @param {string} name */
export const chosen = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** @param {string} name */
export const chosenNumber = (name) => (/^\d{1,15}$/.test(chosen(name)) ? Number(chosen(name)) : 0);

/** @param {Changes} changes */
function addressWith(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, String(value));
    else query.delete(name);
  }
  return String(query) ? `?${query}` : location.pathname;
}

/**
 * Opening a job is a step that the browser's Back button undoes.
 * @param {Changes} changes
 */
export function go(changes) {
  if (changes.job) history.pushState({ opened: !chosen("job") }, "", addressWith(changes));
  else history.replaceState(null, "", addressWith(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * The attribute that makes a click on an element change the address.
 * @param {Changes} changes
 */
export const goesTo = (changes) => ({ "data-go": JSON.stringify(changes) });

/** @type {(changes: Changes, text: string, name?: string) => Element} */
export const link = (changes, text, name = "a") =>
  make(name, { href: addressWith(changes), ...goesTo(changes) }, text);

/** @type {(id: number, text?: string) => Element} */
export const jobLink = (id, text = `#${id}`) => link({ job: id }, text, "a.id");

/** @param {MouseEvent} event */
export function followClick(event) {
  const target = event.target instanceof Element && event.target.closest("[data-go]");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(JSON.parse(target.getAttribute("data-go") ?? ""));
}
