// The filters decide which events are listed. They match what an event said before a correction, too.

const actionOf = (event) => (event.type === ACTION ? event : event.type === RESULT ? event.subject : undefined);
const nowAndBefore = (event, field) => [event?.[field], ...(event?.was?.[field] ?? NONE)];

/** The people who had each part in an event. The menu of parts in page.html has the same names. */
const ROLES = new Map([
  ["caused", ({ verdict }) => (verdict && !verdict.uncertain ? verdict.people : NONE)],
  ["maybe", possibleCauses],
  ["reviewed", (event) => (event.type === "review" ? [event] : (event.reviews ?? NONE)).flatMap(authorsOf)],
  ["wrote", (event) => (event.type === "review" ? NONE : authorsOf(event))],
]);

/** Each menu, and the values under which it lists an event. */
const MENUS = new Map([
  ["session", (event) => [event.session.name]],
  ["thread", (event) => nowAndBefore(event, "thread")],
  ["person", (event, role) => involved(actionOf(event) ?? event, role)],
  ["tool", (event) => nowAndBefore(actionOf(event), "name")],
  ["status", (event) => statusesOf(actionOf(event))],
]);
const SWITCHES = ["uncertain", "routine"];
/** Each menu's values, in the order of its options. */
const choices = new Map();

function authorsOf(event) {
  return nowAndBefore(event, "who");
}

function possibleCauses({ verdict, lead, uncorrected }) {
  if (!verdict) return NONE;
  const others = [lead?.who, ...(uncorrected?.people ?? NONE)].filter((who) => !verdict.people.includes(who));
  return verdict.uncertain ? [...verdict.people, ...others] : others;
}

function involved(event, role) {
  return role ? ROLES.get(role)(event) : [...ROLES.values()].flatMap((peopleOf) => peopleOf(event));
}

function statusesOf(action) {
  return action ? [action.status, ...(action.results?.at(-1).was?.status ?? NONE)] : NONE;
}

function addChoice(menu, value, label) {
  part(menu).append(set(el("option", label), { value: choices.get(menu).push(value) - 1 }));
}

function buildMenus() {
  const order = new Intl.Collator("en", { numeric: true }).compare;
  for (const [menu, valuesOf] of MENUS) {
    const found = new Set();
    for (const event of events) for (const value of valuesOf(event)) found.add(value);
    found.delete(undefined);
    const labels = distinctLabels(found, 48);
    choices.set(menu, []);
    for (const value of [...found].sort(order)) {
      const called = menu === "person" && people.get(value)?.called;
      addChoice(menu, value, called ? `${labels.get(value)} (${brief(called, 40)})` : labels.get(value));
    }
    part(menu).hidden = found.size < (menu === "session" ? 2 : 1);
  }
}

const chosen = (menu) => (part(menu).value === "" ? undefined : choices.get(menu)[part(menu).value]);

/** The filters in force, as a link holds them. */
function filterQuery() {
  const query = new URLSearchParams();
  for (const menu of MENUS.keys()) if (chosen(menu) !== undefined) query.set(menu, visible(chosen(menu)));
  if (query.has("person") && part("role").value) query.set("role", part("role").value);
  for (const name of SWITCHES) if (part(name).checked) query.set(name, "1");
  if (part("search").value.trim()) query.set("search", part("search").value.trim());
  return query.toString();
}

/** Set every control from a link's query. A value that no event has is still applied, and so lists nothing. */
function setFilters(query) {
  for (const menu of MENUS.keys()) {
    const wanted = query.get(menu);
    const position = () => choices.get(menu).findIndex((value) => visible(value) === visible(wanted));
    if (wanted !== null && position() < 0) addChoice(menu, wanted, brief(wanted, 48));
    part(menu).value = wanted === null ? "" : position();
    if (wanted !== null) part(menu).hidden = false;
  }
  part("role").value = ROLES.has(query.get("role")) ? query.get("role") : "";
  for (const name of SWITCHES) part(name).checked = query.get(name) === "1";
  part("search").value = query.get("search") ?? "";
}

// Ids and counters are full of digits, which would match a search for "502".
const BOOKKEEPING = new Set(["w", "seq", "ts", "turn_id", "caused_by", "context_message_ids", "duration_ms"]);

const folded = (text) => text.normalize("NFKC").toLowerCase();

function wordsOf(event) {
  const { name, text, decision, status, field, lost, args, outcome, fields, thread, verdict } = event;
  const kind = lost === undefined ? PLAIN_KINDS.get(event.type) : "gap: events lost";
  return [
    [kind, name, text, decision, status, field, args, outcome, thread, event.session.name],
    involved(event).map((who) => [who, people.get(who)?.called]),
    fields.filter(([key]) => !BOOKKEEPING.has(key)).map(([, value]) => value),
    event.corrections?.map((correction) => ["corrected", correction.from, correction.reason]),
    Object.values(event.was ?? {}),
    [event.altered && "altered", event.warnings, event.notes, event.corrected],
    verdict && [verdict.statement.join(""), verdict.how, verdict.markers, verdict.cautions],
  ];
}

function searchable(event) {
  event.searchable ??= folded(visible(withOutcomes(event).map(wordsOf).flat(4).join("\n")));
  return event.searchable;
}

/** The filters in force, each with a label and a test. The slowest comes last. */
function activeFilters() {
  const active = [];
  const role = part("role").value;
  for (const [menu, valuesOf] of MENUS) {
    const value = chosen(menu);
    if (value === undefined) continue;
    const label = `${menu}: ${value}${menu === "person" && role ? ` (${part("role").selectedOptions[0].text})` : ""}`;
    active.push({ label, test: (event) => valuesOf(event, role).includes(value) });
  }
  if (part("uncertain").checked) active.push({ label: "uncertain only", test: (event) => event.verdict?.uncertain });
  const query = part("search").value.trim();
  if (query) {
    const words = folded(visible(query)).split(/\s+/);
    active.push({
      label: `search: ${query}`,
      test: (event) => idStartsWith(event, query) || words.every((word) => searchable(event).includes(word)),
    });
  }
  return active;
}

/** The events to list. A result or a turn has no row unless it is asked for, damaged, or searched for by its id. */
function filteredEvents() {
  const active = activeFilters();
  const query = part("search").value.trim();
  const listed = part("routine").checked ? events : events.filter((event) => !event.routine);
  const passes = (event) => active.every((filter) => filter.test(event));
  const hiddenMatch = query.length >= SHORTEST_ID && events.some((one) => one.routine && idStartsWith(one, query));
  const rows = hiddenMatch && listed !== events ? events.filter((one) => !one.routine || idStartsWith(one, query)) : listed;
  const matching = rows.filter(passes);
  const total = counted(rows.length, "event");
  return { matching, active, tally: active.length ? `${matching.length.toLocaleString("en")} of ${total}` : total };
}
