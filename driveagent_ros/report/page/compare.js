// The address is the state: `#route=ID&repetition=N&t=SECONDS`. A pair is unpacked when it is opened.
const PAGE_TITLE = document.title;
// Browsers limit how often a page may rewrite its address.
const ADDRESS_PERIOD_MS = 400;
const ROWS = [...document.querySelectorAll("#pairs tbody tr")].map((node, index) => ({
  node,
  index,
  route: JSON.parse(node.dataset.route),
  words: node.textContent.toLowerCase(),
}));
let pair = null;
let opened = null;
let addressTimer = null;
let tableScroll = 0;

const addressOf = (fields) => `#${new URLSearchParams(fields)}`;

function unpack(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function filterRows() {
  const wanted = $("#pair-filter").value.toLowerCase().split(/\s+/);
  for (const { node, words } of ROWS) {
    node.hidden = !wanted.every((word) => words.includes(word)) || ($("#only-changed").checked && !("changed" in node.dataset));
  }
  $("#shown-count").textContent = `${ROWS.filter(({ node }) => !node.hidden).length} of ${ROWS.length}, the worst change first`;
}

function linkNeighbours(row) {
  const listed = row ? ROWS.filter(({ node }) => !node.hidden && "opening" in node.dataset) : [];
  const neighbours = [
    [$("#route-before"), listed.findLast(({ index }) => index < row.index)],
    [$("#route-after"), listed.find(({ index }) => index > row.index)],
  ];
  for (const [anchor, neighbour] of neighbours) {
    if (neighbour) anchor.href = addressOf({ route: neighbour.route });
    else anchor.removeAttribute("href");
  }
}

function noteTime() {
  const before = location.hash;
  addressTimer ??= setTimeout(() => {
    addressTimer = null;
    if (location.hash === before) history.replaceState(null, "", addressOf({ ...opened, t: pair.time_s }));
  }, ADDRESS_PERIOD_MS);
}

async function navigate() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const route = asked.get("route");
  pair?.pause();
  clearTimeout(addressTimer);
  pair = opened = addressTimer = null;
  if (!$("#summary").hidden) tableScroll = scrollY;
  $("#summary").hidden = route !== null;
  $("#pair").hidden = route === null;
  $("#pair-body").hidden = true;
  document.title = route === null ? PAGE_TITLE : `${route} · ${PAGE_TITLE}`;
  scrollTo(0, route === null ? tableScroll : 0);
  if (route === null) return;
  const row = ROWS.find((each) => each.route === route);
  const repetition = asked.get("repetition") ?? row?.node.dataset.opening;
  const scripts = [...document.querySelectorAll(`script[data-row="${row?.index}"]`)];
  const script = scripts.find((each) => each.dataset.repetition === repetition);
  const thisVisit = (opened = { route, repetition });
  linkNeighbours(row);
  $("#pair-name").textContent = route;
  $("#pair-repetition").hidden = scripts.length < 2;
  refill($("#pair-repetition select"), scripts.map((each) => html("option", {}, each.dataset.repetition)));
  $("#pair-repetition select").value = repetition;
  $("#pair-trouble").hidden = Boolean(script);
  $("#pair-trouble").textContent = "This page has no logs of that drive.";
  const data = script && (await unpack(script));
  if (!data || opened !== thisVisit) return;
  $("#pair-body").hidden = false;
  pair = new Pair(data, noteTime);
  pair.show(asked.has("t") ? Number(asked.get("t")) || 0 : (data.divergences[0]?.time_s ?? 0));
}

function press(event) {
  if ($("#pair").hidden || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  if (event.key === " " && event.target.matches("button, summary, [type=checkbox]")) return;
  const step = (direction) => (event.shiftKey ? pair?.stepDecision(direction) : pair?.stepTick(direction));
  const action = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    " ": () => pair?.toggle(),
    n: () => $("#route-after").click(),
    p: () => $("#route-before").click(),
    Escape: () => (location.hash = ""),
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

for (const { node, route } of ROWS) node.querySelector("th a")?.setAttribute("href", addressOf({ route }));
for (const [selector, type, listener] of [
  ["#pair-filter", "input", filterRows],
  ["#only-changed", "change", filterRows],
  ["#pair-play", "click", () => pair.toggle()],
  ["#tick-before", "click", () => pair.stepTick(-1)],
  ["#tick-after", "click", () => pair.stepTick(1)],
  ["#decision-before", "click", () => pair.stepDecision(-1)],
  ["#decision-after", "click", () => pair.stepDecision(1)],
  ["#pair-scrubber", "input", ({ target }) => pair.jump(target.value * CONSTANTS.tick_s)],
  ["#pair-follow", "change", () => pair.redraw()],
  ["#pair-repetition select", "change", ({ target }) => (location.hash = addressOf({ route: opened.route, repetition: target.value }))],
  // After a click of the pointer, Space should play and not repeat the click.
  ["#pair", "click", ({ target, detail }) => detail && target.closest("button, [type=checkbox]")?.blur()],
]) {
  $(selector).addEventListener(type, listener);
}
history.scrollRestoration = "manual";
addEventListener("hashchange", navigate);
addEventListener("keydown", press);
addEventListener("resize", () => pair?.redraw());
filterRows();
navigate();
