// Says so whenever what the page shows is not of this moment.

import { status } from "./data.js";
import { make } from "./dom.js";
import { DAY, capital, duration, exactClock, moment } from "./format.js";
import { steadyNow } from "./source.js";

const LONGEST_SILENCE_MS = 5000;

/** When the page began to ask, after loading or after a time out of sight. */
let askingSince = steadyNow();

export function resumeAsking() {
  askingSince = steadyNow();
}

export const isLive = () => !status.error && steadyNow() - status.askedAt < LONGEST_SILENCE_MS;

/** @returns {Content} */
function cause() {
  if (status.error?.code === "token") {
    return [
      "The server has refused this page's token. ",
      make("a", { href: location.search || "." }, "Enter the new one"),
      ".",
    ];
  }
  if (status.error) return `${capital(status.error.error)}.`;
  if (steadyNow() - askingSince < 2000) return "Asking for new figures.";
  const serverAnswers = steadyNow() - status.heardAt < LONGEST_SILENCE_MS - 1000;
  return serverAnswers ? "The daemon is not answering." : "The server does not answer.";
}

/** @returns {Content} */
export function warnings() {
  /** @type {(text: Content, rest?: Content) => Element} */
  const alert = (text, rest) => make("p", {}, make("span", { role: "alert" }, text), rest);
  const { value, at } = status;
  if (!value) return (status.error || steadyNow() > LONGEST_SILENCE_MS) && alert(cause());
  if (!isLive()) {
    const age = (steadyNow() - status.askedAt) / 1000;
    const time = age < DAY / 2 ? exactClock(at) : moment(at, at + age);
    return alert(
      cause(),
      ` These figures are not live: they are from ${time}, ${duration(age)} ago.`,
    );
  }
  return [
    value.stale && alert("The GPUs' readings are not live", `: ${value.stale_reason}.`),
    value.driver_slow &&
      !value.stale &&
      make("p.mild", {}, "The driver is slow, so the GPUs' readings are a few seconds old."),
    value.trouble && make("p.mild", {}, `Starts are paused: ${value.trouble}`),
  ];
}

/**
 * For a part of the page that lags while the rest is live.
 * @param {import("./source.js").Source<unknown>[]} sources
 */
export function lagNote(...sources) {
  const behind = sources.find((source) => source.isBehind);
  if (!behind || !isLive()) return null;
  const why = capital(behind.error?.error ?? "the daemon is slow to answer");
  const age = behind.current ? ` This part is not live: it is from ${exactClock(behind.at)}.` : "";
  return make("p.warning", { "data-key": "lag" }, `${why}.${age}`);
}
