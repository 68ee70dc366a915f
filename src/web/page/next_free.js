// The answer to "when is a GPU free?".

import { plan } from "./data.js";
import { fill, make } from "./dom.js";
import { MINUTE, capital, counted, duration, moment } from "./format.js";
import { isLive } from "./freshness.js";

/**
 * The headline, and the sentences under it.
 * @type {(next: NextFree, status: Status, now: number) => (string | false)[]}
 */
function answer({ count, mig, from, until, again, released, reason }, status, now) {
  if (!isLive() || plan.isBehind || status.stale) return ["Not known", "The figures are not live."];
  if (!from) return ["Not known", `${capital(reason ?? "")}.`];
  const gap =
    !!until &&
    `Needed again at ${moment(until, now)}${again ? `, and then free from ${moment(again, now)}` : ""}.`;
  const askedAt = plan.value?.now ?? now;
  if (from <= askedAt) {
    const gpus = status.gpus.filter((gpu) => gpu.mig === (mig ?? null));
    const isFiller = (/** @type {number} */ id) =>
      status.jobs.some((job) => job.id === id && (job.preemptible || job.parent));
    const free = gpus.filter((gpu) => gpu.state === "free").length;
    const filled = gpus.filter((gpu) => gpu.state === "leased" && gpu.jobs.every(isFiller)).length;
    // With a long queue, the plan can be a few seconds older than the status.
    if (free + filled < count) return ["Just taken"];
    return ["Free now", free < count && "Preemptible jobs would make way.", gap];
  }
  const earlier =
    released !== null &&
    from - released > MINUTE &&
    (released <= askedAt
      ? `${count === 1 ? "One is" : "Enough are"} free now, but kept for queued or booked jobs.`
      : `Running jobs leave ${count === 1 ? "one" : "enough"} in ${duration(released - now)}, for the queue or a booking.`);
  return [
    from - now < 1 ? "Any moment" : `Free in ${duration(from - now)}`,
    `Expected at ${moment(from, now)}.`,
    earlier,
    gap,
  ];
}

/** @type {(status: Status, now: number) => void} */
export function drawNextFree(status, now) {
  const tiles = (plan.value?.next_free ?? []).map((next) => {
    const title = next.mig ? `A ${next.mig} slice` : counted(next.count, "GPU");
    const [headline, ...sentences] = answer(next, status, now);
    return make(
      "div.panel.next",
      { "data-key": title },
      make("h2", {}, title),
      make(headline === "Free now" ? "p.when.soonest" : "p.when", {}, headline),
      make("p.faint", {}, sentences.filter(Boolean).join(" ")),
    );
  });
  fill(
    "next-free",
    tiles.length ? tiles : plan.error && make("p.warning", {}, `${capital(plan.error.error)}.`),
  );
}
