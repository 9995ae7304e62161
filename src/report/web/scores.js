// The report's cards for results of scoring: the metrics, the curves, the classes and the mistakes.
// They know no metric by name, and draw those that the report's table of metrics describes.

/** @typedef {Record<string, any>} Result A run or a JSON result, or a part of one. */
/**
 * @typedef {{name: string, title: string, class_name: string, class_title: string, class_form: string,
 *   is_percentage: boolean, higher_is_better: boolean}} MetricInfo
 */

/** @type {{made: string, metrics: MetricInfo[]} & Record<"runs" | "validations" | "scores" | "benchmarks" | "networks" | "diagnoses", Result[]>} */
const report = JSON.parse(byId("data").textContent ?? "");

/**
 * @param {string} title
 * @param {Child[]} children
 */
const card = (title, ...children) => make("section.card", make("h2", title), ...children);

/** @param {string} text */
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// A run and its scores have one name, and so one colour in every chart.
const sourceNames = [...new Set([...report.runs, ...report.scores].map(({ name }) => name))];
/** @param {Result} source */
const colourOf = (source) => colour(sourceNames.indexOf(source.name));
/** @param {Result} source */
const keyOf = (source) => ({ name: source.name, colour: colourOf(source) });
/** @param {Result} source */
const labelOf = (source) => keyed(keyOf(source));

/**
 * Words a value as format_metric() does, and an undefined one as a dash.
 * @param {{is_percentage: boolean}} metric
 * @param {Figure} value
 */
function worded({ is_percentage: isPercentage }, value) {
  if (!known(value)) return "–";
  if (isPercentage) return `${(100 * value).toFixed(2)}%`;
  return Math.abs(value) >= 999.95 && Math.abs(value) < 1e9 ? value.toFixed(0) : value.toPrecision(4);
}

/** @param {Result[]} holders */
const metricsIn = (holders) => report.metrics.filter(({ name }) => holders.some(({ metrics }) => known(metrics?.[name])));

/** @param {Result} validation */
function foldsCard({ name, folds, metrics: means, metrics_std: deviations }) {
  return card(`Cross-validation: ${name}`,
    table(["metric", "mean ± deviation", ...folds.map((/** @type {Result} */ { fold }) => `fold ${fold}`)],
      metricsIn(folds).map((metric) => [metric.title,
        make("b", `${worded(metric, means[metric.name])} `, make("small", `± ${worded(metric, deviations?.[metric.name])}`)),
        ...folds.map((/** @type {Result} */ fold) => worded(metric, fold.metrics?.[metric.name]))])));
}

/** @param {Result[]} results */
function metricsTable(results) {
  /** @param {MetricInfo} metric */
  const leads = (metric) => Number(results.some((result) => result.headline_metric === metric.name));
  const rows = metricsIn(results).sort((a, b) => leads(b) - leads(a)).map((metric) => [metric.title, ...results.map((result) => {
    /** @type {number[] | undefined} */
    const limits = result.intervals?.[metric.name];
    return make(result.headline_metric === metric.name ? "b" : "span", worded(metric, result.metrics[metric.name]),
      limits ? make("small", ` (${limits.map((limit) => worded(metric, limit)).join(" to ")})`) : null);
  })]);
  const sizes = results.map(({ val_images: images, groups }) => figure(images) + (groups ? ` in ${counted(groups, "group")}` : ""));
  const drawn = table(["metric", ...results.map(labelOf)], [...rows, ["images", ...sizes]]);
  drawn.classList.add("metrics");
  return drawn;
}

/** @type {(xs: number[], ys: number[]) => [number, number][]} */
const paired = (xs, ys) => xs.map((x, i) => [x, ys[i]]);

/**
 * Returns the plots that results hold under `key`, gathered by their class's name. The name of the
 * mean over all classes is null.
 * @param {Result[]} results
 * @param {"curves" | "scatter"} key
 */
function plotsByClass(results, key) {
  /** @type {Map<string | null, {result: Result, plot: Result}[]>} */
  const plots = new Map();
  for (const result of results) {
    for (const plot of result[key] ?? []) plots.set(plot.label, [...(plots.get(plot.label) ?? []), { result, plot }]);
  }
  return plots;
}

const curveKinds = [
  { title: "ROC", x: "false_positive_rate", y: "true_positive_rate", diagonal: true },
  { title: "Precision-recall", x: "recall", y: "precision", diagonal: false },
];

