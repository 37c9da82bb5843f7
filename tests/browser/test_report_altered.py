"""What a report says about a log that was edited or corrected, on a phone and on a laptop."""

import json

import pytest

import hansard
from hansard._attribution import verdict as wording
from tests.browser.page import in_view, rows, section, selected, titles, uncut
from tests.support.logs import Script, cli


@pytest.fixture
def show(show_at_each_width):
    return show_at_each_width


def edit(incident, id, **changes):
    """Changes one line as `sed` would, or with no changes removes it."""
    segment, kept = incident.folder / "w_1.jsonl", []
    for line in segment.read_text().splitlines(keepends=True):
        if (event := json.loads(line))["id"] == id:
            for field, value in changes.items():
                line = line.replace(f'"{field}": "{event[field]}"', f'"{field}": "{value}"')
            if not changes:
                continue
        kept.append(line)
    segment.write_text("".join(kept))


@pytest.mark.parametrize(
    ("line", "changes", "marked"),
    [
        ("restart_ask", {"user_id": "jordan"}, "restart_ask"),
        ("restart", {"name": "list_services"}, "restart"),
        ("review", {"user_id": "jordan"}, "review"),
        ("result", {"status": "denied"}, "result"),
        ("review", {}, "result"),
    ],
    ids=["message", "action", "review", "result", "removed line"],
)
def test_an_altered_log_states_no_name_as_fact(show, incident, tmp_path, line, changes, marked):
    edit(incident, getattr(incident, line), **changes)
    assert cli("report", incident.folder, "-o", tmp_path / "out.html").returncode == 1

    page = show(incident.folder, f"#{incident.restart}")
    for place in (selected(page), page.locator("#details")):
        text = place.inner_text()
        assert "not known: the log was altered" in text
        assert not any(claim in text for claim in ("caused by", "recorded cause", "lead:", "by jordan\n"))
        assert uncut(place.locator(".tag.error", has_text="altered").first)
    assert not section(page, "Causes").count()

    page.evaluate("id => { location.hash = id }", incident.rollback)
    page.locator(f'.permalink a[href$="/{incident.rollback}"]').wait_for()
    assert "caused by priya" in selected(page).inner_text()  # it rests on nothing that changed
    assert page.evaluate("scrollY") > 0
    assert in_view(page.locator("#alert"))
    assert in_view(page.locator("#details h2"))

    for link in (page.get_by_role("link", name="Go to the first"), page.locator("#integrity a").first):
        link.click()
        page.locator(f'.permalink a[href$="/{getattr(incident, marked)}"]').wait_for()
        assert "altered" in selected(page).locator(".labels").inner_text()
        assert ("the chain breaks" if changes else "lines were removed") in selected(page).inner_text()
        assert in_view(selected(page).locator("time"))
        page.get_by_role("link", name="See why").click()
    assert in_view(page.locator("#integrity h2"))


def test_a_forged_name_is_marked_wherever_it_is_shown(show, incident):
    edit(incident, incident.review, user_id="mallory")
    page = show(incident.folder, f"#{incident.restart}")
    text = page.locator("#rows").inner_text() + page.locator("#details").inner_text()
    assert text.count("mallory") == text.count("mallory (unverified)") == 3


def test_an_intact_log_has_no_alert(show, incident):
    assert not show(incident.folder).locator("#alert, .damaged").count()


def test_a_correction_hides_nothing(show, tmp_path):
    log = Script()
    ask = log.say(0, "sam")
    action = log.work(1, 3, [ask], name="drop_table")
    review = log.add(4, "review", action_id=action, user_id="lee", decision="denied")
    result = log.result(5, action, "error")
    changes = [
        (ask, "user_id", "priya"),
        (action, "name", "tidy"),
        (review, "user_id", "kim"),
        (result, "status", "ok"),
    ]
    for target, field, value in changes:
        log.add(9, "correction", target_id=target, field=field, value=value, user_id="root")
    page = show(log.save(tmp_path), f"#{action}")
    for text in (selected(page).inner_text(), page.locator("#details").inner_text()):
        assert "Before corrections: caused by sam" in text
        for (target, field, value), before in zip(changes, ("sam", "drop_table", "lee", "error"), strict=True):
            assert f'{target} from "{before}" to "{value}"' in text
            assert f"root corrected {field} of" in text
    assert "The agent recorded" not in page.locator(".finding").inner_text()
    assert 'from "sam" to "priya"' in section(page, "Causes").inner_text()

    for query, expected in {
        "person=sam": ["priya", "tidy"],
        "person=sam&role=maybe": ["tidy"],
        "person=lee&role=reviewed": ["tidy", "kim"],
        "tool=drop_table": ["tidy"],
        "status=error": ["tidy"],
        "search=drop_table": ["tidy"],
        "search=sam": ["priya", "tidy"],
    }.items():
        page.goto(f"{page.url.partition('#')[0]}#?{query}")
        page.reload()
        assert titles(page) == expected, query


def test_a_row_says_when_a_tool_was_not_seen_to_run(show, tmp_path):
    log = Script()
    turn = log.begin(0, [])
    metas = [{"answered_by": "emulator"}, {"reported": True}, {"ran_at": "provider"}, {"attempts": 3}, {"attempts": 1}]
    for at, meta in enumerate(metas):
        log.result(at, log.act(at, turn), meta=meta)
    page = show(log.save(tmp_path))
    assert [row.locator(".labels .uncertain").all_inner_texts() for row in rows(page).all()] == [
        ["did not run: answered by emulator"],
        ["reported, not observed"],
        ["ran at the provider"],
        ["3 attempts"],
        [],
    ]


def test_a_marker_that_the_script_has_never_heard_of_is_shown(show, tmp_path, monkeypatch):
    later = "from_the_future"
    monkeypatch.setitem(wording._CAUTIONS, later, "something new is wrong")
    monkeypatch.setitem(wording.MARKER_MEANINGS, later, "something new is wrong")
    monkeypatch.setattr(
        wording.Attribution, "markers", property(lambda self: [later], lambda self, value: None), raising=False
    )
    log = Script()
    action = log.work(1, 2, [log.say(0, "sam")])
    page = show(log.save(tmp_path), f"#{action}")
    assert "from the future" in selected(page).locator(".labels").inner_text()
    assert "something new is wrong" in selected(page).inner_text()
    assert "something new is wrong" in section(page, "Markers").inner_text()


def test_a_correction_that_was_added_without_the_key_is_marked(open_report, tmp_path):
    with hansard.session(tmp_path / "sessions", agent="bot", session_id="s1", key="secret") as sess:
        ask = sess.message(user_id="sam", text="deploy")
    forged = Script()
    forged.add(0, "correction", w="w_2", target_id=ask.id, field="user_id", value="priya", user_id="root")
    page = open_report(forged.save(tmp_path / "sessions"), f"#{ask.id}", key="secret")
    assert "priya (unverified)" in selected(page).inner_text()
    assert "Anyone could have added it" in section(page, "Corrections").inner_text()
