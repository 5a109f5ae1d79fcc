// The speed plot, and under it the speed token that was running at each tick.
const PLOT = { left: 58, right: 10, top: 8, bottom: 68, strip: 73, labels: 96 };
const KMH_PER_MPS = 3.6;

// Which of a decision's steps runs at a time.
const stepAt = (decision, time_s) => Math.floor((time_s - decision.time_s) / CONSTANTS.step_s + 1e-6);

class Timeline {
  constructor(replay) {
    this.replay = replay;
    this.data = replay.data;
    this.scrubber = $("#scrubber");
    this.scrubber.addEventListener("input", () => replay.jump(Number(this.scrubber.value)));
    this.draw();
  }

  x(time_s) {
    const share = time_s / Math.max(this.data.ticks.time_s[this.replay.last], CONSTANTS.tick_s);
    return PLOT.left + clamp(share, 0, 1) * (this.width - PLOT.left - PLOT.right);
  }

  draw() {
    const { ticks } = this.data;
    const { marks } = this.replay;
    const inRow = (row) => marks.filter((mark) => mark.row === row);
    $("#timeline").classList.toggle("two-rows", inRow("below").length > 0);
    this.scrubber.max = this.replay.last;
    this.width = $("#timeline").clientWidth;
    const end_s = ticks.time_s[this.replay.last];
    const top_kmh = 10 * Math.ceil((ticks.speed_mps.reduce((a, b) => Math.max(a, b)) * KMH_PER_MPS + 1) / 10);
    this.y = (speed_mps) => PLOT.bottom - ((speed_mps * KMH_PER_MPS) / top_kmh) * (PLOT.bottom - PLOT.top);
    const curve = ticks.time_s.map((time_s, tick) => `${this.x(time_s)},${this.y(ticks.speed_mps[tick])}`).join(" ");
    const every_s = roundUp(Math.max((end_s * 80) / Math.max(this.width, 1), 0.1));
    this.cursor = svg("g", { class: "cursor" }, svg("path", { d: `M0 0V${PLOT.strip + 12}` }), svg("circle", { r: 4 }));
    refill(
      $("#plot"),
      [0, top_kmh / 2, top_kmh].map((kmh) => [
        svg("path", { class: "grid", d: `M${PLOT.left} ${this.y(kmh / KMH_PER_MPS)}H${this.width - PLOT.right}` }),
        svg("text", { x: PLOT.left - 8, y: this.y(kmh / KMH_PER_MPS) + 4, "text-anchor": "end" }, kmh === top_kmh ? `${kmh} km/h` : String(kmh)),
      ]),
      Array.from({ length: Math.floor(end_s / every_s) + 1 }, (_, n) =>
        svg("text", { x: this.x(n * every_s), y: PLOT.labels, "text-anchor": this.x(n * every_s) > this.width - 20 ? "end" : "middle" }, `${+(n * every_s).toFixed(1)} s`),
      ),
      svg("polygon", { class: "area", points: `${this.x(0)},${PLOT.bottom} ${curve} ${this.x(end_s)},${PLOT.bottom}` }),
      svg("polyline", { class: "curve", points: curve }),
      this.strip(),
      inRow("above").map((mark) => svg("path", { class: `marked ${mark.kind}`, d: `M${this.x(mark.time_s)} 0V${PLOT.strip}` })),
      this.cursor,
    );
    this.scrubber.style.left = `${PLOT.left}px`;
    this.scrubber.style.width = `${this.width - PLOT.left - PLOT.right}px`;
    const buttons = (row) =>
      groupMarks(inRow(row), (mark) => [this.x(mark.time_s), 0], (group) => this.replay.visit(group)).map(
        ({ x, kinds, label, more, title, click }) =>
          html("button", { class: `badge ${row} ${kinds}`, style: `left:${x}px`, title, "aria-label": title, click }, label, more && html("sup", {}, more)),
      );
    refill($("#marks"), buttons("above"), buttons("below"));
  }

  strip() {
    const { ticks, decisions } = this.data;
    const spans = [];
    ticks.time_s.forEach((time_s, tick) => {
      const decision = decisions[ticks.decision[tick]];
      const token = decision?.plan?.[stepAt(decision, time_s)]?.[0];
      const fill = ticks.fallback[tick] ? "var(--ink)" : (COLOURS.get(token) ?? "var(--line)");
      if (spans.at(-1)?.fill !== fill) spans.push({ fill, x: this.x(time_s) });
    });
    return spans.map(({ fill, x }, index) => {
      const width = (spans[index + 1]?.x ?? this.width - PLOT.right) - x;
      return svg("rect", { x, y: PLOT.strip, width: Math.max(width, 0), height: 9, style: `fill:${fill}` });
    });
  }

  show(tick) {
    const { time_s, speed_mps } = this.data.ticks;
    this.scrubber.value = tick;
    this.scrubber.setAttribute("aria-valuetext", seconds(time_s[tick]));
    this.cursor.setAttribute("transform", `translate(${this.x(time_s[tick])})`);
    this.cursor.lastChild.setAttribute("cy", this.y(speed_mps[tick]));
  }
}
