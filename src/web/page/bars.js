// What the timeline's bars say, and how those of one GPU are stacked.

import { capital, counted, joined, moment } from "./format.js";

/**
 * @typedef {object} Bar
 * @property {Span} span
 * @property {number} from
 * @property {number} to
 * @property {number} row Jobs that share a GPU are stacked,
 * @property {number} rows in so many rows.
 */

/** @param {Span} span */
export const isOutage = (span) => ["drained", "failed", "outside"].includes(span.kind);

/**
 * The job or sweep that a bar opens, if it stands for one.
 * @param {Span} span
 */
export const subjectOf = (span) => span.job ?? span.sweep;

/**
 * Each text that could stand on the bar, the longest first. One that does not fit is never cut, as
 * part of an id would read as another.
 * @param {Span} span
 */
export function labelsFor(span) {
  if (span.kind === "outside") return ["outside use", "outside"];
  if (isOutage(span)) return [joined([span.kind, span.reason], ": "), span.kind];
  const short = span.job
    ? `#${span.job}`
    : span.sweep
      ? `sweep ${span.sweep}`
      : counted(span.jobs ?? 0, "job");
  const long = joined([span.user, short], " ");
  const booked = span.kind === "booking" ? [`booked: ${long}`] : [];
  return [...booked, long, short, ...(span.sweep && !span.job ? [`#${span.sweep}`] : [])];
}

/** @type {(span: Span, now: number) => string} */
export function describe(span, now) {
  const [from, to] = [moment(span.from, now), moment(span.to ?? now, now)];
  if (isOutage(span))
    return joined(
      [
        `${span.kind === "outside" ? "In outside use" : capital(span.kind)} from ${from} ${span.to ? `to ${to}` : "on, with no end known"}`,
        span.reason,
      ],
      ": ",
    );
  const many = span.sweep
    ? `${counted(span.jobs ?? 0, "task")} of sweep ${span.sweep}`
    : counted(span.jobs ?? 0, "short job");
  const who = joined([span.job ? `#${span.job}` : many, span.user && `(${span.user})`], " ");
  /** @type {Record<string, string>} */
  const times = {
    ended: `ran from ${from} to ${to}`,
    running: `has run since ${from}, and ${span.no_limit ? "has no time limit" : `is expected to end at ${to}`}`,
    planned: `planned from ${from}${span.no_limit ? ", with no time limit" : ` to ${to}`}`,
    booking: `booked from ${from} to ${to}`,
  };
  return joined([
    `${who} ${times[span.kind]}`,
    span.shared && "sharing the GPU",
    span.preemptible && "preemptible",
  ]);
}

/**
 * The bars of one GPU, in the order of time. Among sharers that overlap, each gets a row that no
 * other has at the same time.
 * @param {Span[]} spans
 */
export function stack(spans) {
  /** @type {Bar[]} */
  const bars = spans.map((span) => ({
    span,
    from: span.from,
    to: span.to ?? Infinity,
    row: 0,
    rows: 1,
  }));
  bars.sort((a, b) => a.from - b.from);
  // The end of a job with no limit is a guess, so its bar goes on until the plan needs the GPU.
  for (const bar of bars.filter(({ span }) => span.kind === "running" && span.no_limit)) {
    const next = bars.find(({ span, from }) => from >= bar.to - 1 && !isOutage(span));
    bar.to = Math.max(bar.to, next?.from ?? Infinity);
  }
  /** @type {Bar[]} */
  let group = [];
  /** @type {number[]} */
  let busyUntil = [];
  for (const bar of bars.filter(({ span }) => span.shared)) {
    if (busyUntil.every((until) => until <= bar.from)) [group, busyUntil] = [[], []];
    const free = busyUntil.findIndex((until) => until <= bar.from);
    bar.row = free < 0 ? busyUntil.length : free;
    busyUntil[bar.row] = bar.to;
    group.push(bar);
    for (const member of group) member.rows = busyUntil.length;
  }
  return bars;
}
