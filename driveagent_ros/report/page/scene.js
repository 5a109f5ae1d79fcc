// The other road users and the lights on the map, as the log has them at a tick.
const STOP_LINE_HALF_M = 1.6;

class SceneLayer {
  constructor(review) {
    this.review = review;
    this.lights = (review?.lights ?? []).map(({ lines, colours }) => ({
      colours,
      node: svg("g", {}, lines.map(([x, y, , yaw]) => {
        const [dx, dy] = [-Math.sin(yaw) * STOP_LINE_HALF_M, Math.cos(yaw) * STOP_LINE_HALF_M];
        return svg("path", { d: `M${x - dx} ${dy - y}L${x + dx} ${-y - dy}` });
      })),
    }));
    this.actors = svg("g");
  }

  show(tick) {
    if (!this.review) return;
    for (const { colours, node } of this.lights) {
      node.setAttribute("class", `light ${colours.findLast(([frame]) => frame <= tick)?.[1] ?? "off"}`);
    }
    const { actors, causes, near_misses } = this.review;
    const marked = new Set([...causes.map((each) => each.hazard_id), ...near_misses.map((each) => each.other_id)]);
    const present = actors.filter(({ frames }) => frames[0] <= tick && tick <= frames.at(-1));
    refill(
      this.actors,
      present.map(({ id, label, kind, half_extent_m: [length, width], frames, poses }) => {
        const before = frames.findLastIndex((frame) => frame <= tick);
        const after = Math.min(before + 1, frames.length - 1);
        const share = (tick - frames[before]) / (frames[after] - frames[before] || 1);
        const [x, y, yaw] = poses[before].map((value, axis) => value + share * (poses[after][axis] - value));
        return svg(
          "rect",
          {
            class: `actor ${kind}${marked.has(id) ? " hazard" : ""}`,
            x: -length, y: -width, width: 2 * length, height: 2 * width, rx: Math.min(width, 0.3),
            transform: `translate(${x} ${-y}) rotate(${(-yaw * 180) / Math.PI})`,
          },
          svg("title", {}, label),
        );
      }),
    );
  }
}
