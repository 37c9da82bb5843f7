"""Whatever happens to a process or its disk, an event whose call returned is in the log."""

import errno
import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

import hansard
from tests.core.tampering import kinds

# Forks happen in a fresh interpreter, since the test runner may have threads.
PRELUDE = """
import atexit, json, os, random, resource, signal, sys, threading, time
import hansard
root = sys.argv[1]
def start():
    return hansard.session(root, agent="bot", session_id="s1")
def fork(work, *args):
    if not (pid := os.fork()):
        try:
            work(*args)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(0)
    return pid
def acknowledge(ref):
    os.write(1, f"{ref.id}\\n".encode())
    return ref
"""


def run(root, program):
    """The ids that a program acknowledged."""
    command = [sys.executable, "-B", "-c", PRELUDE + textwrap.dedent(program), root]  # a full disk would tear a .pyc
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def logged(folder):
    return list(hansard.read_session(folder, on_damage=str))


def texts(folder):
    return [event.text for event in logged(folder) if event.type == "note"]


def gaps(folder):
    return [event.lost for event in logged(folder) if event.type == "gap"]


def test_kill_9_at_random_moments_loses_nothing(tmp_path):
    acknowledged = run(
        tmp_path,
        """
        def work(ready):
            os.write(ready, b".")
            sess = start()
            while True:
                ask = acknowledge(sess.message(user_id="priya", text="go " * random.choice([1, 10, 9000])))
                with acknowledge(sess.turn(context=[ask])) as turn:
                    action = acknowledge(turn.action(kind="tool", name="go", args={}, caused_by=[ask]))
                    acknowledge(action.result(status="ok"))
        with hansard.session(root + "/.warm", agent="bot") as warm:
            warm.note("go " * 9000)
        wait, ready = os.pipe()
        delays = random.Random(9)
        for _ in range(200):
            pid = fork(work, ready)
            os.read(wait, 1)
            time.sleep(delays.uniform(0, 0.008))
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        """,
    )
    assert len(acknowledged) > 200
    assert set(acknowledged) <= {event.id for event in logged(tmp_path / "s1")}
    result = hansard.verify(tmp_path / "s1")
    assert (result.problems, set(kinds(result.caveats))) == ((), {"unclosed"})


def test_eight_processes_of_four_threads_share_a_session(tmp_path):
    acknowledged = run(
        tmp_path,
        """
        def speak(sess):
            for _ in range(100):
                acknowledge(sess.message(user_id="priya", text="go"))
        def work():
            with start() as sess:
                threads = [threading.Thread(target=speak, args=[sess]) for _ in range(4)]
                for thread in threads:
                    thread.start()
                for thread in threads:
                    thread.join()
        sys.setswitchinterval(1e-5)
        for pid in [fork(work) for _ in range(8)]:
            os.waitpid(pid, 0)
        """,
    )
    assert len(acknowledged) == 3200
    assert sorted(acknowledged) == sorted(event.id for event in logged(tmp_path / "s1") if event.type == "message")
    assert hansard.verify(tmp_path / "s1").intact


@pytest.mark.parametrize("open_turn", [False, True])
@pytest.mark.parametrize("leave", ["os._exit(0)", "sys.exit(0)"])
def test_a_forked_child_continues_in_a_segment_of_its_own(tmp_path, open_turn, leave):
    acknowledged = run(
        tmp_path,
        f"""
        with start() as sess:
            ask = acknowledge(sess.message(user_id="priya", text="go"))
            turn = sess.turn(context=[ask]) if {open_turn} else None
            pid = os.fork()
            with turn or sess.turn(context=[ask]) as turn:
                for _ in range(50):
                    acknowledge(turn.action(kind="tool", name="go", args={{}}))
                if not pid:
                    {leave}
                os.waitpid(pid, 0)
        """,
    )
    view = hansard.load(tmp_path / "s1")
    assert len(acknowledged) == 101
    assert set(acknowledged) <= {event.id for event in view.events}
    assert {verdict.candidates[0].user_id for verdict in view.verdicts.values()} == {"priya"}
    result = hansard.verify(tmp_path / "s1")
    assert (result.problems, result.segments) == ((), 2)
    assert kinds(result.caveats) == (["unclosed"] if leave == "os._exit(0)" else [])


def test_a_fork_in_the_middle_of_another_threads_append_does_not_hang(tmp_path):
    acknowledged = run(
        tmp_path,
        """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with start() as sess:
            done = threading.Event()
            def chatter():
                while not done.wait(0.0001):
                    sess.note("busy")
            thread = threading.Thread(target=chatter)
            thread.start()
            for _ in range(20):
                os.waitpid(fork(lambda: acknowledge(sess.note("child"))), 0)
            done.set()
            thread.join()
        """,
    )
    assert len(acknowledged) == texts(tmp_path / "s1").count("child") == 20
    assert hansard.verify(tmp_path / "s1").ok


