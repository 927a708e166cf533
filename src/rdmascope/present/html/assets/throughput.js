// Payload over time, with loss and congestion under it, from the numbers of throughput.py.

const EVENT_ROW = 24, FEWEST_BINS = 64, MOST_BINS = 512;
const PACKETS_A_BIN = 8; // with fewer, a rate shows only where single packets fell
const sum = (values) => values.reduce((total, value) => total + value, 0);

// The steps between two times, joined into as many bins as their packets can fill.
function binned(data, [from, to]) {
  const steps = data.new.length, stepAt = (time) => Math.max(0, Math.min(steps - 1, Math.floor((time - data.start) / data.step)));
  const seen = data.packets.slice(stepAt(from), stepAt(to) + 1);
  const busyBins = (joined) => new Set(seen.flatMap((packets, at) => (packets ? [Math.floor(at / joined)] : []))).size;
  let joined = Math.ceil(seen.length / MOST_BINS);
  while (joined * FEWEST_BINS < seen.length && busyBins(joined) * PACKETS_A_BIN > sum(seen)) joined *= 2;
  const length = joined * data.step;
  // The capture covers only part of the first and last bins. A rate is over that part, and a sliver joins its neighbour.
  const timeOf = (step) => Math.max(0, Math.min(data.end || data.step, data.start + step * data.step));
  const isInside = (step) => Math.min(timeOf(step), data.end - timeOf(step)) >= length / 2;
  const cuts = [0, ...Array.from({ length: Math.ceil(steps / joined) }, (_, at) => at * joined).filter(isInside), steps];
  const bins = cuts.slice(1).map((last, at) => {
    const start = timeOf(cuts[at]), end = last === steps ? data.end || data.step : timeOf(last);
    const rate = (sizes) => (sum(sizes.slice(cuts[at], last)) * 8e9) / (end - start);
    const mean = rate(data.new), peak = Math.max(mean, ...data.peak.slice(cuts[at], last));
    return { start, end, new: mean, resent: rate(data.resent), peak: length > data.run ? peak : mean };
  });
  return { length, bins: bins.filter((bin) => bin.end > from && bin.start < to) };
}

function drawSteps(u, bins, line) {
  const x = (time) => u.valToPos(time, "x", true), y = (rate) => u.valToPos(rate, "y", true), { ctx } = u;
  ctx.beginPath();
  for (const bin of bins) for (const time of [bin.start, bin.end]) ctx.lineTo(x(time), y(bin[line.name]));
  ctx.setLineDash(line.dash.map((length) => length * devicePixelRatio));
  Object.assign(ctx, { strokeStyle: colour(line.colour), lineWidth: line.width * devicePixelRatio }).stroke();
  // The line itself does not fall to zero where the capture ends.
  for (const time of [bins.at(-1).end, bins[0].start]) ctx.lineTo(x(time), y(0));
  Object.assign(ctx, { fillStyle: `${colour(line.colour)}22` }).fill();
}

