// This script links the events to one another. Whatever a log names is a key of a Map, never of an object.

const ACTION = "agent.action";
const RESULT = "agent.action_result";
const HUES = 8;
/** A shorter start of an id fits too many events to be meant as one. */
const SHORTEST_ID = 4;
const NONE = Object.freeze([]);

const sessions = JSON.parse(part("data").textContent);
const wording = JSON.parse(part("wording").textContent);
const markerMeanings = new Map(wording.markers);
const events = sessions.flatMap((session) => session.events);
const sessionsByName = new Map(sessions.map((session) => [session.name, session]));
const people = new Map();
const anchors = new Map();

function append(map, key, value) {
  if (map.has(key)) map.get(key).push(value);
  else map.set(key, [value]);
}

/** The events that an id, or `sid/id`, stands for. Only a damaged log has more than one. */
function lookUp(session, id) {
  const slash = id.indexOf("/");
  const other = () => slash > 0 && sessionsByName.get(id.slice(0, slash))?.byId.get(id.slice(slash + 1));
  return session.byId.get(id) || other() || NONE;
}

function find(session, id) {
  const found = id === undefined ? NONE : lookUp(session, id);
  return found.length === 1 ? found[0] : undefined;
}

function meet(who) {
  if (!people.has(who)) people.set(who, { who, hue: `hue${people.size % HUES}` });
  return people.get(who);
}

function indexSession(session) {
  session.byId = new Map();
  for (const event of session.events) {
    event.session = session;
    append(session.byId, event.id, event);
    const twins = session.byId.get(event.id).length;
    event.anchor = visible(`${session.name}/${event.id}${twins > 1 ? `~${twins}` : ""}`);
    anchors.set(event.anchor, event);
    if (event.who !== undefined) meet(event.who);
    if (event.verdict !== undefined) event.verdict = session.verdicts[event.verdict];
  }
}

function connect(event) {
  const subject = (event.subject = find(event.session, event.about));
  event.thread ??= find(event.session, subject?.turn ?? event.turn)?.thread ?? subject?.thread;
  const earlier = find(event.session, subject?.turn ?? event.turn)?.was?.thread;
  if (earlier) (event.was ??= {}).thread ??= earlier;
  if (subject?.type === ACTION && event.type === RESULT) (subject.results ??= []).push(event);
  if (subject && event.type === "review") (subject.reviews ??= []).push(event);
  event.routine ||= event.type === RESULT && subject?.type === ACTION;
  if (event.altered || event.warnings) event.routine = false;
}

sessions.forEach(indexSession);
events.forEach(connect);
for (const session of sessions) for (const verdict of session.verdicts) verdict.people.forEach(meet);
for (const session of sessions) for (const [who, called] of session.names) meet(who).called ??= called;
const laneLabels = distinctLabels(people.keys(), 11);
const sessionLabels = distinctLabels(sessionsByName.keys(), 28);

/** The address of an event, or of none, under the filters in force. */
function linkTo(event) {
  const query = filterQuery();
  return `#${event ? encodeURIComponent(event.anchor).replaceAll("%2F", "/") : ""}${query && `?${query}`}`;
}

/** Whether `start` begins an event's id, or its `sid/id`. */
function idStartsWith(event, start) {
  return event.id.startsWith(start) || (start.includes("/") && event.anchor.startsWith(start));
}

/** The id in a fragment, the events that it fits, and the filters after it. A whole id outranks the start of one. */
function parseLink(fragment) {
  const [encoded, ...query] = fragment.slice(1).split("?");
  let id = encoded.trim();
  try {
    id = decodeURIComponent(id);
  } catch {
    // Someone typed a percent sign as it is.
  }
  let found = anchors.has(visible(id)) ? [anchors.get(visible(id))] : sessions.flatMap((session) => session.byId.get(id) ?? NONE);
  if (!found.length && id.length >= SHORTEST_ID) found = events.filter((event) => idStartsWith(event, id));
  return { id, found, query: new URLSearchParams(query.join("?")) };
}

/** An event, with its results and reviews. */
const withOutcomes = (event) => [event, ...(event.results ?? NONE), ...(event.reviews ?? NONE)];

/** Each candidate of an event's verdict, with their message if the report has it. */
function causesOf(event) {
  return event.verdict.causes.map(([who, id]) => {
    const found = lookUp(event.session, id);
    const message = found.find((one) => one.who === who) ?? found.find((one) => one.type === "gap");
    return { who, id, message };
  });
}

/** The earlier actions that an event takes its causes from, nearest first, and the hops between them. */
function ancestry(event) {
  const steps = new Set([event]);
  const hops = [];
  for (const step of steps) {
    for (const id of step.verdict.via) {
      const earlier = find(step.session, id);
      if (!earlier?.verdict) continue;
      steps.add(earlier);
      const { method, uncertain } = step.verdict;
      hops.push({
        from: earlier,
        to: step,
        retry: method === "cascade",
        uncertain: uncertain && method !== "explicit",
      });
    }
  }
  return { steps, hops };
}

/** What selecting an event lights up: `roles` labels other events, and `links` are the lines between them. */
function trace(event) {
  const roles = new Map();
  if (event?.subject) roles.set(event.subject, "refers to");
  if (!event?.verdict) return { roles, links: NONE, causes: NONE, hops: NONE };
  for (const id of (event.sources ?? NONE).map((source) => source.event)) {
    const origin = find(event.session, id);
    if (origin) roles.set(origin.routine && origin.subject ? origin.subject : origin, "source");
  }
  for (const review of event.reviews ?? NONE) roles.set(review, "review");
  const { steps, hops } = ancestry(event);
  for (const hop of hops) roles.set(hop.from, hop.retry ? "failed attempt" : "delegated");
  // A message is joined to the earliest step that it caused, and the hops carry on from there.
  const entries = new Map();
  for (const step of steps) for (const { message } of causesOf(step)) entries.set(message, step);
  const { uncertain } = event.verdict;
  const causes = causesOf(event);
  const links = [...hops];
  for (const { message } of causes.filter((cause) => cause.message)) {
    roles.set(message, uncertain ? "possible cause" : "cause");
    links.push({ from: message, to: entries.get(message), uncertain });
  }
  roles.delete(event);
  return { roles, links, causes, hops };
}
