// One route's view. `seek` is the only way in which its time changes.
const EXPLANATIONS = new Map(CONSTANTS.explanations);
const STANDSTILLS = ["vehicle_blocked", "route_timeout", "scenario_timeouts"];

class Replay {
  constructor(data, onMove) {
    this.data = data;
    this.onMove = onMove;
    this.last = data.ticks.time_s.length - 1;
    this.tick = 0;
    this.playing = null;
    refill($("#replay"), $("#replay-template").content.cloneNode(true));
    this.describe();
    if (this.last < 0) {
      refill($("#transport"), data.under_way ? "No tick has been logged yet." : "No tick was logged.");
      $(".stage").hidden = true;
      return;
    }
    this.marks = marksOf(data);
    this.timeline = new Timeline(this);
    this.map = new RouteMap(this);
    this.cameras = new Cameras(this);
    this.listInfractions();
    const jumpTo = (time_s) => this.jump(this.tickAt(time_s));
    showDialogue(data.team?.dialogue ?? [], jumpTo);
    showReview(data.team?.review, jumpTo);
    const actions = {
      "#play": () => this.toggle(),
      "#tick-back": () => this.jump(this.tick - 1),
      "#tick-forward": () => this.jump(this.tick + 1),
      "#back": () => this.stepDecision(-1),
      "#forward": () => this.stepDecision(1),
      "#previous-tool": () => this.stepToolCall(-1),
      "#next-tool": () => this.stepToolCall(1),
    };
    for (const [selector, action] of Object.entries(actions)) $(selector).addEventListener("click", action);
    $("#follow").addEventListener("input", () => this.redraw());
  }

  get isRunning() {
    return Boolean(this.playing || (live?.following && !live.isOver));
  }

  get video() {
    return this.cameras.video;
  }

  describe() {
    const { id, status, outcome, about, scores, notes } = this.data;
    refill($("#route-id"), html("small", {}, "Route "), id);
    fill($("#status"), { class: `pill ${outcome}` }, [status]);
    $("#about").textContent = [...new Set(about)].join(" · ");
    const others = this.data.team?.others ?? [];
    refill($("#teammates"), others.length > 0 && "With", others.map(({ name }) => [" ", html("a", {}, name)]));
    refill($("#scores"), scores.map(([name, value, hint]) => html("div", {}, html("dt", {}, name), html("dd", {}, value, hint && html("small", {}, hint)))));
    refill($("#notes"), notes.map((note) => html("p", { class: "caveat" }, note)));
    this.showVerdict();
  }

  showVerdict() {
    const { verdict } = this.data;
    $("#verdict").hidden = !verdict;
    if (!verdict) return;
    const pill = (text, isGood) => html("span", { class: `pill ${isGood ? "success" : "failed"}` }, text);
    const row = ({ name, optional, status, fails, actual, expected, time_s }) =>
      html(
        "tr",
        {},
        html("th", { scope: "row" }, name, optional && " (optional)"),
        html("td", {}, pill(status, !fails)),
        [actual, expected, time_s === null ? "–" : seconds(time_s)].map((text) => html("td", { class: "number" }, text)),
      );
    const heads = ["Actual", "Expected", "Failed at"].map((text) => html("th", { class: "number" }, text));
    refill($("#verdict"), [
      html("h2", {}, "Verdict ", pill(verdict.result, verdict.has_passed), " ", html("small", {}, `Ended by: ${verdict.ended_by}`)),
      html("table", {}, html("thead", {}, html("tr", {}, html("th", {}, "Criterion"), html("th", {}, "Status"), heads)), verdict.criteria.map(row)),
    ]);
  }

  listInfractions() {
    const { incidents, untimed, losses } = this.data;
    const lost = losses.map(([cause, points]) => `${points.toFixed(1)} points ${cause}`).join(" and ");
    const explained = (name) => EXPLANATIONS.has(name) && html("p", { class: "faint hint" }, EXPLANATIONS.get(name));
    refill($("#infractions"), [
      html("h2", {}, "Infractions"),
      incidents.map((incident, index) => [
        html(
          "button",
          { class: "infraction", click: () => this.inspect(this.openingOf(index)) },
          html("span", { class: "badge" }, String(index + 1)),
          html("b", {}, incident.name),
          html("span", { class: "faint" }, seconds(incident.time_s), (incident.penalty ?? 1) < 1 && ` · ×${incident.penalty.toFixed(2)}`),
          html("small", {}, incident.message),
        ),
        causeCard(this, index),
      ]),
      !incidents.length && html("p", { class: "faint" }, "None."),
      causeCard(this, null),
      [...new Set(incidents.map(({ name }) => name))].map(explained),
      lost && html("p", { id: "losses" }, `Lost ${lost}.`),
      closeCalls(this),
      untimed.map(([name, messages]) =>
        html("details", {}, html("summary", {}, `${name}: ${messages.length} logged`), explained(name), html("pre", {}, messages.join("\n"))),
      ),
    ]);
  }

