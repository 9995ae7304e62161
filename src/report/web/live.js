// The live page. It draws what /api/status gives, whose keys docs/monitor.md lists.

/** @typedef {Record<string, any>} Status A part of that JSON. */

const query = new URLSearchParams(location.search);
const wantedHosts = query.get("nodes")?.split(",");

/** @param {Status} holder */
const isWanted = (holder) => wantedHosts?.includes(holder.host) ?? true;

/**
 * @param {Figure} part
 * @param {Figure} whole
 * @param {string} unit
 */
const partOf = (part, whole, unit) => (known(whole) ? `${figure(part)} / ${figure(whole, unit)}` : figure(part, unit));

/** @param {Status} device */
const memoryOf = (device) => partOf(times(device.memory_used_bytes, 2 ** -30), times(device.memory_total_bytes, 2 ** -30), " GiB");

/** @param {Status} device */
function deviceDetails(device) {
  if (device.forbidden) return make("div.details.faint", "another job's");
  if (device.error) return make("div.details", badge("fail", device.error));
  const readings = [memoryOf(device), figure(device.temperature_celsius, " °C"),
    partOf(device.power_watts, device.power_limit_watts, " W"), figure(device.clock_mhz, " MHz")];
  const details = make("div.details", ...readings.map((text) => make("span.faint", text)));
  for (const reason of device.throttling ?? []) details.append(badge("inconclusive", reason));
  for (const instance of device.mig ?? []) {
    details.append(make("div.faint", `${instance.name ?? "MIG instance"}: ${memoryOf(instance)}`));
  }
  const processes = (device.processes ?? []).map((/** @type {Status} */ process) => make("span",
    `${process.user ?? "?"}:${process.command ?? "?"}/${process.pid} (${figure(times(process.memory_used_bytes, 2 ** -20), " MiB")})`));
  details.append(make("div", ...processes));
  return details;
}

/**
 * @param {string} label
 * @param {Status} device
 */
function deviceRow(label, device) {
  const use = device.utilization_percent;
  return make("div.device", make("b", label), make("span.clipped", device.name ?? "?"),
    make("b.number", figure(known(use) ? Math.round(use) : null, "%")), sparkline(device.history, 100), deviceDetails(device));
}

/** @param {Status} node */
function nodeCard(node) {
  const silence = known(node.age_seconds) ? `stale: silent for ${figure(Math.round(node.age_seconds))} s` : "stale: never heard from";
  const drivers = Object.entries(node.drivers).map(([maker, version]) => `${maker} ${version}`);
  return make(`section.card.node${node.stale ? ".stale" : ""}`,
    make("div.title", make("h2", node.host), node.stale ? badge("fail", silence) : null, make("span.faint", drivers.join(", "))),
    make("div.columns.devices", node.cpu && deviceRow("CPU", node.cpu),
      ...node.gpus.map((/** @type {Status} */ gpu) => deviceRow(`GPU ${gpu.index}`, gpu))),
    ...node.problems.map((/** @type {string} */ problem) => make("p.fail", problem)));
}

/** @param {Status[]} ranks */
function rankBars(ranks) {
  /** @param {Status} rank */
  const partsOf = (rank) => [rank.compute_seconds, rank.input_wait_seconds, rank.communication_seconds];
  /** @param {Status} rank */
  const stepOf = (rank) => (partsOf(rank).every(known) ? partsOf(rank).reduce((a, b) => a + b) : null);
  const longest = Math.max(...ranks.map(stepOf));
  const names = ["compute", "input", "waiting for other ranks"];
  const rows = ranks.filter(isWanted).map((rank) => make(`div.rank${rank.stale ? ".stale" : ""}`,
    make("span.clipped", `${rank.rank} · ${rank.host}`),
    make("div.bar", ...partsOf(rank).map((seconds, position) => {
      const part = make("div");
      part.style.width = `${(100 * seconds) / longest || 0}%`;
      part.style.background = colour(position);
      part.title = `${names[position]}: ${figure(times(seconds, 1000), " ms")}`;
      return part;
    })),
    rank.stale ? badge("fail", "stale") : make("span.number", figure(times(stepOf(rank), 1000), " ms"))));
  return [make("div.title", make("h3", "A step on each rank"), legend(names.map((name) => ({ name })))), make("div.columns.ranks", ...rows)];
}

/** @param {Status} job */
function jobCard(job) {
  /** @type {(label: string, text: string, history: Figure[] | null) => HTMLElement} */
  const tile = (label, text, history) => make("div.tile", make("span.faint", label), make("b", text), history && sparkline(history));
  const epoch = known(job.epoch) ? `, epoch ${job.epoch}` : "";
  const score = (job.val_is_percentage ? percent : figure)(job.val_score);
  return make("section.card.job",
    make("div.title", make("h2", `${job.command} ${job.model}`),
      make("span.faint", `step ${figure(job.step)} of ${figure(job.steps)}${epoch} · ${job.precision}, batch ${job.global_batch_size} on ${counted(job.ranks, "rank")}`)),
    make("div.columns.tiles",
      tile("images/s", figure(job.images_per_second), job.history.images_per_second),
      tile("loss", figure(job.loss), job.history.loss),
      job.command === "train" ? tile(`validation ${job.val_metric ?? ""}`, score, job.history.val_score) : null,
      known(job.train_top1) ? tile("training top-1", percent(job.train_top1), null) : null),
    ...rankBars(job.per_rank));
}

/** @param {Status} status */
function showStatus(status) {
  /** @type {Status[]} */
  const nodes = status.nodes.filter(isWanted);
  const stale = nodes.filter((node) => node.stale).length;
  const gpus = nodes.flatMap((node) => node.gpus).length;
  byId("summary").textContent = [counted(nodes.length, "node"), gpus && counted(gpus, "GPU"), stale && `${stale} stale`,
    `${new Date(1000 * status.time).toLocaleTimeString()}, every ${status.interval_seconds} s`].filter(Boolean).join(" · ");
  byId("content").replaceChildren(...(status.job ? [jobCard(status.job)] : []), make("div.columns.nodes", ...nodes.map(nodeCard)));
}

/** @param {number} seconds The wait until the next refresh, unless the server's answer gives another. */
async function refresh(seconds) {
  try {
    const token = query.get("token");
    const answer = await fetch("api/status", {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(1000 * (seconds + 5)),
    });
    if (!answer.ok) throw new Error(await answer.text());
    const status = await answer.json();
    seconds = status.interval_seconds;
    showStatus(status);
    byId("alert").hidden = true;
  } catch (error) {
    byId("alert").textContent = `No answer: the job has ended, or the tunnel is down. What is shown is old. (${error})`;
    byId("alert").hidden = false;
  }
  setTimeout(refresh, 1000 * seconds, seconds);
}

refresh(5);
