// One route's view. `seek` is the only way in which its time changes.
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
      refill($("#transport"), "No tick was logged.");
      $(".stage").hidden = true;
      return;
    }
    const seek = (tick) => this.jump(tick);
    this.timeline = new Timeline(data, seek);
    this.map = new RouteMap(data, seek);
    this.listInfractions();
    this.setUpCameras();
    const jumpTo = (time_s) => this.jump(this.tickAt(time_s));
    showDialogue(data.team?.dialogue ?? [], jumpTo);
    showReview(data.team?.review, jumpTo);
    $("#play").addEventListener("click", () => this.toggle());
    $("#back").addEventListener("click", () => this.stepDecision(-1));
    $("#forward").addEventListener("click", () => this.stepDecision(1));
    $("#follow").addEventListener("input", () => this.redraw());
  }

  describe() {
    const { id, status, outcome, about, scores, notes } = this.data;
    refill($("#route-id"), html("small", {}, "Route "), id);
    fill($("#status"), { class: `pill ${outcome}` }, [status]);
    $("#about").textContent = [...new Set(about)].join(" · ");
    const others = this.data.team?.others ?? [];
    refill($("#teammates"), others.length > 0 && "With", others.map(({ name }) => [" ", html("a", {}, name)]));
    refill($("#scores"), scores.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
    refill($("#notes"), notes.map((note) => html("p", { class: "caveat" }, note)));
  }

  listInfractions() {
    const { incidents, untimed, losses } = this.data;
    const lost = losses.map(([cause, points]) => `${points.toFixed(1)} points ${cause}`).join(" and ");
    fill($("#infractions"), {}, [
      incidents.map((incident, index) =>
        html(
          "button",
          { class: "infraction", click: () => this.jump(incident.tick) },
          html("span", { class: "badge" }, String(index + 1)),
          html("b", {}, incident.name),
          html("span", { class: "faint" }, seconds(incident.time_s), (incident.penalty ?? 1) < 1 && ` · ×${incident.penalty.toFixed(2)}`),
          html("small", {}, incident.message),
        ),
      ),
      !incidents.length && html("p", { class: "faint" }, "None."),
      lost && html("p", { id: "losses" }, `Lost ${lost}.`),
      untimed.map(([name, messages]) =>
        html("details", {}, html("summary", {}, `${name}: ${messages.length} logged`), html("pre", {}, messages.join("\n"))),
      ),
    ]);
  }

  setUpCameras() {
    const { sensor_ids, columns, tile_px, front } = this.data.mosaic;
    const rows = Math.ceil(sensor_ids.length / columns);
    const style = `--columns:${columns};--rows:${rows};--aspect:${(columns * tile_px[0]) / (rows * tile_px[1])}`;
    fill($("#views"), { style }, sensor_ids.map((id) => html("span", {}, id.replaceAll("_", " "))));
    this.overlay = svg("svg", { id: "overlay", viewBox: "0 0 1 1", preserveAspectRatio: "none" });
    $("#views").querySelectorAll("span")[sensor_ids.indexOf(front)]?.append(this.overlay);
    this.video = null;
    this.hasViews = this.data.views.length > 0 || this.data.decisions.some((each) => each.views);
    // With no pictures to show, the map takes their place.
    if (!this.hasViews && !this.data.video) {
      $("#cameras").before($("#map-card"));
      $("#infractions").after($("#cameras"));
    }
    if (!this.data.video) return;
    const video = (this.video = $("video"));
    video.src = $("#video-file").href = this.data.video;
    $("#tabs").hidden = video.hidden = false;
    const choose = (wantsVideo) => {
      this.pause();
      this.video = wantsVideo ? video : null;
      video.hidden = !wantsVideo;
      $("#show-video").setAttribute("aria-pressed", wantsVideo);
      $("#show-views").setAttribute("aria-pressed", !wantsVideo);
      this.jump(this.tick, this.pinned);
    };
    $("#show-video").addEventListener("click", () => choose(true));
    $("#show-views").addEventListener("click", () => choose(false));
    video.addEventListener("click", () => this.toggle());
    video.addEventListener("error", () => {
      if (!video.isConnected) return;
      choose(false);
      fill($("#show-video"), { disabled: "" }, [" (cannot be played)"]);
    });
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
    this.showViews(decision);
    $("#clock").textContent = seconds(time_s);
    $("#speed").textContent = `${Math.round(ticks.speed_mps[tick] * KMH_PER_MPS)} km/h`;
    $("#pedals").textContent = ticks.fallback[tick]
      ? `braking: ${ticks.fallback[tick]}`
      : ["throttle", "brake", "steer"].map((name) => `${name} ${ticks[name][tick].toFixed(2)}`).join(" · ");
    document.querySelectorAll("#teammates a").forEach((node, n) => (node.href = link({ route: this.data.team.others[n].route, t: time_s })));
    document.querySelectorAll("#dialogue .line").forEach((node, n) => {
      node.classList.toggle("now", this.data.team.dialogue[n].time_s === decision?.time_s);
    });
    this.timeline.show(tick);
    this.map.show(tick, inForce);
    this.onMove(time_s, pinned);
  }

  showViews(decision) {
    // A driver that gives controls has views that belong to no decision.
    const [tick, undecided] = this.data.views.findLast(([tick]) => tick <= this.tick) ?? [];
    if (this.pinned === undefined && this.data.ticks.time_s[tick] > decision?.time_s) decision = null;
    const source = decision ? decision.views : undecided;
    $("#views").hidden = Boolean(this.video) || !source;
    refill(this.overlay, svg("polyline", { points: (decision?.in_front_view ?? []).join(" ") }));
    $("#no-views").hidden = Boolean(this.video || source);
    if (!source) {
      $("#no-views").textContent = this.hasViews
        ? "There are no views of this moment."
        : "No views were saved. Run with --pictures or --video to have them for any policy.";
    } else if (!this.video && $("#views").getAttribute("href") !== source) {
      $("#views").href = $("#views img").src = source;
    }
  }

  // A seek that the reader asked for: it stops the playing, and moves the video too.
  jump(tick, pinned) {
    if (this.last < 0) return;
    this.pause();
    this.seek(tick, pinned);
    if (this.video) this.video.currentTime = this.data.ticks.time_s[this.tick] + CONSTANTS.tick_s / 2;
  }

  tickAt(time_s) {
    return Math.max(this.data.ticks.time_s.findLastIndex((each) => each <= time_s + 1e-6), 0);
  }

  stepDecision(direction) {
    const { decisions } = this.data;
    const index = clamp(this.shown + direction, 0, decisions.length - 1);
    const decision = decisions[index];
    if (decision?.onset_tick === null) this.jump(this.tickAt(decision.time_s), index);
    else if (decision) this.jump(decision.onset_tick);
  }

  nextIncident() {
    const ticks = this.data.incidents.map((incident) => incident.tick);
    if (ticks.length) this.jump(ticks.find((tick) => tick > this.tick) ?? ticks[0]);
  }

  toggle() {
    if (this.playing || this.last < 0) return this.jump(this.tick);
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
    $("#play").textContent = "Pause";
  }

  pause() {
    if (!this.playing) return;
    cancelAnimationFrame(this.playing);
    this.playing = null;
    this.video?.pause();
    $("#play").textContent = "Play";
  }

  redraw() {
    if (this.last < 0) return;
    this.timeline.draw();
    this.seek(this.tick, this.pinned);
  }
}
