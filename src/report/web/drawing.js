// The drawing functions of both pages. Data only ever becomes text nodes and numbers, never markup,
// so that the name of a host, a process or a class cannot inject a script.

/** @typedef {number | null | undefined} Figure */
/** @typedef {Node | string | null} Child */
/** @typedef {{name: string, points: [number, Figure][], dashed?: boolean}} Series */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} spec A tag and its classes, as in "div.card".
 * @param {Child[]} children
 */
function make(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  for (const child of children) if (child !== null) element.append(child);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * @param {Figure} value
 * @returns {value is number}
 */
const known = (value) => typeof value === "number" && Number.isFinite(value);

/**
 * Formats a number with three significant digits or more, and an unknown one as "?".
 * @param {Figure} value
 */
function figure(value, unit = "") {
  if (!known(value)) return `?${unit}`;
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en-US", digits) + unit;
}

/**
 * @param {Figure} value
 * @param {number} factor
 */
const times = (value, factor) => (known(value) ? value * factor : null);

/** @param {Figure} share */
const percent = (share) => (known(share) ? `${(100 * share).toFixed(1)}%` : "?");

/**
 * @param {number} count
 * @param {string} noun
 */
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} position */
const colour = (position) => `var(--series${position % 6})`;

/**
 * @param {string} verdict
 * @param {string} text
 */
function badge(verdict, text = verdict) {
  return make(`span.badge.${verdict === "pass" || verdict === "fail" ? verdict : "inconclusive"}`, text);
}

/** @param {string[]} names */
function legend(names) {
  return make("div.legend", ...names.map((name, position) => {
    const swatch = make("i");
    swatch.style.background = colour(position);
    return make("span", swatch, name);
  }));
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
function table(headings, rows) {
  const whole = make("table", make("tr", ...headings.map((heading) => make("th", heading))));
  for (const cells of rows) whole.append(make("tr", ...cells.map((cell) => make("td", cell))));
  return make("div.scroll", whole);
}

/**
 * Returns SVG path data. An unknown value leaves a gap, and a value between two gaps is a dot.
 * @param {[number, Figure][]} points
 */
function pathThrough(points) {
  return points.map(([x, y], i) => {
    if (!known(y)) return "";
    return `${known(points[i - 1]?.[1]) ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}h0`;
  }).join("");
}

/**
 * @param {Figure[]} values
 * @param {number} top The upper edge is at least this value. The lower edge is zero.
 */
function sparkline(values, top = 0) {
  const highest = Math.max(top, ...values.filter(known)) || 1;
  const step = 100 / Math.max(values.length - 1, 1);
  const d = pathThrough(values.map((value, i) => [i * step, known(value) ? 20 - (20 * value) / highest : null]));
  return shape("svg", { class: "spark", viewBox: "0 0 100 20", preserveAspectRatio: "none", "aria-hidden": "true" }, shape("path", { d }));
}

/**
 * Returns round values for an axis, which span the range and are at least `least` apart.
 * @param {number} low
 * @param {number} high
 */
function ticksFor(low, high, least = 0) {
  const rough = (high - low) / 4 || Math.abs(high) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(least, power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10));
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, i) => (first + i) * step);
}

/**
 * Draws a line chart whose x axis has whole numbers and whose y axis starts at zero. Returns null if
 * no series has a value.
 * @param {string} title
 * @param {string} across What the horizontal axis counts.
 * @param {Series[]} all
 */
function chart(title, across, all) {
  const series = all.filter(({ points }) => points.some(([, y]) => known(y)));
  if (series.length === 0) return null;
  let [first, last, highest] = [Infinity, -Infinity, 0];
  for (const [x, y] of series.flatMap(({ points }) => points)) {
    [first, last, highest] = [Math.min(first, x), Math.max(last, x), Math.max(highest, y ?? 0)];
  }
  const [xs, ys] = [ticksFor(first, last, 1), ticksFor(0, highest)];
  const [left, right, top, bottom] = [48, 366, 8, 178];
  /** @param {number} x */
  const xOf = (x) => left + ((right - left) * (x - xs[0])) / (xs[xs.length - 1] - xs[0]);
  /** @param {number} y */
  const yOf = (y) => bottom - ((bottom - top) * y) / ys[ys.length - 1];

  const plot = shape("svg", { viewBox: "0 0 380 212", role: "img", "aria-label": `${title} by ${across}` },
    shape("text", { x: (left + right) / 2, y: 208, "text-anchor": "middle" }, across));
  for (const y of ys) {
    plot.append(shape("line", { x1: left, x2: right, y1: yOf(y), y2: yOf(y) }),
      shape("text", { x: left - 6, y: yOf(y) + 4, "text-anchor": "end" }, figure(y)));
  }
  for (const x of xs) plot.append(shape("text", { x: xOf(x), y: 194, "text-anchor": "middle" }, figure(x)));
  series.forEach(({ name, points, dashed }, position) => {
    const values = /** @type {[number, number][]} */ (points.filter(([, y]) => known(y)));
    plot.append(shape("path", {
      d: pathThrough(values.map(([x, y]) => [xOf(x), yOf(y)])),
      style: `stroke: ${colour(position)}; stroke-dasharray: ${dashed ? "4 5" : "none"}`,
    }));
    for (const [x, y] of values.length <= 30 && !dashed ? values : []) {
      plot.append(shape("circle", { cx: xOf(x), cy: yOf(y), r: 2.5, style: `fill: ${colour(position)}` },
        shape("title", {}, `${name}: ${figure(y)} at ${figure(x)}`)));
    }
  });
  return make("figure", make("figcaption", title), plot, legend(series.map(({ name }) => name)));
}
