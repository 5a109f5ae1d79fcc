// The address is the state: `#route=ID&t=SECONDS`. A route's data is loaded when it is opened.
const SOURCES = new Map(CONSTANTS.sources);
const TITLE = document.title;
// Browsers limit how often a page may rewrite its address.
const ADDRESS_DELAY_MS = 300;
const live = CONSTANTS.live && new Live(CONSTANTS.live);
let replay = null;
let addressTimer = null;
let nextAddress = null;
let focusedByPointer = false;
let overviewScroll = 0;
let visit = 0;

const link = (fields) => `#${new URLSearchParams(fields)}`;

function routeLoaded(script, data) {
  script.routeData = data;
}

function load(source) {
  return new Promise((resolve) => {
    const done = () => (script.remove(), resolve(script.routeData));
    const script = html("script", { src: source, load: done, error: done });
    document.head.append(script);
  });
}

function noteTime(route, time_s, pinned) {
  nextAddress = link({ route, ...(time_s && !live?.following && { t: time_s }), ...(pinned !== undefined && { decision: pinned + 1 }) });
  const before = location.hash;
  addressTimer ??= setTimeout(() => {
    addressTimer = null;
    if (location.hash === before) history.replaceState(null, "", nextAddress);
  }, ADDRESS_DELAY_MS);
}

// The routes before and after this one in the table, as it is sorted and filtered.
function linkNeighbours(route) {
  const rows = [...document.querySelectorAll("#routes tbody tr:has(a)")];
  const here = rows.findIndex((row) => row.dataset.route === route);
  const listed = (row) => here >= 0 && !row.hidden;
  for (const [anchor, row] of [[$("#previous-route"), rows.slice(0, here).findLast(listed)], [$("#next-route"), rows.slice(here + 1).find(listed)]]) {
    if (row) anchor.href = link({ route: row.dataset.route });
    else anchor.removeAttribute("href");
  }
}

async function navigate() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const route = asked.get("route");
  const thisVisit = ++visit;
  clearTimeout(addressTimer);
  addressTimer = null;
  replay?.pause();
  live?.arrive(route, asked.has("t"));
  if (!$("#overview").hidden) overviewScroll = scrollY;
  $("#overview").hidden = route !== null;
  $("#route").hidden = route === null;
  document.title = route === null ? TITLE : `${route} · ${TITLE}`;
  if (replay?.data.id !== route) {
    replay = null;
    refill($("#replay"));
    $("#trouble").hidden = true;
    scrollTo(0, route === null ? overviewScroll : 0);
    if (route === null) return;
    linkNeighbours(route);
    refill($("#replay"), html("p", { class: "faint", role: "status" }, `Loading route ${route}…`));
    const data = SOURCES.has(route) && (await (live ? live.load(route) : load(SOURCES.get(route))));
    if (thisVisit !== visit) return;
    if (!data) {
      refill($("#replay"));
      $("#trouble").hidden = false;
      $("#trouble").textContent = !SOURCES.has(route)
        ? `This run did not drive a route ${route}.`
        : live
          ? `Cannot load route ${route} from the run. Once it has ended, open ${live.state.report}`
          : `Cannot load ${decodeURIComponent(SOURCES.get(route))}. Keep report.html in its run folder, unzipped; driveagent report rebuilds the file.`;
      return;
    }
    replay = new Replay(data, (time_s, pinned) => noteTime(route, time_s, pinned));
  }
  if (live?.following) return replay.showLatest();
  const pinned = Number(asked.get("decision")) - 1;
  replay.jump(replay.tickAt(Number(asked.get("t")) || 0), pinned in replay.data.decisions ? pinned : undefined);
}

function press(event) {
  if (event.key === "Tab") focusedByPointer = false;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "l" && !event.target.matches("#filter")) live?.resume();
  if ($("#route").hidden) return;
  // Space presses a control that was reached with Tab. After a click it plays.
  if (event.key === " " && event.target.matches("button, summary, [type=checkbox]")) {
    if (!focusedByPointer) return;
    event.target.blur();
  }
  const step = (direction) => (event.shiftKey ? replay?.stepDecision(direction) : replay?.jump(replay.tick + direction));
  const action = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    Home: () => replay?.jump(0),
    End: () => replay?.jump(replay.last),
    " ": () => replay?.toggle(),
    i: () => replay?.nextIncident(),
    t: () => replay?.stepToolCall(1),
    T: () => replay?.stepToolCall(-1),
    n: () => $("#next-route").click(),
    p: () => $("#previous-route").click(),
    Escape: () => (location.hash = ""),
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

history.scrollRestoration = "manual";
enlivenOverview();
addEventListener("hashchange", navigate);
addEventListener("keydown", press);
addEventListener("pointerdown", () => (focusedByPointer = true));
addEventListener("resize", () => replay?.redraw());
navigate();
live?.poll();
