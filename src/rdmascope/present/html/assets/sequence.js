// PSNs, or TCP's sequence numbers, against time, from the numbers of sequences.py.

const MOST_IN_TIP = 4;

chartsOf("sequence", (holder, data) => {
  const names = data.kinds.map((kind) => data.names[kind]);
  const present = data.names.filter((name) => names.includes(name));
  const indexesOf = (...wanted) => names.flatMap((name, at) => (wanted.includes(name) ? [at] : []));
  const style = (name) => ({ ...STYLES[name], label: data.labels[name] ?? STYLES[name].label });
  const lowestFirst = [...present].sort((one, other) => (other === "ack") - (one === "ack"));
  const layers = lowestFirst.map((name) => [STYLES[name], indexesOf(name)]);
  const sent = indexesOf("request", "resent");
  const wrapped = (psn) => ((psn % data.wrap) + data.wrap) % data.wrap;
  const whole = widened(extremes(data.times), 0.02, 1000);
  const inView = (u, at) => data.times[at] >= u.scales.x.min && data.times[at] <= u.scales.x.max;
  const place = (u, at, onCanvas) => [u.valToPos(data.times[at], "x", onCanvas), u.valToPos(data.psns[at], "y", onCanvas)];
  key(holder, present.map(style));

  // A NAK and the retransmission that it draws have one PSN and nearly one time. So the tip has the nearest marker of
  // each kind that the cursor touches, with the one that is drawn on top first.
  const describe = (u) => {
    const distance = (at) => {
      const [x, y] = place(u, at, false);
      return inView(u, at) ? Math.hypot(x - u.cursor.left, y - u.cursor.top) : Infinity;
    };
    const nearest = layers.map(([, indexes]) => indexes.reduce((best, at) => (distance(at) < distance(best) ? at : best))).reverse();
    const least = Math.min(...nearest.map(distance));
    if (least > 24) return "";
    return nearest
      .filter((at) => distance(at) <= Math.max(least, STYLES[names[at]].size + 2))
      .slice(0, MOST_IN_TIP)
      .map((at) => `${style(names[at]).label}: frame ${data.frames[at]}, ${data.number} ${wrapped(data.psns[at])}, at ${quantity(data.times[at], TIME_UNITS, 100)}`)
      .join("\n");
  };

  const pane = (parent, title, first) => {
    const bar = add(parent, "div", "bar");
    add(bar, "span", "aside", title);
    plot(add(parent, "div"), [data.times, data.psns], {
      zoom: new Zoom(bar, whole, first),
      height: 250,
      scales: { y: { range: (u, low, high) => widened([low ?? 0, high ?? 0], 0.06, 1) } },
      axes: [timeAxis(), axis({ label: data.number, size: widest([String(data.wrap)]) + 14, incrs: WHOLE_STEPS, values: (u, ticks) => ticks.map(wrapped) })],
      describe,
      draw(u) {
        u.ctx.beginPath();
        for (const at of sent) u.ctx.lineTo(...place(u, at, true));
        Object.assign(u.ctx, { strokeStyle: colour("pale"), lineWidth: devicePixelRatio, lineJoin: "round" }).stroke();
        const crowded = names.filter((_, at) => inView(u, at)).length > 600;
        for (const [style, indexes] of layers) {
          for (const at of indexes) if (inView(u, at)) mark(u.ctx, style, ...place(u, at, true), crowded ? 0.7 : 1);
        }
      },
    });
  };

  const panes = add(holder, "div", "panes");
  const [left, right] = [add(panes, "div"), data.troubled && add(panes, "div")];
  pane(left, "From start to end");
  if (right) pane(right, `Around the first retransmission or ${data.labels.nak}`, firstTrouble(data, names));
});

// From before the first sending of the PSN in trouble, to after the run of retransmissions.
function firstTrouble({ times, psns }, names) {
  const isRoutine = (name) => ["request", "response", "ack"].includes(name);
  const first = names.findIndex((name) => !isRoutine(name));
  const original = Math.max(0, psns.findIndex((psn, at) => psn >= psns[first] || at === first) - 2);
  let last = Math.max(first, names.findIndex((name) => name.startsWith("resent")));
  for (let at = last, end = Math.min(names.length, last + 120); at < end; at++) {
    if (names[at].startsWith("resent")) last = at;
    else if (names[at] === "request") break;
  }
  return widened([times[original], times[last]], 0.25, 1000);
}
