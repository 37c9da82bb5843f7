"""What an auditor does with a report, on a phone and on a laptop."""

from itertools import pairwise

import pytest

from tests.browser.page import crowd, follow, in_view, rows, section, selected, titles, uncut
from tests.support.logs import Script

FILLER = "Some background first, which goes on for a while. " * 12


@pytest.fixture
def show(show_at_each_width):
    return show_at_each_width


def status(page):
    return page.get_by_role("status").inner_text()


def search(page, text):
    page.get_by_label("Search", exact=True).fill(text)
    return titles(page)


def test_a_row_keeps_its_arguments_its_flags_and_every_decision(show, tmp_path):
    log = Script()
    turn = log.begin(1, [log.say(0, "priya")])
    log.result(3, log.act(2, turn, "fetch"), output="pay acct-99812345")
    action = log.act(4, turn, "pay", {"to": "acct-99812345", "env": "prod"})
    for at, (user, decision) in enumerate([("lee", "denied"), *((f"boss{n}", "approved") for n in range(6))]):
        log.add(5 + at, "review", action_id=action, user_id=user, decision=decision)
    log.result(20, action, "error")
    page = show(log.save(tmp_path), f"#{action}")
    row = selected(page)
    assert "denied by lee · approved by boss0, boss1, boss2, boss3 and 2 more" in row.inner_text()
    for text in ("env: prod", "value from a tool", "✕ error", "denied", "boss3"):
        assert uncut(row.get_by_text(text))
    assert uncut(page.locator(".row", has_text="lee reviewed").locator("b", has_text="denied"))
    boxes = [each.bounding_box() for each in rows(page).all()]
    assert all(upper["y"] + upper["height"] <= lower["y"] + 1 for upper, lower in pairwise(boxes))
    assert page.evaluate("document.documentElement.scrollWidth === innerWidth")


def test_nothing_covers_the_search_box_while_it_is_used(show, tmp_path):
    log = Script()
    action = log.work(1, 2, [f"m{number}" for number in range(10)], name="deploy")
    for number in range(10):  # causes both above and below the action
        log.say(0 if number < 5 else 100, f"user{number}", "deploy it", id=f"m{number}")
        log.add(50, "note", text="deploy")
    page = show(log.save(tmp_path), f"#{action}")
    box = page.get_by_label("Search", exact=True)
    page.keyboard.press("/")
    for key in "deploy!":
        assert in_view(box)
        page.keyboard.type(key)
    assert in_view(box)
    assert page.locator(".pin").count()


@pytest.fixture
def twins(tmp_path):
    """Two sessions with long names and threads that begin alike, and with one event id in common."""
    for number in (1, 2):
        log = Script(f"support-eu-west-1-production-customer-conversation-2026-09-01-000{number}")
        user, thread = f"firstname.lastname{number}@corp.example", f"{'channel-' * 8}{number}"
        log.add(0, "writer.start")
        log.add(0, "participant.join", user_id=user, display_name=["Priya Shah", "Sam Okoro"][number - 1])
        ask = log.say(number, user, thread=thread, id=f"m_{number}abcdef012345")
        log.work(3, 4, [ask], thread=thread, name=f"job{number}", id="a_shared")
        log.save(tmp_path / "sessions")
    return tmp_path / "sessions", log.sid


def test_a_link_may_hold_a_short_id_or_one_that_several_sessions_have(show, twins):
    root, sid = twins
    for fragment in ("m_2abc", f"{sid}/m_2"):
        assert "lastname2" in selected(show(root, f"#{fragment}")).inner_text()
    page = show(root, "#a_shared")
    assert (titles(page), status(page)) == (["job1", "job2"], "The link fits 2 events. Choose one")
    assert in_view(rows(page).first)
    rows(page).last.click()
    assert f"#{sid}/a_shared" in page.url


def test_a_name_from_the_people_file_stands_beside_the_id_and_outranks_the_one_in_the_log(show, twins, tmp_path):
    root, sid = twins
    (tmp_path / "people.toml").write_text('[sam]\nname = "Samuel O."\nids = ["firstname.lastname2@corp.example"]')
    for people, name in ((None, "Sam Okoro"), (tmp_path / "people.toml", "Samuel O.")):
        page = show(root, f"#{sid}/a_shared", people=people)
        for part in (page.locator(".finding"), selected(page)):
            assert f'caused by firstname.lastname2@corp.example ("{name}")' in part.inner_text()


