import pytest

import hansard
from tests.otel.receiver import Receiver
from tests.support.logs import Script


@pytest.fixture(autouse=True)
def receiver(monkeypatch):
    """Every test here has one, so that none can fall back on the default endpoint."""
    with Receiver() as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        yield server
        server.shutdown()


@pytest.fixture
def log():
    script = Script()
    script.add(0, "writer.start", meta={"agent": "ops-bot"})
    return script


@pytest.fixture
def folder(log, tmp_path):
    """A session of one turn and one action."""
    log.work(2, 4, [log.say(1, "priya", "restart payments")], args={"service": "payments"})
    return log.save(tmp_path)


@pytest.fixture
def export(receiver, tmp_path):
    """Saves scripts, exports their root, and returns the received spans by event id."""

    def run(*scripts, **options):
        for script in scripts:
            script.save(tmp_path)
        receiver.requests.clear()
        hansard.export(tmp_path, "otlp", options=options)
        spans = receiver.spans
        assert len({span.address for span in spans}) == len(spans)
        return {span["hansard.event_id"]: span for span in spans}

    return run
