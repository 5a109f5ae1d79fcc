// Both drives on one map. The map frame has y up and SVG has it down, so every y and angle is negated.
const LEAST_SPAN_M = 45;
const MAP_MARGIN_M = 12;
const CAR_SHAPE = "M-2.45 -0.92H1.5L2.45 -0.45V0.45L1.5 0.92H-2.45Z";
const pointList = (points_m) => points_m.map(([x, y]) => `${x},${-y}`).join(" ");
const line = (points_m, attributes) => svg("polyline", { points: pointList(points_m), ...attributes });

function extent(points_m) {
  const [[left, right], [bottom, top]] = [0, 1].map((axis) =>
    points_m.reduce(([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [Infinity, -Infinity]),
  );
  const span = (size_m) => Math.max(LEAST_SPAN_M, 1.1 * size_m + 2 * MAP_MARGIN_M);
  return { x: (left + right) / 2, y: (bottom + top) / 2, width: span(right - left), height: span(top - bottom) };
}

class PairMap {
  constructor(data, sides, seek) {
    const { lanes, route_m, stop_lines } = data.map ?? { lanes: [], route_m: [], stop_lines: [] };
    this.root = $("#pair-map");
    this.cars = sides
      .filter((side) => side.path_m.length)
      .map((side) => ({
        side,
        plan: line([], { class: "planned" }),
        body: svg("path", { class: "car", d: CAR_SHAPE }),
        // To opposite sides, so that both can be read while the cars are in one place.
        name: svg("text", { class: "name", x: side.label === "a" ? -18 : 18, y: side.label === "a" ? -8 : 18 }, side.label.toUpperCase()),
      }));
    this.whole = extent([...route_m, ...sides.flatMap((side) => side.path_m)]);
    // These keep their size on the screen.
    this.pins = [];
    const pin = (position_m, attributes, title) => {
      const node = svg("circle", attributes, svg("title", {}, title));
      this.pins.push([node, position_m]);
      return node;
    };
    const road = (lane, kind, extra_m) => line(lane.centre_m, { class: kind, "stroke-width": lane.width_m + extra_m });
    const layer = (draw) => this.cars.map((car) => svg("g", { class: `side-${car.side.label}` }, draw(car)));
    this.scale = svg("g", { class: "scale" });
    refill(
      this.root,
      lanes.map((lane) => road(lane, "kerb", 0.3)),
      lanes.map((lane) => road(lane, "lane", lane.junction ? 0 : -0.25)),
      stop_lines.map((stop) => line(stop.ends_m, { class: "stop-line" })),
      line(route_m, { class: "wanted" }),
      layer(({ side, plan }) => [line(side.path_m, { class: "trail" }), plan]),
      data.divergences.map(({ time_s, text }) => pin(sides[0].path_m[sides[0].tickAt(time_s)], { class: "parted", r: 15 }, text)),
      layer(({ side }) => side.data.incidents.map((each) => pin(each.position_m, { class: "hit", r: 5 }, each.name))),
      layer(({ body, name }) => [body, name]),
      this.scale,
    );
    this.root.onclick = (event) => seek(this.timeNearest(event));
  }

  timeNearest(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.root.getScreenCTM().inverse());
    let best = { distance_m: Infinity, time_s: 0 };
    for (const { side } of this.cars) {
      side.path_m.forEach(([x_m, y_m], tick) => {
        const distance_m = Math.hypot(x_m - x, y_m + y);
        if (distance_m < best.distance_m) best = { distance_m, time_s: side.data.ticks.time_s[tick] };
      });
    }
    return best.time_s;
  }

  show(time_s) {
    const ticks = this.cars.map(({ side }) => side.tickAt(time_s));
    const places_m = this.cars.map(({ side }, index) => side.path_m[ticks[index]]);
    const view = $("#pair-follow").checked ? extent(places_m) : this.whole;
    const box = this.root.getBoundingClientRect();
    const m_per_px = Math.max(view.width / (box.width || 1), view.height / (box.height || 1));
    const [width, height] = [box.width * m_per_px, box.height * m_per_px];
    const [left, top] = [view.x - width / 2, -view.y - height / 2];
    const place = (node, [x_m, y_m], rest) => node.setAttribute("transform", `translate(${x_m} ${-y_m}) ${rest}`);
    this.root.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
    this.cars.forEach(({ side, plan, body, name }, index) => {
      const yaw_deg = (side.data.ticks.yaw_rad[ticks[index]] * 180) / Math.PI;
      place(body, places_m[index], `rotate(${-yaw_deg}) scale(${Math.max(1, 3.5 * m_per_px)})`);
      place(name, places_m[index], `scale(${m_per_px})`);
      const decision = side.hasEnded(time_s) ? undefined : side.decisionAt(time_s);
      plan.setAttribute("points", pointList(decision?.path_m ?? []));
    });
    for (const [node, position_m] of this.pins) place(node, position_m, `scale(${m_per_px})`);
    const bar_m = roundUp(45 * m_per_px);
    this.scale.setAttribute("transform", `translate(${left} ${top + height}) scale(${m_per_px})`);
    refill(this.scale, svg("path", { d: `M12 -16v4h${bar_m / m_per_px}v-4` }), svg("text", { x: 16, y: -18 }, `${bar_m} m`));
  }
}
