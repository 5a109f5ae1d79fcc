// The map frame has y up and SVG has it down, so every y and every angle is negated here.
const FOLLOW_SPAN_M = 60;
const MARGIN_M = 12;
const CAR_OUTLINE = "M-2.45 -0.92H1.5L2.45 -0.45V0.45L1.5 0.92H-2.45Z";
const polyline = (points_m, attributes) =>
  svg("polyline", { points: points_m.map(([x, y]) => `${x},${-y}`).join(" "), ...attributes });

class RouteMap {
  constructor(replay) {
    const { data } = replay;
    const { lanes, route_m, stop_lines } = data.map ?? { lanes: [], route_m: [], stop_lines: [] };
    this.replay = replay;
    this.data = data;
    this.root = $("#map");
    this.driven_m = [];
    this.driven = svg("polyline", { class: "driven" });
    // A scenario's route is far longer than its drive.
    this.corners_m = data.verdict ? route_m.slice(0, 1) : route_m;
    this.grow();
    this.plan = svg("g", { class: "plan" });
    this.car = svg("path", { id: "car", d: CAR_OUTLINE });
    this.others = (data.team?.others ?? []).map(({ name, poses }) => ({
      poses,
      car: svg("path", { class: "other", d: CAR_OUTLINE }),
      label: svg("text", { class: "other", y: -12 }, name),
    }));
    this.scene = new SceneLayer(data.review);
    this.scale = svg("g", { class: "scale" });
    this.pins = svg("g");
    const stroke = (lane, kind, extra_m) => polyline(lane.centre_m, { class: kind, "stroke-width": lane.width_m + extra_m });
    refill(
      this.root,
      lanes.map((lane) => stroke(lane, "kerb", 0.3)),
      lanes.map((lane) => stroke(lane, lane.parking ? "parking" : "lane", lane.junction ? 0 : -0.25)),
      stop_lines.map((line) => polyline(line.ends_m, { class: "stop-line" })),
      polyline(route_m, { class: "route" }),
      this.driven,
      this.plan,
      this.scene.lights.map(({ node }) => node),
      this.others.map(({ car, label }) => [car, label]),
      this.car,
      this.scene.actors,
      this.pins,
      this.scale,
    );
    this.root.addEventListener("click", (event) => replay.jump(this.nearestTick(event)));
  }

  // Adds the ticks that are not yet drawn.
  grow() {
    const { x_m, y_m } = this.data.ticks;
    const first = this.driven_m.length;
    for (let tick = first; tick < x_m.length; tick++) {
      this.driven_m.push([x_m[tick], y_m[tick]]);
      this.driven.points.appendItem(Object.assign(this.root.createSVGPoint(), { x: x_m[tick], y: -y_m[tick] }));
    }
    const points_m = [...this.corners_m, ...this.driven_m.slice(first)];
    const [xs, ys] = [0, 1].map((axis) => points_m.map((point) => point[axis]).sort((a, b) => a - b));
    this.corners_m = [[xs[0], ys[0]], [xs.at(-1), ys.at(-1)]];
    const [width, height] = [xs.at(-1) - xs[0], ys.at(-1) - ys[0]];
    this.whole = { x: xs[0] + width / 2, y: ys[0] + height / 2, width: width + 2 * MARGIN_M, height: height + 2 * MARGIN_M };
  }

  nearestTick(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.root.getScreenCTM().inverse());
    const distances = this.driven_m.map(([x_m, y_m]) => Math.hypot(x_m - x, y_m + y));
    return distances.reduce((best, distance, tick) => (distance < distances[best] ? tick : best), 0);
  }

  // Which pins would cover each other depends on the scale.
  drawPins(m_per_px) {
    const { marks } = this.replay;
    if (this.pinned?.marks === marks && this.pinned.m_per_px === m_per_px) return;
    this.pinned = { marks, m_per_px };
    const place = ({ position_m: [x_m, y_m] }) => [x_m / m_per_px, -y_m / m_per_px];
    const groups = groupMarks(marks.filter((mark) => mark.position_m), place, (group) => this.replay.visit(group));
    refill(
      this.pins,
      groups.map(({ x, y, kinds, label, more, title, click }) =>
        svg(
          "g",
          { class: `pin ${kinds}`, transform: `scale(${m_per_px}) translate(${x} ${y})`, click },
          svg("title", {}, title),
          svg("path", { d: "M0 0L-7 -13A10 10 0 1 1 7 -13Z", transform: "rotate(45)" }),
          svg("text", { x: 14, y: -10 }, label),
          more && svg("text", { class: "more", x: 25, y: -18 }, more),
        ),
      ),
    );
  }

  show(tick, decision) {
    const [x, y] = this.driven_m[tick];
    const view = $("#follow").checked ? { x, y, width: FOLLOW_SPAN_M, height: FOLLOW_SPAN_M } : this.whole;
    const box = this.root.getBoundingClientRect();
    const m_per_px = Math.max(view.width / (box.width || 1), view.height / (box.height || 1));
    const [width, height] = [box.width * m_per_px, box.height * m_per_px];
    const [left, top] = [view.x - width / 2, -view.y - height / 2];
    this.root.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
    // On a long route a car is drawn larger than life.
    const place = (car, [x_m, y_m, yaw_rad]) =>
      car.setAttribute("transform", `translate(${x_m} ${-y_m}) rotate(${(-yaw_rad * 180) / Math.PI}) scale(${Math.max(1, 3.5 * m_per_px)})`);
    place(this.car, [x, y, this.data.ticks.yaw_rad[tick]]);
    for (const { poses, car, label } of this.others) {
      // An ego leaves the road when its drive ends.
      const pose = poses[tick];
      for (const node of [car, label]) node.toggleAttribute("hidden", !pose);
      if (!pose) continue;
      place(car, pose);
      label.setAttribute("y", (-pose[1] - top) / m_per_px < 26 ? 22 : -12);
      label.setAttribute("transform", `translate(${pose[0]} ${-pose[1]}) scale(${m_per_px})`);
    }
    this.scene.show(tick);
    this.drawPins(m_per_px);
    const bar_m = roundUp(45 * m_per_px);
    this.scale.setAttribute("transform", `translate(${left} ${top + height}) scale(${m_per_px})`);
    refill(this.scale, svg("path", { d: `M12 -16v4h${bar_m / m_per_px}v-4` }), svg("text", { x: 16, y: -18 }, `${bar_m} m`));
    const path = decision?.path_m ?? [];
    refill(
      this.plan,
      path.slice(1).map((point, index) => polyline([path[index], point], { stroke: COLOURS.get(path[index][2]) ?? "grey" })),
    );
  }
}
