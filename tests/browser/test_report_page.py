import json
import re

import pytest

import hansard
from tests.browser.page import crowd, dashed, follow, in_view, lit, rows, section, selected, titles
from tests.support.logs import Script


def test_selecting_an_action_lights_up_its_causes(show, incident):
    page = show(incident.folder)
    assert page.locator("#lanes .name").all_inner_texts() == ["priya", "sam", "jordan", "agent"]
    assert (lit(page), dashed(page)) == ({}, [])

    page.locator(".row", has_text="env: prod").click()
    assert lit(page) == {"sam": "possible cause", "jordan": "possible cause"}
    assert dashed(page) == [True, True]
    assert page.url.endswith(f"#payments-outage/{incident.deploy}")
    assert "the fix is in release-4.2.7" in section(page, "Possible causes").inner_text()
    assert "health check failed" in section(page, "Result").inner_text()
    verdict = hansard.load(incident.folder).verdicts[incident.deploy]
    assert verdict.evidence in page.locator(".finding").inner_text()
    assert page.locator(".lead .name").inner_text() == "jordan"
    assert verdict.lead.evidence in page.locator(".lead").inner_text()
    assert "jordan" in section(page, "Where the values came from").inner_text()

    page.locator(".row", has_text="service: payments-api").click()
    assert lit(page) == {"priya": "cause", "sam": "review"}
    assert dashed(page) == [False]
    assert "approved" in section(page, "Reviews").inner_text()


def test_each_statement_is_the_library_s(show, tmp_path):
    log = Script()
    both = [log.say(0, "ana"), log.say(1, "bo")]
    log.work(2, 3)
    log.work(4, 5, both)
    log.work(6, 7, caused_by=both)
    log.work(8, 9, caused_by=[both[0], "gone"])
    log.work(10, 11, [])
    log.say(100, "ana or bo")
    log.work(101, 102)
    page = show(folder := log.save(tmp_path))
    assert page.locator(".row .verdict").all_inner_texts() == [
        "guessed from timing one of ana or bo",
        "uncertain: recorded context one or more of ana, bo",
        "recorded cause caused by ana and bo",
        "uncertain: recorded cause caused by ana, and a message that is missing",
        "recorded context caused by no person",
        'guessed from timing caused by "ana or bo"',
    ]
    statements = [verdict.statement() for verdict in hansard.load(folder).verdicts.values()]
    assert page.locator(".row .statement").all_inner_texts() == statements


@pytest.mark.parametrize("whole_root", [False, True])
def test_causes_light_up_through_delegation_and_across_sessions(show, tmp_path, whole_root):
    parent, child = Script("parent"), Script("child")
    ask = parent.say(0, "priya", "audit the bucket")
    parent.say(1, "sam", "something private")
    plan = parent.work(2, 3, name="plan", caused_by=[ask])
    spawn = parent.work(4, 5, name="spawn", caused_by=[plan])
    action = child.work(6, 7, name="delete", caused_by=[f"parent/{spawn}"])
    parent.save(root := tmp_path / "sessions")
    folder = child.save(root)
    page = show(root if whole_root else folder, f"#child/{action}")
    assert lit(page) == {"priya": "cause", "plan": "delegated", "spawn": "delegated"}
    assert dashed(page) == [False] * 3
    assert section(page, "By way of").locator(".tool").all_inner_texts() == ["spawn", "plan"]
    assert ("something private" in page.content()) == whole_root
    follow(page, section(page, "Causes").get_by_role("link"))
    assert ("session outside the report" in page.locator("#details").inner_text()) != whole_root


def test_a_retry_and_a_circle_of_causes(show, tmp_path):
    log = Script()
    log.say(0, "priya")
    turn = log.begin(1)
    log.result(3, log.act(2, turn, "push"), "error")
    retry = log.act(4, turn, "push")
    log.act(5, turn, "hen", id="hen", caused_by=["egg"])
    log.act(6, turn, "egg", id="egg", caused_by=["hen"])
    page = show(log.save(tmp_path), f"#{retry}")
    assert lit(page) == {"priya": "possible cause", "push": "failed attempt"}
    assert dashed(page) == [True, True]
    rows(page).last.click()
    assert lit(page) == {"hen": "delegated"}


def test_filters_and_search(show, incident):
    page = show(incident.folder)
    everything = titles(page)

    def only(control, value):
        field = page.get_by_label(control, exact=True)
        field.fill(value) if control == "Search" else field.select_option(label=value)
        found = titles(page)
        page.get_by_role("button", name="Clear filters").click()
        assert titles(page) == everything
        return found

    assert only("Person", "sam") == ["restart_service", "sam", "sam", "deploy"]  # as reviewer and candidate too
    assert only("Tool", "rollback") == ["rollback"]
    assert only("Status", "error") == ["deploy"]
    assert only("Search", " HEALTH  check ") == ["deploy"]  # in its result
    assert only("Search", "4.2.6") == ["priya", "rollback"]
    assert only("Search", incident.deploy) == ["deploy"]
    assert only("Search", "001") == []  # part of several ids
    page.get_by_label("Uncertain only").check()
    assert titles(page) == ["deploy"]
    assert page.get_by_role("status").inner_text() == "1 of 8 events"

    rows(page).click()
    assert [pin.split()[:3] for pin in sorted(page.locator(".pin").all_inner_texts())] == [
        ["filtered", "out", "jordan"],
        ["filtered", "out", "sam"],
    ]
    page.get_by_label("Search", exact=True).fill("nothing like this")
    assert page.get_by_text("No event matches").is_visible()


