// This script draws the list of events. Only the rows near the window are in the page, so its length costs nothing.
// A row is as tall as its text needs. Until it has been drawn, it is taken to be of the usual height.

const SPARE_ROWS = 12;
const USUAL_HEIGHT = 54;
const PINNED = 3;
const PIN_HEIGHT = 28;

const timeline = {
  /** Events, and before each new session or day a `{ heading }`. */
  rows: [],
  /** The height of each item of `rows` when it was last drawn. */
  heights: new WeakMap(),
  /** Where each row begins, and then where the last one ends. */
  tops: [0],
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

/** Draw everything again, after a change to the list, the selection or the window's size. */
function redraw() {
  const { selected, traced, speakers } = timeline;
  part("main").style.setProperty("--alert", `${alertHeight()}px`);
  stackRows();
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

const isNarrow = () => getComputedStyle(part("top")).display === "contents";
const alertHeight = () => part("alert")?.offsetHeight ?? 0;
const sheetHeight = () => (getComputedStyle(part("side")).position === "fixed" ? part("side").offsetHeight : 0);
const heightOf = (row) => timeline.heights.get(timeline.rows[row]) ?? USUAL_HEIGHT;
const middleOf = (row) => timeline.tops[row] + heightOf(row) / 2;
/** How far the top of the window is below the top of the list. */
const scrolled = () => -part("track").getBoundingClientRect().top;

/** The height of what stays at the top of the window, and of what covers its bottom. */
function insets() {
  return [alertHeight() + part(isNarrow() ? "head" : "top").offsetHeight, sheetHeight()];
}

function stackRows() {
  const tops = (timeline.tops = new Float64Array(timeline.rows.length + 1));
  for (let row = 0; row < timeline.rows.length; row++) tops[row + 1] = tops[row] + heightOf(row);
  part("track").style.height = `${tops.at(-1)}px`;
}

/** The row at a distance below the top of the list, or the nearest. */
function rowAt(y) {
  let [low, high] = [0, timeline.rows.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (timeline.tops[middle] <= y) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Note the real heights of the rows in the page, and return whether any was not as expected. */
function measureRows() {
  const changed = [...timeline.nodes].filter(([row, node]) => node.offsetHeight !== heightOf(row));
  for (const [row, node] of changed) timeline.heights.set(timeline.rows[row], node.offsetHeight);
  return changed.length > 0;
}

/** Draw the rows near the window. The selected row, or else the first in view, stays still while others are measured. */
function draw() {
  let first, end;
  for (let pass = 0; pass < 4; pass++) {
    const [above, below] = [rowAt(scrolled()), rowAt(scrolled() + innerHeight)];
    const selected = timeline.places.get(timeline.selected)?.row;
    const still = selected >= above && selected <= below ? selected : above;
    const wanted = timeline.tops[still] - scrolled();
    [first, end] = [Math.max(0, above - SPARE_ROWS), Math.min(timeline.rows.length, below + 1 + SPARE_ROWS)];
    drawRows(first, end);
    if (!measureRows()) break;
    stackRows();
    scrollBy(0, timeline.tops[still] - scrolled() - wanted);
  }
  for (const [row, node] of timeline.nodes) node.style.top = `${timeline.tops[row]}px`;
  const [top, bottom] = insets();
  drawLanes(first, end);
  drawPins(scrolled() + top, scrolled() + innerHeight - bottom);
  drawPlace(rowAt(scrolled() + top + 1), rowAt(scrolled() + innerHeight - bottom));
  part("below").style.bottom = `${bottom}px`;
  // With no room under the filters, the lower pins would rise over them.
  part("below").hidden = scrolled() + innerHeight - bottom < part("below").children.length * PIN_HEIGHT;
}

/** Name the session and the day of the selected row if it is in view, or else of the first that is. */
function drawPlace(firstSeen, lastSeen) {
  const selected = timeline.places.get(timeline.selected)?.row;
  const item = timeline.rows[selected >= firstSeen && selected <= lastSeen ? selected : firstSeen];
  const event = item?.heading ?? item;
  const date = event && new Date(event.at).toISOString().slice(0, 10);
  fill(part("place"), event && [el("bdi.code", sessionLabels.get(event.session.name)), " · ", el("time", `${date} UTC`)]);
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
  return node;
}

function option(event) {
  const { place } = timeline.places.get(event);
  const role = timeline.traced.roles.get(event);
  const words = el(event.type === ACTION ? "bdi.gist.code" : "bdi.gist", gist(event));
  const thread = event.thread !== undefined && el("bdi.thread", brief(event.thread));
  const labels = el("span.labels", role && tag(role, "role"), flags(event));
  const node = el(
    `div.row${role ? ".lit" : ""}${event.altered || event.warnings ? ".damaged" : ""}`,
    startsSection(event, timeline.listed[place - 1]) && el("span.unseen", heading(event)),
    el("time", clock(event)),
    el(
      "div.lines",
      el("p.first", el("span.what", headline(event), " ", event.verdict ? words : thread), labels),
      event.verdict ? el("p.second.verdict", verdictLine(event)) : words.textContent && el("p.second", words),
      cautions(event, NOTES_PER_ROW),
    ),
  );
  node.addEventListener("click", () => select(event));
  const position = { "aria-posinset": place + 1, "aria-setsize": timeline.listed.length };
  return set(node, { role: "option", "aria-selected": event === timeline.selected, ...position });
}

function drawLanes(first, end) {
  const { lanes, places, traced, selected, tops } = timeline;
  const height = tops[end] - tops[first];
  // A far end is drawn just outside the picture: a dashed line a million pixels long would take seconds.
  const point = (event) => {
    const y = middleOf(places.get(event).row) - tops[first];
    return [lanes.of(event).x, Math.min(Math.max(y, -USUAL_HEIGHT), height + USUAL_HEIGHT)];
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
  fill(set(part("links"), { width: lanes.width, height }), rails, lines, marks).style.top = `${tops[first]}px`;
}

/** Causes that are scrolled or filtered out of sight are pinned to the edge that they lie beyond. */
function drawPins(highestSeen, lowestSeen) {
  const origins = [...new Set(timeline.traced.links.map((link) => link.from))].reverse();
  const yOf = (event) => (timeline.places.has(event) ? middleOf(timeline.places.get(event).row) : -Infinity);
  const beyond = (test) => {
    let hidden = [];
    // Each pin covers part of a row, and so may hide one more cause.
    for (let pass = 0; pass <= PINNED; pass++) {
      const covered = pinsHeight(hidden.length);
      hidden = origins.filter((event) => test(yOf(event), covered));
    }
    return hidden;
  };
  pin(
    part("above"),
    beyond((y, covered) => y < highestSeen + covered),
    "↑",
  );
  pin(
    part("below"),
    beyond((y, covered) => y > lowestSeen - covered),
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
  const { row } = timeline.places.get(event);
  const y = timeline.tops[row] - scrolled();
  const highest = top + pinsHeight(timeline.traced.links.length);
  const lowest = Math.max(highest, innerHeight - bottom - heightOf(row));
  if (y >= highest && y <= lowest) return;
  scrollBy(0, y - (centred ? highest + (lowest - highest) * 0.7 : Math.min(Math.max(y, highest), lowest)));
  draw();
}
