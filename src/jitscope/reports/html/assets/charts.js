// Draws the bandwidth, roofline and sweep charts with plotly.js. Labels arrive escaped, from charts.py.
"use strict";

const chartData = JSON.parse(document.getElementById("chart-data").textContent);
const SERIES = ["#3d7be0", "#e2703a", "#2fa583", "#d9619b", "#9778dd", "#c99a12", "#3fb0d0", "#8a94a3"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down"];

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const pluck = (rows, key) => rows.map((row) => row[key]);
const marker = (index) => ({ color: SERIES[index % SERIES.length], symbol: SYMBOLS[index % SYMBOLS.length], size: 7 });
const hovering = (rows) => ({ hoverinfo: "text", hovertext: pluck(rows, "hover") });
const dashed = () => ({ color: colour("muted"), width: 1.5, dash: "dash" });

function axis(title, options) {
  const style = { gridcolor: colour("line"), linecolor: colour("line"), zeroline: false, automargin: true };
  return { title: { text: title, standoff: 8, font: { size: 12 } }, ticklabelstandoff: 4, ...style, ...options };
}

const plainNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 12 });

function plainTime(seconds) {
  const [unit, scale] = [["s", 1], ["ms", 1e3], ["us", 1e6]].find(([, scale]) => seconds * scale >= 0.999) ?? ["ns", 1e9];
  return `${plainNumber(seconds * scale)} ${unit}`;
}

