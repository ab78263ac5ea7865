// Values as text on the page. Nothing is ever parsed as HTML.

import { Exact } from "./api.js";

/** @import { Entry, Rollup } from "./api.js" */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Leaves alone what has not changed, so that a selection, the focus or a click survives an update.
 * @param {string} id
 * @param {(Node | string)[]} children
 */
export function fill(id, ...children) {
  const [shown, next] = [byId(id), /** @type {HTMLElement} */ (byId(id).cloneNode())];
  next.append(...children.filter((child) => child !== ""));
  if (!shown.isEqualNode(next)) shown.replaceChildren(...next.childNodes);
}

/**
 * A key as it is stored, with what would hide or reorder text spelled out.
 * @param {Entry} entry
 */
export function plain(entry) {
  const text = entry instanceof Exact ? entry.digits : String(entry);
  const spell = (/** @type {string} */ found) => `\\u{${found.charCodeAt(0).toString(16)}}`;
  return text === "" ? '""' : text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, spell);
}

/**
 * With every digit, unless it `rounds` a fraction.
 * @param {Entry | undefined} entry
 * @param {boolean} rounds
 */
export function amount(entry, rounds = false) {
  if (entry === null || entry === undefined) return "NULL";
  if (typeof entry !== "number" && !(entry instanceof Exact)) return plain(entry);
  const number = Number(entry);
  if (rounds && !Number.isInteger(number)) {
    const places =
      Math.abs(number) < 1 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 2 };
    return number.toLocaleString("en", places);
  }
  return plain(entry).replace(/\d+/, (whole) => BigInt(whole).toLocaleString("en"));
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 3600) return `${Number((seconds / 60).toFixed(1))} min`;
  return seconds < 172800
    ? `${Number((seconds / 3600).toFixed(1))} h`
    : `${Math.round(seconds / 86400)} d`;
}

/**
 * A bucket's length; a month's at its shortest.
 * @param {Rollup} rollup
 */
export function bucketSeconds({ bucket }) {
  /** @type {Record<string, number>} */
  const days = { day: 1, week: 7, month: 28 };
  return bucket?.endsWith("s") ? parseInt(bucket) : 86400 * days[bucket ?? "day"];
}

/**
 * As in "30 days" or "1 bucket of 5 min".
 * @param {Rollup} rollup
 * @param {number} count
 */
export function span(rollup, count) {
  /** @type {Record<string, string>} */
  const named = { "60s": "minute", "3600s": "hour", day: "day", week: "week", month: "month" };
  const [unit, plural] = [named[rollup.bucket ?? ""], count === 1 ? "" : "s"];
  return unit
    ? `${count} ${unit}${plural}`
    : `${count} bucket${plural} of ${duration(bucketSeconds(rollup))}`;
}

/**
 * The zone in which buckets are labelled. Dates are already local.
 * @param {Rollup} rollup
 */
export function labelZone(rollup) {
  return (bucketSeconds(rollup) < 86400 && rollup.time_zone) || "UTC";
}

/**
 * @param {Rollup} rollup
 * @param {string} bucket
 */
export function bucketLabel(rollup, bucket) {
  // Swedish writes times as ISO 8601 does.
  return bucket.includes("T")
    ? new Date(bucket).toLocaleString("sv", { timeZone: labelZone(rollup) })
    : bucket;
}
