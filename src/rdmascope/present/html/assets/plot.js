"use strict";
// What the charts share: units, markers, keys, and a uPlot that zooms, resizes and has a tip.

const BLUE = "#0b6bb5", ORANGE = "#d9730d", GREEN = "#168a63", RED = "#c1121f", PURPLE = "#8a3fa8", GREY = "#5b6675";
const FONT = "12px system-ui, sans-serif";
const TIME_UNITS = ["ns", "µs", "ms", "s"], RATE_UNITS = ["b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"];

// `fine` is the least difference that must show.
function quantity(value, units, fine = Math.abs(value) / 100, size = Math.abs(value)) {
  if (!value) return "0";
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log10(size) / 3)));
  const digits = Math.max(0, Math.min(9, Math.ceil(3 * power - Math.log10(fine) - 1e-9)));
  return `${(value / 1000 ** power).toFixed(digits)} ${units[power]}`;
}

function axis(more) {
  const line = { stroke: "#e9edf2", width: 1 };
  return { stroke: GREY, font: FONT, labelFont: FONT, labelSize: 18, grid: line, ticks: { ...line, size: 4 }, ...more };
}

const WHOLE_STEPS = Array.from({ length: 19 }, (_, power) => [1, 2, 5].map((lead) => lead * 10 ** power)).flat();
const ticksIn = (units) => (u, ticks, _axis, _space, step) => ticks.map((at) => quantity(at, units, step, ticks.at(-1)));
const timeAxis = () =>
  axis({ label: "Time since the first packet", size: 26, space: 96, incrs: WHOLE_STEPS, values: ticksIn(TIME_UNITS) });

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
  ctx.fillStyle = ctx.strokeStyle = style.colour;
  ctx.lineWidth = (style.hollow ?? 0) * devicePixelRatio;
  ctx.setLineDash((style.dash ?? []).map((length) => length * devicePixelRatio));
  if (style.hollow) ctx.stroke();
  else ctx.fill();
}

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function key(parent, styles) {
  const row = add(parent, "div", "key");
  for (const style of styles) {
    const entry = add(row, "span"), canvas = add(entry, "canvas");
    canvas.width = canvas.height = 16 * devicePixelRatio;
    mark(canvas.getContext("2d"), style, canvas.width / 2, canvas.height / 2);
    entry.append(style.label);
  }
}

// `draw(u)` paints over the series, and `describe(u)` words what is under the cursor.
function plot(pane, data, { draw, describe, whole, onZoom, ...options }) {
  pane.classList.add("pane");
  const reset = add(pane, "button", "", "Zoom out");
  const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
  const paint = (u) => {
    u.ctx.save();
    u.ctx.beginPath();
    u.ctx.rect(u.bbox.left, u.bbox.top, u.bbox.width, u.bbox.height);
    u.ctx.clip();
    draw?.(u);
    u.ctx.restore();
  };
  const showTip = (u) => {
    tip.textContent = u.cursor.left >= 0 ? describe(u) : "";
    tip.hidden = !tip.textContent;
    const fits = u.cursor.left + tip.offsetWidth + 12 < u.over.clientWidth;
    tip.style.left = `${fits ? u.cursor.left + 12 : u.cursor.left - tip.offsetWidth - 12}px`;
    tip.style.top = `${u.cursor.top + 12}px`;
  };
  const zoomed = (u, scale) => {
    if (scale !== "x") return;
    const { min, max } = u.scales.x;
    reset.hidden = min <= whole[0] && max >= whole[1];
    onZoom?.(min, max);
  };
  const zoomOut = () => u.setScale("x", { min: whole[0], max: whole[1] });
  const u = new uPlot(
    {
      width: pane.clientWidth,
      padding: [10, 30, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { dist: 4 }, bind: { dblclick: () => zoomOut } },
      hooks: { draw: [paint], setCursor: [showTip], setScale: [zoomed] },
      ...options,
      scales: { ...options.scales, x: { time: false, min: whole[0], max: whole[1], range: (_, ...ends) => ends, ...options.scales.x } },
    },
    data,
    pane,
  );
  u.over.append(tip);
  reset.addEventListener("click", zoomOut);
  new ResizeObserver(() => u.setSize({ width: pane.clientWidth, height: u.height })).observe(pane);
  pane.plot = u;
  return u;
}
