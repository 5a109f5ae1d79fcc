// What the logged scene says of a drive: why it failed, how near it came, and what an audit found.
const QUESTIONS = [["seen", "in view"], ["named", "named"], ["answered", "answered in time"], ["followed", "followed"]];
const FINDING_LABELS = new Map([["counterfactual", "?"], ["tool call", "?"], ["unread", "?"]]);

const frameMark = (data, frame) => {
  const tick = Math.min(frame, data.ticks.time_s.length - 1);
  return { tick, time_s: data.ticks.time_s[tick] };
};

// A finding is about a decision, which under latency comes into force later than it was asked for.
function decisionMoment(data, frame) {
  const mark = frameMark(data, frame);
  const index = data.decisions.findIndex((each) => each.time_s === mark.time_s);
  return index < 0 || data.decisions[index].onset_tick === mark.tick ? mark : { ...mark, pinned: index };
}

function reviewMarks(data) {
  const { causes = [], near_misses = [], findings = [] } = data.review ?? {};
  const place = ({ tick }) => [data.ticks.x_m[tick], data.ticks.y_m[tick]];
  return [
    ...causes.map(({ frame, title }) => ({ kind: "cause-mark", row: "above", label: "C", title: `Cause: ${title}`, ...decisionMoment(data, frame) })),
    ...near_misses.map(({ frame, other, value }) => {
      const moment = frameMark(data, frame);
      return { kind: "near-mark", row: "above", label: "N", title: `Near miss: ${other}, ${value.toFixed(2)} s away`, position_m: place(moment), ...moment };
    }),
    ...findings.map(({ frame, kind, text }) => (
      { kind: "finding-mark", row: "below", label: FINDING_LABELS.get(kind) ?? "!", title: `${kind}: ${text}`, ...decisionMoment(data, frame) }
    )),
  ];
}

// The card for the cause of an infraction, by its index, or for that of a drive that ended with none.
function causeCard(replay, incident) {
  const cause = replay.data.review?.causes.find((each) => each.incident === incident);
  if (!cause) return null;
  const { tick, time_s, pinned } = decisionMoment(replay.data, cause.frame);
  const answers = QUESTIONS.filter(([key]) => cause[key] !== null).map(([key, words]) =>
    html("span", { class: cause[key] ? "pill success" : "pill failed" }, cause[key] ? words : `not ${words}`),
  );
  return html(
    "button",
    { class: "cause", title: "Go to where the trouble began", click: () => replay.inspect(tick, pinned) },
    html("span", { class: "badge cause-mark" }, "C"),
    html("b", {}, cause.title),
    html("span", { class: "faint" }, seconds(time_s)),
    html("small", {}, cause.text),
    html("span", { class: "answers" }, answers, cause.at_fault !== null && html("span", { class: "pill" }, cause.at_fault ? "at fault" : "not at fault")),
  );
}

function closeCalls(replay) {
  const { review } = replay.data;
  if (!review) return null;
  const measure = (name, closest, unit, otherwise) =>
    html("p", {}, `${name}: `, closest
      ? html("button", { class: "link", click: () => replay.inspect(closest.frame) }, `${closest.value.toFixed(2)} ${unit} (${closest.other})`)
      : otherwise);
  return html(
    "div",
    { id: "close-calls" },
    review.is_unread && review.causes.length > 0 && html("p", { class: "faint hint" }, "The driver's text has not been read. Run driveagent audit to see whether it named the hazard."),
    measure("Least time to collision", review.min_ttc, "s", "over 3 s"),
    measure("Least gap", review.min_gap, "m", "over 10 m"),
  );
}

function findingsOf(data, decision) {
  const own = (data.review?.findings ?? []).filter(({ frame }) => data.ticks.time_s[frame] === decision.time_s);
  return own.map(({ kind, sentence, text }) => html("p", { class: "finding" }, html("b", {}, kind), " ", sentence && html("q", {}, sentence), ` ${text}`));
}
