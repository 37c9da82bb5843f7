// Selection, keys and links.

const PAGE_ROWS = 10;
const KEY_STEPS = new Map([
  ["ArrowDown", 1],
  ["ArrowUp", -1],
  ["PageDown", PAGE_ROWS],
  ["PageUp", -PAGE_ROWS],
  ["End", Infinity],
  ["Home", -Infinity],
]);

/** List the events that pass the filters, and `guest` whether it does or not. */
function applyFilters(guest) {
  const { matching, active, tally } = filteredEvents();
  const wanted = guest && new Set(matching).add(guest);
  listEvents(wanted ? events.filter((event) => wanted.has(event)) : matching);
  fill(part("count"), tally, wanted?.size > matching.length && ", and the one that you went to");
  part("clear").hidden = active.length === 0;
}

function filtersChanged() {
  const start = scrollY + part("main").getBoundingClientRect().top;
  applyFilters();
  redraw();
  if (timeline.places.has(timeline.selected)) reveal(timeline.selected, true);
  else if (scrollY > start) scrollTo(0, start);
}

function select(event, { followed = false } = {}) {
  if (event && !timeline.places.has(event)) applyFilters(event);
  const reading = part("side").contains(document.activeElement);
  Object.assign(timeline, { selected: event, traced: trace(event) });
  fill(part("details"), event && describe(event, timeline.traced));
  part("details").hidden = part("close").hidden = !event;
  part("guide").hidden = Boolean(event);
  part("side").scrollTop = 0;
  redraw();
  if (event) reveal(event, followed);
  if (followed || reading) part(reading && event ? "details" : "rows").focus({ preventScroll: true });
  if (!followed) remember(event);
}

function remember(event) {
  try {
    history.replaceState(null, "", event ? linkTo(event) : "#");
  } catch {
    // Some browsers limit how often the address may change, and a key held down passes that limit.
  }
}

function followLink() {
  const event = linkedBy(location.hash);
  select(event, { followed: true });
  if (!event && location.hash) fill(part("count"), "The linked event is not in this report");
}

function step(distance) {
  const { listed, places, selected } = timeline;
  const from = places.get(selected)?.place ?? -1;
  if (listed.length) select(listed[Math.min(Math.max(from + distance, 0), listed.length - 1)]);
}

function keyPressed(press) {
  if (press.ctrlKey || press.metaKey || press.altKey) return;
  const inList = press.target === part("rows");
  const typing = press.target.matches("input[type=search], select");
  if (inList && KEY_STEPS.has(press.key)) step(KEY_STEPS.get(press.key));
  else if (inList && press.key === "Enter") part("details").focus({ preventScroll: true });
  else if (press.key === "/" && !typing) part("search").focus();
  else if (press.key === "Escape" && part("side").contains(press.target)) part("rows").focus({ preventScroll: true });
  else if (press.key === "Escape" && !typing) select(undefined);
  else if (press.key === "Enter" && press.target === part("search")) part("rows").focus({ preventScroll: true });
  else return;
  press.preventDefault();
}

function clearFilters() {
  part("filters").reset();
  filtersChanged();
  part("rows").focus({ preventScroll: true });
}

part("main").hidden = false;
buildMenus();
applyFilters();
redraw();
if (location.hash) followLink();

history.scrollRestoration = "manual";
part("filters").addEventListener("input", filtersChanged);
part("routine").addEventListener("input", filtersChanged);
part("clear").addEventListener("click", clearFilters);
part("close").addEventListener("click", () => select(undefined));
addEventListener("keydown", keyPressed);
addEventListener("hashchange", followLink);
addEventListener("scroll", draw, { passive: true });
addEventListener("resize", redraw);
addEventListener("beforeprint", preparePaper);
addEventListener("afterprint", () => fill(part("paper")));
