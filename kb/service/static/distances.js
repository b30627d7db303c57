// Distance types side by side. In a link, a type is written ALA:CA,GLY,X,TRP:CB and may end in ,helix.
import { drawChart } from "./chart.js";
import { byId, changedFields, element, fixed, getJson, grouped, queryString, restoreFields } from "./common.js";

const EXAMPLE = ["ALA:CA,X,X,LEU:CA", "VAL:CA,X,X,THR:CA"];
const STATES = ["helix", "strand", "coil"];
const MOST_TYPES = 6;
const SHOWN_PROBABILITY = 2e-4;

function parseType(text) {
  const parts = text.toUpperCase().split(",");
  const ss = STATES.includes(parts.at(-1).toLowerCase()) ? parts.pop().toLowerCase() : "";
  const atom = (part = "") => ({ residue: part.split(":")[0], atom: part.split(":")[1] ?? "" });
  return { first: atom(parts.shift()), second: atom(parts.pop()), via: parts, ss };
}

const atomText = ({ residue, atom }) => `${residue}:${atom}`;
const typeText = (type) => [atomText(type.first), ...type.via, atomText(type.second), type.ss].filter(Boolean).join(",");

function typeLabel({ first, second, via, ss }) {
  const named = via.some((residue) => residue !== "X") ? ` via ${via.join(", ")}` : "";
  return `${first.residue} ${first.atom} → ${second.residue} ${second.atom}, i + ${via.length + 1}${named}${ss && `, ${ss}`}`;
}

function urlOf({ first, second, via, ss }, options) {
  const own = { first: atomText(first), second: atomText(second), via: via.join(","), ss };
  return `api/v1/distribution?${queryString([...Object.entries(own).filter(([, value]) => value), ...options])}`;
}

export function distancesView(choices) {
  const form = byId("distances").querySelector("form");
  const atoms = new Map(Object.entries(choices.atoms));
  atoms.set("X", [...new Set([...atoms.values()].flat())]);
  const residues = [...atoms.keys()];
  const separations = Array.from({ length: choices.max_separation }, (_, n) => String(n + 1));
  let types = [];

  function menu(label, values, chosen, choose) {
    const options = [...new Set([...values, chosen])].map((value) => new Option(["X", ""].includes(value) ? "any" : value, value));
    const select = element("select", { "aria-label": label }, ...options);
    select.value = chosen;
    select.oninput = () => {
      choose(select.value);
      drawEditors();
    };
    return select;
  }

  function atomEditor(title, end) {
    const chooseResidue = (residue) => {
      end.residue = residue;
      if (!atoms.get(residue)?.includes(end.atom)) end.atom = "CA";
    };
    const menus = [
      menu(`${title} residue`, residues, end.residue, chooseResidue),
      menu(`${title} atom`, atoms.get(end.residue) ?? [], end.atom, (atom) => (end.atom = atom)),
    ];
    return element("div", { class: "group" }, title, element("div", { class: "pair" }, ...menus));
  }

  function editor(type, n) {
    const resize = (value) => (type.via = Array.from({ length: value - 1 }, (_, i) => type.via[i] ?? "X"));
    const remove = element("button", { type: "button", class: "remove", "aria-label": "Remove", title: "Remove" }, "×");
    remove.hidden = types.length === 1;
    remove.onclick = () => changeTypes(types.filter((other) => other !== type));
    const between = type.via.map((name, i) => menu(`Residue i + ${i + 1}`, residues, name, (value) => (type.via[i] = value)));
    return element(
      "fieldset",
      { class: `card type s${n}`, "aria-label": `Type ${n + 1}` },
      element("div", { class: "row" }, atomEditor("First", type.first), atomEditor("Second", type.second)),
      element(
        "div",
        { class: "row" },
        element("label", {}, "Residues apart", menu("Residues apart", separations, String(type.via.length + 1), resize)),
        element("label", {}, "Secondary structure", menu("Secondary structure", ["", ...STATES], type.ss, (ss) => (type.ss = ss))),
        remove,
      ),
      between.length ? element("div", { class: "group" }, "Between", element("div", { class: "between" }, ...between)) : "",
    );
  }

  function drawEditors() {
    const { activeElement } = document;
    const card = activeElement?.closest(".type")?.getAttribute("aria-label");
    byId("types").replaceChildren(...types.map(editor));
    byId("add-type").hidden = types.length >= MOST_TYPES;
    if (card) form.querySelector(`[aria-label="${card}"] [aria-label="${activeElement.getAttribute("aria-label")}"]`)?.focus();
  }

  function changeTypes(changed) {
    types = changed;
    drawEditors();
    form.dispatchEvent(new Event("input"));
  }

  byId("add-type").onclick = () => changeTypes([...types, structuredClone(types.at(-1))]);

  return {
    restore(fields) {
      types = (fields.has("type") ? fields.getAll("type") : EXAMPLE).slice(0, MOST_TYPES).map(parseType);
      for (const type of types) type.via = type.via.slice(0, choices.max_separation);
      restoreFields(form, fields);
      drawEditors();
    },
    fields: () => [...types.map((type) => ["type", typeText(type)]), ...changedFields(form)],
    async show(signal) {
      const options = changedFields(form).filter(([name]) => name !== "interval");
      const prefix = form.elements.interval.value === "density" ? "density_" : "";
      const results = await Promise.all(
        types.map(async (type, n) => {
          const result = { series: `s${n}`, label: typeLabel(type), url: urlOf(type, options) };
          const found = await getJson(result.url, signal).catch((error) => ({ problem: error.message }));
          return { ...result, ...found, lower: found[`${prefix}lower`], upper: found[`${prefix}upper`] };
        }),
      );
      signal.throwIfAborted();
      byId("summary").tBodies[0].replaceChildren(...results.map(summaryRow));
      drawCharts(results.filter((result) => !result.problem && result.mean !== null));
    },
  };
}

