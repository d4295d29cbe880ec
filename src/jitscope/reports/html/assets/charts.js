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
  return { title: { text: title, standoff: 8 }, ...style, ...options };
}

// Plotly's own logarithmic ticks are bare digits between the powers of ten.
function logAxis(title, values, options) {
  const decades = Math.log10(Math.max(...values) / Math.min(...values));
  const ticks = decades > 2.5 ? { dtick: Math.ceil(decades / 8) } : {};
  return axis(title, { type: "log", minorloglabels: "complete", tickformat: "~r", ...ticks, ...options });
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
  const families = [...new Set(pluck(roofline, "family"))];
  const traces = families.map((family, index) => {
    const points = roofline.filter((point) => point.family === family);
    const style = marker(index);
    return {
      type: "scatter", name: family, x: pluck(points, "intensity"), y: pluck(points, "gflops"),
      mode: roofline.length <= 8 ? "markers+text" : "markers", text: pluck(points, "name"), textposition: "top center",
      marker: { ...style, size: 9, symbol: points.map((point) => style.symbol + (point.estimated ? "-open" : "")) },
      showlegend: families.length > 1 && families.length <= 12, cliponaxis: false,
      ...hovering(points),
    };
  });
  const intensities = pluck(roofline, "intensity");
  const x = [Math.min(...intensities) / 2, Math.max(...intensities) * 2];
  for (const { name, rate } of ceilings) {
    traces.push({ type: "scatter", mode: "lines", name, x, y: x.map((each) => each * rate), line: dashed(), hoverinfo: "name" });
  }
  const layout = {
    height: Math.max(320, Math.min(84 + 32 * bars.length, 480)),
    showlegend: true,
    xaxis: logAxis("FLOP per byte", x, { range: x.map(Math.log10) }),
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
  const ticks = !categories && xs.length <= 8 ? { tickvals: xs, ticktext: xs.map((x) => x.toLocaleString("en")) } : {};
  const seconds = { tickformat: "~s", ticksuffix: "s" };
  const spread = Math.max(...ys) > 8 * Math.min(...ys);
  const linear = (title, options) => axis(title, { rangemode: "tozero", ...options });
  const layout = {
    height: 300 + 10 * sweep.curves.length,
    showlegend: sweep.curves.length > 1,
    scattermode: categories ? "group" : "overlay",
    scattergap: 0.6,
    xaxis: sweep.scale === "log" ? logAxis(sweep.axis, xs, { tickformat: "~s", ...ticks }) : axis(sweep.axis, { type: sweep.scale, ...ticks }),
    yaxis: measure !== "time" ? linear(measure) : spread ? logAxis("median time", ys, seconds) : linear("median time", seconds),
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
