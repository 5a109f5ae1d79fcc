// One decision: its plan, and what the policy said with each tool call where it was made.
const passage = (heading, text) =>
  html("div", { class: "passage" }, heading && html("h3", {}, heading), html("p", {}, text));

function callCard(call) {
  return html(
    "figure",
    { class: call.failed ? "call failed" : "call" },
    toolImage(call),
    html(
      "figcaption",
      {},
      html("b", {}, call.name, call.failed && " (failed)"),
      html("code", {}, call.params),
      html("p", {}, call.text),
    ),
  );
}

function story(decision) {
  let made = 0;
  const callsUpTo = (count) => {
    const calls = decision.calls.slice(made, count);
    made = count;
    return calls.map(callCard);
  };
  return [
    decision.sections.map(({ heading, text, calls_before }, index) => [
      callsUpTo(calls_before),
      passage(heading || (index ? "" : "reasoning"), text),
    ]),
    callsUpTo(decision.calls.length),
  ];
}

// Four of a trajectory's waypoints, evenly spread, with the mean speed up to each.
function waypoints(trajectory) {
  const all = trajectory[0][0] > 0 ? [[0, 0, 0], ...trajectory] : trajectory;
  const ends = [...new Set([0, 1, 2, 3, 4].map((quarter) => Math.ceil((quarter * (all.length - 1)) / 4)))];
  const cards = ends.slice(1).map((end, card) => {
    const stretch = all.slice(ends[card], end + 1);
    const gone_m = stretch.slice(1).reduce((sum, [, x, y], n) => sum + Math.hypot(x - stretch[n][1], y - stretch[n][2]), 0);
    const [[from_s], [time_s, x_m, y_m]] = [stretch[0], all[end]];
    return html(
      "li",
      { style: "--token:var(--line)" },
      html("small", {}, `${+from_s.toFixed(2)}–${+time_s.toFixed(2)} s`),
      html("b", {}, `${Math.round((gone_m / (time_s - from_s)) * KMH_PER_MPS)} km/h`),
      `${(Math.round(x_m * 10) / 10 + 0).toFixed(1)} m ahead, ${Math.abs(y_m).toFixed(1)} m ${y_m < 0 ? "right" : "left"}`,
    );
  });
  return html("ol", { class: "steps waypoints" }, cards);
}

function noPlan({ log_only, failure, problem }) {
  if (log_only) return problem && html("p", { class: "caveat" }, `No waypoints to show, and the drive is not affected: ${problem}`);
  return html("p", { class: "caveat" }, `No plan, so ${failure ? "the route ends" : "the car brakes"}: ${problem ?? "no reason was logged"}`);
}

function showDecision(data, index) {
  const decision = data.decisions[index];
  const opened = new Set([...document.querySelectorAll("#decision details[open]")].map((each) => each.id));
  const folded = (id, title, text) =>
    text && html("details", { id, ...(opened.has(id) && { open: "" }) }, html("summary", {}, title), html("pre", {}, text));
  if (!decision) {
    refill($("#decision"), html("p", { class: "faint" }, "No decision was logged by this time."));
    return;
  }
  const onset_s = data.ticks.time_s[decision.onset_tick];
  const facts = [
    `asked at ${seconds(decision.time_s)}`,
    decision.latency_s > 0 && `thought for ${duration(decision.latency_s)}`,
    Object.entries(decision.tokens).map(([kind, count]) => `${count} ${kind} tokens`).join(", "),
    onset_s === undefined ? (data.under_way ? "has not come into force" : "never came into force") : onset_s > decision.time_s && `in force from ${seconds(onset_s)}`,
  ];
  const steps = decision.plan?.map(([speed, direction], step) =>
    html(
      "li",
      { style: `--token:${COLOURS.get(speed) ?? "grey"}` },
      html("small", {}, `${step * CONSTANTS.step_s}–${(step + 1) * CONSTANTS.step_s} s`),
      html("b", {}, speed),
      direction,
    ),
  );
  refill(
    $("#decision"),
    html(
      "div",
      { class: "toolbar" },
      html("h2", {}, `Decision ${index + 1} of `, html("span", { id: "decision-count" }, String(data.decisions.length)), " ", html("small", {}, facts.filter(Boolean).join(" · "))),
      html("span", { class: decision.mode === "tool" ? "pill tool" : "pill" }, decision.log_only ? "logged by the agent" : `${decision.mode} mode`),
    ),
    steps ? html("ol", { class: "steps" }, steps) : decision.trajectory ? waypoints(decision.trajectory) : noPlan(decision),
    decision.navigation && passage("navigation", decision.navigation),
    decision.context && given(decision.context),
    story(decision),
    findingsOf(data, decision),
    decision.context && [spoken(decision.context), recalled(decision.context)],
    folded("thinking-text", "The model's own reasoning", decision.reasoning),
    folded("raw", "The answer, word for word", decision.text),
    folded("prompt", "The prompt", decision.prompt),
    folded("traceback", "The traceback", decision.failure?.traceback),
  );
}