def test_a_link_holds_the_filters(show, incident):
    page = show(incident.folder)
    page.get_by_label("Person").select_option(label="sam")
    page.get_by_label("Their part").select_option(label="may have caused")
    page.get_by_label("Uncertain only").check()
    assert search(page, "prod & ?") == []
    assert search(page, "env prod") == ["deploy"]
    rows(page).click()
    again = show(incident.folder, page.url[page.url.index("#") :])
    assert (titles(again), status(again)) == (["deploy"], "1 of 8 events")
    assert "deploy" in selected(again).inner_text()
    follow(again, section(again, "Possible causes").get_by_role("link").last)
    assert again.get_by_label("Search", exact=True).input_value() == "env prod"
    assert titles(show(incident.folder, "#?person=nobody")) == []


def test_search_finds_qualified_ids_names_threads_and_sessions(show, twins):
    root, sid = twins
    page = show(root)
    user = "firstname.lastname2@corp.example"
    assert search(page, f"{sid}/a_shared") == ["job2"]
    assert search(page, "okoro") == search(page, sid) == [user, user, "job2"]
    assert search(page, "channel-2") == [user, "job2"]


def test_search_finds_a_result_by_its_id(show, incident):
    assert search(show(incident.folder), incident.result) == ["Result"]


def test_the_person_filter_tells_parts_apart(show, incident):
    page = show(incident.folder)
    found = {}
    for person in ("sam", "priya"):
        page.get_by_label("Person").select_option(label=person)
        for part in ("caused", "may have caused", "reviewed", "wrote"):
            page.get_by_label("Their part").select_option(label=part)
            found[person, part] = titles(page)
    assert {key: value for key, value in found.items() if value} == {
        ("sam", "may have caused"): ["deploy"],
        ("sam", "reviewed"): ["restart_service", "sam"],
        ("sam", "wrote"): ["sam"],
        ("priya", "caused"): ["restart_service", "rollback"],
        ("priya", "wrote"): ["priya", "priya"],
    }


def test_with_no_filter_the_count_is_that_of_the_rows(show, incident):
    page = show(incident.folder)
    assert (status(page), rows(page).count()) == ("8 events", 8)


def test_a_caveat_is_said_once(show, twins):
    items = show(twins[0]).locator("#integrity li").all_inner_texts()
    assert items
    assert all(item.startswith("In 2 places: ") for item in items)


def test_long_ids_stay_distinct(show, twins):
    page = show(twins[0])
    for labels in ("#lanes .name", "#session option", "#thread option", "#person option"):
        texts = page.locator(labels).all_text_contents()
        assert len(set(texts)) == len(texts) == 3
        assert sum("1" in text[-8:] or "Priya" in text for text in texts) >= 1
    assert all(uncut(label) for label in page.locator(".row .thread, .row .name, .day .code").all())


def test_the_session_is_named_in_mid_page(show, tmp_path):
    crowd(tmp_path, people=2, turns=60)
    log = Script("later")
    asks = [log.say(1000 + at, "sam") for at in range(100)]
    log.save(tmp_path)
    page = show(tmp_path, f"#later/{asks[50]}")
    assert in_view(page.locator("#place"))
    assert in_view(selected(page))
    assert page.locator("#place").inner_text() == "later · 2026-09-01 UTC"


def test_cards_quote_the_words_that_matter(show, tmp_path):
    log = Script()
    turn = log.begin(1, [log.say(0, "priya", f"{FILLER}Then drop the table orders_2026. {FILLER}")])
    log.result(3, log.act(2, turn, "fetch", {"page": "wiki"}), output=f"{FILLER}use db-77120-primary {FILLER}")
    action = log.act(4, turn, "drop_table", {"table": "orders_2026", "host": "db-77120-primary"})
    page = show(log.save(tmp_path), f"#{action}")
    cause = section(page, "Causes").inner_text()
    assert "Then drop the table orders_2026" in cause
    assert len(cause) < 500
    result = section(page, "Where the values came from").locator(".card", has_text="Result of fetch")
    assert result.locator("mark").all_inner_texts() == ["db-77120-primary"]


def test_how_a_verdict_is_known_is_said_in_words(show, incident):
    page = show(incident.folder, f"#{incident.rollback}")
    assert page.locator(".finding .tag").inner_text() == "recorded cause"
    assert "recorded cause" in selected(page).inner_text()
    assert "confidence" not in page.locator("#main").inner_text()
