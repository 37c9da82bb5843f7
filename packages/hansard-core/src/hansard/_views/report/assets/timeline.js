// The list of events. Only the rows near the window are in the page, so its length costs nothing.

const SPARE_ROWS = 12;
const PINNED = 3;
const PIN_HEIGHT = 28;

/** Set by the style sheet, which gives rows more lines in a narrow window. */
let rowHeight;

const timeline = {
  /** Events, and before each new session or day a `{ heading }`. */
  rows: [],
  /** Each listed event's row, and its place among the events. */
  places: new Map(),
  listed: [],
  speakers: new Set(),
  selected: undefined,
  traced: trace(undefined),
  lanes: undefined,
  nodes: new Map(),
  pins: new Map(),
};

function listEvents(listed) {
  Object.assign(timeline, { listed, rows: [], places: new Map(), speakers: new Set() });
  listed.forEach((event, place) => {
    if (startsSection(event, listed[place - 1])) timeline.rows.push({ heading: event });
    timeline.places.set(event, { row: timeline.rows.push(event) - 1, place });
    timeline.speakers.add(event.who);
  });
  part("nothing").hidden = listed.length > 0;
}

/** After a change to the list, the selection or the window's size. */
function redraw() {
  const { selected, traced, speakers } = timeline;
  rowHeight = parseInt(getComputedStyle(part("track")).getPropertyValue("--row"));
  part("track").style.height = `${timeline.rows.length * rowHeight}px`;
  const featured = new Set([selected, ...traced.roles.keys()].map((event) => event?.who));
  featured.delete(undefined);
  timeline.lanes = layOutLanes(speakers, featured, part("track").clientWidth);
  part("main").style.setProperty("--lanes", `${timeline.lanes.width}px`);
  part("main").classList.toggle("selecting", Boolean(selected));
  drawLabels(timeline.lanes);
  timeline.nodes.clear();
  timeline.pins.clear();
  part("rows").replaceChildren();
  draw();
}

/** The height of what stays at the top of the window, and of what covers its bottom. */
function insets() {
  const sheet = getComputedStyle(part("side")).position === "fixed" ? part("side").offsetHeight : 0;
  return [part("top").offsetHeight || part("head").offsetHeight, sheet];
}

/** After a scroll. */
function draw() {
  const scrolled = -part("track").getBoundingClientRect().top;
  const first = Math.max(0, Math.floor(scrolled / rowHeight) - SPARE_ROWS);
  const end = Math.min(
    timeline.rows.length,
    Math.max(first, Math.ceil((scrolled + innerHeight) / rowHeight) + SPARE_ROWS),
  );
  const [top, bottom] = insets();
  drawRows(first, end);
  drawLanes(first, end);
  drawPins((scrolled + top) / rowHeight - 0.5, (scrolled + innerHeight - bottom) / rowHeight - 0.5);
  part("below").style.bottom = `${bottom}px`;
}

/** Rows that stay are left in place, so that a screen reader keeps its position. */
function drawRows(first, end) {
  const { nodes } = timeline;
  const wanted = new Set(Array.from({ length: Math.max(0, end - first) }, (_, offset) => first + offset));
  const active = timeline.places.get(timeline.selected)?.row;
  if (active !== undefined) wanted.add(active);
  for (const [row, node] of nodes) if (!wanted.has(row) && nodes.delete(row)) node.remove();
  let next = null;
  for (const row of [...wanted].sort((a, b) => b - a)) {
    if (!nodes.has(row)) nodes.set(row, part("rows").insertBefore(rowNode(row), next));
    next = nodes.get(row);
  }
  if (active === undefined) part("rows").removeAttribute("aria-activedescendant");
  else set(part("rows"), { "aria-activedescendant": `row-${active}` });
}

function rowNode(row) {
  const item = timeline.rows[row];
  const node = item.heading
    ? set(el("div.day", el("p", heading(item.heading))), { "aria-hidden": true })
    : option(item);
  node.id = `row-${row}`;
  node.style.top = `${row * rowHeight}px`;
  return node;
}