function summaryRow({ series, label, url, problem, count, mean, sd, lower, upper }) {
  const cell = (content) => element("td", {}, content);
  const cells = problem
    ? [element("td", { class: "warning", colspan: 5 }, problem)]
    : [
        grouped(count),
        fixed(mean),
        fixed(sd),
        lower === null ? "–" : `${fixed(lower)} – ${fixed(upper)}`,
        element("a", { href: url }, "JSON"),
      ].map(cell);
  return element("tr", { class: series }, cell(label), ...cells);
}

function drawCharts(results) {
  if (!results.length) return ["histogram", "potential"].forEach((id) => drawChart(byId(id), null));
  const width = results[0].bin_width;
  for (const result of results) {
    result.x = result.counts.map((_, n) => (n + 0.5) * width);
    result.shares = result.counts.map((count) => (count ? count / result.count : null));
  }
  const populated = (name) => results.flatMap((own) => own[name].filter((_, n) => own.probability[n] > SHOWN_PROBABILITY));
  const distances = [...populated("x"), ...results.flatMap(({ lower, upper }) => [lower, Math.min(upper, 150)])];
  const x = { label: "Distance (Å)", range: [Math.max(0, Math.min(...distances) - 0.4), Math.max(...distances) + 0.4] };
  const [lowest, highest] = [Math.min(...populated("energy")), Math.max(...populated("energy"))];
  const margin = 0.08 * (highest - lowest) || 1;
  const tallest = Math.max(...results.flatMap(({ shares, probability }) => [...shares, ...probability]));
  const marks = (kind, name, chosen = results) => chosen.map((own) => ({ kind, series: own.series, x: own.x, y: own[name], width }));
  const bands = results.length > 1 ? [] : [{ kind: "band", series: results[0].series, x: [results[0].lower, results[0].upper] }];
  const describe = (distance) => {
    const n = Math.floor(distance / width);
    const line = (own) => `${grouped(own.counts[n] ?? 0)} observed · ${fixed(own.energy[n] ?? null)} kcal/mol`;
    return [["", `${fixed(n * width, 1)} to ${fixed((n + 1) * width, 1)} Å`], ...results.map((own) => [own.series, line(own)])];
  };
  drawChart(byId("histogram"), {
    x,
    y: { label: `Probability per ${width} Å`, range: [0, 1.05 * tallest] },
    marks: [...bands, ...marks("bars", "shares"), ...marks("line", "probability", results.filter(({ raw }) => !raw))],
    intervals: results.map(({ series, lower, mean, upper }) => ({ series, lower, middle: mean, upper })),
    describe,
  });
  drawChart(byId("potential"), {
    x,
    y: { label: "Energy (kcal/mol)", range: [lowest - margin, highest + margin] },
    marks: [...bands, ...marks("line", "energy")],
    describe,
  });
}
