// Drawing with Plotly. Its pictures are static: the cursor and the zoom are shared between charts, so they are the page's own.

import { download } from "runlake/dom";

export const MARGIN = { l: 52, r: 12, t: 10, b: 26 };
const FEW_POINTS = 20;
// Plotly drops values near the largest double, which would make a diverged run look well.
const LARGEST = 1e100;
const ON_PAPER = { ink: "#1c2330", quiet: "#5b6576", grid: "#e8ebf0" };

export const darkMode = matchMedia("(prefers-color-scheme: dark)");

const script = document.getElementById("plotly");
const plotly = new Promise((resolve, reject) => {
  if (globalThis.Plotly) resolve(globalThis.Plotly);
  script.addEventListener("load", () => resolve(globalThis.Plotly));
  script.addEventListener("error", () =>
    reject(new Error("The charting library did not load. Reload the page.")),
  );
});

/** Plotly reads tags and entities in every label, and %{…} in some. */
export const asText = (text) =>
  String(text).replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

function theme() {
  const style = getComputedStyle(document.documentElement);
  const names = ["ink", "quiet", "grid", "critical", "warning", "info"];
  return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
}

function laidOut({ xaxis, yaxis, ...rest }, colors) {
  const ruler = {
    gridcolor: colors.grid,
    zeroline: false,
    exponentformat: "e",
    ticklabelstandoff: 3,
    minorloglabels: "complete",
  };
  return {
    font: { family: "system-ui, sans-serif", size: 11, color: colors.quiet },
    ...{ paper_bgcolor: "#0000", plot_bgcolor: "#0000", showlegend: false, margin: MARGIN },
    xaxis: { ...ruler, ...xaxis },
    yaxis: { ...ruler, nticks: 6, ...yaxis },
    ...rest,
  };
}

// Pictures that stand alone follow the window and the theme here. A grid of curves sees to its own.
const redrawers = new WeakMap();
function redraw() {
  for (const node of document.querySelectorAll(".picture")) redrawers.get(node)?.();
}
addEventListener("resize", redraw);
darkMode.addEventListener("change", redraw);

/** Draws into a node, at its present size. Unless `hovers`, the picture is static. */
export async function draw(node, data, layout, hovers = false) {
  if (hovers) redrawers.set(node, () => draw(node, data, layout, hovers));
  const Plotly = await plotly;
  const size = { width: node.clientWidth || 320, height: node.clientHeight || 200 };
  const config = { staticPlot: !hovers, displayModeBar: false, typesetMath: false };
  await Plotly.react(node, data, { ...laidOut(layout, theme()), ...size }, config);
}

/** Downloads a picture that can stand alone: on white, with a title, a legend and how it was made. */
export async function downloadPicture(data, layout, { title, subtitle, xLabel }) {
  const Plotly = await plotly;
  const framed = {
    ...layout,
    ...{ paper_bgcolor: "#fff", showlegend: true, margin: { l: 64, r: 20, t: 70, b: 50 } },
    font: { family: "sans-serif", size: 13, color: ON_PAPER.ink },
    title: { text: asText(title), subtitle: { text: asText(subtitle) }, x: 0.01, xanchor: "left" },
    xaxis: { ...layout.xaxis, title: { text: asText(xLabel) } },
    yaxis: { ...layout.yaxis, automargin: true },
  };
  const size = { format: "png", width: 1000, height: 520, scale: 2 };
  const address = await Plotly.toImage({ data, layout: laidOut(framed, ON_PAPER) }, size);
  const bytes = Uint8Array.from(atob(address.split(",")[1]), (character) => character.charCodeAt(0));
  download(`${title}.png`, new Blob([bytes], { type: "image/png" }));
}

/** The part of a line that is in view, with a point on either side, so that the y axis fits that part. */
function inView(line, span) {
  if (!span) return (values) => values;
  const first = line.x.findIndex((x) => x >= span[0]);
  const last = line.x.findLastIndex((x) => x <= span[1]);
  return (values) => (first < 0 || last < 0 ? [] : values.slice(Math.max(first - 1, 0), last + 2));
}

