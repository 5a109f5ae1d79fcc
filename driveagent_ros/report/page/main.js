// The address is the state: `#route=ID&t=SECONDS`. A route's data is loaded when it is opened.
const SOURCES = new Map(CONSTANTS.sources);
const TITLE = document.title;
// Browsers limit how often a page may rewrite its address.
const ADDRESS_DELAY_MS = 300;
let replay = null;
let addressTimer = null;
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
  clearTimeout(addressTimer);
  const fields = { route, ...(time_s && { t: time_s }), ...(pinned !== undefined && { decision: pinned + 1 }) };
  const before = location.hash;
  addressTimer = setTimeout(() => location.hash === before && history.replaceState(null, "", link(fields)), ADDRESS_DELAY_MS);
}

function linkNeighbours(route) {
  const ids = [...SOURCES.keys()];
  for (const [anchor, offset] of [[$("#previous-route"), -1], [$("#next-route"), 1]]) {
    const neighbour = SOURCES.has(route) ? ids[ids.indexOf(route) + offset] : undefined;
    if (neighbour === undefined) anchor.removeAttribute("href");
    else anchor.href = link({ route: neighbour });
  }
}

async function navigate() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const route = asked.get("route");
  const thisVisit = ++visit;
  clearTimeout(addressTimer);
  replay?.pause();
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
    const data = SOURCES.has(route) && (await load(SOURCES.get(route)));
    if (thisVisit !== visit) return;
    if (!data) {
      $("#trouble").hidden = false;
      $("#trouble").textContent = SOURCES.has(route)
        ? `Cannot load ${decodeURIComponent(SOURCES.get(route))}. Keep report.html in its run folder, unzipped; driveagent report rebuilds the file.`
        : `This run did not drive a route ${route}.`;
      return;
    }
    replay = new Replay(data, (time_s, pinned) => noteTime(route, time_s, pinned));
  }
  const pinned = Number(asked.get("decision")) - 1;
  replay.jump(replay.tickAt(Number(asked.get("t")) || 0), pinned in replay.data.decisions ? pinned : undefined);
}

function press(event) {
  if ($("#route").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === " " && event.target.matches("button, summary, [type=checkbox]")) return;
  const step = (direction) => (event.shiftKey ? replay?.stepDecision(direction) : replay?.jump(replay.tick + direction));
  const action = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    Home: () => replay?.jump(0),
    End: () => replay?.jump(replay.last),
    " ": () => replay?.toggle(),
    i: () => replay?.nextIncident(),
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
addEventListener("resize", () => replay?.redraw());
navigate();
