// The answer to "when is a GPU free?".

import { plan } from "./data.js";
import { fill, make } from "./dom.js";
import { DAY, MINUTE, capital, counted, duration, exactClock, joined, moment } from "./format.js";
import { isLive, lagNote } from "./freshness.js";

/**
 * What it takes to use GPUs that are needed again later.
 * @type {(next: NextFree, now: number) => string}
 */
function gapText({ from, until, for_a_day: forADay }, now) {
  if (!from || !until) return "";
  if (until - from >= DAY)
    return `Until ${moment(until, now)}, for a job whose --time ends by then.`;
  // A minute less, for the grace period and for typing.
  const minutes = Math.max(1, Math.floor((until - Math.max(from, now)) / MINUTE) - 1);
  const limit = duration(minutes * MINUTE).replace(" ", "");
  return joined(
    [
      `Until ${moment(until, now)}, for a --time of ${limit} or less.`,
      forADay && `For a whole day, from ${moment(forADay, now)}.`,
    ],
    " ",
  );
}

/**
 * When that many of these GPUs are free of their holders at the latest.
 * @type {(count: number, gpus: Gpu[], holdersOf: (gpu: Gpu) => Job[]) => number}
 */
function byLimits(count, gpus, holdersOf) {
  const usable = gpus.filter((gpu) => gpu.state === "free" || gpu.state === "leased");
  const ends = usable.map((gpu) =>
    Math.max(0, ...holdersOf(gpu).map((job) => job.limit_at ?? Number.MAX_VALUE)),
  );
  const end = ends.sort((a, b) => a - b)[count - 1];
  return end < Number.MAX_VALUE ? end : 0;
}

/**
 * The headline, and the sentences under it.
 * @type {(next: NextFree, status: Status, now: number) => (string | false)[]}
 */
function answer(next, status, now) {
  const { count, from, until } = next;
  if (!isLive() || plan.isBehind || status.stale) return ["Not known", "The figures are not live."];
  if (!from) return ["Not known", `${capital(next.reason ?? "")}.`];
  const gpus = status.gpus.filter((gpu) => gpu.mig === (next.mig ?? null));
  const free = gpus.filter((gpu) => gpu.state === "free").length;
  const holdersOf = (/** @type {Gpu} */ gpu) =>
    status.jobs.filter((job) => gpu.jobs.includes(job.id) && !job.preemptible && !job.parent);
  if (from > (plan.value?.now ?? now)) {
    const latest = byLimits(count, gpus, holdersOf);
    return [
      from - now < 1 ? "Any moment" : `Free in ${duration(from - now).replace(" ", "\u00a0")}`,
      `Expected at ${moment(from, now)}.`,
      latest - from > 5 * MINUTE && `The holders' limits allow them until ${moment(latest, now)}.`,
      gapText(next, now),
      free >= count && "What is free now is kept for queued, booked or short jobs.",
    ];
  }
  const filled = gpus.filter((gpu) => gpu.state === "leased" && holdersOf(gpu).length === 0).length;
  // With a long queue, the plan can be a few seconds older than the status.
  if (free + filled < count) return ["Just taken"];
  const headline =
    until && until - now < DAY
      ? `Free for ${duration(until - now).replace(" ", "\u00a0")}`
      : "Free now";
  return [headline, gapText(next, now), free < count && "Preemptible jobs would make way."];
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
      make(
        "p.faint",
        {},
        joined(sentences, " ")
          .split(/(--time)/)
          .map((part, i) => (i % 2 ? make("span.whole", {}, part) : part)),
      ),
    );
  });
  const notes = [
    end && `Estimated at ${exactClock(plan.at)} for a user who has had no GPU.`,
    passed > 0 &&
      `Users take turns, so that user would go before ${counted(passed, "queued job")}.`,
    end &&
      `The whole queue is expected to last until ${moment(end, now)} (${duration(end - now)}).`,
  ];
  fill(
    "next-free",
    make("div.tiles", {}, tiles),
    end && make("p.note", {}, joined(notes, " ")),
    lagNote(plan),
  );
}
