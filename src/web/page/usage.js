// How much the GPUs were used, and by whom.

import { chart, legend, roundUp } from "./chart.js";
import { usageByTime, usageByUser } from "./data.js";
import { byId, fill, line, make, meter } from "./dom.js";
import { DAY, HOUR, number } from "./format.js";
import { lagNote } from "./freshness.js";

const PERIOD = HOUR / 4;
const KEYS = [
  { swatch: "held", text: "Leased" },
  { swatch: "busy", text: "Really busy" },
];

/** @type {(status: Status, now: number) => void} */
export function drawUsage(status, now) {
  const series = /** @type {const} */ (["held", "busy"]).map((area) => ({
    area,
    steps: (usageByTime.value?.rows ?? []).map((row) => {
      const to = Math.max(row.at + 1, Math.min(row.at + PERIOD, usageByTime.at));
      return {
        from: row.at,
        to,
        value: Math.min(status.gpus.length, (row[`${area}_h`] * HOUR) / (to - row.at)),
      };
    }),
  }));
  const frame = {
    from: now - DAY,
    to: now,
    width: byId("chart").clientWidth,
    least: status.gpus.length || 1,
  };
  fill(
    "chart",
    lagNote(usageByTime),
    chart({ ...frame, title: "GPUs leased and busy", unit: "", series }),
    legend(KEYS),
  );

  const rows = usageByUser.value?.rows ?? [];
  const top = roundUp(Math.max(1, rows[0]?.held_h ?? 0));
  const users = rows.map(({ user, held_h: held, busy_h: busy }) =>
    make(
      "li",
      { "data-key": user },
      line(user, `${number(held, 1)} h leased, ${number(busy, 1)} h busy`),
      meter(busy / top, held / top),
    ),
  );
  const scale = make(
    "div.line.note",
    {},
    [0, top / 2, top].map((hours) => make("span", {}, `${number(hours, 1)} h`)),
  );
  fill(
    "usage",
    lagNote(usageByUser),
    rows.length
      ? [make("ul", {}, users), scale, legend(KEYS)]
      : usageByUser.value && make("p.faint", {}, "No job has run."),
  );
}
