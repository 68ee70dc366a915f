// The answer to "where is my job?".

import { chosen, chosenNumber, goesTo, jobLink } from "./address.js";
import { ROWS, active, activeTasks, ended, endedTasks, status, usageByUser } from "./data.js";
import { byId, fill, make, meter } from "./dom.js";
import { capital, joined, number } from "./format.js";
import { lagNote } from "./freshness.js";
import { commandOf, gpusText, hostTexts, progressText, stateText, tags } from "./job_text.js";

const LONGEST_COMMAND = 600;

/** @param {Job} job */
function whatItIs(job) {
  const command = commandOf(job);
  const isLong = command.length > LONGEST_COMMAND;
  const task = job.sweep && [
    `Task ${job.task_index} of `,
    jobLink(job.sweep, `sweep ${job.sweep}`),
    job.params.length > 0 && `: ${job.params.join(" ")}`,
  ];
  const host = Object.entries(hostTexts(job)).map(([label, text]) => text && `${label}: ${text}.`);
  return make(
    "div.what",
    {},
    make("p", {}, job.name && make("b", {}, job.name), tags(job)),
    make("code", {}, command.slice(0, LONGEST_COMMAND)),
    isLong && ["… ", jobLink(job.id, "Show the rest")],
    task && make("p.task.faint", {}, task),
    !job.ended_at && make("p.host.faint", {}, joined(host, " ")),
  );
}

/** @type {(sweep: Job, isOpen: boolean) => Content} */
function sweepProgress(sweep, isOpen) {
  const share = (count = 0) => count / (sweep.tasks ?? 1);
  const changes = { sweep: isOpen ? 0 : sweep.id, queued_tasks: 0, ended_tasks: 0 };
  return make(
    "div.sweep",
    {},
    make("p", {}, progressText(sweep)),
    meter(share(sweep.tasks_succeeded), share(sweep.tasks_ended)),
    make(
      "button",
      { "aria-expanded": String(isOpen), ...goesTo(changes) },
      isOpen ? "Hide its tasks" : "Show its tasks",
    ),
  );
}

/** @type {(job: Job, now: number) => Element} */
function row(job, now) {
  const isOpen = job.id === chosenNumber("sweep") && !!job.tasks;
  const hasFailed = job.ended_at && !["succeeded", "cancelled"].includes(job.state);
  const addsNothing =
    job.state === "succeeded" ||
    (job.kind === "reservation" && job.expected_start_is === "promise") ||
    (job.tasks && job.ended_at) ||
    job.reason.startsWith("the command exited");
  return make(
    "li.job",
    { "data-key": job.id, "data-lingers": "" },
    make("div", {}, jobLink(job.id, job.tasks ? `Sweep ${job.id}` : `#${job.id}`)),
    make(
      "div.who",
      {},
      make("b", {}, job.user),
      job.agent && make("p.agent.faint", {}, `agent ${job.agent}`),
      make("p.faint", {}, gpusText(job)),
    ),
    whatItIs(job),
    make(
      "div.progress",
      {},
      make(hasFailed ? "p.how.failure" : "p.how", {}, stateText(job, now)),
      !addsNothing &&
        make(
          job.state === "running" && !job.tasks ? "p.why.warning" : "p.why.faint",
          {},
          capital(job.reason),
        ),
      job.tasks && sweepProgress(job, isOpen),
    ),
    isOpen && make("ul.tasks", {}, tasksOf(now)),
  );
}

/**
 * Its buttons are never disabled, which would take the focus from them.
 * @param {string} name That of the number of skipped rows in the address.
 * @param {number} step
 * @param {number} rows On this page and after it.
 * @param {boolean} isCounted Whether `rows` is all of them.
 */
function pager(name, step, rows, isCounted) {
  const skip = chosenNumber(name);
  if (!skip && rows <= step) return null;
  /** @type {(text: string, to: number, can: boolean) => Element} */
  const button = (text, to, can) =>
    make("button", can ? goesTo({ [name]: to }) : { "aria-disabled": "true" }, text);
  const total = isCounted ? ` of ${number(skip + rows)}` : "";
  const lastPage = Math.max(0, Math.ceil((skip + rows) / step) - 1) * step;
  return make(
    "li.pager",
    { "data-key": `${name} pages` },
    button("Previous", Math.min(Math.max(0, skip - step), lastPage), skip > 0),
    button("Next", skip + step, rows > step),
    isCounted && button("Last", lastPage, rows > step),
    make(
      "span.faint",
      {},
      rows > 0
        ? `${number(skip + 1)} to ${number(skip + Math.min(step, rows))}${total}`
        : "There are no more.",
    ),
  );
}

