// Each part of the page, from the answer that it shows.

import * as chart from "./chart.js";
import { amount, bucketLabel, duration, element, fill, plain, span } from "./text.js";

/** @import { Cause, Overview, Problem, Rollup, Standing, Status } from "./api.js" */

/** One cause tends to stop every partition alike. */
const STOPS_SHOWN = 4;

/** @param {string} text */
const quiet = (text) => element("p", "quiet", text);

/** @param {Problem} problem */
const explain = ({ cause, remedy }) => [
  element("p", "", cause),
  remedy ? quiet(`Remedy: ${remedy}`) : "",
];

/**
 * @param {string} className
 * @param {Problem} problem
 */
export function notice(className, problem) {
  return element("div", `notice ${className}`, ...explain(problem));
}

/**
 * @param {Status} status
 * @param {Rollup} chosen
 */
export function showStatus(status, chosen) {
  const links = status.rollups.map(({ rollup, state, lag }) => {
    const summary = state.replace("_", " ") + (lag === null ? "" : ` · lag ${amount(lag)}`);
    const link = element(
      "a",
      "",
      element("b", "", rollup),
      element("span", `quiet state ${state}`, summary),
    );
    link.setAttribute("href", `#${new URLSearchParams({ rollup })}`);
    if (rollup === chosen.rollup) link.setAttribute("aria-current", "page");
    return link;
  });
  fill("rollups", ...links);

  const standing = status.rollups.find(({ rollup }) => rollup === chosen.rollup);
  if (!standing) return;
  const { lag, freshness_seconds: age, events } = standing;
  /** @type {(name: string, text: string, warns?: boolean) => HTMLElement} */
  const figure = (name, text, warns) =>
    element("div", "", element("dt", "", name), element("dd", warns ? "warn" : "", text));
  fill(
    "figures",
    figure("Lag, in offsets", lag === null ? "unknown" : amount(lag), lag === null),
    figure("Freshness", age === null ? "catching up" : duration(age), standing.state !== "current"),
    figure("Events counted", amount(events.counted)),
    figure("Filtered", amount(events.filtered)),
    figure("Rejected", amount(events.rejected), events.rejected > 0),
    events.expired > 0 ? figure("Expired", amount(events.expired)) : "",
  );

  fill(
    "problems",
    stopNotice(standing),
    ...(standing.problem ? [notice("", standing.problem)] : []),
    ...status.kafka_errors.map((cause) => notice("", { cause, remedy: null })),
  );
}

/** @param {Standing} standing */
function stopNotice({ topics, partitions }) {
  const places = partitions
    .filter(({ stopped }) => stopped)
    .map(({ topic, partition }) => (topics.length > 1 ? `${topic}/${partition}` : partition));
  if (places.length === 0) return "";
  const head = `Stopped on ${places.length} of ${partitions.length} partitions: ${places.join(", ")}`;
  const stops = partitions.flatMap(({ stopped }) => stopped ?? []);
  const distinct = [...new Map(stops.map((stop) => [stop.cause, stop])).values()];
  const causes = distinct.slice(0, STOPS_SHOWN).flatMap(explain);
  return element("div", "notice bad", element("b", "", head), ...causes);
}

/** @param {Cause[]} causes */
export function showRejects(causes) {
  const rows = causes.map(({ cause, events, example }) => {
    const detail = example.cause.slice(cause.length);
    const record = `${example.topic}/${example.partition}@${example.offset}`;
    const within = typeof example.element === "number" ? `[${example.element}]` : "";
    const place = quiet(plain(record + within + detail));
    return element(
      "tr",
      "",
      element("td", "", plain(cause), place),
      element("td", "number", amount(events)),
    );
  });
  fill("rejects", rows.length > 0 ? element("table", "", ...rows) : quiet("No rejected events."));
}

/**
 * @param {Rollup} rollup
 * @param {Rollup["measures"][number]} measure
 * @param {Overview | null} overview Null until it has arrived.
 */
export function showOverview(rollup, measure, overview) {
  if (!overview?.buckets.length) {
    chart.clear();
    fill("totals-title", measure.name);
    for (const id of ["reading", "top-scope", "top"]) fill(id);
    fill("coverage", overview ? "Nothing has been counted yet." : "Loading…");
    return;
  }
  showTotals(rollup, measure, overview);
  showTop(rollup, measure, overview);
}

/**
 * @param {Rollup} rollup
 * @param {Rollup["measures"][number]} measure
 * @param {Overview} overview
 */
function showTotals(rollup, { name, adds_up }, { as_of, buckets, buckets_read, totals }) {
  const isUnread = buckets_read === 0;
  const points = isUnread
    ? buckets.map(({ bucket, events, partial }) => ({
        bucket: bucket ?? "",
        value: events,
        partial,
      }))
    : totals.map((row) => ({
        bucket: String(row.bucket),
        value: row[name],
        partial: row._partial === true,
      }));
  const over = rollup.group_by.length > 0 ? ", over all keys" : "";
  fill("totals-title", isUnread ? "Events counted" : name + over);
  /** @param {number | null} at */
  const read = (at) => {
    const point = points[at ?? points.length - 1];
    if (!point) return fill("reading");
    const label =
      (rollup.bucket ? bucketLabel(rollup, point.bucket) : "all time") +
      (point.partial ? ", partial" : "");
    fill(
      "reading",
      element("span", "quiet", label),
      element("b", "", amount(point.value, !adds_up)),
    );
  };
  if (
    rollup.bucket &&
    points.length > 0 &&
    points.every(({ value }) => typeof value !== "string")
  ) {
    chart.draw(rollup, points, adds_up || isUnread, read);
  } else {
    chart.clear();
    read(null);
  }

  const remarks = [];
  if (buckets_read < buckets.length) {
    const shown = isUnread
      ? `${name} is not shown`
      : `Only the latest ${span(rollup, buckets_read)} of ${buckets.length} are shown`;
    remarks.push(
      `${shown}: there are too many rows for a live page. The query command reads them all.`,
    );
  }
  if (points.some(({ partial }) => partial)) {
    remarks.push(
      rollup.bucket
        ? "Amber buckets are partial: their totals may be off."
        : "Its totals may be off.",
    );
  }
  remarks.push(`As of ${new Date(as_of).toLocaleTimeString()}.`);
  fill("coverage", remarks.join(" "));
}

/**
 * @param {Rollup} rollup
 * @param {Rollup["measures"][number]} measure
 * @param {Overview} overview
 */
function showTop(rollup, { name, adds_up }, { buckets_read, top }) {
  const scope = rollup.bucket ? `over the latest ${span(rollup, buckets_read)}` : "over all time";
  fill("top-scope", top.length === 0 ? "" : scope + (top[0]._partial ? ", partial" : ""));
  if (top.length === 0)
    return fill("top", quiet(buckets_read === 0 ? "Too many rows to rank here." : "No rows."));
  const greatest = Number(top[0][name]);
  const rows = top.map((row) => {
    const bar = element("div", "");
    bar.style.width = `${greatest > 0 ? Math.max(0, (100 * Number(row[name])) / greatest) : 0}%`;
    const keys = rollup.group_by.map((field) => element("td", "", plain(row[field])));
    return element(
      "tr",
      "",
      ...keys,
      element("td", "share", bar),
      element("td", "number", amount(row[name], !adds_up)),
    );
  });
  const names = rollup.group_by.map((field) => element("th", "", field));
  const head = element("tr", "", ...names, element("th", ""), element("th", "number", name));
  fill("top", element("table", "", head, ...rows));
}
