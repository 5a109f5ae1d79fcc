// The moments that the timeline and the map point at. A mark has:
//   kind        its CSS class, which sets its colour
//   row         where the timeline draws it: "above" or "below" the plot
//   label       a character or two, and `title` the words for it
//   time_s      where it is drawn, and `position_m` if the map has a pin for it
//   tick        where a click goes, and `pinned` if that is to a decision that never came into force
// Marks that are closer than this are drawn as one.
const MARK_GAP_PX = 36;

function marksOf(data) {
  const infractions = data.incidents.map(({ name, time_s, position_m, tick }, index) => (
    { kind: "infraction-mark", row: "above", label: String(index + 1), title: name, time_s, position_m, tick }
  ));
  const toolCalls = data.decisions.flatMap(({ calls, time_s }, index) =>
    calls.length === 0 ? [] : {
      kind: calls.some((call) => call.failed) ? "tool-mark failed" : "tool-mark",
      row: "below",
      label: "T",
      title: calls.map((call) => call.name + (call.failed ? " (failed)" : "")).join(", "),
      time_s,
      ...momentOf(data, index),
    },
  );
  return [...infractions, ...toolCalls, ...reviewMarks(data)].sort((a, b) => a.time_s - b.time_s);
}

const tickAt = (data, time_s) => Math.max(data.ticks.time_s.findLastIndex((each) => each <= time_s + 1e-6), 0);

// Where to go to see a decision.
function momentOf(data, index) {
  const { onset_tick, time_s } = data.decisions[index];
  return onset_tick === null ? { tick: tickAt(data, time_s), pinned: index } : { tick: onset_tick };
}

// Groups the marks that would cover each other. `place` gives a mark's [x, y] in pixels.
// A click on a group calls `visit` with its marks.
function groupMarks(marks, place, visit) {
  const groups = [];
  for (const mark of marks) {
    const [x, y] = place(mark);
    const near = groups.findLast((group) => Math.hypot(group.x - x, group.y - y) < MARK_GAP_PX);
    if (near) near.marks.push(mark);
    else groups.push({ x, y, marks: [mark] });
  }
  return groups.map(({ x, y, marks }) => ({
    x,
    y,
    kinds: [...new Set(marks.map((mark) => mark.kind))].join(" "),
    label: (marks.find((mark) => mark.kind === "infraction-mark") ?? marks[0]).label,
    more: marks.length > 1 && `+${marks.length - 1}`,
    title: marks.slice(0, 10).map((mark) => `${seconds(mark.time_s)}: ${mark.title}`).join("\n"),
    click: (event) => (event.stopPropagation(), visit(marks)),
  }));
}
