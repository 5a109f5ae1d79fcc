// One run's drive, and its card: the cameras, plan, reasoning and infractions at the cursor.
// Logged times are multiples of a tick only to within rounding.
const SLACK_S = CONSTANTS.tick_s / 10;
const hasCome = (moment_s, time_s) => moment_s <= time_s + SLACK_S;

class Side {
  constructor(label, data, seek) {
    Object.assign(this, { label, data });
    this.path_m = data.ticks.x_m.map((x_m, tick) => [x_m, data.ticks.y_m[tick]]);
    this.end_s = data.ticks.time_s.at(-1) ?? 0;
    this.speed = html("b", { class: "speed" });
    this.report = data.report && html("a", {}, `Open in ${label.toUpperCase()}'s report`);
    this.caption = html("small", { class: "age" });
    this.decision = html("div", { class: "choice" });
    this.breaches = data.incidents.map((each) =>
      html("button", { class: "breach", click: () => seek(each.time_s) }, html("b", {}, `${each.name}, at ${seconds(each.time_s)}`), html("small", {}, each.message)),
    );
    refill(
      $(`#side-${label} .side-body`),
      html("p", { class: "result" }, html("span", { class: `pill ${data.outcome}` }, data.status), this.speed, this.report, html("small", {}, data.explanation)),
      html("figure", {}, this.makeMosaic(), this.caption),
      this.decision,
      html(
        "div",
        {},
        this.breaches,
        data.untimed.map(({ name, message }) => html("p", { class: "breach" }, html("b", {}, name), html("small", {}, message))),
      ),
    );
  }

  makeMosaic() {
    const { sensor_ids, columns, tile_px } = this.data.mosaic;
    const rows = Math.max(Math.ceil(sensor_ids.length / columns), 1);
    const style = `grid-template:repeat(${rows},minmax(0,1fr))/repeat(${columns},minmax(0,1fr));aspect-ratio:${columns * tile_px[0]}/${rows * tile_px[1]}`;
    const settle = (state) => () => ((this.imageState = state), this.showViews(this.time_s));
    this.image = html("img", { alt: "", load: settle("loaded"), error: settle("lost") });
    this.mosaic = html("a", { class: "mosaic", target: "_blank", "aria-label": "The cameras", style }, this.image, sensor_ids.map((id) => html("span", {}, id.replaceAll("_", " "))));
    return this.mosaic;
  }

  tickAt(time_s) {
    return Math.max(this.data.ticks.time_s.findLastIndex((each_s) => hasCome(each_s, time_s)), 0);
  }

  decisionAt(time_s) {
    return this.data.decisions.findLast((each) => hasCome(each.time_s, time_s));
  }

  hasEnded(time_s) {
    return !hasCome(time_s, this.end_s);
  }

  show(time_s, other) {
    this.time_s = time_s;
    const speed_kmh = this.data.ticks.speed_mps[this.tickAt(time_s)] * KMH;
    this.speed.textContent = !this.path_m.length ? "Not driven" : this.hasEnded(time_s) ? `Ended at ${seconds(this.end_s)}` : `${Math.round(speed_kmh)} km/h`;
    if (this.report) this.report.href = `${this.data.report}#${new URLSearchParams({ route: this.data.id, t: Math.min(time_s, this.end_s) })}`;
    this.breaches.forEach((node, index) => node.classList.toggle("past", hasCome(this.data.incidents[index].time_s, time_s)));
    this.showViews(time_s);
    const decision = this.decisionAt(time_s);
    // On a phone the two cards are a screen apart, so this much of each stays beside the timeline.
    const step = !this.hasEnded(time_s) && decision?.plan?.[0]?.join(", ");
    $(`#brief-${this.label}`).textContent = [this.speed.textContent, step].filter(Boolean).join(" · ");
    const rival = this.hasEnded(time_s) || other.hasEnded(time_s) ? undefined : other.decisionAt(time_s);
    if (this.shown && this.shown.decision === decision && this.shown.rival === rival) return;
    this.shown = { decision, rival };
    refill(this.decision, decision ? this.describe(decision, rival) : html("p", { class: "faint" }, "No decision was logged by this time."));
  }

  showViews(time_s) {
    const { views } = this.data;
    const [taken_s, source] = views.findLast(([each_s]) => hasCome(each_s, time_s)) ?? [];
    if (source && this.image.getAttribute("src") !== source) {
      this.imageState = "loading";
      this.mosaic.href = this.image.src = source;
    }
    const isMissing = !source || this.imageState === "lost";
    this.mosaic.hidden = !views.length;
    this.image.hidden = isMissing;
    this.mosaic.classList.toggle("loaded", this.imageState === "loaded");
    if (!views.length) this.caption.textContent = this.path_m.length ? "No views were saved. Run with --pictures to have them for any policy." : "";
    else if (taken_s === undefined) this.caption.textContent = "There are no views yet.";
    else if (isMissing) this.caption.textContent = `The views of ${seconds(taken_s)} are missing. Keep this page and the run folders together.`;
    else this.caption.textContent = `The cameras at ${seconds(taken_s)}`;
  }

  describe(decision, rival) {
    const { decisions } = this.data;
    const { time_s, onset_s } = decision;
    const onset = onset_s === null ? !decision.log_only && "never in force" : onset_s > time_s && `in force from ${seconds(onset_s)}`;
    const facts = [`asked at ${seconds(time_s)}`, onset].filter(Boolean).join(", ");
    const words = (heading, text, tone = "", picture = null) =>
      html("div", { class: `words ${tone}` }, heading && html("h3", {}, heading), html("p", {}, text), picture && html("img", { src: picture, alt: "The tool's picture" }));
    let made = 0;
    const callsUpTo = (count) =>
      decision.calls
        .slice(made, (made = count))
        .map((call) => words(`${call.name}${call.failed ? " (failed)" : ""}`, call.text, call.failed ? "failed" : "tool", call.picture));
    return [
      html("h2", {}, `Decision ${decisions.indexOf(decision) + 1} of ${decisions.length} `, html("small", {}, facts)),
      this.plan(decision, rival),
      decision.reasoning && words("the model's own reasoning", decision.reasoning),
      decision.sections.map(({ heading, text, calls_before }) => [callsUpTo(calls_before), words(heading, text)]),
      callsUpTo(decision.calls.length),
    ];
  }

  plan({ plan, last_waypoint, problem, log_only }, rival) {
    if (last_waypoint) {
      const [time_s, x_m, y_m] = last_waypoint;
      return html("p", {}, `A trajectory to ${x_m.toFixed(1)} m ahead and ${Math.abs(y_m).toFixed(1)} m ${y_m < 0 ? "right" : "left"}, in ${+time_s.toFixed(2)} s.`);
    }
    if (!plan) return !log_only && html("p", { class: "caveat" }, `No plan: ${problem ?? "no reason was logged"}`);
    const steps = plan.map(([speed, direction], step) => {
      const differs = rival?.plan && String(rival.plan[step]) !== String(plan[step]);
      return html(
        "li",
        { style: `--token:${COLOURS.get(speed) ?? "grey"}`, ...(differs && { class: "differs", title: "The other side's step differs" }) },
        html("small", {}, `${step * CONSTANTS.step_s}–${(step + 1) * CONSTANTS.step_s} s`, differs && " ≠"),
        html("b", {}, speed),
        direction,
      );
    });
    return html("ol", { class: "plan-steps" }, steps);
  }
}
