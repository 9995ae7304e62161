// The drawing functions of both pages. Data only ever becomes text nodes and numbers, never markup,
// so that the name of a host, a process or a class cannot inject a script.

/** @typedef {number | null | undefined} Figure */
/** @typedef {Node | string | null} Child */
/** @typedef {{name: string, colour?: string, dashed?: boolean}} Key Without a colour, it has that of its position. */
/** @typedef {Key & {points: [number, Figure][]}} Series */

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

/**
 * After the style sheet's six, hues follow each other by the golden angle, so that none repeats.
 * @param {number} position
 */
const colour = (position) => (position < 6 ? `var(--series${position})` : `hsl(${(137.5 * position + 85) % 360} 60% 45%)`);

/**
 * @param {string} verdict
 * @param {string} text
 */
function badge(verdict, text = verdict) {
  return make(`span.badge.${verdict === "pass" || verdict === "fail" ? verdict : "inconclusive"}`, text);
}

/** @param {Key} key */
function keyed({ name, colour: ink, dashed }) {
  const swatch = make(dashed ? "i.swatch.dashed" : "i.swatch");
  swatch.style.color = ink ?? "";
  return make("span", swatch, name);
}

/** @param {Key[]} keys */
const legend = (keys) => make("div.legend", ...keys.map((key, position) => keyed({ colour: colour(position), ...key })));

/**
 * @param {Child[]} headings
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

/** @typedef {{title: string, ticks: number[]}} Axis */

