// The three kinds of chart, from the numbers of charts.py.

const STYLES = {
  request: { label: "Request", shape: "dot", size: 2.4, colour: BLUE },
  response: { label: "READ or atomic response", shape: "plus", size: 3, colour: GREEN, hollow: 1.2 },
  ack: { label: "ACK", shape: "square", size: 4, colour: GREEN, hollow: 1.2 },
  resent: { label: "Resent", shape: "diamond", size: 4.2, colour: ORANGE },
  resent_response: { label: "Resent response", shape: "diamond", size: 4, colour: ORANGE, hollow: 1.3 },
  nak: { label: "NAK", shape: "cross", size: 4.5, colour: RED, hollow: 2.2 },
  rnr_nak: { label: "RNR NAK", shape: "down", size: 6, colour: PURPLE },
  fatal_nak: { label: "Fatal NAK", shape: "square", size: 7.5, colour: RED },
  cnp: { label: "CNP", shape: "up", size: 6, colour: GREEN },
  ce: { label: "CE or FECN", shape: "dot", size: 4, colour: BLUE, hollow: 1.5 },
  pause: { label: "Pause", shape: "square", size: 6, colour: GREY },
};
const PSNS = 2 ** 24, LEFT_AXIS = 84, EVENT_ROW = 24;
const count = (value) => value.toLocaleString("en");
const extremes = (values) => values.reduce(([low, high], at) => [Math.min(low, at), Math.max(high, at)], [Infinity, -Infinity]);
const timeUnder = (u) => u.posToVal(u.cursor.left, "x");

function widened([low, high], share, least) {
  const margin = Math.max((high - low) * share, least);
  return [low - margin, high + margin];
}

function throughput(holder, data) {
  const times = Array.from({ length: data.new.length + 1 }, (_, at) => data.start + at * data.step);
  const rates = (sizes) => [...sizes, sizes.at(-1)].map((size) => (size * 8e9) / data.step);
  const lines = [{ label: "New payload", colour: BLUE, dash: [], rates: rates(data.new) }];
  if (data.resent.some(Boolean)) lines.push({ label: "Resent payload", colour: ORANGE, dash: [4, 3], rates: rates(data.resent) });
  key(holder, lines.map((line) => ({ ...line, shape: "line", size: 8, hollow: 2 })));

  const plots = [], whole = widened([times[0], times.at(-1)], 0.006, 0);
  const onZoom = (min, max) => {
    for (const u of plots) if (u.scales.x.min !== min || u.scales.x.max !== max) u.setScale("x", { min, max });
  };
  const paths = uPlot.paths.stepped({ align: 1 });
  const hasEvents = data.events.length > 0;
  plots.push(plot(add(holder, "div"), [times, ...lines.map((line) => line.rates)], {
    height: hasEvents ? 170 : 210, whole, onZoom,
    scales: { y: { range: (u, low, high) => [0, high * 1.08 || 1] } },
    axes: [
      hasEvents ? { ...timeAxis(), label: null, size: 8, values: (u, ticks) => ticks.map(() => "") } : timeAxis(),
      axis({ size: LEFT_AXIS, incrs: WHOLE_STEPS, values: ticksIn(RATE_UNITS) }),
    ],
    series: [{}, ...lines.map(({ colour, dash }) => ({ stroke: colour, fill: `${colour}22`, width: 1.5, dash, paths, points: { show: false } }))],
    describe(u) {
      const at = Math.floor((timeUnder(u) - data.start) / data.step);
      if (!(at in data.new)) return "";
      const figures = lines.map((line) => `${line.label}: ${quantity(line.rates[at], RATE_UNITS)}`);
      return [quantity(times[at], TIME_UNITS, data.step), ...figures].join("\n");
    },
  }));
  if (hasEvents) plots.push(events(add(holder, "div", "events"), data.events, { whole, onZoom }));
}

// A row for each kind. Steps that share a few pixels share a marker, which grows with their count.
function events(pane, rows, shared) {
  let clusters = [];
  const cluster = (u, row) => {
    const found = new Map();
    row.times.forEach((start, at) => {
      const x = u.valToPos(start + row.step / 2, "x"), cell = Math.round(x / 12);
      if (!found.has(cell)) found.set(cell, { x, start, count: 0 });
      Object.assign(found.get(cell), { end: start + row.step }).count += row.counts[at];
    });
    return [...found.values()];
  };
  const names = rows.map((row) => STYLES[row.kind].label);
  return plot(pane, [shared.whole, [0, 0]], {
    ...shared,
    height: EVENT_ROW * rows.length + 46, padding: [2, 30, 0, 0],
    scales: { y: { dir: -1, range: [-0.5, rows.length - 0.5] } },
    axes: [timeAxis(), axis({ size: LEFT_AXIS, splits: names.map((_, at) => at), values: names })],
    series: [{}, { paths: () => null, points: { show: false } }],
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
      return `${names[at]}: ${count(near.count)} from ${from} to ${to}`;
    },
  });
}

