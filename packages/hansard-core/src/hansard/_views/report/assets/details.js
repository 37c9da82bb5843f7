// This script shows everything that is known about one event.

const LISTED_AT_FIRST = 20;
const SHOWN_CHARACTERS = 4000;

/** Whether the page is being built for paper, where nothing can wait behind a button. */
let printing = false;

function section(title, ...content) {
  return content.flat(Infinity).some(Boolean) && el("section", el("h3", title), content);
}

function passage(text, description = "div.value") {
  if (printing || text.length <= SHOWN_CHARACTERS) return set(el(description, text), { dir: "auto" });
  const showAll = () => set(fill(node, text), { tabindex: -1 }).focus({ preventScroll: true });
  const more = button(".more", showAll, `Show all ${counted(text.length, "character")}`);
  const node = set(el(description, text.slice(0, SHOWN_CHARACTERS), "… ", more), { dir: "auto" });
  return node;
}

function several(items, render) {
  if (!items?.length) return null;
  const entries = (some) => some.map((item) => el("li", render(item)));
  if (printing || items.length <= LISTED_AT_FIRST) return el("ul", entries(items));
  const showAll = () => set(fill(list, entries(items)), { tabindex: -1 }).focus({ preventScroll: true });
  const more = el("li", button(".more", showAll, `Show all ${items.length.toLocaleString("en")}`));
  const list = el("ul", entries(items.slice(0, LISTED_AT_FIRST)), more);
  return list;
}

function table(pairs) {
  return (
    pairs?.length > 0 &&
    el(
      "dl.pairs",
      pairs.map(([key, value]) => [el("dt", el("bdi", key)), el("dd", passage(value))]),
    )
  );
}

/** A link to another event, which quotes the part of it that holds `terms`. */
function card(event, from, { uncertain = false, terms = termsOf(from) } = {}) {
  const place = [
    event.session !== from.session && [el("bdi", event.session.name), " · "],
    day(event) !== day(from) && `${day(event)} `,
  ];
  const link = el(
    `a.card.${event.who === undefined ? "agent" : meet(event.who).hue}${uncertain ? ".uncertain" : ""}`,
    el("span.byline", el("span", headline(event)), el("span.quiet", place, clock(event))),
    el("bdi.excerpt", printing && event.text ? event.text : excerpt(contentOf(event), terms)),
    event.altered && tag("altered", "error"),
    correctionNotes(event).map((note) => el("span.remark.doubt", note)),
  );
  return set(link, { href: linkTo(event) });
}

function cardFor(id, from, options) {
  const event = find(from.session, id);
  return event ? card(event, from, options) : el("p.card.absent", el("bdi.code", id), " is not in this report.");
}

function verdictBox(event) {
  const { verdict, lead } = event;
  return [
    el(
      `div.finding${verdict.uncertain ? ".uncertain" : ""}`,
      el("p", el("span.statement", statement(verdict)), " ", certainty(verdict)),
      el("p", verdict.evidence),
    ),
    lead &&
      el(
        "div.lead",
        el("p", el("b", "Lead: "), name(lead.who), el("span.quiet", " (a hint, not a verdict)")),
        el("p", lead.evidence),
      ),
  ];
}

function causeSections(event, { causes, hops }) {
  const { uncertain, via } = event.verdict;
  const cause = ({ who, id, message }) => {
    if (message) return card(message, event, { uncertain });
    return el("p.card.absent", name(who), ": this report has no message of theirs for ", el("bdi.code", id));
  };
  const earlier = [...new Set(hops.map((hop) => hop.from))];
  const absent = via.filter((id) => !find(event.session, id));
  return [
    section(uncertain ? "Possible causes" : "Causes", several(causes, cause)),
    section(
      "By way of",
      several(earlier, (step) => card(step, event)),
    ),
    section(
      "Also cited",
      several(absent, (id) => cardFor(id, event)),
    ),
  ];
}

function argumentSections(event) {
  if (!event.ran) return section("Arguments", table(event.args));
  const reported = event.results?.some((result) => result.args);
  const none = el("p.quiet", "None.");
  return [
    section(reported ? "Arguments that really ran" : "Arguments as edited", table(event.ran) || none),
    section("Arguments as requested", table(event.args) || none),
  ];
}

