"""What the framework benchmarks share."""

import gc
import json
import logging
import time
from operator import sub
from random import Random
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
    """Print the CPU time of a run: the bare median, plus what each variant adds to it within a round.

    A variant is a context manager that yields the function to time. Each round takes them in a new order. Runs of one
    round meet the same load, so their difference is steadier than that of their medians.
    """
    seconds = {name: [] for name in variants}
    logging.disable(logging.WARNING)  # frameworks remark on a scripted model at every call
    gc.collect()
    gc.freeze()
    random = Random(0)
    for _ in range(rounds):
        for name in random.sample(list(variants), len(variants)):
            with variants[name]() as run:
                seconds[name].append(median([_cpu_time(run) for _ in range(_WARM_UP + runs)][_WARM_UP:]))
    bare = seconds["bare"]
    print(json.dumps({name: median(bare) + median(map(sub, times, bare)) for name, times in seconds.items()}))


def _cpu_time(run):
    began = time.process_time()
    run()
    return time.process_time() - began
