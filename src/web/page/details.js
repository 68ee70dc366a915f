// One job in a dialog, with its use of its GPUs over time.

import { chosenNumber, jobLink, link } from "./address.js";
import { chart, legend } from "./chart.js";
import { gpuUse, job as source } from "./data.js";
import { byId, fill, make } from "./dom.js";
import { capital, duration, hue, joined, moment, number, size } from "./format.js";
import { lagNote } from "./freshness.js";
import {
  commandOf,
  gpusText,
  hostTexts,
  nounFor,
  progressText,
  stateText,
  tags,
} from "./job_text.js";

/** @type {(job: Job, now: number) => Element} */
function facts(job, now) {
  const time = (/** @type {number | null} */ at) => at && moment(at, now);
  const attempts = (job.earlier_attempts ?? []).map((one) => [
    `Attempt ${one.attempt}`,
    joined(
      [
        `${one.state === "cancelled" ? "Stopped" : capital(one.state.replace("_", " "))} at ${time(one.ended_at)}, after ${duration(one.ended_at - one.started_at)}`,
        one.reason,
      ],
      ": ",
    ),
  ]);
  /** @type {Record<string, Content>} */
  const rows = {
    State: [stateText(job, now), tags(job)],
    Reason: capital(job.reason),
    Tasks: job.tasks && [
      `${progressText(job)}. `,
      link(
        {
          job: 0,
          q: `#${job.id}`,
          user: "",
          sweep: job.id,
          queued: 0,
          ended: 0,
          queued_tasks: 0,
          ended_tasks: 0,
        },
        "List them",
      ),
    ],
    Task: job.sweep && [`${job.task_index} of `, jobLink(job.sweep, `sweep ${job.sweep}`)],
    Parameters: job.params.join(" "),
    Name: job.name,
    User: job.user,
    Agent: job.agent,
    Command: commandOf(job) && make("code", {}, commandOf(job)),
    Inside: job.parent && jobLink(job.parent),
    GPUs: capital(gpusText(job)),
    "GPU use": joined([
      job.mean_utilization !== null && `${job.mean_utilization}% busy on average`,
      job.peak_memory_mib !== null && `peak memory ${size(job.peak_memory_mib)}`,
    ]),
    ...hostTexts(job),
    "Time limit": job.time_limit_s ? duration(job.time_limit_s) : "None",
    Priority: job.priority,
    Submitted: time(job.submitted_at),
    Started: time(job.started_at),
    ...Object.fromEntries(attempts),
  };
  const known = Object.entries(rows).filter(([, value]) => value);
  return make(
    "dl",
    {},
    known.map(([label, value]) =>
      make("div", { "data-key": label }, make("dt", {}, label), make("dd", {}, value)),
    ),
  );
}

/** @type {(job: Job, use: UseSeries, now: number) => Content} */
function useCharts(job, use, now) {
  const points = use.gpus[0]?.utilization.length ?? 0;
  if (!points)
    return make(
      "p.note",
      {},
      job.ended_at
        ? "No readings of its GPUs over time were kept."
        : "Its GPUs have not been read yet.",
    );
  const frame = {
    from: use.from,
    to: use.from + points * use.step_s,
    width: byId("details").clientWidth,
  };
  /** @type {(title: string, key: "utilization" | "memory_mib", unit: string, divisor: number, least: number) => Content} */
  const one = (title, key, unit, divisor, least) => {
    const series = use.gpus
      .map((gpu, i) => ({
        style: hue(i),
        label: `GPU ${gpu.gpu}`,
        steps: gpu[key].flatMap((value, at) =>
          value === null
            ? []
            : [
                {
                  from: use.from + at * use.step_s,
                  to: use.from + (at + 1) * use.step_s,
                  value: value / divisor,
                },
              ],
        ),
      }))
      .filter(({ steps }) => steps.length);
    const keys = series.map(({ style, label, steps }) => ({
      swatch: "line",
      style,
      text: `${label}: last ${number(steps[steps.length - 1].value, 1)}${unit}`,
    }));
    return make(
      "section",
      { "data-key": key },
      make("h3", {}, title),
      series.length
        ? [chart({ ...frame, title, unit, least, series }), legend(keys)]
        : make("p.faint", {}, "The driver does not tell this."),
    );
  };
  return [
    use.from !== job.started_at &&
      make("p.note", {}, `The charts are of the attempt that started at ${moment(use.from, now)}.`),
    one(
      job.share_mib
        ? "How busy its GPUs were, with the jobs that share them"
        : "How busy its GPUs were",
      "utilization",
      "%",
      1,
      100,
    ),
    one("GPU memory", "memory_mib", " GiB", 1024, 1),
  ];
}

/** @type {(status: Status, now: number) => void} */
export function drawDetails(status, now) {
  const id = chosenNumber("job");
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  if (!id) return dialog.close();
  if (!dialog.open) dialog.showModal();
  const job = source.current && { ...source.current, ...status.jobs.find((one) => one.id === id) };
  fill("dialog-title", `${job ? capital(nounFor(job)) : "Job"} ${id}`);
  const use = gpuUse.current;
  const hasUse = job && use && (use.gpus.length > 0 || (job.gpus.length > 0 && job.started_at));
  fill(
    "details",
    lagNote(source, gpuUse),
    job ? facts(job, now) : !source.error && make("p.faint", {}, "Loading…"),
    hasUse && useCharts(job, use, now),
  );
  if (!dialog.contains(document.activeElement))
    dialog.querySelector("button")?.focus({ preventScroll: true });
}
