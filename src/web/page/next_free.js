// The answer to "when is a GPU free?".

import { plan } from "./data.js";
import { fill, make } from "./dom.js";
import { capital, counted, duration, joined, moment } from "./format.js";
import { isLive, lagNote } from "./freshness.js";

/**
 * The headline, and the sentences under it.
 * @type {(next: NextFree, status: Status, now: number) => (string | false)[]}
 */
function answer({ count, mig, from, until, again, reason }, status, now) {
  if (!isLive() || plan.isBehind || status.stale) return ["Not known", "The figures are not live."];
  if (!from) return ["Not known", `${capital(reason ?? "")}.`];
  const gpus = status.gpus.filter((gpu) => gpu.mig === (mig ?? null));
  const free = gpus.filter((gpu) => gpu.state === "free").length;
  const gap =
    !!until &&
    `Until ${moment(until, now)}${again ? `, and again from ${moment(again, now)}` : ""}.`;
  if (from > (plan.value?.now ?? now)) {
    const headline =
      from - now < 1 ? "Any moment" : `Free in ${duration(from - now).replace(" ", "\u00a0")}`;
    return [
      headline,
      `Expected at ${moment(from, now)}.`,
      gap,
      free >= count && "What is free now is kept for other jobs.",
    ];
  }
  const givesWay = (/** @type {number} */ id) =>
    status.jobs.some((job) => job.id === id && (job.preemptible || job.parent));
  const filled = gpus.filter((gpu) => gpu.state === "leased" && gpu.jobs.every(givesWay)).length;
  // With a long queue, the plan can be a few seconds older than the status.
  if (free + filled < count) return ["Just taken"];
  return ["Free now", gap, free < count && "Preemptible jobs would make way."];
}

/** @type {(status: Status, now: number) => void} */
export function drawNextFree(status, now) {
  const { next_free: all = [], passed = 0, queue_end: end } = plan.value ?? {};
  const tiles = all.map((next) => {
    const title = next.mig ? `A ${next.mig} slice` : counted(next.count, "GPU");
    const [headline, ...sentences] = answer(next, status, now);
    return make(
      "div.panel.next",
      { "data-key": title },
      make("h2", {}, title),
      make(headline === "Free now" ? "p.when.soonest" : "p.when", {}, headline),
      make("p.faint", {}, joined(sentences, " ")),
    );
  });
  const turns =
    passed > 0 &&
    end &&
    `Users take turns, so these times are for someone who has had no GPU, and would go before ${counted(passed, "queued job")}. ` +
      `The whole queue is expected to last until ${moment(end, now)} (${duration(end - now)}).`;
  fill(
    "next-free",
    make("div.tiles", {}, tiles),
    turns && make("p.note", {}, turns),
    lagNote(plan),
  );
}