/**
 * Draws one kind of curve for one class, with a line for each result. Returns null if none has it.
 * @param {(typeof curveKinds)[number]} kind
 * @param {string | null} label
 * @param {{result: Result, plot: Result}[]} all
 */
function curveChart({ title, x, y, diagonal }, label, all) {
  const lines = all.filter(({ plot }) => plot[x].length > 0)
    .map(({ result, plot }) => ({ ...keyOf(result), points: paired(plot[x], plot[y]) }));
  if (lines.length === 0) return null;
  const caption = `${title}: ${label ?? "macro average"}`;
  const [ticks, side] = label === null ? [[0, 0.2, 0.4, 0.6, 0.8, 1], 270] : [[0, 0.5, 1], 150];
  /** @param {string} key */
  const axis = (key) => ({ title: key.replaceAll("_", " "), ticks });
  const plot = new Plot(caption, axis(x), axis(y), [side, side]);
  if (diagonal) plot.line({ name: "chance", points: [[0, 0], [1, 1]] });
  for (const line of lines) plot.line(line);
  return plot.framed(caption, lines);
}

/**
 * @param {string | null} label
 * @param {{result: Result, plot: Result}[]} all
 */
function scatterChart(label, all) {
  /** @type {number[]} */
  const values = all.flatMap(({ plot }) => [...plot.true, ...plot.predicted]);
  const ticks = ticksFor(Math.min(...values), Math.max(...values));
  const caption = `Predicted against true: ${label}`;
  const plot = new Plot(caption, { title: `true ${label}`, ticks }, { title: `predicted ${label}`, ticks }, [270, 270]);
  plot.line({ name: "exact", points: ticks.map((tick) => [tick, tick]) });
  for (const { result, plot: points } of all) plot.dots({ ...keyOf(result), points: paired(points.true, points.predicted) }, 0.5);
  return plot.framed(caption, all.map(({ result }) => keyOf(result)));
}

/** @param {Result[]} results These all have one task. */
function metricsCard(results) {
  const curves = plotsByClass(results, "curves");
  const mean = curves.get(null) ?? [];
  curves.delete(null);
  const scatter = plotsByClass(results, "scatter");
  const classes = Math.max(...results.map((result) => result.per_class.length));
  const shown = curves.size + scatter.size;
  const notes = [
    results.some(({ intervals }) => Object.keys(intervals ?? {}).length > 0) && "In brackets are 95% bootstrap intervals, by group where there are groups.",
    results.some(({ step }) => known(step)) && "A run's folder gives its last validation; for intervals, add a result of eval.",
    shown > 0 && shown < classes && `Of ${classes} classes or targets, the ${shown} with the most images have charts.`];
  return card("Metrics", metricsTable(results), make("p.faint", notes.filter(Boolean).join(" ")),
    make("div.columns.squares.large", ...curveKinds.map((kind) => curveChart(kind, null, mean)),
      ...[...scatter].map(([label, all]) => scatterChart(label, all))),
    ...(curves.size > 0 ? curveKinds : []).map((kind) =>
      make("div.columns.squares", ...[...curves].map(([label, all]) => curveChart(kind, label, all)))));
}

// With more classes than these, the matrix becomes a picture, and then the picture loses its names.
const [mostInTable, mostNamed] = [24, 120];

/**
 * @param {Result[]} classes
 * @param {number[][]} matrix
 */
function matrixTable(classes, matrix) {
  const drawn = table([make("span.faint", "true ↓ predicted →"), ...classes.map(({ label }) => make("div.clipped", label))],
    matrix.map((row, i) => [classes[i].label, ...row.map((count) => make(count > 0 ? "span" : "span.faint", `${count}`))]));
  drawn.classList.add("matrix");
  drawn.querySelectorAll("tr").forEach((line, i) => matrix[i - 1]?.forEach((count, j) => {
    const strength = Math.round(55 * Math.sqrt(count / classes[i - 1].images || 0));
    line.cells[j + 1].style.background = `color-mix(in srgb, var(--${i - 1 === j ? "series0" : "bad"}) ${strength}%, transparent)`;
  }));
  return drawn;
}

/**
 * @param {Result[]} classes
 * @param {number[][]} matrix
 */