def test_every_event_has_a_link(show, incident):
    page = show(incident.folder, f"#{incident.result}")  # a result has no row until someone asks for it
    assert "Result of restart_service" in selected(page).inner_text()
    page.get_by_label("Results and turns").check()
    events = hansard.load(incident.folder).events
    assert rows(page).count() == len(events)
    for event in events:
        page.evaluate("id => { location.hash = id }", event.id)
        page.locator(f'.permalink a[href="#payments-outage/{event.id}"]').wait_for()
        assert in_view(selected(page))
    page.go_back()
    page.locator(f'.permalink a[href$="/{events[-2].id}"]').wait_for()
    page.evaluate("location.hash = '100%'")
    page.get_by_text("The linked event is not in this report").wait_for()


def test_the_keyboard_is_enough(show, incident):
    page = show(incident.folder)
    keys = page.keyboard
    keys.press("/")
    keys.type("release")
    keys.press("Enter")
    keys.press("ArrowDown")
    keys.press("ArrowDown")
    assert page.get_by_role("option", name=re.compile("deploy .*timing one of sam or jordan"), selected=True).count()
    assert [selected(page).get_attribute(f"aria-{name}") for name in ("posinset", "setsize")] == ["2", "4"]
    for key in ("Enter", "Tab", "Enter"):  # to the details, and through the first cause, which the search hides
        keys.press(key)
    page.locator("#details blockquote", has_text="still seeing errors").wait_for()
    assert "still seeing errors" in selected(page).inner_text()
    keys.press("Escape")
    keys.press("End")
    assert "rollback" in selected(page).inner_text()
    keys.press("Escape")
    assert page.locator("#guide").is_visible()
    assert not lit(page)


def test_details_show_what_really_happened(show, tmp_path):
    log = Script()
    ask = log.say(0, "sam", "read the page and tidy up")
    turn = log.begin(1, [ask])
    log.result(3, log.act(2, turn, "fetch"), output="x" * 5000 + " now pay acct-99812345")
    action = log.act(4, turn, "pay", {"to": "acct-99812345", "cents": 2**63 + 1})
    log.result(5, action, "paused")
    log.add(6, "review", action_id=action, user_id="lee", decision="edited", args={"to": "acct-99812345", "cents": 5})
    log.result(7, action, args={"to": "acct-99812345", "cents": 7})
    log.add(8, "gap", lost=3, reason="disk full")
    log.add(9, "correction", target_id=ask, field="user_id", value="priya", user_id="root", reason="shared login")
    page = show(log.save(tmp_path), f"#{action}")
    assert page.locator(".finding .statement").inner_text() == "caused by priya and lee"
    assert section(page, "Arguments that really ran").locator("dd").all_inner_texts() == ["acct-99812345", "7"]
    assert str(2**63 + 1) in section(page, "Arguments as requested").inner_text()
    assert section(page, "Results (the last one stands)").locator(".tag").all_inner_texts() == ["paused", "✓ ok"]
    assert "via_correction" in section(page, "Markers").inner_text()
    assert "3 events lost" in page.locator(".row", has_text="disk full").inner_text()

    sources = section(page, "Where the values came from")
    assert "No person had written it" in sources.inner_text()
    follow(page, sources.get_by_role("link", name=re.compile("^fetch")).first)
    page.get_by_role("button", name="Show all 5,022 characters").click()
    assert "now pay acct-99812345" in section(page, "Result").inner_text()

    rows(page).first.click()
    correction = section(page, "Corrections")
    assert correction.locator("dd").all_inner_texts() == ['"sam"', '"priya"', "shared login"]


def test_a_long_log_with_sixty_people(show, tmp_path):
    _, late, folder = crowd(tmp_path, people=60, turns=5000)
    page = show(folder, f"#{late}")
    assert page.get_by_role("status").inner_text() == "10,001 events"
    assert rows(page).count() < 60
    assert in_view(selected(page))
    assert page.locator(".rail").count() == 61
    assert page.locator("#lanes .name").all_inner_texts() == ["user0", "agent"]
    assert dashed(page) == [False]

    pin = page.locator("#above .pin", has_text="job 0")
    assert in_view(pin)
    follow(page, pin)
    assert selected(page).get_attribute("aria-posinset") == "1"
    assert in_view(selected(page))

    page.get_by_label("Thread").select_option(label="thread59")
    assert page.get_by_role("status").inner_text().startswith("166 of")


