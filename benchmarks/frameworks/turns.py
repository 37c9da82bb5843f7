"""What the framework benchmarks share."""

import gc
import json
import logging
import time
from statistics import median

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

_WARM_UP = 2


class Discard(SpanExporter):
    """A tracer is spared encoding and sending its spans, while Hansard still writes its log."""

    def export(self, spans):
        return SpanExportResult.SUCCESS


def tracer_provider():
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard()))
    return provider


def take_turns(variants, *, rounds, runs):
    """Print the median CPU time of a run. A variant is a context manager that yields the function to time."""
    seconds = {name: [] for name in variants}
    logging.disable(logging.WARNING)  # frameworks remark on a scripted model at every call
    gc.collect()
    gc.freeze()
    for _ in range(rounds):
        for name, variant in variants.items():
            with variant() as run:
                seconds[name] += [_cpu_time(run) for _ in range(_WARM_UP + runs)][_WARM_UP:]
    print(json.dumps({name: median(times) for name, times in seconds.items()}))


def _cpu_time(run):
    began = time.process_time()
    run()
    return time.process_time() - began
