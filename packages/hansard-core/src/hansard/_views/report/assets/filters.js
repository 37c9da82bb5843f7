// Which events are listed.

const actionOf = (event) => (event.type === ACTION ? event : event.type === RESULT ? event.subject : undefined);

/** Each menu, and the values under which it lists an event. */
const FACETS = new Map([
  ["session", (event) => [event.session.name]],
  ["thread", (event) => [event.thread]],
  ["person", (event) => involved(actionOf(event) ?? event)],
  ["tool", (event) => [actionOf(event)?.name]],
  ["status", (event) => [actionOf(event) && statusOf(actionOf(event))]],
]);
const menus = new Map();

function involved(event) {
  if (!event.verdict) return [event.who];
  return [...event.verdict.people, event.lead?.who, ...(event.reviews ?? NONE).map((review) => review.who)];
}

function buildMenus() {
  const order = new Intl.Collator("en", { numeric: true }).compare;
  for (const [facet, valuesOf] of FACETS) {
    const found = new Set();
    for (const event of events) for (const value of valuesOf(event)) found.add(value);
    found.delete(undefined);
    const values = [...found].sort(order);
    menus.set(facet, values);
    values.forEach((value, position) => part(facet).append(set(el("option", brief(value, 80)), { value: position })));
    part(facet).hidden = values.length < (facet === "session" ? 2 : 1);
  }
}

// Ids and counters are full of digits, which would match a search for "502".
const BOOKKEEPING = new Set(["w", "seq", "ts", "turn_id", "caused_by", "context_message_ids", "duration_ms"]);

const folded = (text) => text.normalize("NFKC").toLowerCase();

function wordsOf(event) {
  const { who, name, text, decision, status, field, lost, args, outcome, fields, verdict } = event;
  const earlier = event.corrections?.map((correction) => [correction.from, correction.reason]);
  const kind = lost === undefined ? PLAIN_KINDS.get(event.type) : "gap: events lost";
  const own = fields.filter(([key]) => !BOOKKEEPING.has(key)).map(([, value]) => value);
  return [who, kind, name, text, decision, status, field, args, outcome, own, earlier, verdict?.statement.join("")];
}

function searchable(event) {
  event.searchable ??= folded(
    visible([event, ...(event.results ?? NONE), ...(event.reviews ?? NONE)].map(wordsOf).flat(4).join("\n")),
  );
  return event.searchable;
}

/** The filters in force, each with a label and a test. The slowest comes last. */
function activeFilters() {
  const active = [];
  for (const [facet, valuesOf] of FACETS) {
    if (part(facet).value === "") continue;
    const value = menus.get(facet)[part(facet).value];
    active.push({ label: `${facet}: ${value}`, test: (event) => valuesOf(event).includes(value) });
  }
  if (part("uncertain").checked) active.push({ label: "uncertain only", test: (event) => event.verdict?.uncertain });
  const query = part("search").value.trim();
  if (query) {
    const words = folded(visible(query)).split(/\s+/);
    active.push({
      label: `search: ${query}`,
      test: (event) => event.id.startsWith(query) || words.every((word) => searchable(event).includes(word)),
    });
  }
  return active;
}

function filteredEvents() {
  const active = activeFilters();
  const listed = part("routine").checked ? events : events.filter((event) => !event.routine);
  const matching = listed.filter((event) => active.every((filter) => filter.test(event)));
  const total = counted(events.length, "event");
  const tally = matching.length < events.length ? `${matching.length.toLocaleString("en")} of ${total}` : total;
  return { matching, active, tally };
}
