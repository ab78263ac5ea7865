// Follows the address's fragment, which names the rollup, measure and range, and keeps them live.

import { ask, poll } from "./api.js";
import { notice, showOverview, showRejects, showStatus } from "./panels.js";
import { byId, fill, span } from "./text.js";

/** @import { Cause, Overview, Rollup } from "./api.js" */

const RANGES = [7, 30, 90, 365];
const measureChoice = /** @type {HTMLSelectElement} */ (byId("measure"));
const rangeChoice = /** @type {HTMLSelectElement} */ (byId("range"));

/** @type {Map<string, string | null>} */
const failures = new Map();
let view = new AbortController();

/**
 * Old figures stay while a source fails, but faded.
 * @param {string} source
 * @returns {(failure: string | null) => void}
 */
const reporter = (source) => (failure) => {
  failures.set(source, failure);
  const causes = [...new Set(failures.values())].flatMap((cause) => cause ?? []);
  fill("failures", ...causes.map((cause) => notice("bad", { cause, remedy: null })));
  document.body.classList.toggle("outdated", causes.length > 0);
};

/** @param {Rollup[]} rollups */
function open(rollups) {
  view.abort();
  view = new AbortController();
  const { signal } = view;
  const wanted = new URLSearchParams(location.hash.slice(1));
  const rollup = rollups.find(({ rollup }) => rollup === wanted.get("rollup")) ?? rollups[0];
  const measure =
    rollup.measures.find(({ name }) => name === wanted.get("measure")) ?? rollup.measures[0];
  const buckets = RANGES.find((count) => String(count) === wanted.get("buckets")) ?? 30;

  document.title = `${rollup.rollup} · tallyfold`;
  fill("name", rollup.rollup);
  const time = rollup.bucket
    ? `A bucket is ${span(rollup, 1).replace("1 bucket of ", "")} in ${rollup.time_zone}`
    : "All time";
  fill("about", time + (rollup.group_by.length > 0 ? `, by ${rollup.group_by.join(", ")}` : ""));
  measureChoice.replaceChildren(...rollup.measures.map(({ name }) => new Option(name, name)));
  rangeChoice.replaceChildren(
    ...RANGES.map((count) => new Option(span(rollup, count), String(count))),
  );
  [measureChoice.value, rangeChoice.value] = [measure.name, String(buckets)];
  const chosen = () => ({
    rollup: rollup.rollup,
    measure: measureChoice.value,
    buckets: rangeChoice.value,
  });
  measureChoice.onchange = rangeChoice.onchange = () =>
    (location.hash = new URLSearchParams(chosen()).toString());
  byId("range-choice").hidden = !rollup.bucket;
  byId("top-section").hidden = rollup.group_by.length === 0;
  for (const id of ["figures", "problems", "rejects"]) fill(id);
  showOverview(rollup, measure, null);

  poll(async () => showStatus(await ask("status", {}, signal), rollup), reporter("status"), signal);
  const updateRejects = async () => {
    /** @type {Cause[]} */
    const causes = await ask("rejects", {}, signal);
    showRejects(causes.filter((cause) => cause.rollup === rollup.rollup));
  };
  poll(updateRejects, reporter("rejects"), signal);

  // A quick look comes first. If that leaves buckets out, fuller ones follow, unless one fails.
  let [thorough, mayBeThorough] = [false, true];
  const look = () => ask("overview", { ...chosen(), thorough: String(thorough) }, signal);
  const updateOverview = async () => {
    /** @type {Overview} */
    const overview = await look().catch((error) => {
      if (!thorough) throw error;
      thorough = mayBeThorough = false;
      return look();
    });
    thorough ||= mayBeThorough && overview.buckets_read < overview.buckets.length;
    showOverview(rollup, measure, overview);
  };
  poll(updateOverview, reporter("overview"), signal);
}

const starting = new AbortController();
const start = async () => {
  /** @type {Rollup[]} */
  const rollups = await ask("rollups");
  starting.abort();
  reporter("rollups")(null);
  addEventListener("hashchange", () => open(rollups));
  open(rollups);
};
poll(start, reporter("rollups"), starting.signal);
