// Both speeds over time, above a strip for each side with its plans' first steps and its infractions.
const KMH = 3.6;
const PLOT = { left: 26, right: 8, top: 14, strip: 10, gap: 4, axis: 16 };

class PairTimeline {
  constructor(data, sides, end_s) {
    Object.assign(this, { data, sides, end_s });
    this.draw();
  }

  draw() {
    const { width, height } = $("#pair-timeline").getBoundingClientRect();
    const span = width - PLOT.left - PLOT.right;
    const floor = height - PLOT.axis - 2 * (PLOT.strip + PLOT.gap);
    const fastest = this.sides.flatMap((side) => side.data.ticks.speed_mps).reduce((a, b) => Math.max(a, b), 1);
    const top_kmh = 10 * Math.ceil((fastest * KMH) / 10);
    const x = (this.x = (time_s) => +(PLOT.left + (span * time_s) / (this.end_s || 1)).toFixed(1));
    const y = (speed_kmh) => +(floor - ((floor - PLOT.top) * Math.max(speed_kmh, 0)) / top_kmh).toFixed(1);
    const upright = (time_s, kind) => svg("line", { class: kind, x1: x(time_s), x2: x(time_s), y1: PLOT.top, y2: height - PLOT.axis });
    const step_s = roundUp(Math.max((60 * this.end_s) / span, 0.1));
    const times_s = Array.from({ length: Math.floor(this.end_s / step_s) + 1 }, (_, n) => +(n * step_s).toFixed(1));
    this.cursor = upright(0, "cursor");
    refill(
      $("#pair-plot"),
      [0, top_kmh].map((speed_kmh) => [
        svg("line", { class: "grid", x1: PLOT.left, x2: x(this.end_s), y1: y(speed_kmh), y2: y(speed_kmh) }),
        svg("text", { x: PLOT.left - 5, y: y(speed_kmh) + (speed_kmh ? -4 : 0), "text-anchor": "end" }, String(speed_kmh)),
      ]),
      svg("text", { x: PLOT.left, y: PLOT.top - 4 }, "km/h"),
      times_s.map((time_s) => svg("text", { x: x(time_s), y: height - 3, "text-anchor": "middle" }, `${time_s} s`)),
      this.sides.map((side, row) => {
        const { time_s, speed_mps } = side.data.ticks;
        const points = time_s.map((each_s, tick) => `${x(each_s)},${y(speed_mps[tick] * KMH)}`).join(" ");
        return [
          svg("polyline", { class: `speed side-${side.label}`, points }),
          this.strip(side, floor + PLOT.gap + row * (PLOT.strip + PLOT.gap)),
        ];
      }),
      this.data.divergences.map((each) => upright(each.time_s, "divergence")),
      this.cursor,
    );
    Object.assign($("#pair-scrubber").style, { left: `${PLOT.left}px`, width: `${span}px` });
  }

  strip(side, y) {
    const colour = ({ plan, last_waypoint }) => COLOURS.get(plan?.[0]?.[0]) ?? (last_waypoint ? "var(--faint)" : "var(--line)");
    const changes = side.data.decisions.filter((each, n, all) => !n || colour(each) !== colour(all[n - 1]));
    const bar = (from_s, to_s, fill) =>
      svg("rect", { x: this.x(from_s), y, width: Math.max(this.x(to_s) - this.x(from_s), 0), height: PLOT.strip, style: `fill:${fill}` });
    return svg(
      "g",
      { class: `side-${side.label}` },
      svg("text", { class: "name", x: PLOT.left - 5, y: y + PLOT.strip - 1, "text-anchor": "end" }, side.label.toUpperCase()),
      bar(0, side.end_s, "var(--well)"),
      changes.map((each, n) => bar(each.time_s, changes[n + 1]?.time_s ?? side.end_s, colour(each))),
      side.data.incidents.map((each) => svg("circle", { class: "hit", cx: this.x(each.time_s), cy: y + PLOT.strip / 2, r: 6 })),
    );
  }

  show(time_s) {
    this.cursor.setAttribute("transform", `translate(${this.x(time_s) - this.x(0)})`);
  }
}
