// The report. It draws what report_page() in pages.cpp has gathered, with the help of scores.js.

/** @param {Result[]} runs */
function trainingCard(runs) {
  /** @type {(suffix: string, value: (epoch: Result) => Figure, dashed?: boolean) => Series[]} */
  const curves = (suffix, value, dashed = false) => runs.map((run) => ({
    name: run.name + suffix,
    colour: colourOf(run),
    dashed,
    points: run.epochs.map((/** @type {Result} */ epoch) => [epoch.epoch, value(epoch)]),
  }));
  const headlines = report.metrics.filter(({ name }) =>
    runs.some((run) => run.epochs.some((/** @type {Result} */ epoch) => epoch.headline_metric === name)));
  const rows = runs.map((run) => {
    const last = run.epochs.at(-1) ?? {};
    const scores = headlines.flatMap((metric) => {
      /** @type {number[]} */
      const values = run.epochs.map((/** @type {Result} */ epoch) => epoch.metrics?.[metric.name]).filter(known);
      return [values.at(-1), (metric.higher_is_better ? Math.max : Math.min)(...values)].map((value) => worded(metric, value));
    });
    return [labelOf(run), figure(last.epoch), figure(last.step), figure(last.train_loss), ...scores, figure(last.images_per_second)];
  });
  /** @param {MetricInfo} metric */
  function scoreChart({ name, title, is_percentage: isPercentage }) {
    const factor = isPercentage ? 100 : 1;
    return chart(capitalised(title) + (isPercentage ? ", %" : ""), "epoch", [
      ...curves(", validation", (epoch) => times(epoch.metrics?.[name], factor)),
      ...curves(", training", (epoch) => times(epoch[`train_${name}`], factor), true)]);
  }
  return card("Training",
    table(["run", "epochs", "steps", "loss", ...headlines.flatMap(({ title }) => [title, `best ${title}`]), "images/s"], rows),
    make("div.columns",
      chart("Loss", "epoch", [...curves(", validation", (epoch) => epoch.val_loss), ...curves(", training", (epoch) => epoch.train_loss, true)]),
      ...headlines.map(scoreChart),
      chart("Learning rate", "epoch", curves("", (epoch) => epoch.lr)),
      chart("Images a second", "epoch", curves("", (epoch) => epoch.images_per_second))),
    ...runs.map((run) => make("details", make("summary", `Options of ${run.name}`), make("pre", run.config))));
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
  const scaling = linesBy(benchmarks, "ranks").map((line, position) => ({ ...line, colour: colour(position) }));
  /** @type {(line: Series, suffix: string, value: (speed: number, linear: number) => number) => Series} */
  const againstLinear = ({ name, points, colour: ink }, suffix, value) => ({
    name: name + suffix,
    colour: ink,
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

byId("summary").textContent = report.made;
for (const diagnosis of report.diagnoses) addCard(diagnosisCard, diagnosis);
for (const validation of report.validations) addCard(foldsCard, validation);
for (const task of new Set(report.scores.map((scores) => scores.task))) {
  addCard(metricsCard, report.scores.filter((scores) => scores.task === task));
}
if (report.runs.length > 0) addCard(trainingCard, report.runs);
for (const scores of report.scores) addCard(classesCard, scores);
if (report.benchmarks.length > 0) addCard(benchmarksCard, report.benchmarks);
if (report.networks.length > 0) addCard(networksCard, report.networks);
