// Each GPU's past and plan, and the keys that go through them.

import { chosen, go, goesTo, jobLink } from "./address.js";
import { describe, isOutage, labelsFor, stack, subjectOf } from "./bars.js";
import { MARGIN, axis, legend, ticksFor } from "./chart.js";
import { past, plan } from "./data.js";
import { byId, fill, make, percent } from "./dom.js";
import { DAY, HOUR, MINUTE, counted, gpuNumber, hue, moment } from "./format.js";
import { lagNote } from "./freshness.js";

/** @typedef {import("./bars.js").Bar & {key: string, gpu: string}} Shown */
/** @typedef {{from: number, to: number, now: number, pixels: number}} Frame */

/** How far each view looks back and ahead. */
const VIEWS = new Map([
  ["1h", [HOUR, HOUR]],
  ["6h", [6 * HOUR, 6 * HOUR]],
  ["24h", [DAY, DAY]],
  ["week", [DAY / 2, 7 * DAY]],
  ["past-week", [7 * DAY, DAY / 2]],
]);
const KEYS = [
  { swatch: "ended", text: "Ended" },
  { swatch: "running", text: "Running" },
  { swatch: "allowed", text: "Expected to go on" },
  { swatch: "planned", text: "Planned, on GPUs that may change" },
  { swatch: "booking", text: "Booked" },
  { swatch: "drained", text: "Drained, or in outside use" },
  { swatch: "failed", text: "Failed" },
  { swatch: "", text: "◂ ▸ Goes on beyond the edge, or has no limit" },
];
const ruler = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d")
);
ruler.font = "11px system-ui, sans-serif";

/** @type {Shown[][]} As last drawn. */
let lanes = [];
/** The key of the bar that the caption describes. */
let chosenKey = "";

/** @type {(gpu: Gpu, now: number) => Span[]} */
function spansOf({ uuid, state, reason, processes }, now) {
  const spans = [past, plan].flatMap((source) => source.value?.lanes[uuid ?? ""] ?? []);
  const from = Math.min(now, ...processes.map((process) => process.outside_since ?? now));
  return state === "outside" ? [...spans, { kind: "outside", from, to: null, reason }] : spans;
}

/** @type {(spans: Span[], now: number) => number[]} */
function fitted(spans, now) {
  const jobs = spans.filter((span) => !isOutage(span) && span.from < now + DAY);
  /** @type {(distance: (span: Span) => number) => number} */
  const reach = (distance) =>
    Math.min(DAY, 1.05 * jobs.reduce((most, span) => Math.max(most, distance(span)), 5 * MINUTE));
  const [back, ahead] = [reach((span) => now - span.from), reach((span) => (span.to ?? now) - now)];
  return [Math.max(back, ahead / 6), Math.max(ahead, back / 6)];
}

/** @type {(bar: Shown, lane: Shown[], frame: Frame) => Content} */
function blocks(bar, lane, { from, to, now, pixels }) {
  const { span } = bar;
  /** @type {[string, number, number][]} */
  const parts =
    span.kind === "running"
      ? [
          ["running", bar.from, now],
          ["allowed", now, Math.max(now, bar.to)],
        ]
      : [[span.kind, bar.from, bar.to]];
  const share = (/** @type {number} */ time) =>
    Math.max(0, Math.min(1, (time - from) / (to - from)));
  const subject = subjectOf(span);
  // A job can still be on a GPU that is out of service, and the two labels must not meet.
  const over = lane.filter((one) => isOutage(span) && !isOutage(one.span) && one.from < bar.to);
  const indent = Math.floor(
    (share(Math.max(bar.from, ...over.map((one) => Math.min(one.to, bar.to)))) - share(bar.from)) *
      pixels,
  );
  let hasLabel = false;
  return parts.map(([kind, start, end]) => {
    const [left, width] = [share(start), share(end) - share(start)];
    const isOpen = kind === "allowed" && span.no_limit;
    const marks = [start < from && "cut-start", (end > to || isOpen) && "cut-end"].filter(Boolean);
    const room = width * pixels - indent - (marks.length ? 18 : 6);
    const own = hasLabel ? [] : labelsFor(span);
    const labels = isOpen ? [...own.map((text) => `${text}, no limit`), "no limit"] : own;
    const label = labels.find((text) => room > 10 && ruler.measureText(text).width < room);
    hasLabel ||= !!label;
    const classes = [
      kind,
      ...marks,
      span.uid === undefined && "mixed",
      bar.key === chosenKey && "chosen",
    ].filter(Boolean);
    const place = `left: ${percent(left)}; width: ${percent(width)}; top: ${percent(bar.row / bar.rows)}; height: ${percent(1 / bar.rows)}; padding-left: ${label ? indent : 0}px`;
    const attributes = {
      "data-key": `${bar.key} ${kind}`,
      "data-bar": bar.key,
      style: hue(span.uid ?? 0) + place,
    };
    return make(
      `div.block.${classes.join(".")}`,
      { ...attributes, ...(subject && goesTo({ job: subject })) },
      label,
    );
  });
}

