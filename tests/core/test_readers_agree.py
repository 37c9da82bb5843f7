"""Every way of reading a log gives the same verdicts and leads."""

import dataclasses
import json
import pickle
from dataclasses import asdict
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

import hansard
from hansard._queries.find.hits import VerdictSummary
from tests.core.tampering import rechained
from tests.support.logs import Script

WRITES = ["say", "late", "guess", "cite", "both", "cite_ahead", "delegate", "retry", "result", "ran", "approve", "edit"]
CORRECTIONS = ["rename", "recite", "reword"]
DAMAGE = ["forge", "remove", "garble", "garble_last"]
MOVES = [*WRITES, *CORRECTIONS, *DAMAGE, "poll", "poll", "poll", "poll"]


class Story:
    """A chained session that grows move by move, and whose files suffer the same damage each time they are saved."""

    def __init__(self, root):
        self.folder, self.log, self.damage, self.ended = root / "s1", Script(), {}, set()
        self.folder.mkdir()
        self.messages = [self.log.say(0, "a", "ship build_0", id="m0"), self.log.say(0, "b", "ship build_1", id="m1")]
        self.actions = [self.log.work(1, 2, args={"build": "build_0"})]

    def play(self, move, at, pick):
        message, action = (ids[pick % len(ids)] for ids in (self.messages, self.actions))
        if move in DAMAGE:
            self.harm(move, pick)
        elif move in CORRECTIONS:
            changes = {"rename": (message, "user_id", "abc"[pick % 3]), "recite": (action, "caused_by", [])}
            target, field, value = changes.get(move, (message, "text", f"ship build_{pick}"))
            self.log.add(at, "correction", w=f"w_fix{at}", target_id=target, field=field, value=value, user_id="z")
        else:
            self.write(move, at, "abc"[pick % 3], {"build": f"build_{pick}"}, message, action)

    def write(self, move, at, user, args, message, action):
        log, count = self.log, len(self.messages)
        if move in ("say", "late"):
            late = {"w": f"w_late{at}"} if move == "late" else {}
            self.messages.append(log.say(at - 4 * bool(late), user, f"ship build_{count}", id=f"m{count}", **late))
        elif move == "retry":
            turn = log.begin(at)
            log.result(at, log.act(at, turn, args=args, caused_by=[message]), "error")
            self.actions.append(log.act(at, turn, args=args))
        elif move in ("result", "ran"):
            log.result(at, action, output=args["build"], **({"args": args} if move == "ran" else {}))
        elif move in ("approve", "edit"):
            edit = {"decision": "edited", "args": args} if move == "edit" else {"decision": "approved"}
            log.add(at, "review", action_id=action, user_id=user, **edit)
        else:
            causes = {"cite": [message], "both": self.messages[-2:], "delegate": [action], "cite_ahead": [f"m{count}"]}
            self.actions.append(log.work(at, at + 0.5, causes.get(move), args=args))

    def harm(self, move, pick):
        writer = list(self.log.lines)[pick % len(self.log.lines)]
        lines = len(self.log.lines[writer])
        if move == "garble_last" or pick * 7 % lines < lines - 1 or move == "forge":  # a last line cannot be missed
            self.damage[writer, lines - 1 if move == "garble_last" else pick * 7 % lines] = move

    def save(self):
        for writer, records in self.log.lines.items():
            lines = rechained([json.dumps(record).encode() + b"\n" for record in records])
            harmed = {"forge": lambda line: line.replace(b'"ts"', b'"x": 1, "ts"'), "remove": lambda line: b""}
            for (owner, index), move in self.damage.items():
                if owner == writer:
                    lines[index] = harmed.get(move, lambda line: b"\0" * 30 + b"\n")(lines[index])
            path, data = self.folder / f"{writer}.jsonl", b"".join(lines)
            known = path.read_bytes() if path.exists() else b""
            if data.startswith(known):
                with path.open("ab") as file:
                    file.write(data[len(known) :])
            else:  # as sed does
                path.with_suffix(".new").write_bytes(data)
                path.with_suffix(".new").replace(path)


