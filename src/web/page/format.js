// Numbers, sizes and times as people read them, in the browser's language and time zone.

export const MINUTE = 60;
export const HOUR = 3600;
export const DAY = 24 * HOUR;
const LAST_DATE = 8.64e15;

/** @param {Intl.DateTimeFormatOptions} options */
function timeFormat(options) {
  const format = new Intl.DateTimeFormat([], options);
  return (/** @type {number} */ time) =>
    format.format(Math.min(time * 1000, LAST_DATE)).replace(/\s(?=[AP]M)/, "\u00a0");
}

export const clock = timeFormat({ timeStyle: "short" });
export const exactClock = timeFormat({ timeStyle: "medium" });
const weekday = timeFormat({ weekday: "short" });
const date = timeFormat({ dateStyle: "medium" });
/** @param {number} time */
export const day = (time) => `${weekday(time)} ${new Date(time * 1000).getDate()}`;

/**
 * With as much of the date as it takes to tell it from other days.
 * @type {(time: number, now: number) => string}
 */
export function moment(time, now) {
  if (Math.abs(time - now) > 6 * DAY) return `${date(time)}, ${clock(time)}`;
  return date(time) === date(now) ? clock(time) : `${weekday(time)} ${clock(time)}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 59.5) return `${Math.max(0, Math.round(seconds))}s`;
  const minutes = Math.round(seconds / MINUTE);
  if (minutes < 60) return `${minutes}m`;
  const hours = Math.round(seconds / HOUR);
  const [large, small] =
    hours < 48
      ? [`${Math.floor(minutes / 60)}h`, `${minutes % 60}m`]
      : [`${number(Math.floor(hours / 24))}d`, `${hours % 24}h`];
  return small.startsWith("0") ? large : `${large} ${small}`;
}

/** @type {(value: number, digits?: number) => string} */
export const number = (value, digits = 0) =>
  value.toLocaleString([], { maximumFractionDigits: digits });

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} mib */
export const size = (mib) => (mib < 1024 ? `${number(mib)} MiB` : `${number(mib / 1024, 1)} GiB`);

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @type {(parts: unknown[], separator?: string) => string} */
export const joined = (parts, separator = ", ") => parts.filter(Boolean).join(separator);

/**
 * Users of one machine have neighbouring ids, which the golden angle spreads round the wheel.
 * @param {number} uid
 */
export const hue = (uid) => `--hue: ${Math.round((uid * 137.5 + 215) % 360)};`;

/**
 * "3", or for a MIG slice "3.1": slices have the index of their GPU.
 * @type {(gpu: Gpu, all: Gpu[]) => string}
 */
export function gpuNumber(gpu, all) {
  return gpu.mig
    ? `${gpu.index}.${all.filter((one) => one.index === gpu.index).indexOf(gpu)}`
    : `${gpu.index}`;
}
