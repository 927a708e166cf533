// Histograms of latency, from the numbers of latency.py.

// Round values on a logarithmic axis, as many as have room for their labels.
function roomyTicks(min, max, pixels, space) {
  const fits = (ticks) => ticks.every((at, index) => !index || (pixels * Math.log(at / ticks[index - 1])) / Math.log(max / min) >= space);
  const powers = (every) => WHOLE_STEPS.filter((_, at) => at % (3 * every) === 0);
  const step = WHOLE_STEPS.find((length) => length > (max - min) / 3);
  const even = [0, 1, 2].map((at) => (Math.ceil(min / step) + at) * step);
  const choices = [WHOLE_STEPS, powers(1), powers(2), powers(3), powers(6)].map((ticks) => ticks.filter((at) => at >= min && at <= max));
  return choices[0].length < 2 ? even.filter((at) => at <= max) : (choices.find(fits) ?? []);
}

chartsOf("latency", (holder, { edges, counts }) => {
  const bar = add(holder, "div", "bar"), most = extremes(counts)[1];
  const logarithmic = (pixels, space, words) => ({
    splits: (u, _axis, min, max) => roomyTicks(min, max, pixels(u), space),
    filter: (u, ticks) => ticks,
    values: (u, ticks) => ticks.map((at, index) => words(at, /^[125]0*$/.test(at) ? at : Math.abs(at - (ticks[index - 1] ?? ticks[1] ?? 0)))),
  });
  plot(add(holder, "div"), [edges, [...counts, 0].map((some) => some || null)], {
    zoom: new Zoom(bar, [edges[0] / 2, edges.at(-1) * 2]),
    height: 200,
    scales: { x: { distr: 3 }, y: { distr: 3, range: [0.5, Math.max(2, most * 1.5)] } },
    axes: [
      axis({ label: "Latency", size: 26, ...logarithmic((u) => u.width - 130, 56, (at, fine) => quantity(at, TIME_UNITS, fine)) }),
      axis({ label: "Samples", size: widest([count(most)]) + 22, ...logarithmic(() => 146, 18, count) }),
    ],
    draw(u) {
      u.ctx.fillStyle = colour("blue");
      counts.forEach((some, at) => {
        const [left, right] = [edges[at], edges[at + 1]].map((edge) => u.valToPos(edge, "x", true));
        if (some) u.ctx.fillRect(left, u.valToPos(some, "y", true), Math.max(1, right - left - 1), u.bbox.height);
      });
    },
    describe(u) {
      const at = edges.findLastIndex((edge) => edge <= valueUnder(u));
      return counts[at] ? `${count(counts[at])} from ${quantity(edges[at], TIME_UNITS)} to ${quantity(edges[at + 1], TIME_UNITS)}` : "";
    },
  });
});
