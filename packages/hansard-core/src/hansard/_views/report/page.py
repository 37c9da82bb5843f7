"""This module puts the page together. Its summary is plain HTML, which shows where scripts are not allowed."""

import json
import time
from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from html import escape
from importlib.resources import files
from os.path import abspath, relpath
from pathlib import Path
from string import Template
from urllib.parse import quote

from hansard._attribution.verdict import MARKER_MEANINGS, ORDINARY_MARKERS
from hansard._integrity.findings import Finding, Verification
from hansard._model.events import AgentAction
from hansard._model.ids import UNKNOWN
from hansard._model.phrases import counted
from hansard._model.version import __version__
from hansard._queries.scan import Unreadable
from hansard._store.layout import folder_name
from hansard._views.formatting import moment
from hansard._views.report.reading import SessionData
from hansard._views.terminal import safe

_STYLES = ("page", "timeline", "details", "paper")
_SCRIPTS = ("dom", "excerpts", "model", "phrases", "filters", "lanes", "timeline", "details", "paper", "main")
_TONES = {"intact": "good", "unproven": "doubt", "failed": "bad"}
_AGENTS_IN_TITLE = 3

_Links = dict[tuple[str, int], str]
"""The link to the event at or after each damaged line, by the absolute path of its file and its number."""


def page(
    sessions: list[SessionData], excerpts: Iterable[str], unreadable: list[Unreadable], verification: Verification
) -> str:
    """Return the whole file. `excerpts` go on the timeline, and count for nothing in the summary."""
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    data = [*excerpts, *(session.json for session in sessions)]
    wording = {"markers": [*MARKER_MEANINGS.items()], "ordinary": [*ORDINARY_MARKERS]}
    links = _links_to_damage(sessions)
    return Template(_asset("page.html")).substitute(
        policy=(
            f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
        style=style,
        script=script,
        # With no "<" in it, nothing in the data can end its element or open a comment.
        data=f"[{','.join(data)}]".replace("<", "\\u003c"),
        wording=json.dumps(wording).replace("<", "\\u003c"),
        alert=_alert(verification, links),
        title=_html(_title(sessions, verification.path)),
        period=_period(sessions),
        figures=_figures(sessions),
        integrity=_integrity(verification, links),
        unreadable=_unreadable(unreadable),
        version=__version__,
        made=moment(time.time()),
    )


def _title(sessions: list[SessionData], path: Path) -> str:
    agents = list({agent[:80]: None for session in sessions for agent in session.counts.agents})
    name = sessions[0].sid if len(sessions) == 1 else folder_name(path)
    return f"{', '.join(agents)} · {name}" if 0 < len(agents) <= _AGENTS_IN_TITLE else name


def _period(sessions: list[SessionData]) -> str:
    timed = [session.counts for session in sessions if session.counts.types]
    if not timed:
        return "No event could be read."
    first, last = moment(min(each.first for each in timed)), moment(max(each.last for each in timed))
    day = first.partition(" ")[0]
    number = f"{counted(len(sessions), 'session')} · " if len(sessions) > 1 else ""
    return f"{number}{first} to {last.removeprefix(day).strip()} UTC"


def _figures(sessions: list[SessionData]) -> str:
    counts = [session.counts for session in sessions]
    figures = [
        (len({user for each in counts for user in each.messages} - {UNKNOWN}), "person", "people", ""),
        (sum(sum(each.messages.values()) for each in counts), "message", "messages", ""),
        (sum(each.types[AgentAction.type] for each in counts), "action", "actions", ""),
        (sum(session.uncertain for session in sessions), "uncertain verdict", "uncertain verdicts", "doubt"),
    ]
    if lost := sum(each.lost for each in counts):
        figures.append((lost, "event lost", "events lost", "bad"))
    return "".join(
        f'<div class="{tone if number else ""}"><dt>{one if number == 1 else many}</dt><dd>{number:,}</dd></div>'
        for number, one, many, tone in figures
    )


def _links_to_damage(sessions: list[SessionData]) -> _Links:
    return {
        (abspath(damage.path), damage.line): "#" + quote(f"{session.sid}/{damage.event_id}", errors="backslashreplace")
        for session in sessions
        for damage in session.damage
        if damage.event_id is not None
    }


def _integrity(result: Verification, links: _Links) -> str:
    findings = [*result.problems, *result.caveats]
    items = [_problem(problem, result.path, links) for problem in result.problems]
    by_kind: dict[str, list[Finding]] = {}
    for caveat in result.caveats:
        by_kind.setdefault(caveat.kind, []).append(caveat)
    items += [_caveats(alike, result.path) for alike in by_kind.values()]
    if unlisted := result.problem_count + result.caveat_count - len(findings):
        items.append(f"and {unlisted:,} more")
    return _banner("integrity", _TONES[result.status], "Integrity", result.summary, items)


def _problem(problem: Finding, root: Path, links: _Links) -> str:
    link = links.get((abspath(problem.path), problem.line))
    return f'<a href="{link}">{_finding(problem, root)}</a>' if link else _finding(problem, root)


def _caveats(alike: list[Finding], root: Path) -> str:
    """Return HTML that says a kind of caveat once, and opens to list every place that it holds for."""
    if len(alike) == 1:
        return _finding(alike[0], root)
    example = "" if len({caveat.text for caveat in alike}) == 1 else ", such as"
    summary = f"<summary>In {len(alike):,} places{example}: {_html(alike[0].text)}</summary>"
    return f"<details>{summary}{''.join(f'<div>{_finding(caveat, root)}</div>' for caveat in alike)}</details>"


def _alert(result: Verification, links: _Links) -> str:
    """Return the bar that stays in view, wherever a link opens the page, unless the log is intact."""
    if result.intact:
        return ""
    sentence = "The log is not proven intact." if result.ok else "The log failed its integrity check."
    link = '<a id="to-summary" href="#integrity">See why</a>'
    if links:
        link += f' · <a href="{next(iter(links.values()))}">Go to the first event affected</a>'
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
