from uuid import uuid4

import pytest

from tests.kit.support import begin, logged


def test_turns_and_actions_carry_the_run_id_and_only_the_listed_metadata(new_kit):
    kit, run_id = new_kit(record_metadata=["tenant", "api_key", "absent"]), uuid4()
    metadata = {"tenant": "acme", "api_key": "a1B2c3D4e5F6g7H8", "other": 1}
    begin(kit, "priya", run_id=run_id, metadata=metadata).call("work", {})
    for event in (*logged(kit, "turn.start"), *logged(kit, "agent.action")):
        assert (event.run_id, event.meta["tenant"], set(event.meta)) == (str(run_id), "acme", {"tenant", "api_key"})
        assert event.meta["api_key"] != metadata["api_key"]
        assert event.trace_id is None


@pytest.mark.parametrize("keys", ["tenant", [1], None])
def test_record_metadata_must_be_a_list_of_keys(new_kit, keys):
    with pytest.raises(TypeError, match="record_metadata"):
        new_kit(record_metadata=keys)


def test_turns_and_actions_carry_the_active_span(new_kit):
    tracer, kit = pytest.importorskip("opentelemetry.sdk.trace").TracerProvider().get_tracer("host"), new_kit()
    with tracer.start_as_current_span("request") as request:
        run = begin(kit, "priya")
        with tracer.start_as_current_span("tool") as tool:
            run.call("inside", {})
    run.call("in no span", {})
    found = [(int(e.trace_id, 16), int(e.span_id, 16)) for e in logged(kit, "turn.start") + logged(kit, "agent.action")]
    assert found == [(span.context.trace_id, span.context.span_id) for span in (request, tool, request)]