// Ticks at 1, 2 and 5, or only at powers of ten. Plotly's own crowd each other, and drop the unit.
function logAxis(title, values, label = plainNumber) {
  const logs = values.filter((value) => value > 0 && value < Infinity).map(Math.log10);
  const [low, high] = [Math.min(...logs), Math.max(...logs)];
  const margin = Math.max((high - low) * 0.06, (0.8 - (high - low)) / 2);
  const tickvals = [];
  for (let power = Math.floor(low - margin); power <= high + margin; power += Math.ceil((high - low + 0.1) / 7)) {
    tickvals.push(...(high - low > 2.4 ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
  }
  return axis(title, { type: "log", range: [low - margin, high + margin], tickvals, ticktext: tickvals.map(label) });
}

function linearAxis(title, values, label = plainNumber) {
  const top = Math.max(...values) * 1.08;
  const power = 10 ** Math.floor(Math.log10(top / 6));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((each) => top / each <= 6);
  const tickvals = Array.from({ length: 7 }, (_, index) => index * step);
  return axis(title, { range: [0, top], tickvals, ticktext: tickvals.map((value) => (value ? label(value) : "0")) });
}

// `figure` gives traces and a layout. It is asked again when the theme or the width changes.
function chart(element, figure) {
  const draw = () => {
    const [traces, layout] = figure(element.clientWidth);
    const frame = {
      width: element.clientWidth,
      height: 320,
      margin: { l: 8, r: 12, t: 12, b: 8 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
      hoverlabel: { bgcolor: colour("inset"), bordercolor: colour("line"), font: { color: colour("ink") }, align: "left" },
      hovermode: "closest",
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      showlegend: false,
    };
    return Plotly.react(element, traces, { ...frame, ...layout }, { displayModeBar: false, showTips: false });
  };
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (width !== element.clientWidth) requestAnimationFrame(draw);
    width = element.clientWidth;
  }).observe(element);
  document.addEventListener("themechange", draw);
  draw();
  return draw;
}

// Each name stands above its bar, which leaves the bars the whole width of a narrow screen.
function bandwidthFigure({ bars, ceilings }) {
  const rows = bars.map((_, row) => row);
  const trace = {
    type: "bar", orientation: "h", x: pluck(bars, "gbytes"), y: rows, width: 0.3,
    marker: { color: "#1f8fa3", opacity: bars.map((bar) => (bar.estimated ? 0.55 : 1)) },
    ...hovering(bars),
  };
  const names = bars.map((bar, row) => ({
    text: `<span style="color:${colour("ink")}">${bar.name}</span>  ${bar.text}`,
    x: 0, xref: "paper", xanchor: "left", y: row - 0.42, showarrow: false, borderpad: 0, font: { size: 11 },
  }));
  const limits = ceilings.map(({ name, rate }) => ({
    type: "scatter", mode: "lines", name, x: [rate, rate], y: [-1, bars.length], line: dashed(), hoverinfo: "name", showlegend: true,
  }));
  const layout = {
    height: 84 + 32 * bars.length,
    showlegend: limits.length > 0,
    annotations: names,
    xaxis: axis("GB/s", { rangemode: "tozero", fixedrange: true }),
    yaxis: { visible: false, range: [bars.length - 0.6, -0.8], fixedrange: true },
  };
  return [[{ ...trace, showlegend: false }, ...limits], layout];
}

function rooflineFigure({ roofline, ceilings, bars }) {
  const key = roofline.length <= SERIES.length ? "name" : "family"; // a few points can each have a colour
  const families = [...new Set(pluck(roofline, key))];
  const traces = families.map((family, index) => {
    const points = roofline.filter((point) => point[key] === family);
    const style = marker(index);
    return {
      type: "scatter", mode: "markers", name: family, x: pluck(points, "intensity"), y: pluck(points, "gflops"),
      marker: { ...style, size: 9, symbol: points.map((point) => style.symbol + (point.estimated ? "-open" : "")) },
      showlegend: families.length <= 12, cliponaxis: false,
      ...hovering(points),
    };
  });
  const intensities = pluck(roofline, "intensity");
  const x = [Math.min(...intensities) / 2, Math.max(...intensities) * 2];
  for (const { name, rate } of ceilings) {
    traces.push({ type: "scatter", mode: "lines", name, x, y: x.map((each) => each * rate), line: dashed(), hoverinfo: "name" });
  }
  const layout = {
    height: Math.max(320 + 14 * Math.min(families.length, 12), Math.min(84 + 32 * bars.length, 480)),
    showlegend: true,
    xaxis: logAxis("FLOP per byte", x),
    yaxis: logAxis("GFLOP/s", traces.flatMap((trace) => trace.y)),
  };
  return [traces, layout];
}

// A benchmark that lacks the measure that was asked for shows its time.
function sweepFigure(sweep, wanted) {
  const everyPoint = sweep.curves.flatMap((curve) => curve.points);
  const measure = everyPoint.some((point) => point.measures[wanted]) ? wanted : "time";
  const categories = sweep.scale === "category";
  const traces = sweep.curves.map((curve, index) => {
    const points = curve.points.filter((point) => point.measures[measure]);
    const values = points.map((point) => point.measures[measure]);
    const style = marker(index);
    return {
      type: "scatter", mode: categories ? "markers" : "lines+markers", name: curve.name,
      x: pluck(points, "x"), y: pluck(values, 0), marker: style, line: { color: style.color, width: 1.8 },
      error_y: {
        array: values.map(([value, , high]) => (high === null ? null : high - value)),
        arrayminus: values.map(([value, low]) => (low === null ? null : value - low)),
        color: style.color, thickness: 1.2, width: 4,
      },
      ...hovering(points),
    };
  });
  const [xs, ys] = [[...new Set(pluck(everyPoint, "x"))], traces.flatMap((trace) => trace.y)];
  const ticks = !categories && xs.length <= 8 ? { tickvals: xs, ticktext: xs.map(plainNumber) } : {};
  const ends = everyPoint.flatMap((point) => point.measures[measure] ?? []);
  const spread = Math.max(...ys) > 8 * Math.min(...ys);
  const layout = {
    height: 300 + 10 * sweep.curves.length,
    showlegend: sweep.curves.length > 1,
    scattermode: categories ? "group" : "overlay",
    scattergap: 0.6,
    xaxis: sweep.scale === "log" ? { ...logAxis(sweep.axis, xs), ...ticks } : axis(sweep.axis, { type: sweep.scale, ...ticks }),
    yaxis: measure === "time" ? (spread ? logAxis : linearAxis)("median time", ends, plainTime) : linearAxis(measure, ends),
  };
  return [traces, layout];
}

function setUpSweeps(sweeps) {
  let wanted = "time";
  const elements = document.querySelectorAll(".sweep");
  const redraws = sweeps.map((sweep, index) => chart(elements[index], () => sweepFigure(sweep, wanted)));
  const points = sweeps.flatMap((sweep) => sweep.curves).flatMap((curve) => curve.points);
  const measures = ["time", "GB/s", "GFLOP/s"].filter((name) => points.some((point) => point.measures[name]));
  const mark = () => buttons.forEach((each) => each.setAttribute("aria-pressed", each.textContent === wanted));
  const buttons = measures.map((name) =>
    button(name, () => {
      wanted = name;
      mark();
      redraws.forEach((redraw) => redraw());
    }),
  );
  mark();
  if (buttons.length > 1) document.getElementById("measures").append(...buttons);
}

if (chartData.sweeps.length) setUpSweeps(chartData.sweeps);
if (chartData.rates) chart(document.getElementById("bandwidth-chart"), () => bandwidthFigure(chartData.rates));
if (chartData.rates?.roofline.length) chart(document.getElementById("roofline-chart"), () => rooflineFigure(chartData.rates));
