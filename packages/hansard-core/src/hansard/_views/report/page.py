"""Puts the page together. The summary is plain HTML, so that it shows where scripts are not allowed."""

import json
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
from hansard._views.report.markers import MEANINGS, ORDINARY
from hansard._views.report.reading import Chapter
from hansard._views.spelling import moment
from hansard._views.terminal import safe

_STYLES = ("page", "timeline", "details", "paper")
_SCRIPTS = ("dom", "excerpts", "model", "phrases", "filters", "lanes", "timeline", "details", "paper", "main")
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
        wording=json.dumps({"markers": [*MEANINGS.items()], "ordinary": ORDINARY}).replace("<", "\\u003c"),
        alert=_alert(verification),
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
    items = [_finding(problem, result.path) for problem in result.problems]
    by_kind: dict[str, list[Finding]] = {}
    for caveat in result.caveats:
        by_kind.setdefault(caveat.kind, []).append(caveat)
    items += [_caveats(alike, result.path) for alike in by_kind.values()]
    if unlisted := result.problem_count + result.caveat_count - len(findings):
        items.append(f"and {unlisted:,} more")
    return _banner("integrity", _TONES[result.status], "Integrity", result.summary, items)


def _caveats(alike: list[Finding], root: Path) -> str:
    """Return HTML that says a kind of caveat once, and opens to list every place that it holds for."""
    if len(alike) == 1:
        return _finding(alike[0], root)
    example = "" if len({caveat.text for caveat in alike}) == 1 else ", such as"
    summary = f"<summary>In {len(alike):,} places{example}: {_html(alike[0].text)}</summary>"
    return f"<details>{summary}{''.join(f'<div>{_finding(caveat, root)}</div>' for caveat in alike)}</details>"


def _alert(result: Verification) -> str:
    """Return the bar that stays in view, wherever a link opens the page, unless the log is intact."""
    if result.intact:
        return ""
    sentence = "The log is not proven intact." if result.ok else "The log failed its integrity check."
    link = '<a id="to-summary" href="#integrity">See why</a>'
    return f'<p id="alert" class="{_TONES[result.status]}"><b>{sentence}</b> {link}</p>'


def _unreadable(sessions: list[Unreadable]) -> str:
    items = [
        _html(f"{folder_name(folder)}: {reason.replace(f'{folder.absolute()}/', '').replace(f'{folder}/', '')}")
        for folder, reason in sessions
    ]
    sentence = f"{counted(len(items), 'session')} could not be read."
    return _banner("unreadable", "bad", "Not on the timeline", sentence, items) if items else ""


def _banner(id: str, tone: str, title: str, sentence: str, items: list[str]) -> str:
    listing = "".join(f"<li>{item}</li>" for item in items)
    listing = listing and f'<ul tabindex="0" aria-label="{title}">{listing}</ul>'
    return f'<section id="{id}" class="banner {tone}"><h2>{title}</h2><p>{_html(sentence)}</p>{listing}</section>'


def _finding(finding: Finding, root: Path) -> str:
    """Return a finding as HTML, without the folders above the log, which may not be the reader's to know."""
    place = relpath(finding.path, root)
    line = f":{finding.line}" if finding.line else ""
    return _html(f"{folder_name(root) if place == '.' else place}{line}: {finding.text}")


def _html(text: str) -> str:
    return escape(safe(text))


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
