// A pair of drives under one cursor.
const DIVERGENCE_TITLES = { decision: "The decisions part", first_step: "The first steps part", speed: "The speeds part", path: "The paths part" };

class Pair {
  constructor(data, onMove) {
    const seek = (time_s) => this.jump(time_s);
    Object.assign(this, { data, onMove, time_s: 0, frame: null });
    this.sides = data.sides.map((side, index) => new Side("ab"[index], side, seek));
    this.end_s = Math.max(...this.sides.map((side) => side.end_s));
    this.map = new PairMap(data, this.sides, seek);
    this.timeline = new PairTimeline(data, this.sides, this.end_s);
    this.buttons = data.divergences.map(({ kind, time_s, text }) =>
      html("button", { click: () => seek(time_s) }, html("b", {}, `${DIVERGENCE_TITLES[kind]} at ${seconds(time_s)}`), html("span", {}, text)),
    );
    refill($("#divergences"), this.buttons.length ? this.buttons : html("p", {}, this.whyNoDivergence()));
    $("#pair-scrubber").max = Math.round(this.end_s / CONSTANTS.tick_s);
  }

  whyNoDivergence() {
    const undriven = this.sides.find((side) => !side.path_m.length);
    if (undriven) return `${undriven.label.toUpperCase()} did not drive this, so there is nothing to set against the other.`;
    const first = this.sides.find((side) => side.hasEnded(this.end_s));
    const until = first ? ` before ${first.label.toUpperCase()} ends, at ${seconds(first.end_s)}` : "";
    return `The drives do not part${until}.`;
  }

  show(time_s) {
    const tick = Math.round(clamp(time_s, 0, this.end_s) / CONSTANTS.tick_s);
    this.time_s = +(tick * CONSTANTS.tick_s).toFixed(3);
    $("#pair-scrubber").value = tick;
    $("#pair-scrubber").setAttribute("aria-valuetext", seconds(this.time_s));
    $("#pair-clock").textContent = seconds(this.time_s);
    this.sides.forEach((side, index) => side.show(this.time_s, this.sides[1 - index]));
    this.buttons.forEach((button, index) => button.classList.toggle("now", Math.abs(this.data.divergences[index].time_s - this.time_s) < SLACK_S));
    this.map.show(this.time_s);
    this.timeline.show(this.time_s);
    this.onMove(this.time_s);
  }

  redraw() {
    this.timeline.draw();
    this.show(this.time_s);
  }

  jump(time_s) {
    this.pause();
    this.show(time_s);
  }

  stepTick(direction) {
    this.jump(this.time_s + direction * CONSTANTS.tick_s);
  }

  stepDecision(direction) {
    const ahead_s = this.sides
      .flatMap((side) => side.data.decisions.map((each) => direction * (each.time_s - this.time_s)))
      .reduce((least, gap_s) => (gap_s > SLACK_S ? Math.min(least, gap_s) : least), Infinity);
    this.jump(this.time_s + (ahead_s < Infinity ? direction * ahead_s : 0));
  }

  toggle() {
    if (this.frame !== null) return this.pause();
    const [from_s, began_ms] = [hasCome(this.end_s, this.time_s) ? 0 : this.time_s, performance.now()];
    const advance = () => {
      this.show(from_s + (performance.now() - began_ms) / 1000);
      if (hasCome(this.end_s, this.time_s)) this.pause();
      else this.frame = requestAnimationFrame(advance);
    };
    $("#pair-play").textContent = "Pause";
    advance();
  }

  pause() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    $("#pair-play").textContent = "Play";
  }
}
