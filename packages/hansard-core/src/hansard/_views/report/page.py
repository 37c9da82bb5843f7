"""Puts the page together. The summary is plain HTML, so that it shows where scripts are not allowed."""

import time
from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from html import escape
from importlib.resources import files
from os.path import relpath
from pathlib import Path
from string import Template

from hansard._integrity.findings import Finding, Verification
from hansard._model.events import AgentAction
from hansard._model.ids import UNKNOWN
from hansard._model.phrases import counted
from hansard._model.version import __version__
from hansard._queries.scan import Unreadable
from hansard._store.layout import folder_name
from hansard._views.report.reading import Chapter
from hansard._views.spelling import moment
from hansard._views.terminal import safe

_STYLES = ("page", "timeline", "details", "paper")
_SCRIPTS = ("dom", "model", "phrases", "filters", "lanes", "timeline", "details", "paper", "main")
_TONES = {"intact": "good", "unproven": "doubt", "failed": "bad"}
_AGENTS_IN_TITLE = 3


def page(
    chapters: list[Chapter], excerpts: Iterable[str], unreadable: list[Unreadable], verification: Verification
) -> str:
    """The whole file. `excerpts` go on the timeline, and count for nothing in the summary."""
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    sessions = [*excerpts, *(chapter.data for chapter in chapters)]
    return Template(_asset("page.html")).substitute(
        policy=(
            f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
        style=style,
        script=script,
        # With no "<" in it, nothing in the data can end its element or open a comment.
        data=f"[{','.join(sessions)}]".replace("<", "\\u003c"),
        title=_html(_title(chapters, verification.path)),
        period=_period(chapters),
        figures=_figures(chapters),
        integrity=_integrity(verification),
        unreadable=_unreadable(unreadable),
        version=__version__,
        made=moment(time.time()),
    )


def _title(chapters: list[Chapter], path: Path) -> str:
    agents = list({agent[:80]: None for chapter in chapters for agent in chapter.census.agents})
    name = chapters[0].name if len(chapters) == 1 else folder_name(path)
    return f"{', '.join(agents)} · {name}" if 0 < len(agents) <= _AGENTS_IN_TITLE else name


def _period(chapters: list[Chapter]) -> str:
    timed = [chapter.census for chapter in chapters if chapter.census.types]
    if not timed:
        return "No event could be read."
    first, last = moment(min(each.first for each in timed)), moment(max(each.last for each in timed))
    day = first.partition(" ")[0]
    sessions = f"{counted(len(chapters), 'session')} · " if len(chapters) > 1 else ""
    return f"{sessions}{first} to {last.removeprefix(day).strip()} UTC"


def _figures(chapters: list[Chapter]) -> str:
    censuses = [chapter.census for chapter in chapters]
    figures = [
        (len({user for each in censuses for user in each.messages} - {UNKNOWN}), "person", "people", ""),
        (sum(sum(each.messages.values()) for each in censuses), "message", "messages", ""),
        (sum(each.types[AgentAction.type] for each in censuses), "action", "actions", ""),
        (sum(chapter.uncertain for chapter in chapters), "uncertain verdict", "uncertain verdicts", "doubt"),
    ]
    if lost := sum(each.lost for each in censuses):
        figures.append((lost, "event lost", "events lost", "bad"))
    return "".join(
        f'<div class="{tone if number else ""}"><dt>{one if number == 1 else many}</dt><dd>{number:,}</dd></div>'
        for number, one, many, tone in figures
    )


def _integrity(result: Verification) -> str:
    findings = [*result.problems, *result.caveats]
    items = [_finding(finding, result.path) for finding in findings]
    if unlisted := result.problem_count + result.caveat_count - len(findings):
        items.append(f"and {unlisted:,} more")
    return _banner("integrity", _TONES[result.status], "Integrity", result.summary, items)


def _unreadable(sessions: list[Unreadable]) -> str:
    items = [
        f"{folder_name(folder)}: {reason.replace(f'{folder.absolute()}/', '').replace(f'{folder}/', '')}"
        for folder, reason in sessions
    ]
    sentence = f"{counted(len(items), 'session')} could not be read."
    return _banner("unreadable", "bad", "Not on the timeline", sentence, items) if items else ""


def _banner(id: str, tone: str, title: str, sentence: str, items: list[str]) -> str:
    listing = "".join(f"<li>{_html(item)}</li>" for item in items)
    listing = listing and f'<ul tabindex="0" aria-label="{title}">{listing}</ul>'
    return f'<section id="{id}" class="banner {tone}"><h2>{title}</h2><p>{_html(sentence)}</p>{listing}</section>'


def _finding(finding: Finding, root: Path) -> str:
    """The reader of a report has no use for the folders above the log, and may not be meant to know them."""
    place = relpath(finding.path, root)
    return str(finding._replace(path=Path(folder_name(root) if place == "." else place)))


def _html(text: str) -> str:
    return escape(safe(text))


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
