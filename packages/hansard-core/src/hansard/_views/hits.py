"""Shows what a search finds, as text or as one JSON document."""

from collections.abc import Iterable, Iterator

from hansard._model.damage import Damage
from hansard._model.phrases import counted, quoted
from hansard._queries.find import Hit
from hansard._queries.scan import Unreadable
from hansard._views.spelling import arguments, moment, review_phrase, to_json, word
from hansard._views.terminal import Style, cells, safe, wrap

_VALUE_CHARS = 60
_CALL_LINES = 3
_STATUS_COLOURS = {"ok": "green", "error": "red"}

Found = Iterable[Hit | Unreadable | Damage]


def hits_text(found: Found, style: Style, user: str | None = None) -> Iterator[str]:
    """A paragraph for each hit, and a line that counts them. `user` is the person who was searched for."""
    hits = sessions = 0
    folder, complete = None, True
    for hit in found:
        if not isinstance(hit, Hit):
            complete = complete and not hit.is_problem
            continue
        hits, sessions, folder = hits + 1, sessions + (hit.folder != folder), hit.folder
        yield _paragraph(hit, style, user)
    if hits:
        yield f"{counted(hits, 'action')} in {counted(sessions, 'session')}. Trace one: hansard why PATH ID\n"
    else:
        yield "No action matches.\n"
    if not complete:
        yield "Part of the log could not be read or trusted, so there may be more.\n"


def hits_json(found: Found) -> Iterator[str]:
    """The pieces of one document. Nothing is yielded before the search has begun well."""
    before = '{"hansard_find_version": 1, "hits": [\n'
    count = 0
    unreadable, damage = [], []
    for hit in found:
        if isinstance(hit, Hit):
            yield before + to_json(hit.to_json_dict())
            before, count = ",\n", count + 1
        elif isinstance(hit, Unreadable):
            unreadable.append(hit.to_json_dict())
        else:
            damage.append(hit.to_json_dict())
    rest = to_json({"count": count, "unreadable": unreadable, "damage": damage})
    yield f"{'' if count else before}\n], {rest[1:]}\n"


def _paragraph(hit: Hit, style: Style, user: str | None) -> str:
    when, ref = f"{moment(hit.at)} UTC", safe(hit.ref)
    gap = "  " if len(when) + 2 + cells(ref) <= style.width else "\n  "  # the id is for pasting, so it is never broken
    status = "no result" if hit.status is None else word(hit.status)
    how = f" (guessed, {hit.confidence})" if hit.guessed else ""
    rows = [
        _row("call", f"{word(hit.name)}({arguments(hit.args, _VALUE_CHARS)})", style, "bold", _CALL_LINES),
        _row("status", status, style, _STATUS_COLOURS.get(status, "yellow")),
        _row("who", hit.statement + how, style, "yellow" if hit.uncertain else "green"),
        *(_row("review", review_phrase(review, "altered" in hit.markers), style, "") for review in hit.reviews),
        *(_row("note", caution, style, "yellow") for caution in hit.cautions),
    ]
    if hit.corrected:
        rows.append(_row("note", "corrected: this matches only as it was first written", style, "magenta"))
    if user is not None:
        rows.append(_row("role", f"{quoted(user)}: {', '.join(hit.roles)}", style, "cyan"))
    return f"{style.paint(when, 'dim')}{gap}{ref}\n{''.join(rows)}\n"


def _row(label: str, text: str, style: Style, colour: str, most: int | None = None) -> str:
    """Further lines open with a bar, so that nothing in a log can pass for a row."""
    lines = wrap(safe(text), style.width - len("  status  "))
    if most and len(lines) > most:
        lines[most - 1 :] = [f"... ({counted(len(lines) - most + 1, 'more line')})"]
    gutter = f"\n        {style.glyph('│', '|')} "
    return f"  {label:8}{gutter.join([style.paint(line, colour) for line in lines])}\n"
