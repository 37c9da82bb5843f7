"""The columns of a transcript.

Every line opens with a margin and a mark of our own, and every further line of the same text with a bar. So nothing
in a log can start a line, however it is wrapped.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from hansard._model.damage import Damage
from hansard._model.phrases import quoted
from hansard._views.formatting import moment
from hansard._views.terminal import Style, cells, safe, wrap

_MARGIN = len("10:00:00.000")
_THREE_DIGITS = [str(number)[1:] for number in range(1000, 2000)]
_WIDEST_MARGIN = 16
_WIDEST_SPEAKER = 16
_NARROWEST_TEXT = 12
_SPEAKER_COLOURS = ("cyan", "magenta", "blue")
_MARKS = {
    "action": ("▸", ">"),
    "output": ("◆", "*"),
    "verdict": ("└", "`"),
    "detail": (" ·", " -"),
    "warning": (" !", " !"),
    "problem": ("!", "!"),
    "ok": ("✓", "+"),
    "failed": ("✗", "x"),
    "other": ("○", "o"),
    "decision": ("◇", "#"),
    "aside": ("─", "-"),
}
_AGENT_COLUMNS = len("* agent")


def speaker_columns(user_ids: Iterable[str]) -> int:
    """A width for the names of these speakers. Any that is longer goes above its text."""
    widths = (cells(safe(quoted(user_id))) for user_id in user_ids)
    return max([_AGENT_COLUMNS, *(width for width in widths if width <= _WIDEST_SPEAKER)])


class Layout:
    """Each method returns whole lines, with their line ends."""

    def __init__(self, style: Style, *, margin: int = _MARGIN, speakers: int = _AGENT_COLUMNS) -> None:
        self.style = style
        self.dot = style.glyph(" · ", " - ")
        self._margin, self._speakers = min(max(margin, _MARGIN), _WIDEST_MARGIN), speakers
        self._blank = " " * self._margin
        self._room = max(style.width - self._margin - 2, _NARROWEST_TEXT)
        self._bar = style.paint(style.glyph("│", "|"), "dim")
        self._color = style.color
        glyphs = {name: style.glyph(*choice) + " " for name, choice in _MARKS.items()}
        self._marks = {
            name: (glyph, self._room - len(glyph), f"\n{self._blank}  {glyph[:-2]}{self._bar} ")
            for name, glyph in glyphs.items()
        }
        self._speech_room = max(self._room - speakers - 3, _NARROWEST_TEXT)
        self._speech_gutter = f"\n{self._blank}  {' ' * speakers} {self._bar} "
        self._names: dict[str | None, str] = {None: style.paint(f"{glyphs['output']}agent".ljust(speakers), "bold")}
        self._second = -1
        self._before = self._after = ""
        """What comes before and after the milliseconds."""
        self.day = ""

    def clock(self, at: float) -> str:
        """The time of day, as a margin. `day` is then its date."""
        millis = int(at * 1000 + 0.0005)  # a float may fall just short of the microsecond that it stands for
        if millis // 1000 != self._second:
            self._second = millis // 1000
            self.day, clock = moment(self._second).split()
            self._before, self._after = self.style.paint(f"{clock}.|{' ' * (self._margin - _MARGIN)}", "dim").split("|")
        return f"{self._before}{_THREE_DIGITS[millis % 1000]}{self._after}"

    def entry(self, margin: str, mark: str, text: str, colour: str = "", tail: str = "") -> str:
        """`text` after a mark. The margin is a time from `clock`, or nothing. `tail` is our own, and is not split."""
        glyph, room, gutter = self._marks[mark]
        lines = wrap(text if text.isprintable() else safe(text), room)
        if tail and cells(lines[-1]) + len(self.dot + tail) <= room:
            lines[-1] += self.dot + tail
        elif tail:
            lines += wrap(tail, room)
        if self._color:
            glyph, *lines = [self.style.paint(part, colour) for part in (glyph, *lines)]
        return f"{margin or self._blank}  {glyph}{gutter.join(lines)}\n"

    def tagged(self, lines: str, tag: str) -> str:
        """An entry that has an empty margin, with an event's id put there. A long id gets a line of its own."""
        if len(tag) > self._margin or not tag.isascii() or not tag.isprintable():
            return lines + self.entry("", "detail", f"id {tag}", "dim")
        return self.style.paint(tag.rjust(self._margin), "dim") + lines[self._margin :]

    def speech(self, margin: str, user_id: str | None, text: str, tag: str = "") -> str:
        """All of what a person said, or the agent if `user_id` is None. `tag` ends the last line."""
        room = self._speech_room
        if text.isprintable():
            lines = wrap(text, room)
        else:
            paragraphs = text.replace("\r\n", "\n").replace("\t", "    ").split("\n")
            lines = [line for paragraph in paragraphs for line in wrap(safe(paragraph), room)]
        if tag.isascii() and 0 < len(tag := safe(tag)) <= room:
            if (spare := room - cells(lines[-1])) < len(tag) + 2:
                lines.append("")
                spare = room
            lines[-1] += self.style.paint(tag.rjust(spare), "dim")
        name = self._names.get(user_id) or self._name(str(user_id))
        return f"{margin}  {name} {self._bar} {self._speech_gutter.join(lines)}\n"

    def heading(self, text: str, colour: str = "bold") -> str:
        """Text that starts at the left edge."""
        text = safe(text)
        first, *rest = wrap(text, max(self.style.width - 4 * (cells(text) > self.style.width), _NARROWEST_TEXT))
        paint = self.style.paint
        return "".join([f"{paint(first, colour)}\n", *[f"  {self._bar} {paint(line, colour)}\n" for line in rest]])

    def section(self, title: str, items: Sequence[str]) -> str:
        """A list under a title, or nothing if it is empty."""
        bullet = self.style.glyph("·", "-")
        return "".join([self.heading(title), *[self.heading(f"  {bullet} {x}", "") for x in items]]) if items else ""

    def damage(self, damage: Damage) -> str:
        if damage.needs_key:
            return self.heading(f"! {damage}", "yellow")
        where = replace(damage, path=Path(damage.path.name))
        return self.heading(
            f"! {'cut short' if damage.torn else 'damage'}: {where}", "yellow" if damage.torn else "red"
        )

    def _name(self, user_id: str) -> str:
        """A name too long for its column gets lines of its own, since cutting it could make two people one."""
        colour = _SPEAKER_COLOURS[(len(self._names) - 1) % len(_SPEAKER_COLOURS)]
        lines = wrap(safe(quoted(user_id)), self._room - 2)
        shown = f"\n{self._blank}  {self._bar} ".join(self.style.paint(line, colour) for line in lines)
        spare = self._speakers - cells(lines[0])
        shown += " " * spare if spare >= 0 else f"\n{self._blank}  {' ' * self._speakers}"
        self._names[user_id] = shown
        return shown
