"""A three-person incident, with a valid chain. `python -m tests.browser.incident FILE.png` takes its picture."""

import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import hansard
from hansard._store import chain
from tests.support.logs import Script


def record(root):
    log, ids = Script("payments-outage"), SimpleNamespace()
    log.add(0, "writer.start", writer_id="w_1", meta={"agent": "ops-bot"}, chain="sha256")
    ids.restart_ask = log.say(4, "priya", "checkout is throwing 502s, can you restart payments-api?")
    turn = log.begin(5, [ids.restart_ask])
    ids.restart = log.act(7, turn, "restart_service", {"service": "payments-api"}, caused_by=[ids.restart_ask])
    ids.review = log.add(19, "review", action_id=ids.restart, user_id="sam", decision="approved")
    ids.result = log.result(31, ids.restart, output="3 of 3 pods ready", duration_ms=11_840)
    ids.hold = log.say(33, "sam", "still seeing errors. find out what changed before we touch anything")
    ids.ship = log.say(35, "jordan", "the fix is in release-4.2.7, get it out to prod", id="m_90d4e3f2")
    log.end(36, turn)
    turn = log.begin(37)
    ids.deploy = log.act(39, turn, "deploy", {"version": "release-4.2.7", "env": "prod"})
    log.result(84, ids.deploy, "error", error="health check failed on 2 of 3 pods", duration_ms=45_020)
    log.end(85, turn)
    ids.undo = log.say(102, "priya", "who deployed?! roll back to release-4.2.6")
    turn = log.begin(103, [ids.undo])
    ids.rollback = log.act(105, turn, "rollback", {"version": "release-4.2.6"}, caused_by=[ids.undo])
    log.result(131, ids.rollback, output="3 of 3 pods ready", duration_ms=26_310)
    log.end(133, turn)
    log.add(140, "writer.end", reason="complete")
    ids.folder = log.save(root)
    _chain(ids.folder / "w_1.jsonl")
    return ids


def _chain(segment):
    link, digest, lines = chain.linker(None), b"", []
    for line in segment.read_bytes().splitlines():
        digest = link(digest + line[:-1])
        lines.append(chain.join_line(line[:-1], digest))
    segment.write_bytes(b"".join(lines))


def photograph(picture):
    from playwright.sync_api import sync_playwright

    from tests.browser.conftest import FLAGS

    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        incident, file = record(Path(scratch)), Path(scratch, "report.html")
        hansard.write_report(incident.folder, file)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1200, "height": 760}, device_scale_factor=1.5)
        page.goto(file.as_uri())
        page.locator(".row", has_text="env: prod").click()
        page.screenshot(path=picture)


if __name__ == "__main__":
    photograph(sys.argv[1])
