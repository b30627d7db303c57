// The contact laws and the contact potential.
import { drawChart } from "./chart.js";
import { byId, changedFields, element, fixed, getJson, grouped, restoreFields } from "./common.js";

const FRACTIONS = Array.from({ length: 101 }, (_, n) => n / 100);
const signed = (value, digits) => `${value < 0 ? "−" : "+"} ${fixed(Math.abs(value), digits)}`;

export function contactsView() {
  const form = byId("contacts").querySelector("form");
  return {
    restore: (fields) => restoreFields(form, fields),
    fields: () => changedFields(form),
    async show(signal) {
      const get = (name) => getJson(`api/v1/contacts/${name}?definition=${form.elements.definition.value}`, signal);
      await Promise.all([get("laws").then(drawLaws), get("potential").then(drawEnergies)]);
    },
  };
}

function drawLaws(laws) {
  const lengths = [0, 1.05 * Math.max(...laws.observed.total.x)];
  const total = (own) => lengths.map((length) => own.slope * length + own.intercept);
  drawLaw(laws, "total", `P = ${fixed(laws.slope)} N ${signed(laws.intercept, 1)}`, "Residues, N", lengths, total);
  for (const [name, letter, label] of [
    ["per_residue", "R", "Fractional rank, x"],
    ["per_separation", "S", "Fractional separation, x"],
  ]) {
    const formula = `${letter} = ${fixed(laws[name].linear)} (1 − x) ${signed(laws[name].reciprocal)} (1 / (x + 0.2) − 1)`;
    const curve = ({ [name]: { linear, reciprocal } }) => FRACTIONS.map((x) => linear * (1 - x) + reciprocal * (1 / (x + 0.2) - 1));
    drawLaw(laws, name, formula, label, FRACTIONS, curve);
  }
}

function drawLaw(laws, name, formula, label, x, evaluate) {
  const curves = [
    { kind: "line", series: "s1 dashed", x, y: evaluate(laws.paper), label: "published" },
    { kind: "line", series: "s0", x, y: evaluate(laws), label: "fitted" },
  ].slice(laws.definition === "centroid" ? 0 : 1); // the published laws are for pseudo-centroids
  const marks = [{ kind: "dots", series: "s5", ...laws.observed[name] }, ...curves];
  byId(`${name}-formula`).textContent = formula;
  drawChart(byId(name), {
    x: { label, range: [0, x.at(-1)] },
    y: { label: "Contacts", range: [0, 1.05 * Math.max(1, ...marks.flatMap(({ y }) => y))] },
    marks,
    legend: curves.map((curve) => [`line ${curve.series}`, curve.label]),
    legendOnLeft: name === "total",
  });
}

function drawEnergies({ residues, energies, counts }) {
  const largest = energies.flat().map(Math.abs).sort((a, b) => b - a)[1] || 1; // CYS-CYS would wash out the rest
  const cell = (i, j) => {
    const energy = energies[i][j];
    const node = element("td", { title: `${residues[i]}–${residues[j]}: ${grouped(counts[i][j])} contacts` }, fixed(energy));
    node.style.background = `rgb(${energy < 0 ? "31 111 208" : "214 58 44"} / ${0.65 * Math.min(Math.abs(energy) / largest, 1.2)})`;
    return node;
  };
  byId("energies").replaceChildren(
    element("tr", {}, element("td"), ...residues.map((name) => element("th", { scope: "col" }, name))),
    ...residues.map((name, i) => element("tr", {}, element("th", { scope: "row" }, name), ...residues.map((_, j) => cell(i, j)))),
  );
}
