// One value for each bucket: bars for what adds up, a line for the rest.

import { bucketSeconds, byId, labelZone } from "./text.js";

/**
 * @import { Entry, Rollup } from "./api.js"
 * @typedef {{bucket: string, value: Entry, partial: boolean}} Point
 */

const HEIGHT = 200;
const DAY = 86400;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

/** @type {{plot: uPlot, kind: string} | undefined} */
let shown;
/** @type {(at: number | null) => void} */
let onPoint = () => {};

/** @param {string} name */
const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

/**
 * @param {Rollup} rollup
 * @param {boolean} asBars
 * @returns {uPlot.Options}
 */
function options(rollup, asBars) {
  const [step, timeZone] = [bucketSeconds(rollup), labelZone(rollup)];
  const axis = {
    stroke: colour("--quiet"),
    font: "12px system-ui, sans-serif",
    ticks: { show: false },
  };
  /** @type {(name: string, width: number) => uPlot.Series} */
  const series = (name, width) =>
    asBars
      ? {
          fill: colour(name),
          width: 0,
          paths: uPlot.paths.bars?.({ size: [0.75, 56] }),
          points: { show: false },
        }
      : { stroke: colour(name), width, points: { show: true, size: 6, fill: colour(name) } };
  /** @type {(seconds: number, gap: number) => string} */
  const tick = (seconds, gap) => {
    const time = new Date(seconds * 1000).toLocaleString("sv", { timeZone });
    if (gap >= DAY || time.endsWith("00:00:00")) return time.slice(0, 10);
    return time.slice(11, gap < 60 ? 19 : 16);
  };
  return {
    width: byId("chart").clientWidth,
    height: HEIGHT,
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), timeZone),
    scales: {
      // A few buckets keep their usual width, with room before them.
      x: {
        range: (plot) => {
          const [first, last] = [plot.data[0][0], plot.data[0][plot.data[0].length - 1]];
          return [Math.min(first, last - 6 * step) - 0.6 * step, last + 0.6 * step];
        },
      },
      y: { range: (_, least, most) => [Math.min(0, least) * 1.1, Math.max(0, most) * 1.1 || 1] },
    },
    axes: [
      {
        ...axis,
        size: 30,
        grid: { show: false },
        space: (_plot, _axis, first, last, pixels) =>
          Math.max(100, (0.99 * pixels * step) / (last - first)),
        values: (_plot, ticks, _axis, _space, gap) => ticks.map((seconds) => tick(seconds, gap)),
      },
      {
        ...axis,
        grid: { stroke: colour("--line"), width: 1 },
        values: (_, ticks) => ticks.map(compact.format),
      },
    ],
    series: [{}, series("--accent", 2), series("--warn", 0)],
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx ?? null)] },
  };
}

export function clear() {
  shown?.plot.destroy();
  shown = undefined;
}

/**
 * @param {Rollup} rollup
 * @param {Point[]} points
 * @param {boolean} asBars
 * @param {(at: number | null) => void} pointedAt Told which point the pointer is on.
 */
export function draw(rollup, points, asBars, pointedAt) {
  const heights = points.map(({ value }) => (value === null ? null : Number(value)));
  /** @type {uPlot.AlignedData} */
  const data = [
    points.map(({ bucket }) => Date.parse(bucket) / 1000),
    heights,
    heights.map((height, at) => (points[at].partial ? height : null)),
  ];
  const kind = `${rollup.rollup} ${asBars}`;
  onPoint = pointedAt;
  if (shown?.kind === kind) {
    shown.plot.setData(data);
  } else {
    clear();
    shown = { plot: new uPlot(options(rollup, asBars), data, byId("chart")), kind };
  }
  onPoint(shown.plot.cursor.idx ?? null);
}

addEventListener("resize", () =>
  shown?.plot.setSize({ width: byId("chart").clientWidth, height: HEIGHT }),
);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => shown?.plot.redraw());
