"""Secrets that the layout of a text declares: a record's other members, a table's heading, or a key on the line above.

YAML, JSON, Python and HCL are read only as far as indentation and brackets go, so part of a document reads as well as
the whole. Line numbers, the marks of `grep` and `diff`, and escaped line ends are passed over.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from hansard._model.redaction.heuristics import (
    LINE_PREFIX,
    LOOK,
    end_of,
    end_of_line,
    is_expression,
    starts_line,
)
from hansard._model.redaction.key_names import (
    DECLARED_KEYS,
    DECLARING_WORDS,
    END_OF_NAME,
    LABEL_KEYS,
    OPAQUE,
    STEMS,
    WEAK,
    Name,
    NameOf,
    inherited,
    name_around,
    named_by_neighbours,
    plain_key,
)
from hansard._model.redaction.scanner import Hit, Rule, Span
from hansard._model.redaction.shell import before_operator

_BEFORE_CONTENT = re.compile(rf"{LINE_PREFIX}(?P<indent>(?:[+<>]|-(?![ ][^ ]|--))?[ \t]*+)")
_ESCAPE = re.compile(r"""\\["n]""")


class Line(NamedTuple):
    """Where a line's content starts and ends, and how far it is indented."""

    start: int
    end: int
    indent: int


def _lines(text: str, start: int, limit: int) -> Iterator[Line]:
    """Yield the lines that are not blank, from the one that begins at `start` to the one that holds `limit`."""
    while start < limit:
        end = end_of_line(text, start)
        before = _BEFORE_CONTENT.match(text, start, end)
        assert before
        if content := text[before.end() : end].rstrip():
            yield Line(before.end(), before.end() + len(content), len(before["indent"]))
        start = end + 1


def _unescaped(text: str, quote: str) -> str:
    """Return the text with the strings that `quote` delimits opened out into lines. Every offset stays the same."""
    for escape, plain in ((quote, "\0"), ('"', '"'), ("n", "\n"), ("r", " "), ("t", "\t")):
        for depth in (3, 2, 1):
            text = text.replace("\\" * depth + escape, " " * depth + plain)
    # A line that starts with a quote would otherwise seem indented further than one that starts with a bracket.
    text = text.replace("  \0", " \0 ")
    return text.replace(quote, "\n").replace("\0", quote)


def secrets(text: str, hits: list[Hit], name_of: NameOf) -> list[Span]:
    """Find the secrets in the records, tables and blocks around some triggers."""
    hits = sorted((hit for hit in hits if _is_telling(text, hit, name_of)), key=lambda hit: hit[0])
    if not hits:
        return []
    spans = _secrets(text, hits, name_of)
    by_line: dict[tuple[int, int], list[Hit]] = defaultdict(list)
    first = last = 0
    for start, end, rule in hits:
        if start >= last:
            first, last = text.rfind("\n", 0, start) + 1, end_of_line(text, end)
        if _ESCAPE.search(text, max(start - LOOK, first), min(end + LOOK, last)):
            by_line[first, last].append((start - first, end - first, rule))
    for (first, last), inside in by_line.items():
        line = text[first:last]
        found = _secrets(_unescaped(line, "'" if "'" in line.partition('"')[0] else '"'), inside, name_of)
        spans += ((first + start, first + end, kind) for start, end, kind in found)
    return spans


def _is_telling(text: str, hit: Hit, name_of: NameOf) -> bool:
    start, end, rule = hit
    if text.startswith("\n", end) and text[max(start - LOOK, 0) : start].rstrip(" ").endswith("\n"):
        return False  # A word alone on its line heads no table and labels nothing.
    return rule is not AROUND_NAME or name_of(name_around(text, start, end)[0]) is not None


def _secrets(text: str, hits: list[Hit], name_of: NameOf) -> list[Span]:
    spans: list[Span] = []
    records: list[tuple[int, int]] = []  # Where a record is, and how many lines it may reach.
    done = 0  # A block or a table is read once, however many triggers it holds.
    for start, end, rule in hits:
        if rule is _DECLARATION:
            is_kubernetes = _KUBERNETES.search(text, max(start - 16, 0), end + 1)
            records.append((start, 1000 if is_kubernetes else 40))
            continue
        label, end = name_around(text, start, end)
        name = name_of(label)
        if (
            name
            and _LABEL.search(text[max(start - 96, 0) : start].rpartition("\n")[2].lower())
            and _VALUE.search(text, max(start - 512, 0), end + 512)
        ):
            records.append((start, 6))
        elif start >= done and (name or label.lower().endswith("value")):
            if name and (block := _OPENS_BLOCK.match(text, end)):
                if starts_line(text, end - len(label.rpartition(" ")[2])):
                    found, done = _below(text, block, name)
                    spans += found
            else:
                found, done = _table(text, start, name_of)
                spans += found
    for region in _regions(text, records):
        for record in _Outline(text, *region).nodes:
            spans += _in_record(text, record, name_of)
    return spans


