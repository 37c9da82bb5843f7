"""What `hansard inspect` prints."""

from collections.abc import Sequence

from hansard._attribution.verdict import HOW, Method
from hansard._model.damage import NEEDS_KEY
from hansard._model.people import with_names
from hansard._model.phrases import counted
from hansard._queries.scan import Unreadable
from hansard._queries.summary import Summary
from hansard._views.formatting import duration, moment, word
from hansard._views.layout import Layout
from hansard._views.terminal import Style, cells, safe, wrap

_LISTED_ROWS = 20
_WIDEST_LABEL = 44

_Row = tuple[str, ...]


def summary_text(summary: Summary, style: Style) -> str:
    """A session's summary, or a root's totals."""
    layout = Layout(style)
    sections = [
        _overview(summary, layout),
        _verdicts(summary, layout),
        _people(summary, layout),
        _table(("events", "count"), [(word(t), f"{n:,}") for t, n in summary.event_counts.most_common()], layout),
        layout.section("to make more verdicts certain", summary.advice),
        _problems(summary, layout),
    ]
    return "\n".join(filter(None, sections))


def session_line(outcome: Summary | Unreadable, layout: Layout) -> str:
    """One session of a root, with any damage beneath it."""
    if isinstance(outcome, Unreadable):
        return layout.heading(f"! cannot read {outcome}", "red")
    facts = [counted(len(outcome.people), "person", "people"), counted(outcome.verdicts, "verdict")]
    if outcome.guessed:
        facts.append(f"{outcome.guessed:,} guessed")
    line = layout.heading(f"{word(outcome.path.absolute().name)}  {', '.join(facts)}", "")
    return line + "".join(map(layout.damage, outcome.damage))


def _overview(summary: Summary, layout: Layout) -> str:
    counts = summary.counts
    title = f"{counted(counts['sessions'], 'session')} in {summary.path}"
    facts = [
        counted(summary.event_counts.total(), "event"),
        counted(len(summary.people), "person", "people"),
        counted(counts["writers"], "writer"),
    ]
    text = layout.heading(title if summary.sid is None else f"session {word(summary.sid)}")
    if summary.event_counts:
        length = duration(1000 * (summary.last - summary.first))
        text += layout.heading(f"{moment(summary.first)} to {moment(summary.last)} UTC ({length})", "")
    return text + layout.heading(layout.dot.join(facts), "")


def _verdicts(summary: Summary, layout: Layout) -> str:
    total, guessed = summary.verdicts, summary.guessed
    if not total:
        return layout.heading("no action or output, so no verdict", "")
    shares = f"{_share(total - guessed, total)} recorded, {_share(guessed, total)} guessed"
    rows = [
        (f"{method} ({HOW[method]})", f"{count:,}", _share(count, total))
        for method in Method
        if (count := summary.method_counts[method])
    ]
    closing = f"  {summary.counts['uncertain']:,} of {total:,} uncertain"
    return _table((f"{counted(total, 'verdict')}: {shares}", "count", "share"), rows, layout) + layout.heading(
        closing, ""
    )


def _people(summary: Summary, layout: Layout) -> str:
    ranked = sorted(summary.people.items(), key=lambda item: (-item[1].total(), item[0]))
    rows = [
        (with_names(summary.names)(user), *(f"{counts[name]:,}" for name in ("messages", "certain", "possible")))
        for user, counts in ranked
    ]
    return _table(("people", "messages", "caused", "may have"), rows, layout)


def _problems(summary: Summary, layout: Layout) -> str:
    notes = (
        ("unfinished_actions", "action", "with no result", "yellow"),
        ("unfinished_turns", "turn", "that never ended", "yellow"),
        ("lost_events", "event", "that could not be written", "red"),
        *([("damaged_sessions", "session", "with damage", "red")] if summary.sid is None else []),
        ("unreadable_sessions", "session", "that could not be read", "red"),
        ("sessions_needing_a_key", "session", NEEDS_KEY, "yellow"),
    )
    lines = [
        layout.heading(f"! {counted(count, noun)} {what}", colour)
        for name, noun, what, colour in notes
        if (count := summary.counts[name])
    ]
    return "".join([*lines, *map(layout.damage, summary.damage)])


def _table(titles: _Row, rows: Sequence[_Row], layout: Layout) -> str:
    """A label, then figures. A label that is too long for its column is wrapped above them."""
    if not rows:
        return ""
    more, rows = len(rows) - _LISTED_ROWS, rows[:_LISTED_ROWS]
    widths = [max(map(len, column)) + 2 for column in list(zip(titles, *rows, strict=True))[1:]]
    labels = [len(titles[0]), *(cells(safe(row[0])) + 2 for row in rows)]
    room = max(min(max(labels), _WIDEST_LABEL + 4, layout.style.width - sum(widths)), 16)
    text = layout.style.paint(titles[0].ljust(room) + "".join(map(str.rjust, titles[1:], widths)), "bold") + "\n"
    for label, *figures in rows:
        lines = wrap(safe(label), room - 2)
        if len(lines) > 1:
            lines = wrap(safe(label), room - 4)
            lines[1:] = [f"{layout.style.glyph('│', '|')} {line}" for line in lines[1:]]
        lines[-1] += " " * (room - 2 - cells(lines[-1])) + "".join(map(str.rjust, figures, widths))
        text += "".join(f"  {line}\n" for line in lines)
    return text + (f"  and {more:,} more, which --json lists\n" if more > 0 else "")


def _share(part: int, whole: int) -> str:
    """A percentage that is 0 or 100 only if it is exactly that."""
    percent = round(100 * part / whole)
    return "<1%" if part and not percent else ">99%" if percent == 100 and part < whole else f"{percent}%"
