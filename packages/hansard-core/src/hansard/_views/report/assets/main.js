// This script handles the selection, the keys and the address, and starts the page.

const PAGE_ROWS = 10;
const KEY_STEPS = new Map([
  ["ArrowDown", 1],
  ["ArrowUp", -1],
  ["PageDown", PAGE_ROWS],
  ["PageUp", -PAGE_ROWS],
  ["End", Infinity],
  ["Home", -Infinity],
]);

/** List the events that pass the filters, and `linked` whether it does or not. */
function applyFilters(linked) {
  const { matching, active, tally } = filteredEvents();
  const wanted = linked && new Set(matching).add(linked);
  listEvents(wanted ? events.filter((event) => wanted.has(event)) : matching);
  fill(part("count"), tally, wanted?.size > matching.length && ", and the one that you went to");
  part("clear").hidden = active.length === 0;
  part("role").hidden = chosen("person") === undefined;
}

function filtersChanged() {
  const start = scrollY + part("main").getBoundingClientRect().top - alertHeight();
  applyFilters();
  showDetails();
  redraw();
  updateAddress();
  // In a narrow window the filters scroll with the page, and must stay in view while they are being used.
  if (isNarrow() && part("filters").contains(document.activeElement)) showFilters();
  else if (timeline.places.has(timeline.selected)) reveal(timeline.selected, true);
  else if (scrollY > start) scrollTo(0, start);
}

function showFilters() {
  const [top, bottom] = [alertHeight(), innerHeight - sheetHeight()];
  const box = part("filters").getBoundingClientRect();
  if (box.top < top || box.bottom > bottom) scrollBy(0, box.top - top);
  draw();
}

function showDetails() {
  const event = timeline.selected;
  fill(part("details"), event && describe(event, timeline.traced));
  part("details").hidden = part("close").hidden = !event;
  part("guide").hidden = Boolean(event);
}

function select(event, { followed = false } = {}) {
  if (event && !timeline.places.has(event)) applyFilters(event);
  const reading = part("side").contains(document.activeElement);
  Object.assign(timeline, { selected: event, traced: trace(event) });
  showDetails();
  part("side").scrollTop = 0;
  redraw();
  if (event) reveal(event, followed);
  if (followed || reading) part(reading && event ? "details" : "rows").focus({ preventScroll: true });
  if (!followed) updateAddress();
}

function updateAddress() {
  try {
    history.replaceState(null, "", linkTo(timeline.selected));
  } catch {
    // Some browsers limit how often the address may change, and a key held down passes that limit.
  }
}

/** Show what the address names. An id that fits several events becomes a search, which lists them. */
function followLink() {
  const { id, found, query } = parseLink(location.hash);
  if (found.length > 1) query.set("search", id);
  setFilters(query);
  const event = found.length === 1 ? found[0] : undefined;
  applyFilters(event);
  select(event, { followed: true });
  if (found.length > 1) fill(part("count"), `The link fits ${counted(found.length, "event")}. Choose one`);
  else if (id && !event) fill(part("count"), "The linked event is not in this report");
  if (location.hash && !event) scrollBy(0, part("main").getBoundingClientRect().top - alertHeight());
}

/** Follow the links that do not change the address: to the summary, and to where it already points. */
function linkClicked(click) {
  const link = click.target.closest("a");
  if (link?.id === "to-summary") {
    click.preventDefault(); // the address keeps the selection and the filters
    scrollTo(0, 0);
  } else if (link?.href === location.href) followLink();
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
history.scrollRestoration = "manual";
buildMenus();
applyFilters();
redraw();
if (location.hash) followLink();

part("filters").addEventListener("input", filtersChanged);
part("routine").addEventListener("input", filtersChanged);
part("search").addEventListener("focus", () => isNarrow() && showFilters());
part("clear").addEventListener("click", clearFilters);
part("close").addEventListener("click", () => select(undefined));
addEventListener("click", linkClicked);
addEventListener("keydown", keyPressed);
addEventListener("hashchange", followLink);
addEventListener("scroll", draw, { passive: true });
addEventListener("resize", redraw);
addEventListener("beforeprint", preparePaper);
addEventListener("afterprint", () => fill(part("paper")));
