// The API's reference, drawn from its own schema.
import { byId, element, getJson, queryString } from "./common.js";

export function apiView() {
  return {
    restore() {},
    fields: () => [],
    async show(signal) {
      const { paths } = await getJson("openapi.json", signal);
      const cards = Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods).map((own) => card(path, ...own)));
      byId("endpoints").replaceChildren(...cards);
    },
  };
}

function card(path, method, { description, parameters = [] }) {
  const required = parameters.filter((parameter) => parameter.required);
  const query = queryString(required.map(({ name, schema }) => [name, schema.examples[0]]));
  const example = path.slice(1) + (query && `?${query}`);
  return element(
    "article",
    { class: "card" },
    element("h2", {}, `${method.toUpperCase()} ${path}`),
    element("p", {}, ...description.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part))),
    method === "get" ? element("p", {}, element("a", { href: example }, element("code", {}, example))) : "",
    element("table", {}, element("tbody", {}, ...parameters.map(parameterRow))),
  );
}

function parameterRow({ name, required, description, schema }) {
  const values = (schema.anyOf?.[0] ?? schema).enum;
  const notes = [values && `One of ${values.join(", ")}.`, required && "Required.", "default" in schema && `Default: ${schema.default}.`];
  const about = element("td", {}, `${description} `, element("small", {}, notes.filter(Boolean).join(" ")));
  return element("tr", {}, element("td", {}, element("code", {}, name)), about);
}
