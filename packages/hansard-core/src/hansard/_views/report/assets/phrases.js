// These functions build the pieces that the timeline, the details and the printed page share.

const LONG_DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeZone: "UTC" });
const STATUS_MARKS = new Map([
  ["ok", "✓ "],
  ["error", "✕ "],
]);
const NAMES_PER_DECISION = 4;
const NOTES_PER_ROW = 6;
const PLAIN_KINDS = new Map([
  ["participant.join", "joined"],
  ["participant.leave", "left"],
  ["turn.start", "Turn began"],
  ["turn.end", "Turn ended"],
  ["writer.start", "Writer started"],
  ["writer.end", "Writer ended"],
  ["erasure", "erased content"],
  ["hold", "put the session on hold"],
  ["release", "released the hold"],
  ["note", "Note"],
  ["agent.output", "Agent replied"],
]);

const clock = (event) => new Date(event.at).toISOString().slice(11, 19);
const day = (event) => LONG_DATE.format(event.at);
const tag = (text, kind = "plain") => el(`span.tag.${kind}`, text);
const subjectOf = (event) => el("bdi.code", event.subject?.name ?? event.about);

/** A person's id, with what they are called beside it. The id stays, since anyone can claim any name. */
function name(who) {
  const { hue, called } = meet(who);
  const id = el(`bdi.name.${hue}`, who);
  const addsNothing = !called || called.toLowerCase() === who.toLowerCase();
  return addsNothing ? id : el("span", id, el("span.quiet", " (", el("bdi", JSON.stringify(brief(called, 40))), ")"));
}

/** A status. One that comes from an altered line is not shown as a success. */
function statusTag(status, altered) {
  if (altered) return tag(`reads “${brief(status, 40)}”`, "uncertain");
  return tag(`${STATUS_MARKS.get(status) ?? ""}${brief(status, 40)}`, STATUS_MARKS.has(status) ? status : "plain");
}

/** The verdict in the words that the library gave it. Its parts are words and people's names by turns. */
function statement(verdict) {
  return verdict.statement.map((text, position) => (position % 2 ? name(text) : text));
}

/** How a verdict is known, in the library's words. */
function certainty(verdict) {
  if (!verdict.uncertain) return tag(verdict.how, "recorded");
  return tag(verdict.guessed ? verdict.how : `uncertain: ${verdict.how}`, "uncertain");
}

/** The person whom an event names. An altered line is no proof that it was them. */
function author(event) {
  return event.altered ? [name(event.who), el("span.alarm", " (unverified)")] : name(event.who);
}

/** Who did what. */
function headline(event) {
  switch (event.type) {
    case "message":
      return author(event);
    case ACTION:
      return el("bdi.code.tool", event.name);
    case RESULT:
      return ["Result of ", subjectOf(event)];
    case "review":
      return [author(event), " reviewed ", subjectOf(event), ": ", el("b", el("bdi", event.decision))];
    case "correction":
      return [author(event), " corrected ", el("bdi.code", event.field), " of ", subjectOf(event)];
    case "gap":
      return el("b.alarm", `${counted(Number(event.lost), "event")} lost`);
    default:
      return [event.who !== undefined && [author(event), " "], PLAIN_KINDS.get(event.type) ?? el("bdi", event.type)];
  }
}

/** What was said or passed, in full. */
function contentOf(event) {
  const pairs = event.ran ?? event.args ?? event.outcome ?? NONE;
  return event.text ?? pairs.map(([key, value]) => `${key}: ${value}`).join(", ");
}

/** What was said or passed, cut short. Each value has a share, so that a long one does not hide the rest. */
function gist(event) {
  const pairs = event.ran ?? event.args ?? event.outcome ?? NONE;
  const share = Math.max(40, Math.floor(200 / pairs.length));
  const listed = pairs.slice(0, 12).map(([key, value]) => `${key}: ${brief(value, share)}`);
  return brief(event.text ?? listed.join(", "));
}

/** What a reviewer should notice about an event without opening it. */
function flags(event) {
  const ending = event.results?.at(-1) ?? event;
  const markers = event.verdict?.markers.filter((marker) => !wording.ordinary.includes(marker)) ?? NONE;
  return [
    event.altered && !markers.includes("altered") && tag("altered", "error"),
    markers.map((marker) => tag(marker.replaceAll("_", " "), marker === "altered" ? "error" : "uncertain")),
    correctionNotes(event).length > 0 && tag("corrected"),
    event.sources?.some((source) => source.toolOnly) && tag("value from a tool"),
    ending.notes?.map((note) => tag(brief(note, 80), "uncertain")),
    event.status !== undefined && statusTag(event.status, ending.altered),
  ];
}

/** Every decision on an action, in the order in which each was last made, with the people who made it. */
function decisions(event) {
  const reviewsBy = new Map();
  for (const review of event.reviews ?? NONE) {
    const same = reviewsBy.get(review.decision) ?? new Map();
    reviewsBy.delete(review.decision);
    reviewsBy.set(review.decision, same.set(`${Boolean(review.altered)} ${review.who}`, review));
  }
  return [...reviewsBy].map(([decision, reviews]) => {
    const names = [...reviews.values()].slice(0, NAMES_PER_DECISION).map((one, at) => [at > 0 && ", ", author(one)]);
    const more = reviews.size > NAMES_PER_DECISION && ` and ${reviews.size - NAMES_PER_DECISION} more`;
    return [" · ", el(decision === "denied" ? "bdi.alarm" : "bdi", brief(decision, 40)), " by ", names, more];
  });
}

function verdictLine(event) {
  return [
    certainty(event.verdict),
    " ",
    el("span.statement", statement(event.verdict)),
    event.lead && [" · lead: ", name(event.lead.who)],
    decisions(event),
  ];
}

/** Who corrected what, from what: on an event, and on its results and reviews. */
const correctionNotes = (event) => withOutcomes(event).flatMap((one) => one.corrected ?? NONE);

/** What puts an event in doubt, a paragraph each, and at most `limit` from its verdict and corrections. */
function cautions(event, limit = Infinity) {
  const notes = [...new Set([...(event.verdict?.cautions ?? NONE), ...correctionNotes(event)])];
  return [
    event.warnings?.map((warning) => el("p.remark.alarm", warning)),
    event.uncorrected && el("p.remark.doubt", "Before corrections: ", statement(event.uncorrected)),
    notes.slice(0, limit).map((note) => el("p.remark.doubt", note)),
    notes.length > limit && el("p.remark.quiet", `and ${notes.length - limit} more, in the details`),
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
