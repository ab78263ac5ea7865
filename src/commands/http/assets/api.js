// The service's answers, and asking for them again and again.

/**
 * A number that a double can't hold exactly arrives as an `Exact`.
 * @typedef {string | number | boolean | Exact | null} Entry
 * @typedef {Record<string, Entry>} Row
 * @typedef {{cause: string, remedy: string | null}} Problem
 *
 * @typedef {object} Rollup
 * @property {string} rollup
 * @property {string | null} bucket
 * @property {string | null} time_zone
 * @property {string[]} group_by
 * @property {{name: string, adds_up: boolean}[]} measures
 *
 * @typedef {object} Standing
 * @property {string} rollup
 * @property {string} state
 * @property {Problem | null} problem
 * @property {number | null} lag
 * @property {number | null} freshness_seconds
 * @property {Record<"counted" | "filtered" | "rejected" | "expired", number>} events
 * @property {string[]} topics
 * @property {{topic: string, partition: number, stopped: Problem | null}[]} partitions
 *
 * @typedef {{rollups: Standing[], kafka_errors: string[]}} Status
 *
 * @typedef {object} Example
 * @property {string} topic
 * @property {number} partition
 * @property {number} offset
 * @property {number} [element]
 * @property {string} cause
 *
 * @typedef {object} Cause
 * @property {string} rollup
 * @property {string} cause
 * @property {number} events
 * @property {Example} example
 *
 * @typedef {object} Overview
 * @property {string} as_of
 * @property {{bucket: string | null, events: number, partial: boolean}[]} buckets
 * @property {number} buckets_read
 * @property {Row[]} totals
 * @property {Row[]} top
 */

export class Exact {
  /** @param {string} digits */
  constructor(digits) {
    this.digits = digits;
  }

  valueOf() {
    return Number(this.digits);
  }
}

/**
 * @param {string} _name
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_name, value, context) {
  const digits = typeof value === "number" ? context?.source : undefined;
  return digits && digits.length > 15 && digits !== String(value) ? new Exact(digits) : value;
}

/**
 * @param {string} name
 * @param {Record<string, string>} parameters
 * @param {AbortSignal} [signal]
 */
export async function ask(name, parameters = {}, signal = undefined) {
  // Built without the page's own user and password, with which fetch refuses an address.
  const address = new URL(`api/${name}`, location.origin + location.pathname);
  address.search = new URLSearchParams(parameters).toString();
  const response = await fetch(address, { signal }).catch(() => {
    throw new Error("tallyfold does not answer.");
  });
  const text = await response.text();
  if (response.ok) return JSON.parse(text, keepDigits);
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Error(isJson ? JSON.parse(text).error : text);
}

/**
 * Runs `step` while the page is visible, a second after each run, until `signal` ends it.
 * @param {() => Promise<void>} step
 * @param {(failure: string | null) => void} report
 * @param {AbortSignal} [signal]
 */
export async function poll(step, report, signal = undefined) {
  while (!signal?.aborted) {
    const failure = await step().then(
      () => null,
      (error) => String(error.message),
    );
    if (!signal?.aborted) report(failure);
    do await new Promise((resume) => setTimeout(resume, 1000));
    while (document.hidden);
  }
}