def plain(verdicts):
    return {verdict.event_id: (asdict(verdict), verdict.lead) for verdict in verdicts}


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 8)), min_size=5, max_size=25))
def test_every_reader_gives_the_same_verdicts_and_leads(tmp_path_factory, moves):
    story = Story(tmp_path_factory.mktemp("root"))
    story.save()
    follower, refreshed, followed = hansard.Follower(story.folder.parent), hansard.load(story.folder), {}
    for at, (move, pick) in enumerate([*moves, ("poll", 0)], 5):
        if move != "poll":
            story.play(move, at, pick)
            continue
        story.save()
        view = hansard.load(story.folder)
        expected = plain(view.verdicts.values())
        followed |= plain(news.verdict for news in follower.poll() if getattr(news, "verdict", None))
        refreshed.refresh()
        assert {id: followed[id] for id in expected} == expected
        assert plain(refreshed.verdicts.values()) == expected
        assert plain(verdict for _, verdict in hansard.load(story.folder).walk() if verdict) == expected
        assert plain(hansard.attribute(list(hansard.read_session(story.folder, on_damage=str))).values()) == expected
        assert plain(hansard.attribute(view.events).values()) == expected
        assert plain(pickle.loads(pickle.dumps(view.verdicts)).values()) == expected
        hits = [hit for hit in hansard.find(story.folder) if isinstance(hit, hansard.Hit)]
        assert {hit.id: shown(hit) for hit in hits} == {id: shown(each.verdict) for id, each in view.actions.items()}


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(MOVES[:-4]), st.integers(0, 8)), min_size=5, max_size=25), st.integers(1, 4))
def test_a_reader_that_finds_leads_in_its_first_pass_finds_the_same_ones(tmp_path_factory, moves, batch):
    story = Story(tmp_path_factory.mktemp("root"))
    for at, (move, pick) in enumerate(moves, 5):
        story.play(move, at, pick)
    story.save()

    def read():
        hits = [list(hansard.find(story.folder, user=user, cache=False)) for user in "ab"]
        return hits, "".join(hansard.transcript_json(story.folder))

    expected = read()
    with (
        patch("hansard._queries.view._HELD_BYTES", 0),
        patch("hansard._model.events._BATCH_EVENTS", batch),
        patch("hansard._store.log.Log.threads_of", return_value={None}),
    ):
        assert read() == expected


def test_a_search_for_a_person_parses_a_long_session_once(sess, monkeypatch):
    for user, text in [("ana", "ship build_4711"), ("bo", "go on")]:
        ask = sess.message(user_id=user, text=text, thread="ops")
    action = sess.turn([ask], thread="ops").action(name="ship", args={"build": "build_4711"}, caused_by=[ask])
    monkeypatch.setattr("hansard._queries.view._HELD_BYTES", 0)
    monkeypatch.delattr("hansard._queries.view._ViewState._later_pass")
    assert [(hit.id, hit.roles) for hit in hansard.find(sess.dir, user="ana")] == [(action.id, ("lead",))]


def shown(verdict):
    values = (getattr(verdict, each.name) for each in dataclasses.fields(VerdictSummary))
    return [tuple(value) if isinstance(value, list) else value for value in values]


def test_a_pickled_verdict_holds_nothing_else_of_its_log(sess):
    asks = [sess.message(user_id=user, text=f"ship build_{user}") for user in ("ana", "bo")]
    sess.note("unrelated " * 1000)
    action = sess.turn(asks).action(name="ship", args={"build": "build_ana"})
    verdict = hansard.load(sess.dir).verdicts[action.id]
    copy = pickle.loads(data := pickle.dumps(verdict))
    assert (copy, copy.lead.user_id, copy.sources[0].user_id) == (verdict, "ana", "ana")
    assert len(data) < 2000


def test_the_record_of_an_action(sess):
    ask = sess.message(user_id="ana", text="ship it", thread="t1")
    turn = sess.turn([ask], thread="t1")
    first, second = turn.action(name="ship", args={"env": "prod"}), turn.action(name="ping")
    first.result(status="paused")
    sess.review(first, user_id="lee", decision="edited", args={"env": "staging"})
    first.result(output="shipped")
    view = hansard.load(sess.dir)
    ship, ping = view.actions.values()
    assert (ship.id, ship.thread, ship.status, ship.args) == (first.id, "t1", "ok", {"env": "staging"})
    assert [result.status for result in ship.results] == ["paused", "ok"]
    assert ([review.user_id for review in ship.reviews], ship.verdict.people) == (["lee"], ("ana", "lee"))
    assert (ping.id, ping.status, ping.results, ping.args) == (second.id, None, [], {})
    assert list(view.stream_actions()) == [ship, ping]
