// The report. It draws what report_page() in pages.cpp has gathered.

/** @typedef {Record<string, any>} Result A run or a JSON result, or a part of one. */

/**
 * @param {string} title
 * @param {Child[]} children
 */
const card = (title, ...children) => make("section.card", make("h2", title), ...children);

/** @param {Result[]} runs */
function trainingCard(runs) {
  /** @type {(key: string, suffix?: string, factor?: number) => Series[]} */
  const curves = (key, suffix = "", factor = 1) => runs.map((run) => ({
    name: run.name + suffix,
    points: run.epochs.map((/** @type {Result} */ epoch) => [epoch.epoch, times(epoch[key], factor)]),
  }));
  const rows = runs.map(({ name, epochs }) => {
    const last = epochs.at(-1) ?? {};
    const scores = epochs.map((/** @type {Result} */ epoch) => epoch.val_top1).filter(known);
    return [name, figure(last.epoch), figure(last.step), figure(last.train_loss), percent(scores.at(-1)),
      percent(Math.max(...scores)), figure(last.images_per_second)];
  });
  return card("Training",
    table(["run", "epochs", "steps", "loss", "top-1", "best top-1", "images/s"], rows),
    make("div.columns",
      chart("Loss", "epoch", [...curves("train_loss", ", training"), ...curves("val_loss", ", validation")]),
      chart("Top-1 accuracy, %", "epoch", [...curves("train_top1", ", training", 100), ...curves("val_top1", ", validation", 100)]),
      chart("Learning rate", "epoch", curves("lr")),
      chart("Images a second", "epoch", curves("images_per_second"))),
    ...runs.map((run) => make("details", make("summary", `Options of ${run.name}`), make("pre", run.config))));
}

/**
 * @param {Result[]} classes
 * @param {number[][]} matrix
 */
function matrixTable(classes, matrix) {
  const drawn = table(["true class", ...classes.map((_, i) => `${i}`), "top-1"],
    matrix.map((row, i) => [`${i} ${classes[i].label}`, ...row.map(String), percent(classes[i].top1)]));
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
  return canvas;
}

/** @param {Result} scores */
function scoresCard({ name, val_top1: top1, val_images: images, per_class: classes, confusion_matrix: matrix }) {
  const parts = [];
  if (matrix) parts.push((matrix.length <= 24 ? matrixTable : matrixPicture)(classes, matrix));
  if (classes.length > 24) {
    /** @type {Result[]} */
    const scored = classes.map((/** @type {Result} */ entry, /** @type {number} */ i) => ({ ...entry, i }));
    const worst = scored.filter((entry) => known(entry.top1)).sort((a, b) => a.top1 - b.top1).slice(0, 15);
    parts.push(table(["hardest classes", "images", "top-1", "most often taken for"], worst.map((entry) => {
      /** @type {number[]} */
      const mistakes = matrix?.[entry.i].with(entry.i, 0) ?? [];
      const most = Math.max(0, ...mistakes);
      return [entry.label, figure(entry.images), percent(entry.top1), most > 0 ? classes[mistakes.indexOf(most)].label : ""];
    })));
  }
  return card(`Confusion matrix of ${name}`,
    make("p.faint", `Top-1 ${percent(top1)} on ${counted(images, "image")}. Rows are true classes, and columns predicted ones.`),
    make("div.columns", ...parts));
}

/**
 * Returns a line of speeds for each set of benchmarks that differ in nothing but `key`.
 * @param {Result[]} benchmarks
 * @param {"ranks" | "batch_size"} key
 * @returns {Series[]}
 */
function linesBy(benchmarks, key) {
  /** @type {Map<string, {name: string, speeds: Map<number, number[]>}>} */
  const lines = new Map();
  for (const run of benchmarks.filter((each) => known(each.images_per_second))) {
    const name = `${workOf(run)}, ${key === "ranks" ? `batch ${run.batch_size}` : counted(run.ranks, "rank")}`;
    const identity = [name, run.device_name, run.threads, run.data].join("\n");
    const line = lines.get(identity) ?? { name, speeds: new Map() };
    line.speeds.set(run[key], [...(line.speeds.get(run[key]) ?? []), run.images_per_second]);
    lines.set(identity, line);
  }
  return [...lines.values()].filter(({ speeds }) => speeds.size > 1).map(({ name, speeds }) => ({
    name,
    points: [...speeds].sort(([a], [b]) => a - b).map(([x, all]) => [x, all.reduce((a, b) => a + b) / all.length]),
  }));
}

