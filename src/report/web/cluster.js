// The report's cards for the results of bench and diagnose.

/**
 * Says when, in which job and by which commit a result was made, as far as it tells.
 * @param {Result} result
 */
const originOf = ({ time, job_id: job, commit }) =>
  [known(time) && `${new Date(1000 * time).toISOString().slice(0, 16).replace("T", " ")} UTC`, job && `job ${job}`, commit]
    .filter(Boolean).join(", ");

/** @param {Result} run */
const workOf = (run) => `${run.model} ${run.precision} ${run.image_shape[0]} px${run.forward_only ? " forward" : ""}`;

/** @param {Result} run */
const pointOf = (run) => `${workOf(run)}, batch ${run.batch_size}, ${counted(run.ranks, "rank")}`;

/** @param {number[]} values */
const meanOf = (values) => values.reduce((a, b) => a + b) / values.length;

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 */
function groupsOf(items, keyOf) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return [...groups.values()];
}

/**
 * Returns a line of speeds for each set of benchmarks that differ in nothing but `key`. Where several
 * files have the same point, the second of them goes on a second line, so that old and new stay apart.
 * @param {Result[]} benchmarks
 * @param {"ranks" | "batch_size"} key
 * @returns {Series[]}
 */
function linesBy(benchmarks, key) {
  /** @param {Result} run */
  const nameOf = (run) => `${workOf(run)}, ${key === "ranks" ? `batch ${run.batch_size}` : counted(run.ranks, "rank")}`;
  const timed = benchmarks.filter((run) => known(run.images_per_second));
  return groupsOf(timed, (run) => [nameOf(run), run.device_name, run.threads, run.data, run.commit].join("\n")).flatMap((runs) => {
    const filesByPoint = groupsOf(runs, (run) => `${run[key]}`).map((same) => groupsOf(same, (run) => run.name));
    return Array.from({ length: Math.max(...filesByPoint.map((files) => files.length)) }, (_, turn) =>
      filesByPoint.flatMap((files) => files.slice(turn, turn + 1)));
  }).filter((line) => line.length > 1).map((line, _, lines) => {
    const [[first]] = line;
    const hasTwin = lines.some((other) => other !== line && nameOf(other[0][0]) === nameOf(first));
    return {
      name: (hasTwin ? `${first.name}: ` : "") + nameOf(first),
      points: line.map((repeats) => /** @type {[number, number]} */ ([repeats[0][key], meanOf(repeats.map((run) => run.images_per_second))]))
        .sort(([a], [b]) => a - b),
    };
  });
}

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
    table(["result", "made", "work", "batch", "ranks", "device", "images/s", "J an image", "verdict"], benchmarks.map((run) =>
      [run.name, originOf(run), workOf(run), figure(run.batch_size), figure(run.ranks), run.device_name, figure(run.images_per_second),
        figure(run.joules_per_image), badge(run.verdict)])),
    make("div.columns",
      chart("Images a second", "ranks", [...scaling, ...scaling.map((line) => againstLinear(line, ", if linear", (_, linear) => linear))]),
      chart("Scaling efficiency, %", "ranks", scaling.map((line) => againstLinear(line, "", (speed, linear) => (100 * speed) / linear))),
      chart("Images a second", "batch size", linesBy(benchmarks, "batch_size")),
      chart(benchmarks.length > 6 ? "Step time of the first six, ms" : "Step time, ms", "step", benchmarks.slice(0, 6).map((run) => ({
        name: `${run.name}: ${pointOf(run)}`,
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

/**
 * Charts each speed that three files or more have measured: by day, if the results span two days or
 * more, and otherwise in their order.
 * @param {string} title
 * @param {{result: Result, work: string, speed: Figure}[]} measured
 */
function trendChart(title, measured) {
  const lines = groupsOf(measured.filter(({ speed }) => known(speed)), ({ work }) => work)
    .map((same) => groupsOf(same, ({ result }) => result.name)).filter((files) => files.length >= 3);
  const times = lines.flat().map(([{ result }]) => result.time);
  const start = Math.min(...times);
  const day = 86400;
  const dated = times.every(known);
  const byDay = dated && Math.max(...times) - start >= 2 * day;
  return chart(title, byDay ? `day after ${new Date(1000 * start).toISOString().slice(0, 10)}` : "result", lines.map((files) => ({
    name: files[0][0].work,
    points: (dated ? files.sort(([a], [b]) => a.result.time - b.result.time) : files).map((repeats, i) =>
      [byDay ? (repeats[0].result.time - start) / day : i + 1, meanOf(repeats.map(({ speed }) => Number(speed)))]),
  })));
}

/** @param {{benchmarks: Result[], networks: Result[], diagnoses: Result[]}} results */
function trendsCard({ benchmarks, networks, diagnoses }) {
  const charts = [
    trendChart("Trend, images a second", benchmarks.map((run) =>
      ({ result: run, work: `${pointOf(run)}, ${run.data ? "real images, " : ""}${run.device_name}`, speed: run.images_per_second }))),
    trendChart("Trend, bus GB/s of the largest message", networks.map((network) =>
      ({ result: network, work: counted(network.ranks, "rank"), speed: network.allreduce.at(-1).bus_bytes_per_second / 1e9 }))),
    trendChart("Trend, a device's mean images a second", diagnoses.flatMap((diagnosis) => diagnosis.devices.map((/** @type {Result} */ device) =>
      ({ result: diagnosis, work: device.work, speed: device.images_per_second })))),
  ];
  return charts.some(Boolean) ? card("Trends", make("div.columns", ...charts)) : null;
}

/**
 * Shows the first of a long list, with those that did not pass on top, and folds the rest away.
 * @param {Result[]} findings
 * @param {(part: Result[]) => Child[]} draw
 * @param {string} noun
 */
function folded(findings, draw, noun) {
  const most = 16;
  const sorted = ["fail", "inconclusive", "pass"].flatMap((verdict) => findings.filter((finding) => finding.verdict === verdict));
  const shown = sorted.length <= most ? sorted.length : Math.min(most, sorted.filter(({ verdict }) => verdict !== "pass").length);
  const rest = sorted.slice(shown);
  const passed = rest.filter(({ verdict }) => verdict === "pass").length;
  return [...(shown > 0 ? draw(sorted.slice(0, shown)) : []),
    rest.length === 0 ? null : make("details", make("summary", `${counted(rest.length, noun)} more, of which ${figure(passed)} passed`), ...draw(rest))];
}

/** @param {Result} diagnosis */
function diagnosisCard(diagnosis) {
  const { name, verdict, reasons, scaling_efficiency: efficiency, devices, nodes, links } = diagnosis;
  /** @param {Result | null} against */
  const change = (against) => (against ? `${percent(against.change)} (${percent(against.low)} to ${percent(against.high)})` : "");
  // A node's reasons repeat those of its devices, which begin with its name.
  const ownReasons = nodes.map((/** @type {Result} */ node) =>
    ({ ...node, name: node.host, reasons: node.reasons.filter((/** @type {string} */ reason) => !reason.startsWith(`${node.host} `)) }));
  const findings = [{ name: "the job", verdict, reasons }, ...ownReasons, ...devices].filter((finding) => finding.reasons.length > 0);
  const linkTable = table(["link", "GB/s", "latency, µs"], [...links].sort((a, b) => a.bytes_per_second - b.bytes_per_second).map((link) =>
    [link.hosts.join(" to "), figure(link.bytes_per_second / 1e9), figure(1e6 * link.latency_seconds)]));
  return card(`Diagnosis: ${name}`,
    make("p", badge(verdict), known(efficiency) ? ` Scaling efficiency ${percent(efficiency)}.` : null, ` ${originOf(diagnosis)}`),
    diagnosis.failed_hosts ? make("p", "Bad nodes: ", make("code", diagnosis.failed_hosts)) : null,
    diagnosis.inconclusive_hosts ? make("p", "Nodes in doubt: ", make("code", diagnosis.inconclusive_hosts)) : null,
    ...folded(findings, (part) => part.map((finding) => make("p", badge(finding.verdict), ` ${finding.name}: ${finding.reasons.join("; ")}`)), "finding"),
    ...folded(devices, (part) => [table(["device", "verdict", "images/s", "against peers", "with its node busy", "against baseline"], part.map((device) =>
      [device.name, badge(device.verdict), figure(device.images_per_second), change(device.against_peers),
        change(device.with_node_against_peers), change(device.against_baseline)]))], "device"),
    links.length === 0 ? null : make("details", make("summary", `${counted(links.length, "link")} between nodes, the slowest first`), linkTable));
}
