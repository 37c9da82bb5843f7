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
import json, os, random, resource, signal, sys, threading, time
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
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program), root]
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