def _regions(text: str, records: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the stretches of whole lines, in order and apart, that the records may reach."""
    regions: list[tuple[int, int]] = []
    covered: dict[int, int] = {}  # For each reach, the last line whose records the regions already hold.
    line = counted = 0
    for at, reach in records:
        line, counted = line + text.count("\n", counted, at), at
        if line <= covered.get(reach, -1):
            continue
        covered[reach] = line + reach
        start = end = at
        for _ in range(reach + 1):
            start = max(text.rfind("\n", 0, start), 0)
        for _ in range(2 * reach + 1):
            end = end_of_line(text, end + 1)
        while regions and start <= regions[-1][1]:
            first, last = regions.pop()
            start, end = min(start, first), max(end, last)
        regions.append((start, end))
    return regions


# Blocks

_OPENS_BLOCK = re.compile(r":[ ]*+(?P<text>[|>][+-]?)?[ \r]*+\n")
_ITEM = re.compile(r"""(?:- )? *["']?(?P<value>[^\s"':]++) *["']?""")


def _below(text: str, opening: re.Match[str], name: Name) -> tuple[list[Span], int]:
    """Find what YAML puts on the lines under a name: a block of text, one value or a list. Also say where it ends."""
    key = next(_lines(text, text.rfind("\n", 0, opening.start()) + 1, opening.end()), None)
    indent = key.indent if key else 0
    spans: list[Span] = []
    end = opening.end()
    for line in _lines(text, end, len(text)):
        item = _ITEM.fullmatch(text, line.start, line.end)
        if line.indent + text.startswith("- ", line.start) <= indent or not (item or opening["text"]):
            break
        end = line.end
        if opening["text"]:
            spans = [(spans[0][0] if spans else line.start, end, name.kind)]
        elif item and name.at_most(OPAQUE).accepts(item["value"]) and not is_expression(item["value"][:LOOK]):
            spans.append((*item.span("value"), name.kind))
    if opening["text"] and spans and not name.accepts(text[spans[0][0] : end].partition("\n")[0].rstrip()):
        return [], end
    return spans, end


# Records

_KUBERNETES = re.compile(r"(?i:kind\W+secret|opaque|kubernetes|string_?data)")
_LABEL = re.compile(rf"""(?:{"|".join(sorted(LABEL_KEYS))}) *["']? *[:=|] *["']?[\w./: -]*\Z""")
_VALUE = re.compile(r"""(?:[Vv]alues?|VALUE|[Dd]efault) *["']? *[:=|]""")
_STRING = r"""(?<![\w\\])b?(?:"(?P<double>(?:[^"\\]|\\.)*+)"|'(?! *[{\[] *["{])(?P<single>(?:[^'\\]|\\.)*+)')"""
_TOKEN = re.compile(
    r"""(?:["'](?P<quoted>[^"'\\]{1,256}+)["'] *(?::|=>?)"""
    r"""|(?P<key>[\w./@-]++) *(?::(?![^\s"'{\[])|(?P<equals>=)|\|)) *"""
    rf"""|{_STRING}|(?P<open>[{{\[(])|(?P<close>[}}\])])|(?P<word>[\w./@-]++)"""
)
_RESOURCE = re.compile(r'resource +" ?(?P<type>\w{1,64}) *" +"[\w -]{1,64}" +\{')
_STARTS_STRING_OR_BRACKET = re.compile(r"""b?["']|\[|\{(?!\{)""")
_REST_OF_ITEM = re.compile(r"[^,}\])]*+")
_REST_OF_LINE = re.compile(r"(?:[^ ,]|[ ,]++(?![#|]|\Z))*+")


@dataclass
class _Node:
    """A member of a record or an item of a list. It has a value at `start:end`, or children."""

    key: str
    indent: int
    start: int = 0
    end: int = 0
    children: list["_Node"] = field(default_factory=list)
    is_bracket: bool = False
    is_block: bool = False


class _Outline:
    """The records and lists in some lines of a text, as far as indentation and brackets show them."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self.nodes: list[_Node] = []
        self._text = text
        self._open: list[_Node] = []
        for line in _lines(text, start, end):
            self._read(self._place(line), line)

    def _add(self, node: _Node) -> _Node:
        if not self._open:
            self._open.append(_Node("", node.indent - 1))
            self.nodes += self._open
        self._open[-1].children.append(node)
        self.nodes.append(node)
        return node

    def _place(self, line: Line) -> int:
        """Close what a line is not inside, and return where its members start."""
        text, opened = self._text, self._open
        is_item = text.startswith("- ", line.start)
        if text.startswith("---", line.start):
            opened.clear()
        # YAML lets a list stand at the same indentation as its key, and a closing bracket closes its own node.
        indent = line.indent + (is_item or text[line.start] in "}])")
        while opened and opened[-1].indent >= indent:
            opened.pop()
        for node in opened[-8:]:
            if node.is_block:
                node.start, node.end = node.start or line.start, line.end
        if is_item:
            opened.append(self._add(_Node("", indent)))
        return line.start + 2 * is_item

    def _read(self, at: int, line: Line) -> None:
        text, opened = self._text, self._open
        indent, member, is_first = line.indent + at - line.start, None, True
        while token := _TOKEN.search(text, at, line.end):
            at, form = token.end(), token.lastgroup or ""
            if form in ("quoted", "key", "equals"):
                member = self._add(_Node(plain_key((token["quoted"] or token["key"])[:LOOK]), indent))
                if not _STARTS_STRING_OR_BRACKET.match(text, at, line.end):
                    at, member = self._read_unquoted(member, token, line, is_first), None
            elif form == "close":
                if any(node.is_bracket for node in opened[-4:]):
                    while not opened.pop().is_bracket:
                        pass
                member = None
            elif form == "open":
                opened.append(member or self._add(_Node("", indent)))
                opened[-1].is_bracket, member = True, None
                if block := _RESOURCE.fullmatch(text, line.start, at):
                    self._add(_Node("resource", indent, *block.span("type")))
            elif form != "word" or line.start + 2 == token.start():
                node, member = member or self._add(_Node("", indent)), None
                node.end = token.start(form) + len(token[form].rstrip())
                node.start = node.end - len(token[form].strip())
            is_first = False

    def _read_unquoted(self, member: _Node, key: re.Match[str], line: Line, is_first: bool) -> int:
        """Read the value after a key, and return where to read on."""
        text, start = self._text, key.end()
        if line.end - start <= 2 and text[start : line.end].rstrip("+-") in ("", "|", ">"):
            member.is_block = start < line.end
            self._open.append(member)
            return line.end
        in_lines = is_first and not key["equals"] and not key["quoted"]
        end = end_of(_REST_OF_LINE if in_lines else _REST_OF_ITEM, text, start, min(line.end, start + 2**21))
        value = text[start:end].rstrip()
        is_code = bool(key["equals"] or key["quoted"]) and not value.isdigit() and value.lower() != "true"
        if is_code or is_expression(value[:LOOK]):
            return end_of(_WORD, text, start, line.end)
        member.start, member.end = start, before_operator(text, start, start + len(value))
        return end


_WORD = re.compile(r"[\w.]*+")


def _in_record(text: str, record: _Node, name_of: NameOf) -> Iterator[Span]:
    if not any(member.key in DECLARED_KEYS for member in record.children):
        return
    names = named_by_neighbours(((member.key, text[member.start : member.end]) for member in record.children), name_of)
    pending: list[tuple[_Node, Name | None]] = [(member, names.get(member.key)) for member in record.children]
    while pending:
        node, name = pending.pop()
        if name and node.end:
            if name.accepts(text[node.start : node.end]):
                yield node.start, node.end, name.kind
        elif name:
            pending += ((child, inherited(name, child.key)) for child in node.children)
            node.children = [] if name.is_declared else node.children  # Records inside it need not be read again.


# Tables

_HEADING = re.compile(r"(?:- )?[A-Za-z_#][\w .()/-]{0,40}")
_BORDER = re.compile(r"[-=+|: \t─-╿]*")
_CELLS = (
    re.compile(r"(?:^|[|│┃]) *+(?P<cell>(?:[^|│┃ ]| ++(?![|│┃]))*+) *+(?=[|│┃]|\Z)"),
    re.compile(r"(?:^|\t)(?P<cell>(?:[^\t ]| ++(?!\t))*+) *+"),
    re.compile(r'(?:^|,) *+"?(?P<cell>(?<=")(?:[^" ]|""| ++(?!"))*+|[^,]*+) *+"?'),
    re.compile(r"(?:^|;)(?P<cell>[^;]*+)"),
    re.compile(r"(?P<cell>(?:[^ ]| (?! ))++) *+"),
)
"""Patterns for a cell, between bars, tabs, commas, semicolons or runs of spaces."""
_MAX_LABELLED_ROWS = 500


def _table(text: str, at: int, name_of: NameOf) -> tuple[list[Span], int]:
    """Find the secrets in the table whose heading is at `at`, if it is one. Also say how far the text was read."""
    first = text.rfind("\n", max(at - 4 * LOOK, 0), at) + 1
    if (not first and at > 4 * LOOK) or text.find("\n", at, at + 4 * LOOK) < 0:
        return [], at
    lines = _lines(text, first, len(text))
    heading = next(lines, Line(at, at, 0))
    for pattern in _CELLS:
        titles = _cells(text, heading, pattern)
        if sum(map(bool, titles.values())) > 1 and all(_HEADING.fullmatch(title) for title in titles.values() if title):
            break
    else:
        return [], heading.end
    above = list(_lines(text, text.rfind("\n", 0, max(first - 2 * (heading.end - first) - 8, 0)) + 1, first))
    above = [line for line in above if not _BORDER.fullmatch(text, line.start, line.end)][-1:]
    if above and len(_cells(text, above[0], pattern)) == len(titles):  # It is a row, and no heading.
        return [], heading.end
    # Vault prints a secret's members under this title.
    rest = Name("secret", WEAK) if above and "= Data =" in text[above[0].start : above[0].end] else None
    return _rows(text, lines, pattern, list(titles.values()), name_of, rest)


def _rows(
    text: str, lines: Iterator[Line], pattern: re.Pattern[str], titles: list[str], name_of: NameOf, rest: Name | None
) -> tuple[list[Span], int]:
    keys, columns = list(map(plain_key, titles)), list(map(name_of, titles))
    has_values = not DECLARED_KEYS.isdisjoint(keys)
    # Aligned code has runs of spaces too, and a sensitive first cell may name the cell beside it.
    is_sure = (pattern is _CELLS[2] or (pattern is not _CELLS[-1] and not columns[0])) or "".join(titles).isupper()
    spans: list[Span] = []
    end = 0
    for line in lines if any(columns) else islice(lines, _MAX_LABELLED_ROWS):
        if _BORDER.fullmatch(text, line.start, line.end):
            is_sure = True
            continue
        cells = _cells(text, line, pattern)
        if len(cells) != len(titles):
            if len(cells) < 2:
                break
            continue
        end = line.end
        names = named_by_neighbours(zip(keys, cells.values(), strict=True), name_of) if has_values else {}
        for key, column, (start, cell) in zip(keys, columns, cells.items(), strict=True):
            name = column or names.get(key) or (rest if key == "value" else None)
            if name and (name if is_sure else name.at_most(WEAK)).accepts(cell):
                spans.append((start, before_operator(text, start, start + len(cell)), name.kind))
    return spans, end


def _cells(text: str, line: Line, pattern: re.Pattern[str]) -> dict[int, str]:
    """Return a line's cells, by where each starts."""
    return {line.start + cell.start("cell"): cell["cell"] for cell in pattern.finditer(text[line.start : line.end])}


_LINE_END = r" *+(?:[\r\n\0]|\\++[nr])"
_CELL_END = rf"""(?:{_LINE_END}|\\++t|\\*+["']?(?:{_LINE_END}| *+[|\t?]|  |,[^ ]|;[a-z]))"""
_DECLARES = (
    r"""\\*+["']? *[:=] *true""",  # sensitive = true
    r"""(?:(?<=data)|(?<=name)|(?<=duration)|(?<=hash)|(?<=kty))\\*+["']? *:""",  # stringData:
    r"""(?:(?<=[:|] secret)|(?<=["']secret)|(?<=opaque)|(?<=string))"""  # kind: Secret
    rf"""(?:\\*+["'](?!:)|[,}}]| +[|#]|{_LINE_END})""",
    r"(?<=/)(?:tls|docker|basic|ssh|service-account-token)",  # kubernetes.io/tls
    r"""(?<=_secret)(?:_v\d)?\\*+" \\*+\"""",  # resource "kubernetes_secret" "db"
    r"(?<=/secret)s/",  # The address of a stored secret.
)
_DECLARATION = Rule(tuple(sorted(DECLARING_WORDS)), f"(?:{'|'.join(_DECLARES)})", None)
AROUND_NAME = Rule(STEMS, rf"""(?:{_CELL_END}|\\*+["'],? |:[ |>+-]{{0,4}}{_LINE_END})""", None, END_OF_NAME)
RULES = (
    _DECLARATION,
    AROUND_NAME,
    Rule(("value",), rf"""(?:(?<=[ |?] .....)|(?<=[\t,|"t_].....)){_CELL_END}""", None),
)
