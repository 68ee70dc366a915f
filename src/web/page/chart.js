// Scales, and charts of figures over time.

import { make, percent } from "./dom.js";
import { DAY, HOUR, MINUTE, clock, day, exactClock, number } from "./format.js";

/** The pixels to the left of a plot, as in charts.css. */
export const MARGIN = 52;
const TICK_PIXELS = 76;
const TICK_STEPS = [
  1,
  2,
  5,
  15,
  30,
  ...[1, 2, 5, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
];

/**
 * Round times of the local day, as many as there is room for.
 * @type {(from: number, to: number, width: number) => {share: number, label: string}[]}
 */
export function ticksFor(from, to, width) {
  const pixels = Math.max(width - MARGIN, TICK_PIXELS);
  const least = ((to - from) * TICK_PIXELS) / pixels;
  const step = TICK_STEPS.find((one) => one >= least) ?? Math.ceil(least / DAY) * DAY;
  const first = new Date(from * 1000);
  const intoDay = first.getHours() * HOUR + first.getMinutes() * MINUTE + first.getSeconds();
  const ticks = [];
  // Counted on the local clock, so that a change to summer time moves no tick off midnight.
  for (
    let second = Math.ceil(intoDay / Math.min(step, DAY)) * Math.min(step, DAY), last = from;
    ;
    second += step
  ) {
    const time =
      new Date(first.getFullYear(), first.getMonth(), first.getDate(), 0, 0, second).getTime() /
      1000;
    if (time > to) return ticks;
    if (time <= last) continue;
    last = time;
    const share = (time - from) / (to - from);
    const hasRoom = (1 - share) * pixels > (step < MINUTE ? 26 : 18);
    const label =
      step >= DAY ? day(time) : `${(step < MINUTE ? exactClock : clock)(time)}\n${day(time)}`;
    ticks.push({ share, label: hasRoom ? label : "" });
  }
}

/** @param {{share: number, label: string}[]} ticks */
export const axis = (ticks) =>
  make(
    "div.axis",
    {},
    ticks.map(({ share, label }) =>
      make("span", { "data-key": label, style: `left: ${percent(share)}` }, label),
    ),
  );

/** @param {{swatch: string, text: string, style?: string}[]} keys */
export const legend = (keys) =>
  make(
    "p.legend.note",
    {},
    keys.map(({ swatch, text, style }) =>
      make("span", {}, swatch && make(`i.swatch.is-${swatch}`, { style }), text),
    ),
  );

/**
 * The first round number that is at least this.
 * @param {number} value
 */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((digit) => digit * power >= value) ?? 10);
}

/** @typedef {{from: number, to: number, value: number}} Step */

/**
 * @param {object} chart
 * @param {string} chart.title
 * @param {number} chart.from
 * @param {number} chart.to
 * @param {number} chart.width In pixels.
 * @param {string} chart.unit
 * @param {number} chart.least The top of the scale, unless a figure is higher.
 * @param {{steps: Step[], style?: string, area?: string}[]} chart.series A line, or an area of that class.
 */
export function chart({ title, from, to, width, unit, least, series }) {
  const highest = Math.max(...series.flatMap(({ steps }) => steps.map((step) => step.value)));
  const top = highest > least * 1.01 ? roundUp(highest) : least;
  const x = (/** @type {number} */ time) =>
    Math.max(0, ((time - from) / (to - from)) * 100).toFixed(2);
  const y = (/** @type {number} */ value) => (100 - (value / top) * 100).toFixed(2);
  const paths = series.map(({ steps, style, area }) => {
    const moves = steps.map((step, i) => {
      const joins = !area && steps[i - 1]?.to === step.from;
      const start = joins ? "" : `M${x(step.from)} ${y(area ? 0 : step.value)}`;
      return `${start}V${y(step.value)}H${x(step.to)}${area ? "V100Z" : ""}`;
    });
    return make(`path.${area ?? "figures"}`, { d: moves.join(""), style });
  });
  const ticks = ticksFor(from, to, width);
  const grid = `M0 0H100M0 50H100M0 100H100${ticks.map(({ share }) => `M${(share * 100).toFixed(2)} 0V100`).join("")}`;
  // Without a unit it counts GPUs, which have no halves.
  const scale = (unit || top % 2 === 0 ? [0, 0.5, 1] : [0, 1]).map((share) =>
    make("span", { style: `bottom: ${percent(share)}` }, `${number(top * share, 1)}${unit}`),
  );
  const picture = {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": title,
  };
  return make(
    "div.chart",
    {},
    make("div.scale", {}, scale),
    make("svg", picture, make("path.grid", { d: grid }), paths),
    axis(ticks),
  );
}
