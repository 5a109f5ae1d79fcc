// The cameras' card: the saved views or the video, and beside them the images that the tools returned.

// A tool's image, which says so while it loads and if it is missing.
function toolImage(call) {
  const missing = () => html("span", { class: "tool-image missing" }, live?.isOver ? "The tool's image is in the run's report." : "The tool's image is missing.");
  if (!call.picture) return call.picture_missing && missing();
  const anchor = html("a", { class: "tool-image loading", href: call.picture, target: "_blank" });
  const [load, error] = [() => anchor.classList.remove("loading"), () => anchor.replaceWith(missing())];
  return fill(anchor, {}, [html("img", { src: call.picture, alt: `What ${call.name} returned`, load, error })]);
}

class Cameras {
  constructor(replay) {
    this.replay = replay;
    const { data } = replay;
    const { sensor_ids, columns, tile_px, front } = data.mosaic;
    const rows = Math.ceil(sensor_ids.length / columns);
    const style = `--columns:${columns};--rows:${rows};--aspect:${(columns * tile_px[0]) / (rows * tile_px[1])}`;
    this.views = fill($("#views"), { style }, sensor_ids.map((id) => html("span", {}, id.replaceAll("_", " "))));
    this.overlay = svg("svg", { id: "overlay", viewBox: "0 0 1 1", preserveAspectRatio: "none" });
    this.views.querySelectorAll("span")[sensor_ids.indexOf(front)]?.append(this.overlay);
    this.caption = $("#caption");
    this.video = null;
    // Each is { source, time_s, in_front_view }.
    this.wanted = this.loading = this.shown = null;
    // With no images to show, the map takes their place.
    if (!this.hasViews && !data.video) {
      $("#cameras").before($("#map-card"));
      $("#infractions").after($("#cameras"));
    }
    if (data.video) this.setUpVideo();
  }

  get hasViews() {
    const { views, decisions } = this.replay.data;
    return views.length > 0 || decisions.some((each) => each.views || each.views_missing);
  }

  setUpVideo() {
    const { replay } = this;
    const video = (this.video = $("video"));
    video.src = $("#video-file").href = replay.data.video;
    $("#tabs").hidden = video.hidden = false;
    const choose = (wantsVideo) => {
      replay.pause();
      this.video = wantsVideo ? video : null;
      video.hidden = !wantsVideo;
      $("#show-video").setAttribute("aria-pressed", wantsVideo);
      $("#show-views").setAttribute("aria-pressed", !wantsVideo);
      replay.jump(replay.tick, replay.pinned);
    };
    $("#show-video").addEventListener("click", () => choose(true));
    $("#show-views").addEventListener("click", () => choose(false));
    video.addEventListener("click", () => replay.toggle());
    for (const name of ["waiting", "seeking", "seeked", "canplay", "playing"]) video.addEventListener(name, () => this.describe());
    video.addEventListener("error", () => {
      if (!video.isConnected) return;
      choose(false);
      fill($("#show-video"), { disabled: "" }, [" (cannot be played)"]);
    });
  }

  show(decision) {
    const { data, tick, pinned } = this.replay;
    this.showTools(decision);
    // A driver that gives controls has views that belong to no decision.
    const [viewsTick, source] = data.views.findLast(([each]) => each <= tick) ?? [];
    const time_s = data.ticks.time_s[viewsTick];
    if (decision && (pinned !== undefined || !(time_s > decision.time_s))) {
      const { views, views_missing, in_front_view } = decision;
      this.wanted = (views || views_missing) && { source: views, time_s: decision.time_s, in_front_view };
    } else {
      this.wanted = source && { source, time_s };
    }
    this.views.hidden = Boolean(this.video) || !this.hasViews;
    if (!this.video) this.load();
    this.describe();
  }

  load() {
    const { wanted } = this;
    if (!wanted?.source || wanted.source === this.shown?.source) {
      this.loading = null;
      if (!wanted?.source) this.display(wanted, null);
      return;
    }
    // While time runs, a slow connection would finish no image if each new one replaced the request.
    if (this.loading && (this.loading.source === wanted.source || this.replay.isRunning)) return;
    this.loading = wanted;
    const done = (image) => {
      if (this.loading !== wanted) return;
      this.loading = null;
      this.display(wanted, image);
      this.load();
      this.describe();
    };
    const image = html("img", { src: wanted.source, alt: "What the sensors saw", load: () => done(image), error: () => done(null) });
  }

  display(view, image) {
    this.shown = view && { ...view, missing: !image };
    this.views.querySelector("img")?.remove();
    if (image) this.views.prepend(image);
    if (image) this.views.href = view.source;
    else this.views.removeAttribute("href");
    refill(this.overlay, svg("polyline", { points: ((image && view.in_front_view) || []).join(" ") }));
  }

  // The caption gives the age of the image that is on the screen, which may not be the one that is wanted.
  describe() {
    const { shown, wanted, video, replay } = this;
    const waiting = video ? video.seeking || video.readyState < video.HAVE_CURRENT_DATA + Number(!video.paused) : Boolean(this.loading);
    const age_s = replay.data.ticks.time_s[replay.tick] - shown?.time_s;
    const age = Math.abs(age_s) < 1e-6 ? "this moment" : `${seconds(Math.abs(age_s))} ${age_s > 0 ? "ago" : "later"}`;
    let text = "";
    if (video) text = "The video has a frame for every tick.";
    else if (!this.hasViews) text = "No views were saved. Run with --pictures or --video to have them for any policy.";
    else if (!wanted) text = "No views were saved for this moment.";
    else if (shown?.missing && live?.isOver) text = "The run has ended, so its images are now in its report only.";
    else if (shown?.missing) text = `The views of ${seconds(shown.time_s)} are missing.`;
    else if (shown) text = `Taken at ${seconds(shown.time_s)}, ${age}.`;
    refill(this.caption, text, " ", waiting && html("b", {}, video ? "Loading…" : `Loading ${seconds(wanted.time_s)}…`));
    this.caption.parentNode.classList.toggle("waiting", waiting);
    this.caption.classList.toggle("alarm", Boolean(!video && shown?.missing));
  }

  showTools(decision) {
    const panel = $("#tools");
    // The room is kept for the whole route, so that nothing moves when a call comes.
    panel.hidden &&= !this.replay.data.decisions.some((each) => each.calls.length);
    if (this.toolsOf === (decision?.time_s ?? null)) return;
    this.toolsOf = decision?.time_s ?? null;
    const figures = (decision?.calls ?? []).map((call) =>
      html(
        "figure",
        { class: call.failed ? "failed" : "" },
        toolImage(call) || html("span", { class: "tool-image" }, call.text),
        html("figcaption", {}, call.name, call.failed && " (failed)"),
      ),
    );
    refill($("#tool-images"), figures.length ? figures : html("p", { class: "faint" }, "This decision called no tool."));
  }
}
