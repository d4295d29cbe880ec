// The timeline: a row per process, thread and kernel. It follows charts.js, whose helpers it uses.

const KINDS = { "first build": "#3d6fd1", "built again": "#cf5a22", "cache load": "#23866c", failed: "#b3263c" };
const BANDS = "#1f8fa3";
const ROW_HEIGHT = 24;
const LABELLED = 300; // placing text in a bar is slow, so only the longest in view get their names

function bars(rows, options) {
  const place = { base: pluck(rows, "start"), x: pluck(rows, "length"), y: pluck(rows, "row") };
  return { type: "bar", orientation: "h", ...place, ...hovering(rows), ...options };
}

function timelineFigure({ rows, lives, slices, windows }, range, width) {
  const inView = (bar) => bar.start <= range[1] && bar.start + bar.length >= range[0];
  const pixels = (bar) => (bar.length / (range[1] - range[0])) * width;
  const drawn = (all) => {
    const taken = new Set(); // of hairlines that would cover each other, one is enough until the view is closer
    const isNew = (spot) => !taken.has(spot) && taken.add(spot);
    const spot = (bar) => `${bar.row} ${bar.kind} ${Math.floor(pixels({ length: bar.start }) / 2)}`;
    return all.filter((bar) => inView(bar) && (pixels(bar) >= 1 || isNew(spot(bar))));
  };
  const [builds, bands] = [drawn(slices), drawn(windows)];
  const traces = [
    bars(lives, { width: 0.12, marker: { color: colour("muted"), opacity: 0.5 } }),
    bars(bands, {
      width: 0.5,
      marker: { color: BANDS, opacity: bands.map((band) => 0.3 + 0.7 * band.busy), line: { color: BANDS, width: 0.5 } },
    }),
    bars(builds, {
      width: 0.84,
      marker: {
        color: builds.map((bar) => KINDS[bar.kind]),
        // A wide bar is parted from its neighbours; a thin one is outlined so that it shows at all.
        line: { color: builds.map((bar) => (pixels(bar) > 6 ? colour("card") : KINDS[bar.kind])), width: 1 },
      },
      text: builds.map((bar, index) => (index < LABELLED && pixels(bar) * 0.8 > 6.5 * bar.name.length ? bar.name : "")),
      textposition: "inside", insidetextanchor: "middle", textangle: 0, textfont: { color: "#fff", size: 11 },
    }),
  ];
  const layout = {
    height: 44 + ROW_HEIGHT * rows.length,
    barmode: "overlay",
    margin: { l: 8, r: 16, t: 28, b: 8 },
    xaxis: axis("", { range: [...range], side: "top", ticksuffix: " s", exponentformat: "none" }),
    yaxis: axis("", {
      tickvals: rows.map((_, row) => row), ticktext: rows, range: [rows.length - 0.5, -0.5],
      showgrid: false, fixedrange: true, ticklabelstandoff: 8, tickfont: { size: width < 500 ? 10 : 12 },
    }),
  };
  return [traces, layout];
}

function timelineLegend({ slices, windows }) {
  const kinds = new Set(pluck(slices, "kind"));
  const entries = Object.entries(KINDS).filter(([kind]) => kinds.has(kind));
  if (windows.length) entries.push(["calls", BANDS]);
  for (const [name, background] of entries) {
    const [entry, swatch] = [document.createElement("span"), document.createElement("i")];
    swatch.style.background = background;
    entry.append(swatch, name);
    document.getElementById("timeline-legend").append(entry);
  }
}

function setUpTimeline(timeline) {
  const element = document.getElementById("timeline-chart");
  const end = Math.max(1e-6, ...timeline.lives.map((life) => life.start + life.length));
  let range = [0, end];
  const redraw = chart(element, (width) => timelineFigure(timeline, range, width));
  const look = (middle, length) => {
    length = Math.min(Math.max(length, 1e-6), end);
    const start = Math.min(Math.max(middle - length / 2, 0), end - length);
    range = [start, start + length];
    redraw();
  };
  const MOVES = { "+": [0, 0.5], "=": [0, 0.5], "-": [0, 2], ArrowLeft: [-0.25, 1], ArrowRight: [0.25, 1], 0: [0, Infinity] };
  const move = (key) => {
    const [shift, zoom] = MOVES[key];
    const length = range[1] - range[0];
    look(range[0] + length * (0.5 + shift), length * zoom);
  };
  element.on("plotly_relayout", (change) => {
    const [from, to] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (from !== undefined && to !== undefined) look((from + to) / 2, to - from);
  });
  element.on("plotly_doubleclick", () => setTimeout(() => move("0")));
  document.getElementById("timeline").addEventListener("keydown", (event) => {
    if (!Object.hasOwn(MOVES, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    move(event.key);
  });
  for (const each of document.querySelectorAll("#timeline [data-key]")) {
    each.addEventListener("click", () => move(each.dataset.key));
  }
  timelineLegend(timeline);
}

if (chartData.timeline) setUpTimeline(chartData.timeline);
