// Each GPU's past and plan, and the keys that go through them.

import { chosen, go, goesTo, jobLink } from "./address.js";
import { describe, isOutage, labelsFor, stack, subjectOf } from "./bars.js";
import { gpuNumber } from "./cards.js";
import { MARGIN, axis, legend, ticksFor } from "./chart.js";
import { past, plan } from "./data.js";
import { byId, fill, make, percent } from "./dom.js";
import { DAY, HOUR, MINUTE, counted, hue, moment } from "./format.js";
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
  { swatch: "drained", text: "Drained" },
  { swatch: "failed", text: "Failed" },
  { swatch: "", text: "◂ ▸ Goes on beyond the edge" },
];
const ruler = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d")
);
ruler.font = "11px system-ui, sans-serif";

/** @type {Shown[][]} As last drawn. */
let lanes = [];
/** The key of the bar that the caption describes. */
let chosenKey = "";

/** @type {(spans: Span[], now: number) => number[]} */
function fitted(spans, now) {
  const jobs = spans.filter((span) => !isOutage(span) && span.from < now + DAY);
  /** @type {(distance: (span: Span) => number) => number} */
  const reach = (distance) =>
    Math.min(DAY, 1.05 * jobs.reduce((most, span) => Math.max(most, distance(span)), 5 * MINUTE));
  const [back, ahead] = [reach((span) => now - span.from), reach((span) => (span.to ?? now) - now)];
  return [Math.max(back, ahead / 6), Math.max(ahead, back / 6)];
}

/** @type {(bar: Shown, frame: Frame) => Content} */
function blocks(bar, { from, to, now, pixels }) {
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
  let hasLabel = false;
  return parts.map(([kind, start, end]) => {
    const [left, width] = [share(start), share(end) - share(start)];
    const marks = [start < from && "cut-start", end > to && "cut-end"].filter(Boolean);
    const room = width * pixels - (marks.length ? 18 : 6);
    const own = hasLabel ? [] : labelsFor(span);
    const labels =
      kind === "allowed" && span.no_limit
        ? [...own.map((text) => `${text}, no limit`), "no limit"]
        : own;
    const label = labels.find((text) => room > 10 && ruler.measureText(text).width < room);
    hasLabel ||= !!label;
    const classes = [
      kind,
      ...marks,
      span.uid === undefined && "mixed",
      bar.key === chosenKey && "chosen",
    ].filter(Boolean);
    const place = `left: ${percent(left)}; width: ${percent(width)}; top: ${percent(bar.row / bar.rows)}; height: ${percent(1 / bar.rows)}`;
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
  const spans = status.gpus.map(({ uuid }) =>
    [past, plan].flatMap((source) => source.value?.lanes[uuid ?? ""] ?? []),
  );
  const [back, ahead] = VIEWS.get(chosen("span")) ?? fitted(spans.flat(), now);
  const width = byId("timeline").clientWidth;
  const frame = { from: now - back, to: now + ahead, now, pixels: width - MARGIN };
  const ticks = ticksFor(frame.from, frame.to, width);
  lanes = status.gpus.map((gpu, i) =>
    stack(
      spans[i].filter((span) => span.from < frame.to && (span.to ?? Infinity) > frame.from),
    ).map((bar) => {
      const { kind, from, job } = bar.span;
      const name = gpuNumber(gpu, status.gpus);
      return {
        ...bar,
        gpu: name,
        key: `${name} ${kind} ${job && kind !== "ended" ? job : Math.floor(from)}`,
      };
    }),
  );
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
        outagesFirst.map((bar) => blocks(bar, frame)),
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
        `The plan and the times at the top leave out ${counted(unplanned, "queued job")} that cannot be placed yet, such as those that are held or wait for another job.`,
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
