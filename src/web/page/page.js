"use strict";
// Users' text only ever becomes text nodes and titles.

const HOUR = 3600;
let state = null;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function styled(element, styles) {
  for (const [name, value] of Object.entries(styles)) element.style.setProperty(name, value);
  return element;
}

const fill = (id, ...children) => document.getElementById(id).replaceChildren(...children);
const percent = (share) => `${Math.max(0, Math.min(1, share || 0)) * 100}%`;
const line = (left, right) => make("div", "line", make("span", "cut", left), make("span", "faint", right));
const clock = (time) => new Date(time * 1000).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
const label = (job) => job.name || job.command;

function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return `${Math.max(0, Math.round(seconds))}s`;
  return minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h${minutes % 60 ? `${minutes % 60}m` : ""}`;
}

function meter(share, behind = 0) {
  const part = (className, amount) => styled(make("div", className), { width: percent(amount) });
  return make("div", "meter", part("held", behind), part("", share));
}

function drawCards({ gpus, jobs }) {
  fill("cards", ...gpus.map((gpu) => {
    const holders = jobs.filter((job) => gpu.jobs.includes(job.id)).map((job) => `${job.user} #${job.id}`);
    if (gpu.idle_s >= 60) holders.push(`idle ${duration(gpu.idle_s)}`);
    if (gpu.reason) holders.push(gpu.reason);
    const users = make("div", "cut", holders.join(", ") || "\u00a0");
    users.title = users.textContent;
    const memory = gpu.memory_mib ? `${Math.round(gpu.memory_used_mib / 1024)}/${Math.round(gpu.memory_mib / 1024)} GiB` : "unknown";
    return make("div", "panel card",
      make("div", "line", make("span", "cut", make("b", "", `GPU ${gpu.index} `), make("span", "faint model", gpu.name)),
        make("span", `state ${gpu.state}`, gpu.state)),
      line("Memory", memory), meter(gpu.memory_used_mib / gpu.memory_mib),
      line("Busy", gpu.utilization === null ? "unknown" : `${gpu.utilization}%`), meter(gpu.utilization / 100), users);
  }));
}

// Each is [job, kind, from, to, uuid]. A job that is not in the queue yet is laid after all those that are.
function timelineBlocks({ now, status, history }) {
  const blocks = [];
  const freeAt = new Map(status.gpus.filter((gpu) => ["free", "leased"].includes(gpu.state)).map((gpu) => [gpu.uuid, now]));
  for (const job of [...(history?.jobs ?? []), ...status.jobs].filter((one) => one.started_at && !one.parent)) {
    const due = job.ended_at ?? job.expected_end ?? job.started_at + (job.time_limit_s ?? 2 * (now - job.started_at));
    for (const { uuid } of job.cards) {
      blocks.push([job, job.ended_at ? "ended" : "running", job.started_at, job.ended_at ?? now, uuid]);
      if (!job.ended_at && job.time_limit_s) blocks.push([job, "allowed", now, due, uuid]);
      if (freeAt.has(uuid)) freeAt.set(uuid, Math.max(freeAt.get(uuid), due));
    }
  }
  const planned = status.jobs.filter((job) => job.expected_start && !job.parent);
  for (const job of planned.sort((a, b) => !a.expected_cards - !b.expected_cards || a.expected_start - b.expected_start)) {
    const soonest = [...freeAt.keys()].sort((a, b) => freeAt.get(a) - freeAt.get(b)).slice(0, job.count);
    const start = job.expected_cards ? job.likely_start ?? job.expected_start : Math.max(job.expected_start, ...soonest.map((uuid) => freeAt.get(uuid)));
    const end = job.expected_end ?? start + (job.time_limit_s ?? HOUR / 6);
    for (const uuid of job.expected_cards ?? soonest) {
      blocks.push([job, "planned", start, end, uuid]);
      freeAt.set(uuid, Math.max(freeAt.get(uuid), end));
    }
  }
  return blocks;
}

// Jobs that share a GPU are stacked: gives each job a row that no other has at the same time.
function rowsOf(blocks) {
  const rows = new Map();
  const busyUntil = [];
  for (const [job, , start, end] of blocks.filter((block) => block[0].share_mib).sort((a, b) => a[2] - b[2])) {
    const free = busyUntil.findIndex((until) => until <= start);
    if (!rows.has(job)) rows.set(job, free < 0 ? busyUntil.length : free);
    busyUntil[rows.get(job)] = Math.max(end, job.started_at && !job.ended_at ? job.expected_end ?? 0 : 0);
  }
  return (job) => (rows.has(job) ? { top: percent(rows.get(job) / busyUntil.length), height: percent(1 / busyUntil.length) } : {});
}