function sequence(holder, data) {
  const names = data.kinds.map((kind) => data.names[kind]);
  const present = data.names.filter((name) => names.includes(name));
  const indexesOf = (...wanted) => names.flatMap((name, at) => (wanted.includes(name) ? [at] : []));
  const layers = present.map((name) => [STYLES[name], indexesOf(name)]);
  const sent = indexesOf("request", "resent");
  const wrapped = (psn) => ((psn % PSNS) + PSNS) % PSNS;
  key(holder, present.map((name) => STYLES[name]));

  const pane = (parent, title) => {
    add(parent, "p", "aside", title);
    const inView = (u, at) => data.times[at] >= u.scales.x.min && data.times[at] <= u.scales.x.max;
    const place = (u, at, onCanvas) => [u.valToPos(data.times[at], "x", onCanvas), u.valToPos(data.psns[at], "y", onCanvas)];
    return plot(parent, [data.times, data.psns], {
      height: 250,
      whole: widened(extremes(data.times), 0.02, 1000),
      scales: { y: { range: (u, low, high) => widened([low ?? 0, high ?? 0], 0.06, 1) } },
      axes: [timeAxis(), axis({ label: "PSN", size: LEFT_AXIS - 4, incrs: WHOLE_STEPS, values: (u, ticks) => ticks.map(wrapped) })],
      series: [{}, { paths: () => null, points: { show: false } }],
      draw(u) {
        u.ctx.beginPath();
        for (const at of sent) u.ctx.lineTo(...place(u, at, true));
        Object.assign(u.ctx, { strokeStyle: "#9fb4c9", lineWidth: devicePixelRatio, lineJoin: "round" }).stroke();
        const crowded = names.filter((_, at) => inView(u, at)).length > 600;
        for (const [style, indexes] of layers) {
          for (const at of indexes) if (inView(u, at)) mark(u.ctx, style, ...place(u, at, true), crowded ? 0.7 : 1);
        }
      },
      describe(u) {
        const distances = names.map((_, at) => {
          const [x, y] = place(u, at, false);
          return Math.hypot(x - u.cursor.left, y - u.cursor.top);
        });
        const least = extremes(distances)[0], at = distances.indexOf(least);
        if (least > 24) return "";
        const time = quantity(data.times[at], TIME_UNITS, 100);
        return `${STYLES[names[at]].label}, PSN ${wrapped(data.psns[at])}\nFrame ${data.frames[at]} at ${time}`;
      },
    });
  };

  const panes = add(holder, "div", "panes");
  const [left, right] = [add(panes, "div"), data.troubled && add(panes, "div")];
  pane(left, "From start to end");
  if (right) pane(right, "Around the first resend or NAK").setScale("x", firstTrouble(data, names));
}

// From before the first sending of the PSN in trouble, to after the run of resends.
function firstTrouble({ times, psns }, names) {
  const isRoutine = (name) => ["request", "response", "ack"].includes(name);
  const first = names.findIndex((name) => !isRoutine(name));
  const original = psns.findIndex((psn, at) => psn >= psns[first] || at === first);
  let last = first;
  for (let at = first; at < Math.min(names.length, first + 120); at++) {
    if (names[at].startsWith("resent")) last = at;
    else if (last > first && names[at] === "request") break;
  }
  const [min, max] = widened([times[original], times[last]], 0.25, 1000);
  return { min, max };
}

function latency(holder, { edges, counts }) {
  const round = (units) => (u, ticks) => ticks.map((at) => (at == null ? "" : units ? quantity(at, units, at) : count(at)));
  const decades = (u, ticks) => ticks.map((at) => (/^10*$/.test(at) ? at : null));
  const isNarrow = (u) => u.scales.x.max < 12 * u.scales.x.min;
  const steps = (u) => WHOLE_STEPS.filter((at) => at >= u.scales.x.min && at <= u.scales.x.max);
  plot(add(holder, "div"), [edges, [...counts, 0].map((some) => some || null)], {
    height: 200,
    whole: [edges[0] / 2, edges.at(-1) * 2],
    scales: { x: { distr: 3 }, y: { distr: 3, range: [0.5, Math.max(2, extremes(counts)[1] * 1.5)] } },
    axes: [
      axis({ label: "Latency", size: 26, splits: steps, filter: (u, ticks) => (isNarrow(u) || 60 * ticks.length < u.width ? ticks : decades(u, ticks)), values: round(TIME_UNITS) }),
      axis({ label: "Samples", size: 66, splits: WHOLE_STEPS.filter((at) => /^10*$/.test(at) && at <= extremes(counts)[1] * 1.5), filter: decades, values: round() }),
    ],
    series: [{}, { paths: () => null, points: { show: false } }],
    draw(u) {
      u.ctx.fillStyle = BLUE;
      counts.forEach((some, at) => {
        const [left, right] = [edges[at], edges[at + 1]].map((edge) => u.valToPos(edge, "x", true));
        if (some) u.ctx.fillRect(left, u.valToPos(some, "y", true), Math.max(1, right - left - 1), u.bbox.height);
      });
    },
    describe(u) {
      const at = edges.findLastIndex((edge) => edge <= timeUnder(u));
      return counts[at] ? `${count(counts[at])} from ${quantity(edges[at], TIME_UNITS)} to ${quantity(edges[at + 1], TIME_UNITS)}` : "";
    },
  });
}

for (const holder of document.querySelectorAll(".chart")) {
  ({ throughput, sequence, latency })[holder.dataset.chart](holder, JSON.parse(holder.firstChild.textContent));
}