/**
 * All groups are one list, so that a job's row stays the same element as the job moves on.
 * @param {Active | null} live
 * @param {Ended | null} over
 * @param {boolean} areTasks
 * @param {number} now
 */
function groups(live, over, areTasks, now) {
  const [suffix, queuedStep, endedStep] = areTasks
    ? ["_tasks", ROWS.tasks, ROWS.tasks]
    : ["", ROWS.queued, ROWS.ended];
  const endedJobs = over?.jobs.slice(0, endedStep) ?? [];
  // The status has a running job's latest figures.
  const latest = new Map(status.value?.jobs.map((job) => [job.id, job]));
  const jobs = (live?.jobs ?? [])
    .filter((job) => !endedJobs.some((one) => one.id === job.id))
    .map((job) => ({
      ...(latest.get(job.id) ?? job),
      ...(job.state === "running" && { expected_end: job.expected_end }),
    }));
  /** @type {(title: string, members: Job[], pages?: Content) => Content} */
  const group = (title, members, pages) =>
    (members.length > 0 || !!pages) && [
      make("li.group", { "data-key": title }, make("h3", {}, title)),
      members.map((job) => row(job, now)),
      pages,
    ];
  const queuedRows = (live?.queued_rows ?? 0) - chosenNumber(`queued${suffix}`);
  return [
    group(
      "Running",
      jobs.filter((job) => job.state === "running"),
    ),
    group(
      "Queued",
      jobs.filter((job) => job.state === "queued"),
      live && pager(`queued${suffix}`, queuedStep, queuedRows, true),
    ),
    group("Ended", endedJobs, over && pager(`ended${suffix}`, endedStep, over.jobs.length, false)),
  ].filter(Boolean);
}

/** @type {(now: number) => Content} */
function tasksOf(now) {
  // Another page of the same sweep stays until the next has come, and the focus with it.
  const isOfIt = (/** @type {Ended | null} */ list) =>
    list?.jobs[0]?.sweep === chosenNumber("sweep");
  const live = isOfIt(activeTasks.value) ? activeTasks.value : activeTasks.current;
  const over = isOfIt(endedTasks.value) ? endedTasks.value : endedTasks.current;
  return [
    lagNote(activeTasks, endedTasks),
    live || over ? groups(live, over, true, now) : make("li.faint", {}, "Loading…"),
  ];
}

/** Changing the options under an open list would close it, or move the one that is pointed at. */
function drawUsers() {
  const select = /** @type {HTMLSelectElement} */ (byId("user"));
  if (document.activeElement === select && select.length > 1) return;
  const known = [...(ended.value?.jobs ?? []), ...(usageByUser.value?.rows ?? [])].map(
    (one) => one.user,
  );
  const users = [...new Set([chosen("user"), ...(active.value?.users ?? []), ...known])]
    .filter(Boolean)
    .sort();
  fill(
    "user",
    make("option", { value: "" }, "All users"),
    users.map((user) => make("option", { value: user, "data-key": user }, user)),
  );
  select.value = chosen("user");
}

/** @param {number} now */
export function drawJobs(now) {
  drawUsers();
  const isPending = [active, ended].some((source) => !source.current && !source.error);
  const rows = groups(
    active.error ? active.current : active.value,
    ended.error ? ended.current : ended.value,
    false,
    now,
  );
  const id = Number(/^(?:#|job |sweep )?(\d{1,15})$/i.exec(chosen("q").trim())?.[1]);
  const isListed = [active, ended].some((source) =>
    source.current?.jobs.some((job) => job.id === id),
  );
  const none =
    chosen("q") || chosen("user")
      ? "No job matches."
      : "No jobs. Start one with 'gpuq submit -- COMMAND'.";
  fill(
    "jobs",
    lagNote(active, ended),
    id > 0 &&
      !isListed &&
      !isPending &&
      (rows.length > 0 || chosen("user")) &&
      make("p.direct", {}, jobLink(id, `Open job ${id}`)),
    make(
      "p.faint",
      { role: "status" },
      rows.length === 0 && !active.error && (isPending ? "Loading…" : none),
    ),
    make(isPending ? "ul.list.old" : "ul.list", { "aria-busy": String(isPending) }, rows),
  );
}