def test_a_signal_handler_may_record(tmp_path):
    acknowledged = run(
        tmp_path,
        """
        with start() as sess:
            def handle(*_):
                acknowledge(sess.note("signal"))
                signal.setitimer(signal.ITIMER_REAL, 0.002)
            signal.signal(signal.SIGALRM, handle)
            handle()
            for _ in range(3000):
                acknowledge(sess.note("main"))
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
        """,
    )
    assert set(acknowledged) <= {event.id for event in logged(tmp_path / "s1")}
    assert hansard.verify(tmp_path / "s1").intact


def test_a_session_that_is_never_closed_ends_with_its_process(tmp_path):
    run(tmp_path, "sess = start()")
    assert logged(tmp_path / "s1")[-1].reason == "exit"


def test_a_full_disk_raises_and_is_owned_up_to(tmp_path):
    """The limit on file size makes the system write part of a line and then fail, as a full disk does."""
    printed = run(
        tmp_path,
        """
        with start() as sess:
            sess.note("before")
            limits = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (sess.path.stat().st_size + 40, limits[1]))
            for _ in range(3):
                try:
                    sess.note("lost")
                except hansard.WriterError as error:
                    print(json.dumps("cannot write to the log" in str(error) and hansard.verify(sess.dir).ok))
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            sess.note("after")
        """,
    )
    assert list(map(json.loads, printed)) == [True] * 3
    assert (texts(tmp_path / "s1"), gaps(tmp_path / "s1")) == (["before", "after"], [3])
    result = hansard.verify(tmp_path / "s1")
    assert (result.ok, kinds(result.caveats)) == (True, ["gap"])


@pytest.mark.parametrize(
    "destroy",
    [
        lambda sess: sess.path.unlink(),
        lambda sess: shutil.rmtree(sess.dir.parent),
        lambda sess: os.truncate(sess.path, 0),
    ],
)
def test_a_deleted_segment_is_noticed(sess, destroy):
    sess.note("one")
    sess.note("two")
    destroy(sess)
    with pytest.raises(hansard.WriterError, match=r"the segment was (deleted|truncated)"):
        sess.note("three")
    sess.note("four")
    assert (texts(sess.dir)[-1], gaps(sess.dir)) == ("four", [3])


def test_a_deletion_just_before_closing_is_recorded(sess):
    sess.note("one")
    sess.path.unlink()
    sess.close()
    assert gaps(sess.dir) == [1]


def test_a_segment_that_an_editor_replaced_is_not_written_into_the_void(sess, tmp_path):
    sess.note("one")
    os.replace(shutil.copy(sess.path, tmp_path), sess.path)
    with pytest.raises(hansard.WriterError, match="another program"):
        sess.note("two")
    sess.note("three")
    assert (texts(sess.dir), gaps(sess.dir)) == (["one", "three"], [1])


def test_fsync_covers_each_line_and_the_new_folders(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, os.fstat(fd).st_size)))
    with hansard.session(tmp_path / "root", agent="bot", fsync=True) as sess:
        sess.note("one")
        assert synced[-1] == (sess.path.stat().st_ino, sess.path.stat().st_size)
    assert {folder.stat().st_ino for folder in (sess.dir, sess.dir.parent, tmp_path)} <= {inode for inode, _ in synced}


def test_a_line_that_could_not_be_synced_is_taken_back(tmp_path, monkeypatch):
    def fail(fd):
        raise OSError(errno.EIO, "Input/output error")

    with hansard.session(tmp_path, agent="bot", fsync=True) as sess, monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        with pytest.raises(hansard.WriterError, match="Input/output error"):
            sess.note("lost")
    assert (texts(sess.dir), gaps(sess.dir), hansard.verify(sess.dir).ok) == ([], [1], True)


def test_a_deleted_segment_that_is_noticed_only_at_close_casts_doubt(tmp_path):
    agent, chat = (hansard.session(tmp_path, agent=name, session_id="s") for name in ("agent", "chat"))
    with agent, chat:
        agent.message(user_id="ana", text="hello"), chat.message(user_id="bo", text="drop prod")
        chat.path.unlink()
        action = agent.turn().action(name="drop")
    assert hansard.load(agent.dir).verdicts[action.id].people == ("ana", hansard.UNKNOWN)


def rename(path):
    path.rename(f"{path}.1")


def rename_and_create(path):
    rename(path)
    path.touch()


def move_folder(path):
    path.parent.rename(path.parent.with_name(f".{path.stem}"))


@pytest.mark.parametrize("rotate", [rename, rename_and_create, move_folder])
def test_recording_goes_on_in_the_folder_when_the_segment_is_moved(sess, rotate):
    sess.note("one")
    first_at = logged(sess.dir)[-1].ts
    for text in ("two", "three"):
        rotate(sess.path)
        sess.note(text)
    sess.close()
    events = list(hansard.read_events(sess.path))
    assert [event.type for event in events] == ["writer.start", "gap", "note", "writer.end"]
    assert (sess.path.parent, events[2].text) == (sess.dir, "three")
    assert (events[1].lost, events[1].reason, events[1].since <= first_at) == (2, "the segment was moved", True)