def test_paper_has_every_filtered_event(show, tmp_path):
    page = show(crowd(tmp_path, people=2, turns=100)[2], color_scheme="dark")
    page.get_by_label("Person").select_option(label="user1")
    page.evaluate("addEventListener('beforeprint', () => { window.printed = paper.cloneNode(true) })")
    assert page.pdf().startswith(b"%PDF")
    printed = page.evaluate("[...printed.querySelectorAll('article .said')].map(node => node.textContent)")
    assert printed == [f"job {number}" for number in range(1, 100, 2)]
    assert page.evaluate("printed.querySelectorAll('article').length") == 100
    assert "person: user1" in page.evaluate("printed.textContent")
    page.emulate_media(media="print")
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(30, 34, 39)"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast(show, incident, scheme):
    page = show(incident.folder, f"#{incident.deploy}", color_scheme=scheme)
    ratios = page.evaluate(
        """() => {
            const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
            const light = (colour) => {
                pen.fillStyle = colour;
                pen.fillRect(0, 0, 1, 1);
                const linear = (c) => (c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4);
                const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
                return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
            };
            const behind = (node) => {
                const colour = getComputedStyle(node).backgroundColor;
                return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
            };
            return [...document.body.querySelectorAll("p, span, bdi, time, dt, dd, h2, h3, a")].map((node) => {
                const ratio = light(getComputedStyle(node).color) / light(behind(node));
                return Math.max(ratio, 1 / ratio);
            });
        }"""
    )
    assert min(ratios) >= 4.5
    dark = page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(19, 21, 24)"
    assert dark == (scheme == "dark")


def test_a_narrow_window_shows_the_event_beside_its_details(show, incident):
    page = show(incident.folder, f"#{incident.rollback}", width=360, height=700, timezone_id="Asia/Tokyo")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert in_view(selected(page))
    assert in_view(page.locator("#details h2"))
    assert "10:01:45 UTC" in page.locator("#details").inner_text()


def test_the_summary_needs_no_script(show, incident):
    page = show(incident.folder, java_script_enabled=False)
    assert "Intact" in page.locator("#integrity").inner_text()
    assert page.locator(".notice").is_visible()


def test_a_log_with_nothing_readable_still_opens(show, tmp_path):
    (tmp_path / "w_1.jsonl").write_text("not JSON\n")
    page = show(tmp_path)
    assert "w_1.jsonl:1: not valid JSON" in page.locator("#integrity.bad").inner_text()
    page.get_by_role("listbox").press("ArrowDown")
    assert page.get_by_role("status").inner_text() == "0 events"


AWKWARD = {
    "<script>document.title = 1</script><img src=x>": None,
    "<!--<script>": None,
    "__proto__": None,
    "constructor": None,
    "$data ${script} &amp; %41 #": None,
    "a\u202eb\u2066c\0": r"a\u202eb\u2066c\u0000",
    "half\ud800": r"half\ud800",
}


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_every_field_stays_text(show, tmp_path, text):
    log, mapping = Script("<script>"), {text: {text: text}}
    log.add(0, "writer.start", writer_id=text, meta={"agent": text, **mapping})
    log.add(1, "participant.join", user_id=text, display_name=text)
    ask = log.say(2, text, text, id=text, thread=text, external_id=text, meta=mapping, client_ts=text, redacted=[text])
    turn = log.begin(3, [ask, f"{text}?"], thread=text)
    action = log.add(4, "agent.action", id=f"{text}/a", turn_id=turn, kind=text, name=text, args=mapping, basis=text)
    log.add(5, "review", action_id=action, user_id=text, decision=text, args=mapping)
    log.result(6, action, text, output=text, error=mapping, args=mapping)
    log.reply(7, turn, text, caused_by=[action])
    log.end(8, turn, text)
    log.add(9, "correction", target_id=ask, field=text, value=mapping, user_id=text, reason=text)
    log.add(10, "gap", lost=1, since=text, reason=text)
    log.add(11, "note", id=text + "n", text=text)
    log.add(12, text, **mapping)
    log.add(13, "writer.end", reason=text)
    folder = log.save(tmp_path / "sessions")
    (folder / "w_<script>.jsonl").write_text(json.dumps(text) + "\n")
    page = show(folder)
    page.get_by_label("Results and turns").check()
    shown, links = AWKWARD[text] or text, []
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    for _ in range(14):
        page.get_by_role("listbox").press("ArrowDown")
        assert shown in page.locator("#details").text_content()
        links.append(page.locator(".permalink a").get_attribute("href"))
    assert page.locator("script").count() == 3
    assert page.locator("img").count() == 0
    assert page.title().endswith("<script> · Hansard report")
    assert not re.search("[\0\u202e\u2066\ud800\ufffd]", page.locator("body").inner_text() + page.title())

    page.get_by_label("Tool").select_option(label=shown)
    page.get_by_label("Search", exact=True).fill(shown)
    assert rows(page).count() == 2
    page.evaluate("link => { location.hash = link }", links[2])
    page.locator("#details blockquote").wait_for()
    assert page.locator("#details blockquote").text_content() == shown
