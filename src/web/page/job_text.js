// How a job reads, wherever it is shown.

import { status } from "./data.js";
import { make } from "./dom.js";
import {
  MINUTE,
  capital,
  counted,
  duration,
  gpuNumber,
  joined,
  moment,
  number,
  size,
} from "./format.js";

/** @type {Record<string, string | undefined>} */
const PHASES = {
  leftovers: "leftover processes",
  stopping: "stopping",
  releasing: "releasing its GPUs",
};

/** @param {Job} job */
export const nounFor = (job) =>
  job.tasks ? "sweep" : job.kind === "reservation" ? "reservation" : "job";

/** @param {Job} job */
export const commandOf = (job) =>
  job.kind === "reservation" ? "" : (job.filled_command ?? job.command);

/**
 * A bare --memory is in GB, and the driver counts in GiB.
 * @param {number} mib
 */
export const shareText = (mib) => `${size(mib)} (${number((mib * 2 ** 20) / 1e9, 1)} GB)`;

/** @param {Job} job */
export function tags(job) {
  const texts = [
    job.kind === "reservation" && "reservation",
    job.preemptible && "preemptible",
    PHASES[job.phase ?? ""],
    job.parent && `inside #${job.parent}`,
    job.attempt > 1 && `attempt ${job.attempt}`,
  ];
  return texts.flatMap((text) => (text ? [" ", make("span.tag", { "data-key": text }, text)] : []));
}

/** @param {Job} job */
export function gpusText(job) {
  const share = job.share_mib ? `${shareText(job.share_mib)} of ` : "";
  const indices = [...new Set(job.gpus)].sort((a, b) => a - b);
  const all = status.value?.gpus ?? [];
  const slices = all.filter((gpu) => gpu.mig && job.cards.some(({ uuid }) => uuid === gpu.uuid));
  if (slices.length)
    return `slice ${slices.map((one) => gpuNumber(one, all)).join(", ")} (${slices[0].mig})`;
  if (indices.length) return `${job.tasks ? "" : share}GPU ${indices.join(", ")}`;
  if (!job.count) return "no GPU";
  return `${job.ended_at ? "" : "wants "}${share}${counted(job.count, "GPU")}${job.tasks ? " each" : ""}`;
}

/**
 * For a job that holds GPUs.
 * @type {(job: Job, now: number) => string}
 */
export function untilText({ limit_at: limit, expected_end: likely, time_limit_s: own }, now) {
  if (!limit) return "no time limit";
  if (limit <= now) return `its limit was at ${moment(limit, now)}`;
  const isSooner = own && likely && likely > now && limit - likely > 5 * MINUTE;
  return `until ${moment(limit, now)} (${duration(limit - now)} left)${isSooner ? `, likely to end at ${moment(likely, now)}` : ""}`;
}

/** @type {(job: Job, now: number) => string} */
function startText({ expected_start: start, expected_start_is: certainty, ...job }, now) {
  if (!start) return "no start is known yet";
  const when = (/** @type {number} */ time) => `${duration(time - now)} (${moment(time, now)})`;
  if (start <= now + 1) return "about to start";
  if (job.kind === "reservation" && certainty === "promise") return `begins in ${when(start)}`;
  if (certainty === "promise")
    return joined([
      `starts within ${when(start)}`,
      job.likely_start && `likely at ${moment(job.likely_start, now)}`,
    ]);
  return joined([
    `starts in about ${when(start)}`,
    job.latest_start && `by ${moment(job.latest_start, now)} at the latest`,
  ]);
}

/**
 * A waiter's place and start; for a sweep, those of its next task.
 * @type {(job: Job, now: number) => string}
 */
function waitText(job, now) {
  const place = job.place
    ? `place ${number(job.place)} in the queue${job.parent ? ` inside #${job.parent}` : ""}`
    : job.held
      ? "held"
      : "";
  return joined([place, startText(job, now)]);
}

/** @param {Job} sweep */
function taskCounts({
  tasks,
  tasks_ended: ended = 0,
  tasks_succeeded: succeeded = 0,
  tasks_running: running = 0,
}) {
  return {
    succeeded,
    "did not succeed": ended - succeeded,
    running,
    queued: (tasks ?? 0) - ended - running,
  };
}

/** @param {Job} sweep */
export function progressText(sweep) {
  const parts = Object.entries(taskCounts(sweep)).map(
    ([how, count]) => count && `${number(count)} ${how}`,
  );
  return `${counted(sweep.tasks ?? 0, "task")}: ${joined(parts)}`;
}

/** @type {(job: Job, now: number) => string} */
export function stateText(job, now) {
  if (job.ended_at) {
    const exit = job.state === "failed" && job.exit_code ? ` with status ${job.exit_code}` : "";
    const length = job.started_at
      ? `after ${duration(job.ended_at - job.started_at)}`
      : job.attempt > 1
        ? "while it waited to run again"
        : "before it started";
    return `${capital(job.state.replace("_", " "))}${exit} at ${moment(job.ended_at, now)}, ${length}`;
  }
  if (job.tasks)
    return taskCounts(job).queued
      ? `Next task: ${waitText(job, now)}`
      : "Its last tasks are running";
  if (job.state === "queued") return capital(waitText(job, now));
  return `Running for ${duration(now - (job.started_at ?? now))}, ${untilText(job, now)}`;
}

/**
 * What it uses and has booked of the host, by label.
 * @param {Job} job
 */
export function hostTexts(job) {
  /** @type {(format: (amount: number) => string, ...amounts: (number | undefined)[]) => string} */
  const text = (format, used, peak, booked) =>
    joined([
      used !== undefined && `${format(used)} in use`,
      peak !== undefined && `peak ${format(peak)}`,
      booked !== undefined && `${format(booked)} ${job.started_at ? "booked" : "wanted"}`,
    ]);
  return {
    Processors: text((cpus) => number(cpus, 1), job.cpus_used, job.peak_cpus_used, job.cpus),
    "Host memory": text(size, job.ram_used_mib, job.peak_ram_mib, job.ram_mib),
  };
}
