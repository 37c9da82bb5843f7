// These functions shorten long text, and keep the part that matters.

const WHOLE_CHARACTERS = 400;
const AROUND_MATCH = 70;
const MAX_MATCHES = 4;
const MAX_TERMS = 60;

/** The start of `text`, on one line. */
function brief(text, length = 240) {
  const line = text.slice(0, length).replace(/\s+/g, " ");
  return text.length > length ? `${line.replace(/[\ud800-\udbff]$/, "")}…` : line;
}

/** A Map from each id to a label of about `length` characters. Ids that begin alike show where they differ. */
function distinctLabels(ids, length) {
  const sorted = [...ids].sort().map((id) => [...id]);
  const shared = (one, other = NONE) => {
    const differs = one.findIndex((character, at) => character !== other[at]);
    return differs < 0 ? one.length : differs;
  };
  const uses = new Map();
  const label = (id, at) => {
    const common = Math.max(shared(id, sorted[at - 1]), shared(id, sorted[at + 1]));
    if (id.length <= length) return id.join("");
    if (common < length - 1) return `${id.slice(0, length - 1).join("")}…`;
    const [head, tail] = [Math.floor(length / 3), length - Math.floor(length / 3) - 1];
    const from = Math.min(common - 1, id.length - tail);
    return [...id.slice(0, head), "…", ...id.slice(from, from + tail), from + tail < id.length ? "…" : ""].join("");
  };
  return new Map(
    sorted.map((id, at) => {
      const text = label(id, at);
      uses.set(text, (uses.get(text) ?? 0) + 1);
      return [id.join(""), uses.get(text) > 1 ? `${text} (${uses.get(text)})` : text];
    }),
  );
}

/** What to look for in an event's causes: its traced values, then its other values and words, longest first. */
function termsOf(event) {
  const values = [...(event.ran ?? event.args ?? NONE).map(([, value]) => value), event.name, event.text];
  const starts = values.filter(Boolean).map((value) => value.slice(0, 2000));
  const words = starts.flatMap((value) => value.match(/[\p{L}\p{N}]{4,}/gu) ?? NONE);
  const others = [...starts, ...words].sort((one, other) => other.length - one.length);
  return [...(event.sources ?? NONE).map((source) => source.value), ...others];
}

/** Where the first few of `terms` first occur in `text`, in any case, as [start, end] in order and without overlap. */
function matchesIn(text, terms) {
  const found = [];
  for (const term of [...new Set(terms)].filter((one) => one.length > 2).slice(0, MAX_TERMS)) {
    const match = new RegExp(term.slice(0, 200).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i").exec(text);
    const [start, end] = match ? [match.index, match.index + match[0].length] : NONE;
    if (match && found.every(([from, to]) => end <= from || start >= to)) found.push([start, end]);
    if (found.length === MAX_MATCHES) break;
  }
  return found.sort(([one], [other]) => one - other);
}

/** `text` with `terms` marked. If it is long, only its start, its end and what surrounds the marks are kept. */
function excerpt(text, terms) {
  const matches = matchesIn(text, terms);
  const kept = matches.length ? AROUND_MATCH : WHOLE_CHARACTERS / 2;
  const between = (from, to) => {
    if (text.length <= WHOLE_CHARACTERS || to - from <= 2 * kept + 20) return text.slice(from, to);
    const start = text.slice(from, from + kept).replace(/\s\S{0,20}$|[\ud800-\udbff]$/, "");
    return `${start} … ${text.slice(to - kept, to).replace(/^\S{0,20}\s|^[\udc00-\udfff]/, "")}`;
  };
  const marked = matches.map(([from, to], at) => [
    between(matches[at - 1]?.[1] ?? 0, from),
    el("mark", text.slice(from, to)),
  ]);
  return [marked, between(matches.at(-1)?.[1] ?? 0, text.length)];
}
