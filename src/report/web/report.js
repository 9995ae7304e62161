// The report. It draws what report_page() in pages.cpp has gathered, with the help of scores.js and cluster.js.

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
 * Adds a card, or a notice if it cannot be drawn, so that one damaged result does not blank the page.
 * @template T
 * @param {(part: T) => HTMLElement | null} draw
 * @param {T} part
 */
function addCard(draw, part) {
  try {
    byId("content").append(draw(part) ?? "");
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
addCard(trendsCard, report);
