"""Shows what a search finds, as text or as JSON."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from hansard._attribution.verdict import state
from hansard._model.people import with_names
from hansard._model.phrases import counted, quoted
from hansard._queries.find.hits import Count, Hit
from hansard._queries.find.search import Found
from hansard._queries.scan import Unreadable
from hansard._views.formatting import arguments, moment, review_phrases, to_json, word
from hansard._views.terminal import Style, cells, safe, wrap

_VALUE_CHARS = 60
_CALL_LINES = 3
_STATUS_COLOURS = {"ok": "green", "error": "red"}
_PEOPLE = ("user", "reviewer")
_HOW_USERS_MATCH = "--user takes an exact id, and no name. To list the ids: hansard inspect PATH\n"


def hits_text(found: Iterable[Found], style: Style, users: Sequence[str] = ()) -> Iterator[str]:
    """A paragraph for each hit, and a line that counts them. `users` are the people who were searched for."""
    hits = sessions = 0
    folder, complete = None, True
    for hit in found:
        if not isinstance(hit, Hit):
            complete = complete and not hit.is_problem
            continue
        hits, sessions, folder = hits + 1, sessions + (hit.folder != folder), hit.folder
        yield _paragraph(hit, style, users)
    if hits:
        yield f"{counted(hits, 'action')} in {counted(sessions, 'session')}. Trace one: hansard why PATH ID\n"
    else:
        yield "No action matches.\n" + _HOW_USERS_MATCH * bool(users)
    if not complete:
        yield "Part of the log could not be read or trusted, so there may be more.\n"


def hits_json(found: Iterable[Found]) -> Iterator[str]:
    """The pieces of one document. Nothing is yielded before the search has begun well."""
    before = '{"hansard_find_version": 1, "hits": [\n'
    count, needs_key = 0, False
    unreadable, damage = [], []
    for hit in found:
        if isinstance(hit, Hit):
            yield before + to_json(hit.to_json_dict())
            before, count = ",\n", count + 1
        elif isinstance(hit, Unreadable):
            unreadable.append(hit.to_json_dict())
        elif hit.needs_key:
            needs_key = True
        else:
            damage.append(hit.to_json_dict())
    rest = to_json({"count": count, "unreadable": unreadable, "damage": damage, "needs_key": needs_key})
    yield f"{'' if count else before}\n], {rest[1:]}\n"


def hits_json_lines(found: Iterable[Found]) -> Iterator[str]:
    """One object for each hit, for a search that does not end."""
    return (to_json(hit.to_json_dict()) + "\n" for hit in found if isinstance(hit, Hit))


def counts_text(counts: list[Count], by: Sequence[str], names: dict[str, str], style: Style) -> str:
    """A table of counts. `names` says what people are called."""
    if not counts:
        return "No action matches.\n"
    spellers = [with_names(names) if name in _PEOPLE else word for name in by]
    rows = [
        [*("-" if value is None else safe(spell(value)) for spell, value in zip(spellers, count.values, strict=True))]
        for count in counts
    ]
    widths = [max(map(cells, column)) for column in zip(by, *rows, strict=True)]

    def line(labels: Sequence[str], certain: str, uncertain: str) -> str:
        padded = (label + " " * (width - cells(label)) for label, width in zip(labels, widths, strict=True))
        return f"{'  '.join(padded)}  {certain:>9}  {uncertain:>9}"

    body = (line(row, f"{count.certain:,}", f"{count.uncertain:,}") for row, count in zip(rows, counts, strict=True))
    return "\n".join([style.paint(line(by, "certain", "uncertain"), "bold"), *body, ""])


def _paragraph(hit: Hit, style: Style, users: Sequence[str]) -> str:
    when, ref, name = f"{moment(hit.at)} UTC", safe(hit.ref), with_names(hit.names)
    gap = "  " if len(when) + 2 + cells(ref) <= style.width else "\n  "  # the id is for pasting, so it is never broken
    status = "no result" if hit.status is None else word(hit.status)
    who = state(hit, name) + " (a guess)" * hit.guessed
    rows = [
        _row("thread", word(hit.thread), style, "") if hit.thread is not None else "",
        _row("call", f"{word(hit.name)}({arguments(hit.args, _VALUE_CHARS)})", style, "bold", _CALL_LINES),
        _row("status", status, style, _STATUS_COLOURS.get(status, "yellow")),
        _row("who", who, style, "red" if hit.altered else "yellow" if hit.uncertain else "green"),
        *(_row("review", phrase, style, "") for phrase in review_phrases(hit.reviews, hit.markers, name)),
        *(_row("source", source.describe(), style, "") for source in hit.sources or () if source.tool_only),
        *(_row("note", caution, style, "yellow") for caution in hit.cautions),
    ]
    if hit.corrected:
        rows.append(_row("note", "corrected: this matches only as it was first written", style, "magenta"))
    if users:
        rows.append(_row("role", f"{' or '.join(map(quoted, users))}: {', '.join(hit.roles)}", style, "cyan"))
    return f"{style.paint(when, 'dim')}{gap}{ref}\n{''.join(rows)}\n"


@lru_cache(maxsize=512)  # all but the call recur
def _row(label: str, text: str, style: Style, colour: str, most: int | None = None) -> str:
    """A labelled text. Its further lines open with a bar, so that nothing in a log can pass for a row."""
    lines = wrap(safe(text), style.width - len("  status  "))
    if most and len(lines) > most:
        lines[most - 1 :] = [f"... ({counted(len(lines) - most + 1, 'more line')})"]
    gutter = f"\n        {style.glyph('│', '|')} "
    return f"  {label:8}{gutter.join([style.paint(line, colour) for line in lines])}\n"
