"use strict";
// What the charts share: units, markers, keys, zooming, and a uPlot that follows the page's width and theme.

const FONT = "12px system-ui, sans-serif";
const TIME_UNITS = ["ns", "us", "ms", "s"], RATE_UNITS = ["b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"];
const STYLES = {
  request: { label: "Request", shape: "dot", size: 2.4, colour: "blue" },
  response: { label: "READ or atomic response", shape: "plus", size: 3, colour: "green", hollow: 1.2 },
  ack: { label: "ACK", shape: "square", size: 4, colour: "green", hollow: 1.2 },
  resent: { label: "Retransmission", shape: "diamond", size: 4.2, colour: "orange" },
  resent_response: { label: "Retransmitted response", shape: "diamond", size: 4, colour: "orange", hollow: 1.3 },
  nak: { label: "NAK", shape: "cross", size: 4.5, colour: "red", hollow: 2.2 },
  rnr_nak: { label: "RNR NAK", shape: "down", size: 6, colour: "purple" },
  fatal_nak: { label: "Fatal NAK", shape: "square", size: 7.5, colour: "red" },
  cnp: { shape: "up", size: 6, colour: "green" },
  ce: { shape: "dot", size: 4, colour: "blue", hollow: 1.5 },
  pause: { shape: "square", size: 6, colour: "faint" },
};

// A canvas cannot use the style sheet's variables, so they are read here, once for each theme.
let colours = {};
addEventListener("restyle", () => (colours = {}));
const colour = (name) => (colours[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());

const count = (value) => value.toLocaleString("en");
const extremes = (values) => values.reduce(([low, high], at) => [Math.min(low, at), Math.max(high, at)], [Infinity, -Infinity]);
const valueUnder = (u) => u.posToVal(u.cursor.left, "x");

function widened([low, high], share, least) {
  const margin = Math.max((high - low) * share, least);
  return [low - margin, high + margin];
}

// `fine` is the least difference that must show.
function quantity(value, units, fine = Math.abs(value) / 100, size = Math.abs(value)) {
  if (!value) return "0";
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log10(size) / 3)));
  const digits = Math.max(0, Math.min(9, Math.ceil(3 * power - Math.log10(fine) - 1e-9)));
  return `${(value / 1000 ** power).toFixed(digits)} ${units[power]}`;
}

function axis(more) {
  const line = { stroke: () => colour("grid"), width: 1 };
  return { stroke: () => colour("faint"), font: FONT, labelFont: FONT, labelSize: 18, grid: line, ticks: { ...line, size: 4 }, ...more };
}

const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });
const widest = (texts) => Math.ceil(Math.max(0, ...texts.map((text) => ruler.measureText(text).width)));

const WHOLE_STEPS = Array.from({ length: 19 }, (_, power) => [1, 2, 5].map((lead) => lead * 10 ** power)).flat();
const ticksIn = (units) => (u, ticks, _axis, _space, step) => ticks.map((at) => quantity(at, units, step, ticks.at(-1)));
// The closer the zoom, the more digits a tick has.
const tickSpace = (u, _axis, min, max) => Math.max(80, widest([quantity(max, TIME_UNITS, (max - min) / 20)]) + 24);
const timeAxis = () =>
  axis({ label: "Time since the first packet", size: 26, space: tickSpace, incrs: WHOLE_STEPS, values: ticksIn(TIME_UNITS) });

// Each shape is corners around the origin, so that no two kinds differ by colour alone.
const ring = (sides, turn = 0) =>
  Array.from({ length: sides }, (_, at) => [Math.sin, Math.cos].map((f) => f(((at + turn) * 2 * Math.PI) / sides)));
const SHAPES = {
  dot: ring(12), diamond: ring(4), square: ring(4, 0.5), down: ring(3), up: ring(3, 0.5),
  cross: [[-1, -1], [1, 1], [0, 0], [1, -1], [-1, 1], [0, 0]],
  plus: [[-1, 0], [1, 0], [0, 0], [0, -1], [0, 1], [0, 0]],
  line: [[-1, 0], [1, 0]],
};

