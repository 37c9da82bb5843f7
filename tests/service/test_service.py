"""The example service on real uvicorn and PostgreSQL, and `sync` on a real S3 server."""

import json
import os
import re
import select
import shutil
import socket
import threading
from contextlib import suppress
from urllib.parse import unquote

import httpx

import hansard
from tests.core.syncing import record, segments
from tests.support.logs import cli


def post(url, user, **body):
    return httpx.post(url, json=body, headers={"X-Forwarded-User": user}, timeout=120)


def rounds(sidecar):
    """Each round that a sidecar reports. One that is silent for two minutes is killed, which ends them."""
    timer = threading.Timer(120, sidecar.kill)
    timer.daemon = True
    timer.start()
    try:
        yield from map(json.loads, sidecar.stdout)
    finally:
        timer.cancel()


def wait_until_caught_up(sidecar, disk):
    due = sum(data.count(b"\n") for data in segments(disk).values())
    for each in rounds(sidecar):
        if not (due := due - each["lines"]) and each["ok"]:
            return
    raise AssertionError(f"the sidecar ended with {due} lines to go")


def test_an_approval_outlives_the_replica_and_the_disk_that_took_the_request(tmp_path, replica, bucket):
    disk_a, disk_b, gathered = (tmp_path / name for name in ("a", "b", "gathered"))
    (replica_a, a), (replica_b, b) = replica(disk_a), replica(disk_b)
    sidecar_a, sidecar_b = (bucket.sync(disk, bucket.url, "--follow", "--interval=0.2") for disk in (disk_a, disk_b))
    first, second = (f"/threads/{os.urandom(6).hex()}" for _ in range(2))

    asked = post(f"{a}{first}/messages", "priya", text="deploy checkout to prod").json()
    assert asked["waiting"] == [{"name": "deploy", "args": {"service": "checkout", "env": "prod"}}]
    assert post(f"{b}{second}/messages", "sam", text="deploy search to prod").json()["waiting"]
    assert post(f"{a}{second}/decisions", "jordan", decision="reject").json()["waiting"] == []

    replica_a.kill()
    replica_a.wait()
    wait_until_caught_up(sidecar_a, disk_a)
    sidecar_a.kill()
    shutil.rmtree(disk_a)

    assert post(f"{b}{first}/decisions", "lee", decision="approve").json()["reply"] == "checkout is live in prod"
    assert post(f"{b}{first}/decisions", "sam", decision="approve").status_code == 409
    replica_b.terminate()
    replica_b.wait(120)
    sidecar_b.terminate()
    assert sidecar_b.wait(120) == 0

    assert bucket.sync(bucket.url, gathered).wait(120) == 0
    found = {
        hit.args["service"]: (hit.people, hit.uncertain, hit.status, [(r.user_id, r.decision) for r in hit.reviews])
        for hit in hansard.find(gathered, tool="deploy")
    }
    assert found == {
        "checkout": (("priya",), False, "ok", [("lee", "approved")]),
        "search": (("sam",), False, "denied", [("jordan", "denied")]),
    }
    shown = cli("find", gathered, "--tool", "deploy", "--user", "priya")
    assert shown.returncode == 0
    assert all(words in shown.stdout for words in ("caused by priya", "approved by lee", "1 action"))
    verified = cli("verify", gathered, "--json")
    assert (verified.returncode, json.loads(verified.stdout)["problems"]) == (0, [])


def relay(listener, address, note=bytes):
    """Pass each connection on to `address`, until the listener is shut down. `note` sees what clients send."""

    def both_ways(near):
        with near, socket.create_connection(address) as far, suppress(OSError):
            while data := (source := select.select([near, far], [], [])[0][0]).recv(2**16):
                note(data if source is near else b"")
                (far if source is near else near).sendall(data)

    with suppress(OSError):
        while True:
            threading.Thread(target=both_ways, args=[listener.accept()[0]], daemon=True).start()


def test_a_sidecar_reports_an_outage_catches_up_and_carries_out_an_erasure(tmp_path, bucket):
    root = tmp_path / "root"
    record(root, texts=["14 Elm Row"])
    with socket.socket() as gate:
        gate.bind(("127.0.0.1", 0))  # it refuses connections until it listens
        endpoint = f"http://127.0.0.1:{gate.getsockname()[1]}"
        sidecar = bucket.sync(root, bucket.url, "--follow", "--interval=0.2", AWS_ENDPOINT_URL=endpoint)
        assert "not caught up" in next(rounds(sidecar))["problems"][0]
        record(root, "s2")
        gate.listen()
        threading.Thread(target=relay, args=[gate, bucket.address], daemon=True).start()
        wait_until_caught_up(sidecar, root)

        with hansard.session(root, agent="ops-bot") as sess:
            for _ in range(9):  # enough rounds for parts to be joined
                sess.note("14 Elm Row")
                assert next(rounds(sidecar))["ok"]
        hansard.erase(root, text="14 Elm Row", by="dpo", reason="on request", apply=True)
        sidecar.terminate()
        assert sidecar.wait(120) == 0
        gate.shutdown(socket.SHUT_RDWR)
    stored = bucket.run(f"print([gzip.decompress(fs.cat_file(path)) for path in fs.find({bucket.url!r})])")
    assert ("restart payments" in stored, "Elm Row" in stored) == (True, False)
    assert bucket.sync(bucket.url, tmp_path / "pulled").wait(120) == 0
    assert segments(tmp_path / "pulled") == segments(root)


def test_a_run_asks_s3_only_about_what_is_new_and_two_old_sessions(tmp_path, bucket):
    root, sent = tmp_path / "root", bytearray()
    for number in range(40):
        record(root, f"old{number:02}", texts=[])
    with socket.create_server(("127.0.0.1", 0)) as gate:
        threading.Thread(target=relay, args=[gate, bucket.address, sent.extend], daemon=True).start()
        env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{gate.getsockname()[1]}",
            "HANSARD_CACHE": str(tmp_path / "cache"),
        }

        def requests(source, dest):
            sent.clear()
            assert bucket.sync(source, dest, **env).wait(120) == 0
            found = re.findall(rb"([A-Z]{3,6}) /\S*?(?:prefix=([^& ]*)\S*)? HTTP/1.1", sent)
            return sorted(unquote(prefix or verb) for verb, prefix in found)

        requests(root, bucket.url), requests(bucket.url, tmp_path / "pulled")
        record(root, "new")
        listed = [f"agents/{sid}/w_" for sid in (".pruned", "new", "old00", "old39")]
        assert requests(root, bucket.url) == ["PUT", *listed]
        assert requests(bucket.url, tmp_path / "pulled") == ["GET", "agents/", "agents/.pruned/w_"]
        gate.shutdown(socket.SHUT_RDWR)
    assert segments(tmp_path / "pulled") == segments(root)