/** @type {(status: Status, now: number) => Content} */
function bookingList({ gpus }, now) {
  /** @type {Map<number, {span: Span, numbers: string[]}>} */
  const bookings = new Map();
  for (const gpu of gpus) {
    for (const span of plan.value?.lanes[gpu.uuid ?? ""] ?? []) {
      if (span.kind === "booking" && span.job)
        bookings.set(span.job, {
          span,
          numbers: [...(bookings.get(span.job)?.numbers ?? []), gpuNumber(gpu, gpus)],
        });
    }
  }
  const items = [...bookings]
    .sort(([, a], [, b]) => a.span.from - b.span.from)
    .map(([id, { span, numbers }]) =>
      make(
        "li",
        { "data-key": id },
        jobLink(id),
        ` ${span.user} has booked GPU ${numbers.join(", ")} from ${moment(span.from, now)} to ${moment(span.to ?? now, now)}.`,
      ),
    );
  return items.length > 0 && make("ul.bookings", {}, items);
}

/** @type {(status: Status, now: number) => void} */
export function drawTimeline(status, now) {
  const spans = status.gpus.map((gpu) => spansOf(gpu, now));
  const [back, ahead] = VIEWS.get(chosen("span")) ?? fitted(spans.flat(), now);
  const width = byId("timeline").clientWidth;
  const frame = { from: now - back, to: now + ahead, now, pixels: width - MARGIN };
  const ticks = ticksFor(frame.from, frame.to, width);
  lanes = status.gpus.map((gpu, i) => {
    const name = gpuNumber(gpu, status.gpus);
    const shown = spans[i].filter(
      (span) => span.from < frame.to && (span.to ?? Infinity) > frame.from,
    );
    /** @type {Record<string, number>} */
    const seen = {};
    return stack(shown).map((bar) => {
      const key = `${name} ${bar.span.kind} ${bar.span.sweep ?? bar.span.job}`;
      return { ...bar, gpu: name, key: `${key} ${(seen[key] = (seen[key] ?? 0) + 1)}` };
    });
  });
  const rows = status.gpus.map((gpu, i) => {
    const name = gpuNumber(gpu, status.gpus);
    const outagesFirst = [...lanes[i]].sort(
      (a, b) => Number(isOutage(b.span)) - Number(isOutage(a.span)),
    );
    return make(
      "div.lane",
      { "data-key": name },
      make("b", {}, gpu.mig ? [name, make("small", {}, gpu.mig)] : `GPU ${name}`),
      make(
        "div.track",
        { style: `--rows: ${Math.max(1, ...lanes[i].map((bar) => bar.rows))}` },
        ticks.map(({ share }) => make("div.rule", { style: `left: ${percent(share)}` })),
        outagesFirst.map((bar) => blocks(bar, lanes[i], frame)),
        make("div.now", { style: `left: ${percent(back / (back + ahead))}` }),
      ),
    );
  });
  fill("timeline", rows, make("div.lane", { "data-key": "axis" }, axis(ticks)));
  const bar = lanes.flat().find(({ key }) => key === chosenKey);
  fill(
    "caption",
    bar
      ? `GPU ${bar.gpu}: ${describe(bar.span, now)}.`
      : make("span.faint", {}, "Point at a bar, or use the arrow keys, to read it."),
  );
  const unplanned = plan.value?.unplanned ?? 0;
  fill(
    "timeline-notes",
    lagNote(plan, past),
    legend(KEYS),
    unplanned > 0 &&
      make(
        "p.note",
        {},
        `The plan and the times at the top leave out ${counted(unplanned, "queued job")} with no GPUs planned yet. Such a job is held, waits for another job or a time, or needs GPUs that are not available.`,
      ),
    bookingList(status, now),
  );
}

/**
 * The bar that an arrow key leads to. The first is the one nearest to the present.
 * @type {(key: string, now: number) => Shown | undefined}
 */
function neighbour(key, now) {
  const row = lanes.findIndex((lane) => lane.some((bar) => bar.key === chosenKey));
  const position = lanes[row]?.findIndex((bar) => bar.key === chosenKey);
  /** @type {(others: Shown[][], time: number) => Shown | undefined} */
  const nearest = (others, time) => {
    const distance = (/** @type {Shown} */ bar) => Math.max(bar.from - time, time - bar.to, 0);
    return others
      .find((lane) => lane.length)
      ?.reduce((best, bar) => (distance(bar) < distance(best) ? bar : best));
  };
  if (row < 0) return nearest(lanes, now);
  if (key === "ArrowLeft" || key === "ArrowRight")
    return lanes[row][position + (key === "ArrowLeft" ? -1 : 1)];
  const { from, to } = lanes[row][position];
  return nearest(
    key === "ArrowUp" ? lanes.slice(0, row).reverse() : lanes.slice(row + 1),
    to < Infinity ? (from + to) / 2 : now,
  );
}

/** @param {() => void} redraw */
export function listenToTimeline(redraw) {
  /** @type {(key: string | null | undefined, isSpoken: boolean) => void} */
  const choose = (key, isSpoken) => {
    if (!key || key === chosenKey) return;
    chosenKey = key;
    byId("caption").setAttribute("aria-live", isSpoken ? "polite" : "off");
    redraw();
  };
  byId("timeline").addEventListener("pointerover", ({ target }) =>
    choose(/** @type {Element} */ (target).getAttribute("data-bar"), false),
  );
  byId("timeline").addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || !/^(Arrow|Enter)/.test(event.key)) return;
    event.preventDefault();
    if (event.key !== "Enter") return choose(neighbour(event.key, plan.at)?.key, true);
    const bar = lanes.flat().find(({ key }) => key === chosenKey);
    const job = bar && subjectOf(bar.span);
    if (job) go({ job });
  });
}