/** Plotly's traces for lines. `nameOf` gives a label's form in the legend. */
export function lineTraces(lines, { span, log, nameOf }) {
  const drawable = (y) => (y === null || (log && y <= 0) ? null : Math.max(-LARGEST, Math.min(y, LARGEST)));
  // Below zero a band has no logarithm, so it is drawn down to the lowest mean.
  const floor =
    log && lines.reduce((low, line) => line.y.reduce((a, y) => (y > 0 && y < a ? y : a), low), Infinity);
  const [behind, front] = [[], []];
  for (const line of lines) {
    const { color, dash } = line;
    const part = inView(line, span);
    const x = part(line.x);
    const unnamed = { type: "scatter", mode: "lines", showlegend: false };
    if (line.raw)
      behind.push({
        ...unnamed,
        x,
        y: part(line.raw).map(drawable),
        line: { color: `${color}38`, width: 1 },
      });
    if (line.band) {
      const [low, high] = [line.band.low, line.band.high].map(part);
      const wide = [...x.keys()].filter((at) => !Number.isNaN(low[at]));
      const back = wide.toReversed();
      behind.push({
        ...{ ...unnamed, fill: "toself", fillcolor: `${color}30`, line: { width: 0 } },
        x: [...wide, ...back].map((at) => x[at]),
        y: [...wide.map((at) => high[at]), ...back.map((at) => (log && low[at] <= 0 ? floor : low[at]))].map(
          drawable,
        ),
      });
    }
    front.push({
      ...{ type: "scatter", name: asText(nameOf(line.label)), x, y: part(line.y).map(drawable) },
      mode: x.length <= FEW_POINTS ? "lines+markers" : "lines",
      line: { color, dash, width: 1.6 },
      marker: { color, size: 4 },
    });
    if (line.marks) {
      // One path of ticks, as thousands of markers would be slow.
      const ticks = line.marks.x.filter((at) => at !== null);
      front.push({
        ...{ ...unnamed, yaxis: "y2", line: { color, width: 2, simplify: false } },
        ...{ x: ticks.flatMap((at) => [at, at, null]), y: ticks.flatMap(() => [0.93, 1, null]) },
      });
    }
  }
  return [...behind, ...front];
}

/** The layout for lines. Each marker is {x, kind, label}, where kind is launch, checkpoint or a severity. */
export function lineLayout({ range, axis, log, markers, hasMarks }) {
  const colors = theme();
  const rule = ({ x, kind }) => ({
    ...{
      type: "line",
      x0: x,
      x1: x,
      yref: "paper",
      y0: 0,
      y1: kind === "checkpoint" ? 0.06 : 1,
      layer: "above",
    },
    line:
      kind === "checkpoint"
        ? { color: colors.quiet, width: 3 }
        : { color: colors[kind] ?? colors.quiet, width: 1, dash: "dot" },
  });
  const flag = ({ x, kind, label }, place) => ({
    ...{ x, yref: "paper", y: 1 - 0.09 * place, yanchor: "top", text: asText(label), showarrow: false },
    xanchor: x > (range[0] + range[1]) / 2 ? "right" : "left",
    font: { size: 10, color: colors[kind] ?? colors.quiet },
  });
  const inRange = markers.filter(({ x }) => x >= range[0] && x <= range[1]);
  return {
    xaxis: { type: "linear", range, exponentformat: "B", tickformat: axis === "progress" ? "~%" : "" },
    yaxis: { type: log ? "log" : "linear" },
    // For the marks of NaN, which have no height.
    ...(hasMarks && { yaxis2: { overlaying: "y", range: [0, 1], visible: false } }),
    shapes: inRange.map(rule),
    annotations: inRange
      .filter(({ label }) => label)
      .slice(0, 5)
      .map(flag),
  };
}
