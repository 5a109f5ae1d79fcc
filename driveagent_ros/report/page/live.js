// With --live the page asks its server for what is new, and follows the drive until the viewer steps in.
const POLL_MS = 400;

// Adds what has been logged since to a route's data.
function extend(data, { ticks, first_decision, decisions, views, incidents, others }) {
  const append = (list, first, items) => items.forEach((item, n) => (list[first + n] = item));
  for (const [name, column] of Object.entries(ticks)) append(data.ticks[name], data.ticks[name].length, column);
  append(data.decisions, first_decision, decisions);
  // Views are saved when a decision is asked for, and become its own when it is answered.
  const claimed = new Set(decisions.map((decision) => decision.views));
  data.views = [...data.views, ...views].filter(([, source]) => !claimed.has(source));
  data.incidents = incidents;
  others.forEach(({ first_tick, poses }, n) => append(data.team.others[n].poses, first_tick, poses));
}

class Live {
  constructor(state) {
    this.state = state;
    this.following = !location.hash;
    // The route that this has opened itself, which is null for the run's page.
    this.opened = null;
    // The routes that were seen to log while they were driven.
    this.logged = new Set();
    this.trouble = "";
    this.isOver = false;
    $("#go-live").addEventListener("click", () => this.resume());
  }

  async ask(path) {
    const response = await fetch(path).catch((error) => {
      this.isOver = true;
      throw error;
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  async news(fields) {
    return (await this.ask(`live.json?${new URLSearchParams(fields)}`)).json();
  }

  load(route) {
    return this.news({ route }).then((news) => news.route, () => null);
  }

  async poll() {
    const open = replay;
    const { id: route, version, ticks, decisions } = open?.data ?? {};
    try {
      const { route: change, ...state } = await this.news(open ? { route, version, ticks: ticks.time_s.length, decisions: decisions.length } : {});
      if (change && replay === open) this.apply(change);
      if (state.revision !== this.state.revision) await this.reloadOverview();
      this.state = state;
      for (const each of state.logging) this.logged.add(each);
      this.trouble = "";
      this.isOver = state.ended;
      if (this.following) this.catchUp();
    } catch (error) {
      this.trouble = error.message;
    }
    if (this.isOver && replay?.data.id === this.opened) this.hold();
    this.describe();
    if (!this.isOver) setTimeout(() => this.poll(), POLL_MS);
  }

  apply(change) {
    if (change.version) {
      // The route has ended, or has begun again.
      const { tick, pinned } = replay;
      const followsCar = $("#follow").checked;
      replay.pause();
      replay = new Replay(change, replay.onMove);
      $("#follow").checked = followsCar;
      if (replay.last >= 0) replay.seek(tick, pinned in change.decisions ? pinned : undefined);
    } else if (change.ticks.time_s.length || change.decisions.length || change.incidents.length !== replay.data.incidents.length) {
      extend(replay.data, change);
      replay.grow(change.first_decision);
    }
    if (this.following) replay.showLatest();
  }

  async reloadOverview() {
    const page = new DOMParser().parseFromString(await (await this.ask(".")).text(), "text/html");
    if (!page.querySelector("#overview")) return;
    const [filter, onlyLost, sorted] = [$("#filter").value, $("#only-lost").checked, $("#routes [aria-sort]")];
    for (const selector of ["#overview", "nav span"]) $(selector).replaceChildren(...page.querySelector(selector).childNodes);
    [$("#filter").value, $("#only-lost").checked] = [filter, onlyLost];
    enlivenOverview();
    const clicks = { ascending: 1, descending: 2 }[sorted?.getAttribute("aria-sort")] ?? 0;
    for (let click = 0; click < clicks; click++) $("#routes").tHead.rows[0].cells[sorted.cellIndex].click();
    for (const [route, source] of JSON.parse(page.querySelector("#constants").textContent).sources) SOURCES.set(route, source);
    if (replay) linkNeighbours(replay.data.id);
  }

  // Stays with a route while it is driven, and then moves on to the next that has a tick.
  catchUp() {
    const { logging, last_scored } = this.state;
    const open = new URLSearchParams(location.hash.slice(1)).get("route");
    // A route whose logs came only at its end, as from Ray's workers, is shown then.
    const staysOpen = open !== null && this.logged.has(last_scored);
    const route = logging.includes(open) ? open : (logging[0] ?? (staysOpen ? open : (last_scored ?? open)));
    this.opened = route;
    if (route !== open) location.replace(link({ route }));
  }

  // Called when the address changes. A route that is under way is followed, unless a moment is asked for.
  arrive(route, asksMoment) {
    this.following = !asksMoment && ((this.following && route === this.opened) || this.state.under_way.includes(route));
    this.describe();
  }

  hold() {
    if (!this.following) return;
    this.following = false;
    replay?.labelPlay();
    this.describe();
  }

  resume() {
    if (this.isOver) return;
    replay?.pause();
    this.following = true;
    this.catchUp();
    if (replay?.data.id === this.opened) replay.showLatest();
    this.describe();
  }

  describe() {
    const { under_way, logging, ended, report } = this.state;
    const named = (routes) => routes.slice(0, 3).join("; ") + (routes.length > 3 ? ` and ${routes.length - 3} more` : "");
    let [word, text] = [this.following ? "Live" : "Not following", "Waiting for the next route."];
    if (this.isOver) [word, text] = ["Ended", `${ended ? "The run has ended." : "The run no longer answers."} Its report is ${report}`];
    else if (this.trouble) text = `The run folder cannot be read: ${this.trouble}`;
    else if (logging.length) text = `Driving ${named(logging)}.`;
    else if (under_way.length) text = `Waiting for the logs of ${named(under_way)}.`;
    // A status that is rewritten is read out again.
    if ($("#live b").textContent !== word) $("#live b").textContent = word;
    if ($("#live span").textContent !== text) $("#live span").textContent = text;
    $("#live b").className = word === "Live" ? "pill success" : "pill";
    $("#go-live").hidden = this.following || this.isOver;
  }
}
