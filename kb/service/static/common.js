// What the views share. Text from the user or the server only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const grouped = (count) => count.toLocaleString("en");
export const fixed = (value, digits = 2) => (value === null ? "–" : Number(value.toFixed(digits)).toFixed(digits).replace("-", "−"));

/** A query string that leaves the marks of a distance type readable. */
export const queryString = (fields) => String(new URLSearchParams(fields)).replace(/%3A|%2C/g, decodeURIComponent);

export async function request(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The service does not answer.");
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The service answered with status ${response.status}.`);
}

export const getJson = async (url, signal) => (await request(url, { signal })).json();

const namedControls = (form) => [...form.elements].filter((control) => control.name);
const valueOf = (control) => (control.type === "checkbox" ? String(control.checked) : control.value.trim());

function defaultOf(control) {
  if (control.type === "checkbox") return "false";
  return control.tagName === "SELECT" ? control.options[0]?.value : control.defaultValue;
}

/** The name and value of each control that is in use and not at its default. */
export function changedFields(form) {
  return namedControls(form)
    .filter((control) => !control.closest("[data-kind][hidden]") && ![defaultOf(control), ""].includes(valueOf(control)))
    .map((control) => [control.name, valueOf(control)]);
}

export function restoreFields(form, fields) {
  for (const control of namedControls(form)) {
    const value = fields.get(control.name) ?? defaultOf(control);
    if (control.type === "checkbox") control.checked = value === "true";
    else control.value = value;
    if (control.selectedIndex === -1) control.selectedIndex = 0;
  }
}
