// The pieces that the timeline, the details and the printed page share.

const LONG_DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeZone: "UTC" });
const STATUS_MARKS = new Map([
  ["ok", "✓ "],
  ["error", "✕ "],
]);
const PLAIN_KINDS = new Map([
  ["participant.join", "joined"],
  ["participant.leave", "left"],
  ["turn.start", "Turn began"],
  ["turn.end", "Turn ended"],
  ["writer.start", "Writer started"],
  ["writer.end", "Writer ended"],
  ["note", "Note"],
  ["agent.output", "Agent replied"],
]);

const clock = (event) => new Date(event.at).toISOString().slice(11, 19);
const day = (event) => LONG_DATE.format(event.at);
const name = (who) => el(`bdi.name.${meet(who).hue}`, who);
const tag = (text, kind = "plain") => el(`span.tag.${kind}`, text);
const subjectOf = (event) => el("bdi.code", event.subject?.name ?? event.about);

function statusTag(status) {
  return tag(`${STATUS_MARKS.get(status) ?? ""}${brief(status, 40)}`, STATUS_MARKS.has(status) ? status : "plain");
}

/** The verdict in the words that the library gave it. Its parts are words and people's names by turns. */
function statement(verdict) {
  return verdict.statement.map((text, position) => (position % 2 ? name(text) : text));
}

function certainty(verdict) {
  if (!verdict.uncertain) return tag("recorded", "recorded");
  return tag(verdict.guessed ? "guessed" : "uncertain", "uncertain");
}

/** Who did what. */
function headline(event) {
  switch (event.type) {
    case "message":
      return name(event.who);
    case ACTION:
      return el("bdi.code.tool", event.name);
    case RESULT:
      return ["Result of ", subjectOf(event)];
    case "review":
      return [name(event.who), " reviewed ", subjectOf(event), ": ", el("b", el("bdi", event.decision))];
    case "correction":
      return [name(event.who), " corrected ", el("bdi.code", event.field), " of ", subjectOf(event)];
    case "gap":
      return el("b.alarm", `${counted(Number(event.lost), "event")} lost`);
    default:
      return [event.who !== undefined && [name(event.who), " "], PLAIN_KINDS.get(event.type) ?? el("bdi", event.type)];
  }
}

/** What was said or passed, on one line. */
function gist(event) {
  const pairs = event.type === ACTION ? argumentsOf(event).args : (event.args ?? event.outcome ?? NONE);
  return brief(
    event.text ??
      pairs
        .slice(0, 12)
        .map(([key, value]) => `${key}: ${brief(value)}`)
        .join(", "),
  );
}

/** What a reviewer should notice about an event without opening it. */
function flags(event) {
  const status = statusOf(event) ?? event.status;
  return [
    event.corrections?.some((correction) => correction.applied) && tag("corrected"),
    event.corrections?.some((correction) => correction.unkeyed) && tag("unkeyed correction", "error"),
    event.unkeyed && tag("not signed with the key", "error"),
    event.sources?.some((source) => source.toolOnly) && tag("value from a tool"),
    status !== undefined && statusTag(status),
  ];
}

function verdictLine(event) {
  const reviews = (event.reviews ?? NONE).slice(-3);
  return [
    certainty(event.verdict),
    " ",
    el("span.statement", statement(event.verdict)),
    event.lead && [" · lead: ", name(event.lead.who)],
    reviews.map((review) => [" · ", el("bdi", review.decision), " by ", name(review.who)]),
  ];
}

function heading(event) {
  const { session } = event;
  const which = session.excerpt ? "cited from session " : "session ";
  return [el("b", day(event)), sessions.length > 1 && [" · ", which, el("bdi.code", session.name)]];
}

function startsSection(event, previous) {
  const days = (one) => Math.floor(one.at / 86_400_000);
  return event.session !== previous?.session || days(event) !== days(previous);
}