chartsOf("throughput", (holder, data) => {
  const lines = [{ name: "new", label: "New payload", colour: "blue", dash: [], width: 1.5 }];
  if (data.resent.some(Boolean)) lines.push({ name: "resent", label: "Retransmitted", colour: "orange", dash: [4, 3], width: 1.5 });
  const whole = widened([0, data.end || data.step], 0.006, 0);
  if (binned(data, whole).bins.some((bin) => bin.peak > 1.1 * bin.new)) {
    lines.unshift({ name: "peak", label: "Peak in bursts", colour: "grey", dash: [], width: 1 });
  }
  const bar = add(holder, "div", "bar"), entries = key(bar, lines.map((line) => ({ ...line, shape: "line", size: 8, hollow: 2 })));
  const note = add(entries[0].parentNode, "span", "aside"), zoom = new Zoom(bar, whole);
  const boxes = entries.map((entry) => Object.assign(add(entry, "input", "controls"), { type: "checkbox", checked: true, hidden: lines.length === 1 }));
  const shown = () => lines.filter((_, at) => boxes[at].checked);
  const left = Math.max(84, widest(data.events.map((row) => row.label)) + 14), hasEvents = data.events.length > 0;
  let view;
  const range = () => {
    view = binned(data, zoom.view);
    note.textContent = `Averages are over ${quantity(view.length, TIME_UNITS).replace(/\.0+ /, " ")}.`;
    return [0, Math.max(0, ...shown().flatMap((line) => view.bins.map((bin) => bin[line.name]))) * 1.08 || 1];
  };
  const rates = plot(add(holder, "div"), [whole, [0, 0]], {
    zoom,
    height: hasEvents ? 180 : 220,
    scales: { y: { range } },
    axes: [
      hasEvents ? { ...timeAxis(), label: null, size: 8, values: (u, ticks) => ticks.map(() => "") } : timeAxis(),
      axis({ size: left, incrs: WHOLE_STEPS, values: ticksIn(RATE_UNITS) }),
    ],
    draw: (u) => view.bins.length && shown().forEach((line) => drawSteps(u, view.bins, line)),
    describe(u) {
      // The highest within reach, as a burst may be a pixel wide.
      const [from, to] = [-3, 3].map((reach) => u.posToVal(u.cursor.left + reach, "x"));
      const [bin] = view.bins.filter(({ start, end }) => start <= to && from < end).sort((one, other) => other.peak - one.peak);
      if (!bin) return "";
      const figures = lines.filter((line) => line.name !== "peak" || view.length > data.run)
        .map((line) => `${line.label}: ${quantity(bin[line.name], RATE_UNITS)}`);
      return [[bin.start, bin.end].map((time) => quantity(time, TIME_UNITS, data.step)).join(" to "), ...figures].join("\n");
    },
  });
  for (const box of boxes) box.addEventListener("change", () => rates.redraw());
  if (hasEvents) events(add(holder, "div", "events"), data.events, zoom, left);
});

// A row for each kind and priority. Steps that share a few pixels share a marker, which grows with their count.
function events(pane, rows, zoom, left) {
  let clusters = [];
  const cluster = (u, row) => {
    const found = new Map();
    row.times.forEach((start, at) => {
      const [from, to] = [Math.max(start, u.scales.x.min), Math.min(start + row.step, u.scales.x.max)];
      if (from >= to) return;
      const x = u.valToPos((from + to) / 2, "x"), cell = Math.round(x / 12);
      if (!found.has(cell)) found.set(cell, { x, start, count: 0 });
      Object.assign(found.get(cell), { end: start + row.step }).count += row.counts[at];
    });
    return [...found.values()];
  };
  plot(pane, [zoom.whole, [0, 0]], {
    zoom,
    height: EVENT_ROW * rows.length + 46, padding: [2, 44, 0, 0],
    scales: { y: { dir: -1, range: [-0.5, rows.length - 0.5] } },
    axes: [timeAxis(), axis({ size: left, splits: rows.map((_, at) => at), values: rows.map((row) => row.label) })],
    draw(u) {
      clusters = rows.map((row) => cluster(u, row));
      clusters.forEach((some, at) => {
        const most = extremes(some.map((one) => one.count))[1];
        for (const one of some) {
          const x = u.bbox.left + one.x * devicePixelRatio;
          mark(u.ctx, STYLES[rows[at].kind], x, u.valToPos(at, "y", true), 0.55 + 0.55 * Math.sqrt(one.count / most));
        }
      });
    },
    describe(u) {
      const at = Math.round(u.posToVal(u.cursor.top, "y"));
      const near = clusters[at]?.find((one) => Math.abs(one.x - u.cursor.left) < 7);
      if (!near) return "";
      const [from, to] = [Math.max(0, near.start), near.end].map((time) => quantity(time, TIME_UNITS, rows[at].step));
      return `${rows[at].label}: ${count(near.count)} from ${from} to ${to}`;
    },
  });
}