function drawTimeline() {
  const { now, status } = state;
  const blocks = timelineBlocks(state);
  const chosen = Number(document.getElementById("span").value) * HOUR;
  const reach = (distances) => Math.min(24 * HOUR, distances.reduce((a, b) => Math.max(a, b), 60) * 1.05);
  const from = now - (chosen || reach(blocks.map((block) => now - block[2])));
  const to = now + (chosen || Math.min(reach(blocks.map((block) => block[3] - now)), Math.max(12 * HOUR, now - from)));
  const at = (time) => Math.max(0, Math.min(1, (time - from) / (to - from)));
  // Users of one machine have neighbouring ids, which the golden angle spreads round the wheel.
  const hue = (uid) => uid * 137.5 % 360;
  const lanes = status.gpus.map((gpu) => {
    const shown = blocks.filter((block) => block[4] === gpu.uuid && block[3] > from && block[2] < to);
    const rowOf = rowsOf(shown);
    const own = shown.map(([job, kind, start, end]) => {
      const block = make("div", `block ${kind}`, kind === "allowed" || job.share_mib ? "" : `${job.user} #${job.id}`);
      block.title = `#${job.id} ${job.user}, ${job.state}: ${label(job)}`;
      return styled(block, { left: percent(at(start)), width: percent(at(end) - at(start)), "--hue": hue(job.uid), ...rowOf(job) });
    });
    return make("div", "lane", `GPU ${gpu.index}`, make("div", "track", ...own, styled(make("div", "now"), { left: percent(at(now)) })));
  });
  const ticks = [0.12, 0.37, 0.62, 0.87].map((share) => styled(make("span", "", clock(from + share * (to - from))), { left: percent(share) }));
  fill("timeline", ...lanes, make("div", "lane", make("span", ""), make("div", "track axis", ...ticks)));
}

function drawJobs({ now, status }) {
  const row = (tag, cells) => make("tr", "", ...cells.map((text) => Object.assign(make(tag, "cut", text), { title: text })));
  const progress = (job) => {
    if (job.state === "running") return `running for ${duration(now - job.started_at)}`;
    if (!job.expected_start) return job.reason;
    return `starts ${job.expected_start_is === "promise" ? "within" : "in about"} ${duration(job.expected_start - now)}`;
  };
  const running = status.jobs.filter((job) => job.state === "running");
  const queued = status.jobs.filter((job) => job.state === "queued").slice(0, 30);
  const rows = [...running, ...queued].map((job) => row("td", [job.id, job.user, job.gpus.join(",") || (job.count ? `wants ${job.count}` : "none"), progress(job), label(job)]));
  const more = status.queued > queued.length ? [make("p", "note", `and ${status.queued - queued.length} more queued`)] : [];
  fill("jobs", rows.length ? make("table", "", row("th", ["Job", "User", "GPUs", "State", "Command"]), ...rows) : make("p", "faint", "No jobs."), ...more);
}

function drawUsage({ now, status, by_time: byTime, by_user: byUser }) {
  const columns = (byTime?.rows ?? []).flatMap((row) => {
    const possible = status.gpus.length * Math.max(1, Math.min(HOUR / 4, now - row.at)) / HOUR;
    const left = percent((row.at - now + 24 * HOUR) / (24.25 * HOUR));
    return [["held", row.held_h], ["", row.busy_h]].map(([kind, hours]) => styled(make("div", kind), { left, height: percent(hours / possible) }));
  });
  fill("chart", make("div", "columns", ...columns), make("div", "line faint", ...[clock(now - 24 * HOUR), clock(now - 12 * HOUR), "now"].map((text) => make("span", "", text))));
  const rows = (byUser?.rows ?? []).slice(0, 20);
  const most = rows[0]?.held_h;
  fill("usage", ...rows.flatMap((row) => [line(row.user, `${row.busy_h.toFixed(1)} busy of ${row.held_h.toFixed(1)}`), meter(row.busy_h / most, row.held_h / most)]),
    ...(rows.length ? [] : [make("p", "faint", "No job has run.")]));
}

function showTrouble(text) {
  Object.assign(document.getElementById("trouble"), { textContent: text ?? "", hidden: !text });
}

async function refresh() {
  const fresh = await (await fetch("state")).json();
  if (!fresh.status) return showTrouble("The daemon is away; this is what it last said.");
  const { status } = (state = fresh);
  const running = status.jobs.filter((job) => job.state === "running").length;
  const free = status.gpus.filter((gpu) => gpu.state === "free").length;
  fill("summary", `${free} of ${status.gpus.length} ${status.simulated ? "simulated " : ""}GPUs free, ${running} running, ${status.queued} queued`);
  drawCards(status);
  drawTimeline();
  drawJobs(state);
  drawUsage(state);
  return showTrouble(status.stale_reason ?? status.trouble);
}

function follow() {
  let latest = Promise.resolve();
  let waiting = 0;
  const news = new EventSource("news");
  news.onmessage = () => {
    if (waiting > 1) return;
    waiting += 1;
    latest = latest.then(refresh).catch(() => showTrouble("The server does not answer.")).finally(() => { waiting -= 1; });
  };
  news.onerror = () => {
    showTrouble("The server does not answer; trying again.");
    news.close();
    setTimeout(follow, 2000);
  };
}

history.replaceState(null, "", location.pathname);  // The token is in a cookie by now.
document.getElementById("span").onchange = () => state && drawTimeline();
follow();