function option(event) {
  const { place } = timeline.places.get(event);
  const role = timeline.traced.roles.get(event);
  const words = el(event.type === ACTION ? "bdi.gist.code" : "bdi.gist", gist(event));
  const thread = event.thread !== undefined && el("bdi.thread", brief(event.thread, 40));
  const labels = el("span.labels", role && tag(role, "role"), flags(event));
  const node = el(
    `div.row${role ? ".lit" : ""}`,
    startsSection(event, timeline.listed[place - 1]) && el("span.unseen", heading(event)),
    el("time", clock(event)),
    el(
      "div.lines",
      el("p.first", el("span.what", headline(event), " ", event.verdict ? words : thread), labels),
      event.verdict ? el("p.second.verdict", verdictLine(event)) : words.textContent && el("p.second", words),
    ),
  );
  node.addEventListener("click", () => select(event));
  const position = { "aria-posinset": place + 1, "aria-setsize": timeline.listed.length };
  return set(node, { role: "option", "aria-selected": event === timeline.selected, ...position });
}

function drawLanes(first, end) {
  const { lanes, places, traced, selected } = timeline;
  const height = Math.max(0, end - first) * rowHeight;
  // A far end is drawn just outside the picture: a dashed line a million pixels long would take seconds.
  const point = (event) => {
    const row = Math.min(Math.max(places.get(event).row, first - 1), end);
    return [lanes.of(event).x, (row - first + 0.5) * rowHeight];
  };
  const rails = lanes.all.map(({ x, labelled }) => {
    return shape("path", { d: `M${x} 0V${height}`, class: labelled ? "rail" : "rail slim" });
  });
  const lines = traced.links.flatMap(({ from, to, uncertain }) => {
    const target = places.has(to) ? to : selected;
    if (!places.has(from) || !places.has(target) || point(from)[1] === point(target)[1]) return [];
    const classes = `link ${lanes.of(from).hue} ${uncertain ? "uncertain" : "recorded"}`;
    return shape("path", { d: route(point(from), point(target)), class: classes });
  });
  const marks = timeline.rows
    .slice(first, end)
    .filter((item) => !item.heading)
    .map((event) => {
      const emphasis = event === selected || traced.roles.has(event) ? "lit" : "";
      return mark(
        event,
        ...point(event),
        `mark ${lanes.of(event).hue} ${emphasis} ${event.verdict?.uncertain ? "open" : ""}`,
      );
    });
  fill(set(part("links"), { width: lanes.width, height }), rails, lines, marks).style.top = `${first * rowHeight}px`;
}

/** Causes that are scrolled or filtered out of sight are pinned to the edge that they lie beyond. */
function drawPins(firstSeen, lastSeen) {
  const origins = [...new Set(timeline.traced.links.map((link) => link.from))].reverse();
  const rowOf = (event) => timeline.places.get(event)?.row ?? -Infinity;
  const beyond = (test) => {
    let hidden = [];
    // Each pin covers part of a row, and so may hide one more cause.
    for (let pass = 0; pass <= PINNED; pass++) {
      const covered = pinsHeight(hidden.length) / rowHeight;
      hidden = origins.filter((event) => test(rowOf(event), covered));
    }
    return hidden;
  };
  pin(
    part("above"),
    beyond((row, covered) => row < firstSeen + covered),
    "↑",
  );
  pin(
    part("below"),
    beyond((row, covered) => row > lastSeen - covered),
    "↓",
  );
}

const pinsHeight = (causes) => Math.min(causes, PINNED + 1) * PIN_HEIGHT;

function pin(edge, hidden, arrow) {
  const shown = hidden.slice(0, PINNED);
  const state = JSON.stringify([hidden.length, shown.map((event) => event.anchor)]);
  if (timeline.pins.get(edge) === state) return; // or a pin would lose the focus on every scroll
  timeline.pins.set(edge, state);
  const pins = shown.reverse().map((event) => {
    const where = timeline.places.has(event) ? `${arrow} ${clock(event)}` : "filtered out";
    const words = el("span.what", headline(event), " ", el("bdi.gist", gist(event)));
    const link = el("a.pin", el("span.where", where), words, tag(timeline.traced.roles.get(event) ?? "cause", "role"));
    return set(link, { href: linkTo(event) });
  });
  fill(edge, pins, hidden.length > PINNED && el("p.pin.quiet", `and ${hidden.length - PINNED} more, in the details`));
}

/** Scroll no further than it takes to show an event, or with `centred` put it where its causes have room. */
function reveal(event, centred) {
  const [top, bottom] = insets();
  const y = part("track").getBoundingClientRect().top + timeline.places.get(event).row * rowHeight;
  const [highest, lowest] = [top + pinsHeight(timeline.traced.links.length), innerHeight - bottom - rowHeight];
  if (y >= highest && y <= lowest) return;
  scrollBy(0, y - (centred ? highest + (lowest - highest) * 0.7 : Math.min(Math.max(y, highest), lowest)));
  draw();
}
