// What the page asks the server, and when.

import { chosen, chosenNumber } from "./address.js";
import { Source, steadyNow } from "./source.js";

/** How many rows a page of each list has. */
export const ROWS = { queued: 25, ended: 10, tasks: 10 };

/** @type {Source<Status>} */
export const status = new Source();
/** @type {Source<Plan>} */
export const plan = new Source();
/** @type {Source<Past>} */
export const past = new Source();
/** @type {Source<Active>} */
export const active = new Source();
/** @type {Source<Ended>} */
export const ended = new Source();
/** @type {Source<Active>} */
export const activeTasks = new Source();
/** @type {Source<Ended>} */
export const endedTasks = new Source();
/** @type {Source<Job>} */
export const job = new Source();
/** @type {Source<UseSeries>} */
export const gpuUse = new Source();
/** @type {Source<Usage>} */
export const usageByTime = new Source();
/** @type {Source<Usage>} */
export const usageByUser = new Source();

/**
 * Makes a function that tells when the daemon was asked for the first answer with the present
 * `essence`.
 * @template T
 * @param {Source<T>} source
 * @param {(value: T) => unknown} essence
 */
function lastChangeOf(source, essence) {
  let [seen, at] = ["", -Infinity];
  return () => {
    const latest = source.current ? JSON.stringify(essence(source.current)) : seen;
    if (latest !== seen) [seen, at] = [latest, source.askedAt];
    return at;
  };
}

const statusChangedAt = lastChangeOf(status, ({ queued, gpus, jobs }) => [
  queued,
  gpus.map((gpu) => [gpu.uuid, gpu.state]),
  jobs.map((one) => [one.id, one.phase, one.limit_at]),
]);
const matchesChangedAt = lastChangeOf(active, ({ jobs }) => jobs.map((one) => one.id));

export async function refreshStatus() {
  status.choose("status", {});
  await status.refresh(steadyNow() - 500);
}

/** Has the address decide what is asked. */
export function chooseQuestions() {
  const filters = {
    q: chosen("q").replace(/\s+/g, " ").trim().slice(0, 1001),
    user: chosen("user"),
  };
  const [sweep, id] = [chosenNumber("sweep"), chosenNumber("job")];
  plan.choose("plan", {});
  past.choose("past", { hours: chosen("span") === "past-week" ? 7 * 24 : 24 });
  active.choose("active", { ...filters, skip: chosenNumber("queued"), limit: ROWS.queued });
  // The ended jobs are not counted, so one more row tells whether there is another page.
  ended.choose("ended", { ...filters, skip: chosenNumber("ended"), limit: ROWS.ended + 1 });
  activeTasks.choose(
    "active",
    sweep ? { sweep, skip: chosenNumber("queued_tasks"), limit: ROWS.tasks } : null,
  );
  endedTasks.choose(
    "ended",
    sweep ? { sweep, skip: chosenNumber("ended_tasks"), limit: ROWS.tasks + 1 } : null,
  );
  job.choose("job", id ? { id } : null);
  gpuUse.choose("gpu-use", id ? { id } : null);
  usageByTime.choose("usage", { by: "time" });
  usageByUser.choose("usage", { by: "user" });
}

/** Asks again for what a change of the status has outdated, and for the rest every so often. */
export function refreshOthers() {
  const now = steadyNow();
  const since = (/** @type {number} */ seconds) =>
    Math.max(statusChangedAt(), now - seconds * 1000);
  // The daemon goes through the whole queue for these.
  const ofQueue = since((status.value?.queued ?? 0) > 5000 ? 20 : 4);
  return [
    ...[plan, active, activeTasks, job].map((source) => source.refresh(ofQueue)),
    ...[past, endedTasks].map((source) => source.refresh(since(10))),
    // A search may read the whole history, so it is repeated only if a match may have ended.
    ended.refresh(chosen("q") ? Math.max(matchesChangedAt(), now - 30_000) : since(10)),
    gpuUse.refresh(since(2)),
    ...[usageByTime, usageByUser].map((source) => source.refresh(now - 30_000)),
  ];
}
