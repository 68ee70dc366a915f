// Asks the server with short requests. A stream for each tab would use up the six connections that
// a browser allows itself to one server.

const PATIENCE_MS = 8000;
/** Everything is asked for again sooner than this. */
const OLDEST_MS = 45_000;

let elapsed = 0;
let lastReading = [performance.now(), Date.now()];

/** Milliseconds that never go back, and that count the time for which the device has slept. */
export function steadyNow() {
  const reading = [performance.now(), Date.now()];
  const [steady, wall] = reading.map((time, i) => time - lastReading[i]);
  lastReading = reading;
  return (elapsed += wall > steady + 1000 ? wall : steady);
}

/** @type {string | undefined} */
let pageVersion;

/**
 * The latest answer to one question, and how old it is.
 * @template T
 */
export class Source {
  /** @type {T | null} It stays when the question changes, until the new one is answered. */
  value = null;
  /** @type {{code: string, error: string} | null} */
  error = null;
  /** The server's time of day at the answer, in seconds. */
  at = 0;
  /** When the daemon was asked, by `steadyNow`; never, if this is a new question. */
  askedAt = -Infinity;
  /** When the server last answered at all. */
  heardAt = -Infinity;

  #address = "";
  /** @type {{since: number, from: number} | null} The first wish for a newer answer that is unmet. */
  #wish = null;
  /** @type {AbortController | null} */
  #request = null;

  /** The value, if it answers the present question. */
  get current() {
    return this.askedAt > -Infinity ? this.value : null;
  }

  /** Whether a newer answer has been awaited for too long. */
  get isBehind() {
    const now = steadyNow();
    if (this.error || (this.current && now - this.askedAt > OLDEST_MS)) return true;
    return this.#wish !== null && now - this.#wish.from > PATIENCE_MS;
  }

  /**
   * Sets the question. Null is for one that the page has no use for at present.
   * @param {string} name
   * @param {Record<string, string | number> | null} query
   */
  choose(name, query) {
    const pairs = Object.entries(query ?? {}).map(([key, value]) => [key, String(value)]);
    const address = query ? `data/${name}?${new URLSearchParams(pairs)}` : "";
    if (address === this.#address) return;
    this.#address = address;
    this.#request?.abort();
    this.#request = this.#wish = this.error = null;
    this.askedAt = -Infinity;
  }

  /**
   * Asks, unless it has an answer from that moment or later, or is asking already.
   * @param {number} since
   */
  async refresh(since) {
    if (!this.#address || this.#request || (this.askedAt >= since && !this.error)) return;
    const request = (this.#request = new AbortController());
    const sentAt = steadyNow();
    const wish = (this.#wish ??= { since, from: sentAt });
    const timer = setTimeout(() => request.abort(), PATIENCE_MS);
    const answer = await this.#fetch(Math.max(0, Math.floor(sentAt - since)), request.signal);
    clearTimeout(timer);
    if (this.#request !== request) return;
    this.#request = null;
    this.error = answer.error;
    if (!answer.page) return;
    // A page that hangs on a wall follows an upgrade by itself.
    if ((pageVersion ??= answer.page) !== answer.page) location.reload();
    this.heardAt = steadyNow();
    if (!answer.value) return;
    [this.value, this.at] = [answer.value, answer.at];
    this.askedAt = Math.max(this.askedAt, sentAt - answer.age_ms);
    if (this.askedAt >= wish.since) this.#wish = null;
  }

  /**
   * @param {number} maxAge
   * @param {AbortSignal} signal
   */
  async #fetch(maxAge, signal) {
    try {
      const response = await fetch(`${this.#address}&max_age_ms=${maxAge}`, { signal });
      if (response.ok) return await response.json();
      const code = response.status === 401 ? "token" : "server";
      return { error: { code, error: `the server answers with status ${response.status}` } };
    } catch {
      return { error: { code: "server", error: "the server does not answer" } };
    }
  }
}
