"""Scanning a root, serially and on executors."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import attrgetter

import pytest

import hansard
from tests.support.logs import Script


@pytest.fixture
def root(tmp_path):
    for number in range(300):
        log = Script(f"s{number:03}")
        log.work(1, 2, [log.say(0, "priya")])
        if number == 7:
            log.lines["w_1"] = [line | {"v": 5} for line in log.lines["w_1"]]
        log.save(tmp_path)
    return tmp_path


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_an_executor_gives_the_serial_results(root, pool):
    serial = list(hansard.scan(root, attrgetter("sid", "damage")))
    done = []
    with pool(2) as executor:
        assert list(hansard.scan(root, attrgetter("sid", "damage"), executor=executor, progress=done.append)) == serial
    assert done == list(range(1, 301))
    assert "version 5" in serial.pop(7).reason
    assert [outcome.value for outcome in serial] == [(f"s{number:03}", []) for number in range(300) if number != 7]


def test_work_does_not_run_far_ahead_of_its_consumer(root):
    seen = []
    with ThreadPoolExecutor(2) as executor:
        outcomes = hansard.scan(root, seen.append, executor=executor, in_flight=1)
        next(outcomes)
    assert 0 < len(seen) < 150