/** @param {Result} run */
const workOf = (run) => `${run.model} ${run.precision} ${run.image_shape[0]} px${run.forward_only ? " forward" : ""}`;

/** @param {Result[]} benchmarks */
function benchmarksCard(benchmarks) {
  const scaling = linesBy(benchmarks, "ranks");
  /** @type {(line: Series, suffix: string, value: (speed: number, linear: number) => number) => Series} */
  const againstLinear = ({ name, points }, suffix, value) => ({
    name: name + suffix,
    dashed: suffix !== "",
    points: points.map(([ranks, speed]) => [ranks, value(Number(speed), (Number(points[0][1]) * ranks) / points[0][0])]),
  });
  return card("Benchmarks",
    table(["result", "work", "batch", "ranks", "device", "images/s", "J an image", "verdict"], benchmarks.map((run) =>
      [run.name, workOf(run), figure(run.batch_size), figure(run.ranks), run.device_name, figure(run.images_per_second),
        figure(run.joules_per_image), badge(run.verdict)])),
    make("div.columns",
      chart("Images a second", "ranks", [...scaling, ...scaling.map((line) => againstLinear(line, ", if linear", (_, linear) => linear))]),
      chart("Scaling efficiency, %", "ranks", scaling.map((line) => againstLinear(line, "", (speed, linear) => (100 * speed) / linear))),
      chart("Images a second", "batch size", linesBy(benchmarks, "batch_size")),
      chart(benchmarks.length > 6 ? "Step time of the first six, ms" : "Step time, ms", "step", benchmarks.slice(0, 6).map((run) => ({
        name: `${workOf(run)}, batch ${run.batch_size}, ${counted(run.ranks, "rank")}`,
        points: run.step_seconds.map((/** @type {number} */ seconds, /** @type {number} */ i) => [i + 1, 1000 * seconds]),
      })))));
}

/** @param {Result[]} networks */
function networksCard(networks) {
  return card("All-reduce", make("div.columns", chart("Bus bandwidth, GB/s", "message bytes, as a power of 2", networks.map((network) => ({
    name: `${network.name}, ${counted(network.ranks, "rank")}`,
    points: network.allreduce.map((/** @type {Result} */ timing) => [Math.log2(timing.bytes), timing.bus_bytes_per_second / 1e9]),
  })))));
}

/** @param {Result} diagnosis */
function diagnosisCard({ name, verdict, reasons, scaling_efficiency: efficiency, devices, nodes, links }) {
  /** @param {Result | null} against */
  const change = (against) => (against ? `${percent(against.change)} (${percent(against.low)} to ${percent(against.high)})` : "");
  const findings = [{ name: "the job", verdict, reasons }, ...devices, ...nodes].filter((finding) => finding.reasons.length > 0);
  return card(`Diagnosis: ${name}`,
    make("p", badge(verdict), known(efficiency) ? ` Scaling efficiency ${percent(efficiency)}` : null),
    ...findings.map((finding) => make("p", badge(finding.verdict), ` ${finding.name ?? finding.host}: ${finding.reasons.join("; ")}`)),
    table(["device", "verdict", "images/s", "against peers", "with its node busy", "against baseline"], devices.map((/** @type {Result} */ device) =>
      [device.name, badge(device.verdict), figure(device.images_per_second), change(device.against_peers),
        change(device.with_node_against_peers), change(device.against_baseline)])),
    links.length === 0 ? null : table(["link", "GB/s", "latency, µs"], links.map((/** @type {Result} */ link) =>
      [link.hosts.join(" to "), figure(link.bytes_per_second / 1e9), figure(1e6 * link.latency_seconds)])));
}

/**
 * Adds a card, or a notice if it cannot be drawn, so that one damaged result does not blank the page.
 * @template T
 * @param {(part: T) => HTMLElement} draw
 * @param {T} part
 */
function addCard(draw, part) {
  try {
    byId("content").append(draw(part));
  } catch (error) {
    byId("content").append(card("A damaged result", make("p.fail", `It could not be drawn: ${error}`)));
  }
}

const report = JSON.parse(byId("data").textContent ?? "");
byId("summary").textContent = report.made;
for (const diagnosis of report.diagnoses) addCard(diagnosisCard, diagnosis);
if (report.runs.length > 0) addCard(trainingCard, report.runs);
for (const scores of report.scores) addCard(scoresCard, scores);
if (report.benchmarks.length > 0) addCard(benchmarksCard, report.benchmarks);
if (report.networks.length > 0) addCard(networksCard, report.networks);