function mark(ctx, style, x, y, scale = 1) {
  const radius = style.size * scale * devicePixelRatio;
  ctx.beginPath();
  for (const [dx, dy] of SHAPES[style.shape]) ctx.lineTo(x + dx * radius, y + dy * radius);
  if (!style.dash) ctx.closePath();
  ctx.fillStyle = ctx.strokeStyle = colour(style.colour);
  ctx.lineWidth = (style.hollow ?? 0) * devicePixelRatio;
  ctx.setLineDash((style.dash ?? []).map((length) => length * devicePixelRatio));
  if (style.hollow) ctx.stroke();
  else ctx.fill();
}

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

// Returns its entries.
function key(parent, styles) {
  const row = add(parent, "div", "key");
  return styles.map((style) => {
    const entry = add(row, "label"), canvas = add(entry, "canvas");
    const paint = () => {
      canvas.width = canvas.height = 16 * devicePixelRatio;
      mark(canvas.getContext("2d"), style, canvas.width / 2, canvas.height / 2);
    };
    paint();
    addEventListener("restyle", paint);
    entry.append(style.label);
    return entry;
  });
}

// The stretch of the x axis that some plots show, with the earlier ones to go back to. Its buttons go into `bar`.
class Zoom {
  constructor(bar, whole, first = whole) {
    Object.assign(this, { whole, views: [first], plots: [] });
    const controls = add(bar, "span", "controls");
    [this.undo, this.out] = ["Undo zoom", "Zoom out"].map((text) => add(controls, "button", "", text));
    this.undo.addEventListener("click", () => this.views.pop() && this.apply());
    this.out.addEventListener("click", () => this.to(whole));
    this.apply();
  }

  get view() {
    return this.views.at(-1);
  }

  to(view) {
    if (view === this.view) return;
    this.views.push(view);
    this.apply();
  }

  apply() {
    const [min, max] = this.view;
    for (const u of this.plots) u.setScale("x", { min, max });
    this.undo.disabled = this.views.length === 1;
    this.out.disabled = this.view === this.whole;
  }
}

const NO_LINE = { paths: () => null, points: { show: false } };

// `draw(u)` paints the chart, and `describe(u)` words what is under the cursor.
function plot(pane, data, { draw, describe, zoom, ...options }) {
  pane.classList.add("pane");
  const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
  const paint = (u) => {
    u.ctx.save();
    u.ctx.beginPath();
    u.ctx.rect(u.bbox.left, u.bbox.top, u.bbox.width, u.bbox.height);
    u.ctx.clip();
    draw(u);
    u.ctx.restore();
  };
  const showTip = (u) => {
    tip.textContent = u.cursor.left >= 0 ? describe(u) : "";
    tip.hidden = !tip.textContent;
    const fits = u.cursor.left + tip.offsetWidth + 12 < u.over.clientWidth;
    tip.style.left = `${fits ? u.cursor.left + 12 : u.cursor.left - tip.offsetWidth - 12}px`;
    tip.style.top = `${u.cursor.top + 12}px`;
  };
  const selected = (u) => {
    const view = [u.select.left, u.select.left + u.select.width].map((x) => u.posToVal(x, "x"));
    u.setSelect({ width: 0, height: 0 }, false);
    if (view[1] - view[0] > 10) zoom.to(view); // ticks are whole nanoseconds
  };
  const [min, max] = zoom.view;
  const u = new uPlot(
    {
      width: pane.clientWidth,
      padding: [10, 44, 0, 0],
      legend: { show: false },
      series: [{}, NO_LINE],
      cursor: { y: false, points: { show: false }, drag: { dist: 4, setScale: false }, bind: { dblclick: () => () => zoom.to(zoom.whole) } },
      hooks: { draw: [paint], setCursor: [showTip], setSelect: [selected] },
      ...options,
      scales: { ...options.scales, x: { time: false, min, max, range: (_, ...ends) => ends, ...options.scales.x } },
    },
    data,
    pane,
  );
  u.over.append(tip);
  zoom.plots.push(u);
  // At once, as printing does not wait.
  const fit = () => u.batch(() => u.setSize({ width: pane.clientWidth, height: u.height }));
  new ResizeObserver(() => u.width === pane.clientWidth || fit()).observe(pane);
  addEventListener("restyle", fit);
  pane.plot = u;
  return u;
}

function chartsOf(kind, make) {
  for (const holder of document.querySelectorAll(`[data-chart="${kind}"]`)) make(holder, JSON.parse(holder.firstChild.textContent));
}