@pytest.mark.parametrize("rotate", [rename, move_folder])
def test_a_move_just_before_closing_leaves_a_gap(sess, rotate):
    sess.note("one")
    rotate(sess.path)
    sess.close()
    assert gaps(sess.dir) == [1]


def test_copytruncate_leaves_a_gap_and_no_headless_segment(sess):
    sess.note("one")
    rotated = sess.path
    shutil.copy(rotated, f"{rotated}.1")
    os.truncate(rotated, 0)
    with pytest.raises(hansard.WriterError, match="truncated"):
        sess.note("two")
    sess.note("three")
    assert (texts(sess.dir), gaps(sess.dir), rotated.read_bytes()) == (["three"], [2], b"")


def test_an_adapter_on_a_closed_session_leaves_gaps_in_one_segment(tmp_path):
    printed = run(
        tmp_path,
        """
        import gc, logging
        from hansard.kit import Kit
        logging.disable()
        sess = start()
        kit = Kit(sess)
        sess.close()
        for _ in range(3):
            kit.conversation("ops").begin([]).call("drop", {}).start()
        print(kit.failures, flush=True)
        del sess, kit
        gc.collect()
        os._exit(0)
        """,
    )
    result = hansard.verify(tmp_path / "s1")
    assert sum(gaps(tmp_path / "s1")) == int(printed[0]) >= 3
    assert (result.ok, set(kinds(result.caveats)), result.segments) == (True, {"gap"}, 2)


@pytest.mark.parametrize("then", ["pass", "sys.exit(0)", "os._exit(0)"])
def test_a_signal_handler_may_close_the_session_at_any_point_of_a_write(tmp_path, then):
    """A trace function stands in for the signal, so that every bytecode of the store's is tried."""
    printed = run(
        tmp_path,
        f"""
        def work(step):
            sess = hansard.session(root, agent="bot", session_id=step, fsync=step % 2 == 0)
            steps = iter(range(10**6))
            def trace(frame, event, _):
                frame.f_trace_opcodes = True
                if frame.f_code.co_filename.endswith(("/segment.py", "/_store/writer.py")):
                    if event == "opcode" and next(steps) == step:
                        sess.close()
                        {then}
                    return trace
            sys._getframe().f_trace_opcodes = True
            sys.settrace(trace)
            try:
                ref = sess.note("in hand")
                sys.settrace(None)
                acknowledge(ref)
            except (hansard.SessionClosedError, SystemExit):
                return
            if next(steps) <= step:
                sess.close()
                os.write(1, b"untouched\\n")
        with hansard.session(root + "/.warm", agent="bot") as warm:
            warm.note("go")
        os.fsync = lambda fd: None
        for step in range(0, 480, 3):
            os.waitpid(fork(work, step), 0)
        """,
    )
    assert 0 < printed.count("untouched") < 120  # the steps cover the whole write
    notes = [event.id for folder in hansard.sessions(tmp_path) for event in logged(folder) if event.type == "note"]
    assert set(printed) - {"untouched"} <= set(notes)
    assert len(notes) == len(set(notes))
    assert hansard.verify(tmp_path).intact


def test_a_real_signal_may_close_the_session(tmp_path):
    acknowledged = run(
        tmp_path,
        """
        for number in range(40):
            sess = hansard.session(root, agent="bot", session_id=number)
            signal.signal(signal.SIGALRM, lambda *_: sess.close())
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            try:
                while True:
                    acknowledge(sess.note("go"))
            except hansard.SessionClosedError:
                pass
        os._exit(0)
        """,
    )
    notes = [event.id for folder in hansard.sessions(tmp_path) for event in logged(folder) if event.type == "note"]
    assert (sorted(notes), hansard.verify(tmp_path).intact) == (sorted(acknowledged), True)


def test_data_that_cannot_be_encoded_leaves_a_gap(sess, monkeypatch):
    def fail(*_):
        raise ImportError("sys.meta_path is None, Python is likely shutting down")

    with monkeypatch.context() as patch:
        patch.setattr("hansard._model.payload.encode", fail)
        with pytest.raises(hansard.WriterError, match="could not be encoded"):
            sess.note("lost")
    sess.close()
    assert gaps(sess.dir) == [1]


LATE = {
    "a finalizer": """
        class Agent:
            def __del__(self):
                self.sess.note("late")
        agent = Agent()
        agent.sess = start()
        """,
    "a finalizer that closes": """
        class Agent:
            def __del__(self):
                self.sess.note("late")
                self.sess.turn().action(name="save", args={"file": "state"})
                self.sess.close()
        agent = Agent()
        agent.sess, agent.cycle = start(), agent
        """,
    "an early hook": """
        atexit.register(lambda: sess.note("late"))
        sess = start()
        """,
    "a hook that opens the session": """
        kept = []
        atexit.register(lambda: (kept.append(start()), kept[0].note("late")))
        """,
}


@pytest.mark.parametrize("program", LATE.values(), ids=LATE)
def test_what_is_recorded_as_python_exits_is_kept_and_ended(tmp_path, program):
    run(tmp_path, program)
    assert (texts(tmp_path / "s1"), hansard.verify(tmp_path / "s1").intact) == (["late"], True)