/** A pair of axes, onto which lines and dots are drawn. */
class Plot {
  /**
   * @param {string} label What a screen reader says.
   * @param {Axis} across
   * @param {Axis} up
   * @param {[number, number]} size The width and the height between the axes.
   */
  constructor(label, across, up, [width, height]) {
    /** @param {number} tick */
    const text = (tick) => tick.toLocaleString("en-US", {
      maximumSignificantDigits: 10, notation: tick !== 0 && Math.abs(Math.log10(Math.abs(tick)) - 1) > 6 ? "scientific" : "standard",
    });
    const left = (up.title ? 28 : 10) + 6.5 * Math.max(3, ...up.ticks.map((tick) => text(tick).length));
    const [right, top, bottom] = [left + width, 8, 8 + height];
    /** @type {(ticks: number[], value: number) => number} */
    const share = (ticks, value) => (value - ticks[0]) / (ticks[ticks.length - 1] - ticks[0]);
    this.x = (/** @type {number} */ x) => left + width * share(across.ticks, x);
    this.y = (/** @type {number} */ y) => bottom - height * share(up.ticks, y);
    this.svg = shape("svg", { viewBox: `0 0 ${right + 20} ${bottom + 38}`, role: "img", "aria-label": label },
      shape("text", { class: "axis", x: left + width / 2, y: bottom + 33, "text-anchor": "middle" }, across.title),
      shape("text", { class: "axis", transform: `translate(11 ${top + height / 2}) rotate(-90)`, "text-anchor": "middle" }, up.title));
    for (const y of up.ticks) {
      this.svg.append(shape("line", { x1: left, x2: right, y1: this.y(y), y2: this.y(y) }),
        shape("text", { x: left - 6, y: this.y(y) + 4, "text-anchor": "end" }, text(y)));
    }
    for (const x of across.ticks) {
      this.svg.append(shape("line", { class: "axis", x1: this.x(x), x2: this.x(x), y1: bottom, y2: bottom + 4 }),
        shape("text", { x: this.x(x), y: bottom + 16, "text-anchor": "middle" }, text(x)));
    }
    this.svg.append(shape("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }));
  }

  /** @param {Series} series */
  line({ points, colour: ink, dashed }) {
    this.svg.append(shape("path", {
      d: pathThrough(points.flatMap(([x, y]) => (known(y) ? [/** @type {[number, number]} */ ([this.x(x), this.y(y)])] : []))),
      ...(ink ? { style: `stroke: ${ink}; stroke-dasharray: ${dashed ? "4 5" : "none"}` } : { class: "guide" }),
    }));
  }

  /** @param {Series} series */
  dots({ name, points, colour: ink }, opacity = 1) {
    for (const [x, y] of points) {
      if (!known(y)) continue;
      this.svg.append(shape("circle", { cx: this.x(x).toFixed(1), cy: this.y(y).toFixed(1), r: 2.5, style: `fill: ${ink}; opacity: ${opacity}` },
        shape("title", {}, `${name}: ${figure(y)} at ${figure(x)}`)));
    }
  }

  /**
   * Returns the plot with its caption, its legend, and a link that saves it.
   * @param {string} title
   * @param {Key[]} keys
   */
  framed(title, keys) {
    const link = /** @type {HTMLAnchorElement} */ (make("a.save", "SVG"));
    link.title = "Save this chart";
    link.download = `${title}.svg`;
    link.href = "#";
    const whole = make("figure", make("figcaption", make("span", title), link), this.svg, legend(keys));
    link.onclick = () => {
      link.href = `data:image/svg+xml,${encodeURIComponent(standalone(whole))}`;
    };
    return whole;
  }
}

/**
 * Returns the text of an SVG file that shows a figure's plot and legend without the style sheet.
 * @param {HTMLElement} whole
 */
function standalone(whole) {
  const svg = /** @type {SVGSVGElement} */ (whole.querySelector("svg"));
  const copy = /** @type {SVGSVGElement} */ (svg.cloneNode(true));
  // A figure goes on white paper, whatever the colour of the screen.
  document.documentElement.classList.add("paper");
  const copies = copy.querySelectorAll("*");
  svg.querySelectorAll("*").forEach((element, i) => {
    const style = getComputedStyle(element);
    copies[i].setAttribute("style", ["fill", "opacity", "stroke", "stroke-width", "stroke-dasharray", "stroke-linejoin", "font-size"]
      .map((name) => `${name}: ${style.getPropertyValue(name)}`).join("; "));
  });
  let { width, height } = svg.viewBox.baseVal;
  for (const swatch of whole.querySelectorAll(".swatch")) {
    const name = swatch.parentElement?.textContent ?? "";
    [width, height] = [Math.max(width, 40 + 6.5 * name.length), height + 15];
    const dashes = swatch.classList.contains("dashed") ? "4 3" : "none";
    copy.append(shape("path", { d: `M12 ${height - 9}h18`, stroke: getComputedStyle(swatch).color, "stroke-width": 2, "stroke-dasharray": dashes }),
      shape("text", { x: 36, y: height - 5, "font-size": 11 }, name));
  }
  document.documentElement.classList.remove("paper");
  copy.setAttribute("viewBox", `0 0 ${width} ${height}`);
  copy.setAttribute("font-family", "Helvetica, Arial, sans-serif");
  // A name may hold control characters, which XML forbids.
  return new XMLSerializer().serializeToString(copy).replace(/[\0-\x1f]/g, " ");
}

/**
 * Draws a line chart whose x axis has whole numbers and whose y axis starts at zero. Returns null if
 * no series has a value.
 * @param {string} title
 * @param {string} across What the horizontal axis counts.
 * @param {Series[]} all
 */
function chart(title, across, all) {
  const series = all.map((each, position) => ({ colour: colour(position), ...each }))
    .filter(({ points }) => points.some(([, y]) => known(y)));
  if (series.length === 0) return null;
  let [first, last, highest] = [Infinity, -Infinity, 0];
  for (const [x, y] of series.flatMap(({ points }) => points)) {
    [first, last, highest] = [Math.min(first, x), Math.max(last, x), Math.max(highest, y ?? 0)];
  }
  const plot = new Plot(`${title} by ${across}`, { title: across, ticks: ticksFor(first, last, 1) },
    { title, ticks: ticksFor(0, highest) }, [300, 170]);
  for (const each of series) {
    plot.line(each);
    if (each.points.filter(([, y]) => known(y)).length <= (each.dashed ? 1 : 30)) plot.dots(each);
  }
  return plot.framed(title, series);
}
