// This script builds the printed page: the selected event in full, then every event that passes the filters.

function printedRow(event) {
  const thread = event.thread !== undefined && el("bdi.thread", event.thread);
  const role = timeline.traced.roles.get(event);
  return el(
    "article",
    el("p.quiet", el("time", clock(event))),
    el(
      "div",
      el("p", headline(event), " ", thread, " ", flags(event), role && tag(role, "role"), el("bdi.code.id", event.id)),
      event.text && passage(event.text, "p.said"),
      event.verdict && [
        el("p.verdict", verdictLine(event)),
        event.verdict.uncertain && el("p.quiet", event.verdict.evidence),
      ],
      cautions(event),
      substance(event),
    ),
  );
}

function preparePaper() {
  printing = true;
  const { matching, active, tally } = filteredEvents();
  const { selected, traced } = timeline;
  fill(
    part("paper"),
    selected && el("div.chosen", describe(selected, traced)),
    el("h2", "Timeline"),
    el(
      "p.quiet",
      tally,
      active.map((filter) => [" · ", el("bdi", filter.label)]),
      " · times are UTC",
    ),
    matching.map((event, place) => [
      startsSection(event, matching[place - 1]) && el("p.date", heading(event)),
      printedRow(event),
    ]),
  );
  printing = false;
}
