// What messages and the shared memory added to a decision, and an episode's dialogue and reflection.
const entry = (heading, ...parts) => html("div", { class: "passage" }, html("h3", {}, heading), parts);
const sentences = (heading, texts) => texts.length > 0 && entry(heading, texts.map((text) => html("p", {}, text)));

const tokens = (steps) =>
  html(
    "span",
    { class: "tokens" },
    steps.map(([speed, direction]) =>
      html("span", { style: `--token:${COLOURS.get(speed) ?? "grey"}` }, speed, direction !== "Straight" && `, ${direction}`),
    ),
  );

function remark({ sender, time_s, text, hazards }) {
  const sent = `at ${seconds(time_s)}: its state and plan${hazards.length ? `, and that it sees: ${hazards.join(", ")}` : ""}`;
  return html("p", { class: "remark" }, html("b", {}, sender), " ", html("span", { class: "faint" }, sent), text && html("q", {}, text));
}

function recollection(memory) {
  const row = (name, value) => value && [html("dt", {}, name), html("dd", {}, value)];
  return html(
    "div",
    { class: "memory" },
    html("p", {}, html("b", {}, `Similarity ${memory.similarity.toFixed(3)}`), ` · from ${memory.ego} `, html("small", {}, memory.id)),
    html(
      "dl",
      {},
      row("Scene", memory.scene),
      row("Reasoning", memory.planning),
      row("Plan", tokens(memory.plan)),
      row("In place of", memory.failed_plan && tokens(memory.failed_plan)),
      row("Which led to", memory.trouble),
    ),
  );
}

// What the policy had before it thought.
function given(context) {
  const verdict = context.kept !== null && html("span", { class: context.kept ? "pill success" : "pill completed" }, context.kept ? "kept" : "changed");
  return [
    context.scene && passage("scene", context.scene),
    sentences("warnings", context.warnings),
    context.heard.length > 0 && entry("heard", context.heard.map(remark)),
    sentences("told", context.told),
    sentences("intentions", context.intentions),
    context.unfinished.length > 0 && entry("old plan", html("p", { id: "unfinished" }, tokens(context.unfinished), " ", verdict)),
  ];
}

const spoken = (context) => context.said && entry("said", remark(context.said));
const recalled = (context) => context.memories.length > 0 && entry("memories", context.memories.map(recollection));

function showDialogue(dialogue, jumpTo) {
  $("#dialogue").hidden = !dialogue.length;
  const line = ({ sender, time_s, text, hazards, fates }) =>
    html(
      "button",
      { class: "line", click: () => jumpTo(time_s) },
      html("b", {}, sender),
      html("span", { class: "faint" }, ` ${seconds(time_s)}`),
      html("q", {}, text),
      hazards.length > 0 && html("p", { class: "hazards" }, `It reports: ${hazards.join(", ")}`),
      html("small", {}, Object.entries(fates).map(([receiver, fate]) => `${receiver}: ${fate}`).join(" · ")),
    );
  refill($("#dialogue div"), dialogue.map(line));
}

function showReview(review, jumpTo) {
  $("#reflection").hidden = !review;
  if (!review) return;
  const { trouble, corrections } = review;
  const tried = ({ time_s, plan, passed }) =>
    html(
      "button",
      { class: "line", click: () => jumpTo(time_s) },
      html("p", {}, `Decided again at ${seconds(time_s)} `, html("span", { class: passed ? "pill success" : "pill failed" }, passed ? "passed" : "failed")),
      tokens(plan),
    );
  refill(
    $("#reflection div"),
    html("p", {}, trouble ? `At ${seconds(trouble.time_s)} there was ${trouble.words}.` : "No trouble was found."),
    corrections.map(tried),
    trouble && !corrections.some(({ passed }) => passed) && html("p", { class: "faint" }, "No correction passed, so the memory keeps nothing of this drive."),
  );
}
