// A card for each GPU, with its holders.

import { jobLink } from "./address.js";
import { fill, line, make, meter } from "./dom.js";
import { MINUTE, capital, duration, gpuNumber, hue, joined, number, size } from "./format.js";
import { shareText, tags, untilText } from "./job_text.js";

/** @type {(job: Job, now: number) => Element} */
function holder(job, now) {
  return make(
    "li.holder",
    { "data-key": job.id, "data-lingers": "", style: hue(job.uid) },
    make(
      "p",
      {},
      jobLink(job.id),
      " ",
      make("b", {}, job.user),
      job.name && make("bdi", {}, ` ${job.name}`),
      job.sweep && make("span.faint", {}, ` of sweep ${job.sweep}`),
      tags(job),
    ),
    make(
      "p.faint",
      {},
      capital(joined([job.share_mib && `books ${shareText(job.share_mib)}`, untilText(job, now)])),
    ),
  );
}

/** @type {(gpu: Gpu, status: Status, now: number) => Content} */
function figures(gpu, status, now) {
  const { memory_mib: total, memory_used_mib: used, utilization } = gpu;
  const holders = status.jobs.filter((job) => gpu.jobs.includes(job.id));
  const booked = holders.reduce((sum, job) => sum + (job.parent ? 0 : (job.share_mib ?? 0)), 0);
  const part = (/** @type {number} */ mib) => `${number(mib / 1024, 1)} of ${size(total ?? 0)}`;
  const idle = (gpu.idle_s ?? 0) >= MINUTE && `idle for ${duration(gpu.idle_s ?? 0)}`;
  const readings = [
    line("Memory", total && used !== null ? part(used) : "unknown"),
    meter((used ?? 0) / (total ?? 0)),
    // The driver does not tell how busy a slice is.
    !gpu.mig && [
      line("Busy", joined([utilization === null ? "unknown" : `${utilization}%`, idle])),
      meter((utilization ?? 0) / 100),
    ],
  ];
  return [
    make(status.stale ? "div.readings.old" : "div.readings", {}, readings),
    booked > 0 &&
      total &&
      make(
        "div.booked",
        {},
        line("Booked", `${part(booked)}, ${size(Math.max(0, total - booked))} left`),
        meter(booked / total),
      ),
    make(
      "ul",
      {},
      holders.map((job) => holder(job, now)),
    ),
    gpu.reason &&
      make(
        "p.warning",
        {},
        gpu.state === "outside"
          ? `Outside use, with no time limit: ${gpu.reason}`
          : capital(gpu.reason),
      ),
  ];
}

/** @type {(title: Content, gpu: Gpu) => Element} */
const heading = (title, gpu) =>
  make("div.line", {}, make("span", {}, title), make(`span.state.${gpu.state}`, {}, gpu.state));

/** @type {(status: Status, now: number) => void} */
export function drawCards(status, now) {
  const cards = [...new Set(status.gpus.map((gpu) => gpu.index))].map((index) => {
    const parts = status.gpus.filter((gpu) => gpu.index === index);
    const [first] = parts;
    const title = [
      make("h2", {}, `GPU ${index}`),
      " ",
      make("span.faint", {}, first.name.replace(/ MIG .*/, "")),
    ];
    if (!first.mig)
      return make(
        "div.card.panel",
        { "data-key": index },
        heading(title, first),
        figures(first, status, now),
      );
    const slices = parts.map((slice) =>
      make(
        "div.slice",
        { "data-key": slice.uuid, style: `--size: ${parseInt(slice.mig ?? "") || 1}` },
        heading([make("h3", {}, `Slice ${gpuNumber(slice, parts)}, ${slice.mig}`)], slice),
        figures(slice, status, now),
      ),
    );
    return make(
      "div.card.panel.split",
      { "data-key": index },
      line(
        title,
        `split by MIG into ${slices.length === 1 ? "1 slice" : `${slices.length} slices`}`,
      ),
      make("div.slices", {}, slices),
    );
  });
  fill("cards", cards);
}