function matrixPicture(classes, matrix) {
  const canvas = document.createElement("canvas");
  canvas.width = canvas.height = matrix.length;
  const picture = new ImageData(matrix.length, matrix.length);
  matrix.forEach((row, i) => row.forEach((count, j) => {
    const ink = i === j ? [37, 99, 201] : [210, 50, 50];
    if (count > 0) picture.data.set([...ink, 255 * Math.sqrt(count / classes[i].images)], 4 * (i * matrix.length + j));
  }));
  canvas.getContext("2d")?.putImageData(picture, 0, 0);
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const [i, j] = [offsetY, offsetX].map((offset) => Math.floor((offset * matrix.length) / canvas.clientWidth));
    if (known(matrix[i]?.[j])) canvas.title = `${classes[i].label} taken for ${classes[j].label}: ${matrix[i][j]}`;
  };
  const hint = make("p.faint", "Rows are true classes, and columns predicted ones. Point at a cell to read it.");
  if (matrix.length > mostNamed) return make("div", hint, canvas);
  // Each cell is as high as a line of the names.
  canvas.style.cssText = `width: ${12 * matrix.length}px; max-width: none`;
  /** @param {string} spec */
  const names = (spec) => make(spec, ...classes.map(({ label }) => make("div.clipped", label)));
  return make("div.scroll", hint, make("div.picture", make("div"), names("div.heads"), names("div.rows"), canvas));
}

/** @param {Result} scores */
function classTable({ headline_metric: headline, per_class: classes, confusion_matrix: matrix }) {
  const columns = report.metrics.filter((metric) => classes.some((/** @type {Result} */ entry) => known(entry[metric.class_name])));
  /** @type {Result[]} */
  let shown = classes.map((/** @type {Result} */ entry, /** @type {number} */ i) => ({ entry, row: matrix?.[i].with(i, 0) ?? [] }));
  const form = report.metrics.find(({ name }) => name === headline)?.class_form;
  const ranking = columns.find(({ name }) => name === form) ?? columns[0];
  const abridged = classes.length > 40 && ranking !== undefined;
  if (abridged) {
    /** @param {Result} each */
    const merit = ({ entry }) => entry[ranking.class_name] * (ranking.higher_is_better ? 1 : -1);
    shown = shown.filter(({ entry }) => known(entry[ranking.class_name])).sort((a, b) => merit(a) - merit(b)).slice(0, 20);
  }
  const drawn = table(["name", "images", ...columns.map((metric) => metric.class_title), ...(matrix ? ["most often taken for"] : [])],
    shown.map(({ entry, row }) => {
      const most = Math.max(0, ...row);
      return [entry.label, figure(entry.images), ...columns.map((metric) => worded(metric, entry[metric.class_name])),
        ...(matrix ? [most > 0 ? classes[row.indexOf(most)].label : ""] : [])];
    }));
  drawn.classList.add("classes");
  return make("div", make("h3", abridged ? `The ${shown.length} worst of ${figure(classes.length)}, by ${ranking.class_title}` : "Metrics of each"), drawn);
}

/**
 * @param {string} task
 * @param {Result} mistake
 */
function mistakeTile(task, { path, label, true: truth, predicted, probability, thumbnail }) {
  const picture = thumbnail ? Object.assign(new Image(), { src: `data:image/jpeg;base64,${thumbnail}`, alt: "" }) : null;
  /** @param {number} value */
  const number = (value) => `${Number(value.toPrecision(6))}`;
  const lines = task === "classify" ? [`is ${truth}`, `taken for ${predicted}, ${percent(probability)}`]
    : task === "multilabel" ? [`${truth ? "has" : "lacks"} ${label}`, `given ${percent(probability)}`]
      : [`${label} is ${number(truth)}`, `predicted ${worded({ is_percentage: false }, predicted)}`];
  // The line runs from right to left so that a long path loses its start, and not the file's name.
  const file = make("div.clipped.faint", make("bdi", path ?? ""));
  file.title = path ?? "";
  return make("div.mistake", picture, make("div", make("b", lines[0])), make("div", lines[1]), file);
}

/** @param {Result} scores */
function classesCard(scores) {
  const { name, task, per_class: classes, confusion_matrix: matrix, mistakes = [] } = scores;
  const parts = { classify: "Classes", multilabel: "Labels", regression: "Targets" };
  return card(`${parts[/** @type {keyof parts} */ (task)]} of ${name}`,
    make("div.beside", classTable(scores),
      matrix ? make("div", make("h3", "Confusion matrix"), (matrix.length <= mostInTable ? matrixTable : matrixPicture)(classes, matrix)) : null),
    ...(mistakes.length === 0 ? [] : [make("h3", task === "regression" ? "Largest errors" : "Most confident mistakes"),
      make("div.columns.gallery", ...mistakes.map((/** @type {Result} */ mistake) => mistakeTile(task, mistake)))]));
}