  // `pinned` shows a decision that never came into force.
  seek(tick, pinned) {
    const { ticks, decisions, incidents } = this.data;
    this.tick = tick = clamp(tick, 0, this.last);
    this.pinned = pinned;
    const time_s = ticks.time_s[tick];
    // Before any plan is in force, the decision that is awaited.
    const index = pinned ?? ticks.decision[tick] ?? decisions.findLastIndex((each) => each.time_s <= time_s);
    const decision = decisions[index];
    const inForce = index === ticks.decision[tick] ? decision : null;
    if (index !== this.shown) showDecision(this.data, (this.shown = index));
    document.querySelectorAll(".steps:not(.waypoints) li").forEach((node, step) => {
      node.classList.toggle("running", Boolean(inForce) && step === stepAt(decision, time_s));
    });
    document.querySelectorAll(".infraction").forEach((node, n) => node.classList.toggle("now", incidents[n].tick === tick));
    this.cameras.show(decision);
    $("#clock").textContent = seconds(time_s);
    $("#speed").textContent = `${Math.round(ticks.speed_mps[tick] * KMH_PER_MPS)} km/h`;
    $("#pedals").textContent = ticks.fallback[tick]
      ? `braking: ${ticks.fallback[tick]}`
      : ["throttle", "brake", "steer"].map((name) => `${name} ${ticks[name][tick].toFixed(2)}`).join(" · ");
    document.querySelectorAll("#teammates a").forEach((node, n) => (node.href = link({ route: this.data.team.others[n].route, t: time_s })));
    document.querySelectorAll("#dialogue .line").forEach((node, n) => {
      node.classList.toggle("now", this.data.team.dialogue[n].time_s === decision?.time_s);
    });
    $("#back").classList.toggle("spent", index <= 0);
    $("#forward").classList.toggle("spent", index >= decisions.length - 1);
    this.timeline.show(tick);
    this.map.show(tick, inForce);
    this.onMove(time_s, pinned);
  }

  // A seek that the reader asked for: it stops the playing, and moves the video too.
  jump(tick, pinned) {
    if (this.last < 0) return;
    live?.hold();
    this.pause();
    this.seek(tick, pinned);
    if (this.video) this.video.currentTime = this.data.ticks.time_s[this.tick] + CONSTANTS.tick_s / 2;
  }

  tickAt(time_s) {
    return tickAt(this.data, time_s);
  }

  // Goes to the nearest decision in that direction that `wanted` accepts, and never the other way in time.
  stepDecision(direction, wanted = () => true) {
    const { decisions } = this.data;
    let index = this.shown + direction;
    while (decisions[index] && !wanted(decisions[index])) index += direction;
    if (!decisions[index]) return;
    const { tick, pinned } = momentOf(this.data, index);
    this.jump(pinned !== undefined && direction > 0 ? Math.max(tick, this.tick) : tick, pinned);
  }

  stepToolCall(direction) {
    this.stepDecision(direction, (decision) => decision.calls.length > 0);
  }

  // Each call goes to the next of these marks.
  visit(marks) {
    const here = marks.findLastIndex((mark) => mark.tick === this.tick && mark.pinned === this.pinned);
    const mark = here < 0 ? marks[0] : marks[(here + 1) % marks.length];
    this.jump(mark.tick, mark.pinned);
  }

  // Goes to a moment with the map close enough to show the road users.
  inspect(tick, pinned) {
    if (this.data.review) $("#follow").checked = true;
    this.jump(tick, pinned);
  }

  // A standstill is charged long after it began, so it opens at its cause.
  openingOf(index) {
    const { kind, tick } = this.data.incidents[index];
    const cause = this.data.review?.causes.find((each) => each.incident === index);
    return cause && STANDSTILLS.includes(kind) ? cause.frame : tick;
  }

  nextIncident() {
    const ticks = this.data.incidents.map((incident, index) => this.openingOf(index)).sort((a, b) => a - b);
    if (ticks.length) this.inspect(ticks.find((tick) => tick > this.tick) ?? ticks[0]);
  }

  toggle() {
    if (this.isRunning || this.last < 0) return this.jump(this.tick);
    this.jump(this.tick < this.last ? this.tick : 0);
    const origin_s = performance.now() / 1000 - this.data.ticks.time_s[this.tick];
    // A pause can overtake the promise, and a real failure comes as the video's error event.
    this.video?.play().catch(() => {});
    const advance = () => {
      const tick = this.tickAt(this.video ? this.video.currentTime : performance.now() / 1000 - origin_s);
      if (tick === this.last || this.video?.ended) return this.jump(this.last);
      if (tick !== this.tick) this.seek(tick);
      this.playing = requestAnimationFrame(advance);
    };
    this.playing = requestAnimationFrame(advance);
    this.labelPlay();
  }

  pause() {
    if (!this.playing) return;
    cancelAnimationFrame(this.playing);
    this.playing = null;
    this.video?.pause();
    this.labelPlay();
  }

  labelPlay() {
    if (this.last >= 0) $("#play").textContent = this.isRunning ? "Pause" : "Play";
  }

  showLatest() {
    if (this.last < 0) return;
    this.seek(this.last);
    this.labelPlay();
  }

  // Takes in what has been added to the data of a route that is under way.
  grow(firstNewDecision) {
    const { ticks, decisions, incidents } = this.data;
    this.last = ticks.time_s.length - 1;
    this.marks = marksOf(this.data);
    this.map.grow();
    if (incidents.length !== document.querySelectorAll(".infraction").length) this.listInfractions();
    if (this.shown >= firstNewDecision) this.shown = undefined;
    else if (this.shown >= 0) $("#decision-count").textContent = decisions.length;
    this.redraw();
  }

  redraw() {
    if (this.last < 0) return;
    this.timeline.draw();
    this.seek(this.tick, this.pinned);
  }
}
