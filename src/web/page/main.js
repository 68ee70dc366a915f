// Wires the page together: asks each second, draws, and listens to the reader.

import { chosen, followClick, go } from "./address.js";
import { drawCards } from "./cards.js";
import { chooseQuestions, refreshOthers, refreshStatus, status } from "./data.js";
import { drawDetails } from "./details.js";
import { byId, fill, make } from "./dom.js";
import { counted, exactClock, joined, number, size } from "./format.js";
import { isLive, resumeAsking, warnings } from "./freshness.js";
import { drawJobs } from "./job_list.js";
import { drawNextFree } from "./next_free.js";
import { steadyNow } from "./source.js";
import { drawTimeline, listenToTimeline } from "./timeline.js";
import { drawUsage } from "./usage.js";

const search = /** @type {HTMLInputElement} */ (byId("search"));
const user = /** @type {HTMLSelectElement} */ (byId("user"));
const span = /** @type {HTMLSelectElement} */ (byId("span"));
const pause = (/** @type {number} */ ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {Status} status */
function summary({ gpus, jobs, queued, simulated, host }) {
  /** @type {(some: Gpu[], noun: string) => string | false} */
  const free = (some, noun) =>
    some.length > 0 &&
    `${some.filter((gpu) => gpu.state === "free").length} of ${some.length} ${simulated ? "simulated " : ""}${noun} free`;
  const counts = [
    free(
      gpus.filter((gpu) => !gpu.mig),
      "GPUs",
    ),
    free(
      gpus.filter((gpu) => gpu.mig),
      "slices",
    ),
    `${number(jobs.length)} running`,
    `${number(queued)} queued`,
  ];
  const isBooked = host && (host.cpus_booked || host.ram_booked_mib);
  const booked =
    isBooked &&
    `booked: ${host.cpus_booked} of ${counted(host.cpus, "processor")}, ${size(host.ram_booked_mib)} of ${size(host.ram_mib)}`;
  return joined([joined(counts), booked], "; ");
}

function draw() {
  const { value, at: now } = status;
  const live = isLive();
  fill("trouble", warnings());
  fill("dialog-trouble", warnings());
  for (const part of document.querySelectorAll("main, #details"))
    part.classList.toggle("old", !live);
  if (!value) return;
  fill(
    "summary",
    make("span", {}, `${live ? "" : "Last known: "}${summary(value)}`),
    live && [" · ", make("span.whole", {}, `live at ${exactClock(now)}`)],
  );
  drawNextFree(value, now);
  drawCards(value, now);
  drawTimeline(value, now);
  drawJobs(now);
  drawUsage(value, now);
  drawDetails(value, now);
}

/** Draws all the answers at once if they are quick, so that the parts of the page agree. */
async function drawWhenAnswered() {
  const answers = Promise.all(refreshOthers());
  if (!(await Promise.race([answers, pause(700)]))) answers.then(draw);
  draw();
}

let seenAt = steadyNow();
/** A tab that nobody has looked at for a minute leaves the daemon alone. */
const isForgotten = () => document.hidden && steadyNow() - seenAt > 60_000;

async function poll() {
  if (!document.hidden) seenAt = steadyNow();
  if (isForgotten()) return;
  await refreshStatus();
  if (isLive()) await drawWhenAnswered();
}

let typing = 0;

/** @type {HTMLElement | null | undefined} The part of the page from which a job was opened. */
let openedFrom = null;

function followAddress() {
  if (chosen("job")) openedFrom ??= document.activeElement?.closest("main > section");
  if (!typing) search.value = chosen("q");
  span.value = chosen("span");
  if (span.selectedIndex < 0) span.value = "";
  chooseQuestions();
  draw();
  if (isLive()) drawWhenAnswered();
}

function applySearch() {
  clearTimeout(typing);
  typing = 0;
  go({ q: search.value, queued: 0, ended: 0 });
}

/** @param {Event} event */
function focusSearch(event) {
  event.preventDefault();
  search.focus({ preventScroll: true });
  byId("jobs-panel").scrollIntoView();
}

addEventListener("popstate", followAddress);
addEventListener("click", followClick);
addEventListener("resize", draw);
addEventListener("keydown", (event) => {
  if (
    event.key === "/" &&
    event.target !== search &&
    !event.ctrlKey &&
    !event.metaKey &&
    !chosen("job")
  )
    focusSearch(event);
});
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  resumeAsking();
  draw();
  poll();
});
byId("find").addEventListener("click", focusSearch);
byId("filters").addEventListener("submit", (event) => {
  event.preventDefault();
  applySearch();
});
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(applySearch, 250);
});
user.addEventListener("change", () => go({ user: user.value, queued: 0, ended: 0 }));
span.addEventListener("change", () => go({ span: span.value }));
byId("dialog").addEventListener("close", () => {
  // The browser gives the focus back to the link that opened it, unless that is gone.
  if (!document.activeElement?.closest("main")) openedFrom?.focus({ preventScroll: true });
  openedFrom = null;
  if (history.state?.opened && chosen("job")) history.back();
  else if (chosen("job")) go({ job: 0 });
  else if (chosen("sweep") && chosen("q") === `#${chosen("sweep")}`) byId("jobs-panel").focus();
});
listenToTimeline(() => status.value && drawTimeline(status.value, status.at));

go({ token: "" }); // It is in a cookie by now.
setInterval(poll, 1000);
// This does not wait for any answer, as none may come.
setInterval(() => isLive() || draw(), 500);
await poll();
if (["q", "user", "sweep"].some(chosen)) byId("jobs-panel").scrollIntoView();
