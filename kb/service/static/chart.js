// SVG charts that fill their box. A chart is { x, y, marks, intervals?, legend?, describe? }:
// an axis is { label, range }, and a mark { kind: bars | line | dots | band, series, x, y }.
import { element, shape } from "./common.js";

const charts = new Map();
const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => render(target)));
const INTERVAL_HEIGHT = 11;

export function drawChart(box, chart) {
  charts.set(box, chart);
  resizes.observe(box);
  render(box);
}

function ticks([low, high], most) {
  const rough = (high - low) / Math.max(most, 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const first = Math.ceil(low / step - 1e-9);
  const digits = Math.min(20, Math.max(0, -Math.floor(Math.log10(step) + 1e-9)));
  const values = Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, n) => (first + n) * step);
  return values.map((value) => [value, value.toFixed(digits)]);
}

const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);

/** A null breaks a line. Each piece starts with a stroke of no length, so that a lone point shows. */
function pathOf({ kind, x, y, width }, px, py) {
  if (kind === "band") return `M${px(x[0])},0H${px(x[1])}V9999H${px(x[0])}Z`;
  const step = (value, n) => {
    if (value === null) return "";
    if (kind === "bars") return `M${px(x[n] - width / 2)},${py(0)}V${py(value)}H${px(x[n] + width / 2)}V${py(0)}Z`;
    const point = `${px(x[n])},${py(value)}`;
    return kind === "line" && n && y[n - 1] !== null ? `L${point}` : `M${point}h0`;
  };
  return y.map(step).join("");
}

function render(box) {
  const chart = charts.get(box);
  if (!chart || !box.clientWidth) return box.replaceChildren();
  const { intervals = [], legend = [] } = chart;
  const [left, right] = [54, box.clientWidth - 12];
  const [top, bottom] = [12 + INTERVAL_HEIGHT * intervals.length, box.clientHeight - 38];
  const px = scale(chart.x.range, left, right);
  const py = scale(chart.y.range, bottom, top);
  const text = (x, y, anchor, content, more) => shape("text", { x, y, "text-anchor": anchor, ...more }, content);
  const path = (classes, d) => shape("path", { class: classes, d });

  const svg = shape("svg", { role: "img", "aria-label": `${chart.y.label} against ${chart.x.label}` });
  for (const [value, label] of ticks(chart.y.range, (bottom - top) / 32)) {
    svg.append(path("grid", `M${left},${py(value)}H${right}`), text(left - 7, py(value) + 4, "end", label));
  }
  for (const [value, label] of ticks(chart.x.range, (right - left) / 56)) {
    svg.append(path("axis", `M${px(value)},${bottom}v4`), text(px(value), bottom + 17, "middle", label));
  }
  const clipped = (from, height, children) =>
    shape("svg", { x: left, y: from, width: right - left, height, viewBox: `${left} ${from} ${right - left} ${height}` }, ...children);
  const interval = ({ series, lower, middle, upper }, n) => {
    const y = 10 + INTERVAL_HEIGHT * n;
    const bar = `M${px(lower)},${y - 3}v6m0,-3H${px(upper)}m0,-3v6`;
    return shape("g", { class: `interval ${series}` }, path("line", bar), path("dots", `M${px(middle)},${y}h0`));
  };
  svg.append(
    clipped(top, bottom - top, chart.marks.map((mark) => path(`${mark.kind} ${mark.series}`, pathOf(mark, px, py)))),
    clipped(0, top, intervals.map(interval)),
    path("axis", `M${left},${bottom}H${right}`),
    text((left + right) / 2, bottom + 34, "middle", chart.x.label),
    text(-(top + bottom) / 2, 11, "middle", chart.y.label, { transform: "rotate(-90)" }),
    ...legend.flatMap(([classes, label], n) => {
      const [x, y] = [chart.legendOnLeft ? left + 14 : right - 110, top + 12 + 16 * n];
      return [path(classes, `M${x},${y}h20`), text(x + 27, y + 4, "start", label)];
    }),
  );
  box.replaceChildren(svg);
  if (chart.describe) followPointer(box, svg, chart, { left, right, top, bottom });
}

function followPointer(box, svg, chart, { left, right, top, bottom }) {
  const cursor = shape("path", { class: "cursor" });
  const tip = element("div", { class: "tip" });
  const [low, high] = chart.x.range;
  const hide = () => [cursor, tip].forEach((node) => node.remove());
  svg.onpointerleave = hide;
  svg.onpointermove = (event) => {
    const x = event.clientX - box.getBoundingClientRect().left;
    if (x < left || x > right) return hide();
    const lines = chart.describe(scale([left, right], low, high)(x));
    tip.replaceChildren(...lines.map(([series, line]) => element("div", { class: series }, line)));
    cursor.setAttribute("d", `M${x},${top}V${bottom}`);
    svg.append(cursor);
    box.append(tip);
    tip.style.left = `${x > (left + right) / 2 ? x - 12 - tip.offsetWidth : x + 12}px`;
  };
}