/** The sources, with those that came the same way together. */
function byOrigin(sources = NONE) {
  const groups = new Map();
  for (const source of sources) {
    append(groups, JSON.stringify([source.event, source.message, source.toolOnly, source.notTraced]), source);
  }
  return [...groups.values()];
}

function sourceEntry(group, event) {
  const [source] = group;
  const steps = source.chain.map((id) => cardFor(id, event));
  const terms = group.map(({ value }) => value);
  return [
    group.map(({ path, value }) => el("p.code", el("bdi.quiet", path), " = ", el("bdi", brief(value)))),
    source.toolOnly && el("p.caution", "A tool returned this. No person had written it."),
    source.notTraced && el("p.quiet", "Not traced."),
    !source.notTraced &&
      el("p.quiet", source.event === undefined ? "Found in no earlier message or result." : "First appeared in:"),
    source.event !== undefined && cardFor(source.event, event, { terms }),
    steps.length > 0 && [el("p.quiet", "The call that returned it:"), steps[0]],
    steps.length > 0 && (steps.length > 1 || source.message !== undefined) && el("p.quiet", "That call drew on:"),
    steps.slice(1),
    steps.length > 0 && source.message !== undefined && cardFor(source.message, event),
  ];
}

function resultEntry(result) {
  const when = set(el("a.quiet", clock(result), result.took && `, after ${result.took}`), { href: linkTo(result) });
  return [
    el("p.byline", el("span", flags(result)), when),
    table(result.outcome),
    several(result.corrections, correctionEntry(result)),
  ];
}

const correctionEntry = (event) => (correction) => {
  const record = find(event.session, correction.id);
  return [
    el(
      "p",
      name(correction.who),
      correction.applied ? " changed " : " tried to change ",
      el("bdi.code", correction.field),
    ),
    !correction.applied && el("p.caution", "This correction does not fit the event, and was not applied."),
    correction.altered && el("p.caution", "This correction's line fails the chain. Anyone could have added it."),
    table([
      ["from", correction.from],
      ["to", correction.to],
      ["reason", correction.reason],
    ]),
    record && set(el("a", `Recorded on ${day(record)} at ${clock(record)}`), { href: linkTo(record) }),
  ];
};

function markerEntry(marker) {
  return [el("span.code", marker), " ", el("span.quiet", markerMeanings.get(marker))];
}

/** What was done and how it went. On paper this is printed for every event. */
function substance(event) {
  return [
    argumentSections(event),
    table(event.outcome),
    section(
      event.results?.length > 1 ? "Results (the last one stands)" : "Result",
      several(event.results, resultEntry),
    ),
    section("Corrections", several(event.corrections, correctionEntry(event))),
  ];
}

function describe(event, traced) {
  const joinedAs = event.called !== people.get(event.who)?.called && event.called;
  const record = [["id", event.id], ["type", event.type], ["session", event.session.name], ...event.fields];
  if (event.verdict) record.push(["rule", event.verdict.method]);
  const link = set(el("a", "Link to this event"), { href: linkTo(event) });
  return [
    el("h2", headline(event), joinedAs && el("span.quiet", " as ", el("bdi", joinedAs)), " ", flags(event)),
    el(
      "p.quiet",
      `${day(event)}, ${clock(event)} UTC`,
      event.thread !== undefined && [" · thread ", el("bdi", event.thread)],
      sessions.length > 1 && [" · session ", el("bdi", event.session.name)],
    ),
    cautions(event),
    event.session.excerpt &&
      el("p.caution", "This is from a session outside the report. Only its hash chain was checked."),
    event.text && passage(event.text, "blockquote"),
    event.type === "gap" && el("p.caution", "What was lost may have been anyone's message, or any action."),
    event.verdict && [verdictBox(event), causeSections(event, traced)],
    section("Refers to", event.about !== undefined && cardFor(event.about, event)),
    section(
      "Reviews",
      several(event.reviews, (review) => card(review, event)),
    ),
    substance(event),
    section(
      "Where the values came from",
      several(byOrigin(event.sources), (group) => sourceEntry(group, event)),
    ),
    section("Markers", several(event.verdict?.markers, markerEntry)),
    section("Record", table(record), el("p.permalink", link)),
  ];
}
