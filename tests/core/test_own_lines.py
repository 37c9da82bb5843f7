"""A reader can take lines from the segment that wrote them, in place of its file."""

import pytest

import hansard
from hansard._store.chain import find_keys
from hansard._store.chain_check import ChainCheck
from hansard._store.reader import SegmentReader


def unchained(events):
    return [{name: value for name, value in vars(each).items() if name not in ("salt", "h")} for each in events]


@pytest.mark.parametrize("key", [None, "secret"])
def test_a_reader_goes_on_in_the_file_after_lines_that_it_was_handed(tmp_path, key):
    damage, written = [], []
    with hansard.session(tmp_path, agent="bot", key=key) as session:
        reader = SegmentReader(session.path, damage.append, check=ChainCheck(find_keys(key)))
        events = list(reader.events())
        session._event_writer.writer.last_segment.on_line = written.append
        session.message(user_id="priya", text="d\xe9ploie")
        session.message(user_id="sam", text="wait")
        assert written[0].start == reader.offset
        events += reader.take_written(written)
        session.message(user_id="sam", text="go on")
    events += reader.events()
    assert unchained(events) == unchained(hansard.read_session(session.dir, key=key))
    assert not damage
    assert not any(event.altered for event in events)
