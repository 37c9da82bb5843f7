"""Every name that `import hansard` offers."""

from hansard._attribution.attributor import attribute
from hansard._attribution.tracing.records import EarlierRequest, Lead, Link, Origin, Source
from hansard._attribution.verdict import Attribution, Candidate, CorrectionNote, Marker, Method, Relation, ReviewNote
from hansard._integrity.findings import Finding, Verification
from hansard._integrity.seals import Seal
from hansard._model.damage import Damage
from hansard._model.errors import (
    CorruptLogError,
    ExportError,
    HansardError,
    MissingExtraError,
    NoCurrentCallError,
    Refused,
    SchemaVersionError,
    SessionClosedError,
    UsageError,
    WriterError,
)
from hansard._model.events import (
    AgentAction,
    AgentActionResult,
    AgentOutput,
    Correction,
    Erasure,
    Event,
    Gap,
    Hold,
    Message,
    Note,
    ParticipantJoin,
    ParticipantLeave,
    Restatement,
    Review,
    TurnEnd,
    TurnStart,
    UnknownEvent,
    WriterEnd,
    WriterStart,
)
from hansard._model.ids import RECORDER, UNKNOWN, split_reference
from hansard._model.people import People
from hansard._model.redaction import DEFAULT_REDACTOR, Redactor
from hansard._model.schema import event_from_json
from hansard._plugins import PluginInfo, instrument, plugin_manager, plugins
from hansard._queries.checking import Refusal, check
from hansard._queries.correcting import Corrected, correct
from hansard._queries.erasing import Erasing, ListedEvent, erase
from hansard._queries.find.hits import Count, Hit, Role, count_hits
from hansard._queries.find.search import find
from hansard._queries.follow import Arrival, Follower, Revision
from hansard._queries.guarding import Request
from hansard._queries.holding import Held, hold
from hansard._queries.lookup import locate
from hansard._queries.pruning import Aged, Pruning, prune
from hansard._queries.scan import Scanned, Unreadable, scan
from hansard._queries.sealing import seal
from hansard._queries.summary import Summary, summarize
from hansard._queries.verifying import verify
from hansard._queries.view import ActionRecord, View, load
from hansard._queries.why import ChainEntry, Explanation, explain
from hansard._recorder.per_thread import ThreadSessions
from hansard._recorder.refs import MessageRef, OutputRef, Ref
from hansard._recorder.session import Session
from hansard._recorder.turn import Action, Turn
from hansard._session import per_thread, session
from hansard._store.corrections import apply_corrections
from hansard._store.layout import sessions
from hansard._store.log import read_events, read_session
from hansard._sync.rounds import Synced
from hansard._sync.syncing import sync
from hansard._views.export import Exported, export
from hansard._views.live import live_transcript
from hansard._views.report import write_report
from hansard._views.seal_file import write_seal
from hansard._views.terminal import Style
from hansard._views.transcript import transcript, transcript_json
from hansard.kit._guards import current

__all__ = [
    "DEFAULT_REDACTOR",
    "RECORDER",
    "UNKNOWN",
    "Action",
    "ActionRecord",
    "Aged",
    "AgentAction",
    "AgentActionResult",
    "AgentOutput",
    "Arrival",
    "Attribution",
    "Candidate",
    "ChainEntry",
    "Corrected",
    "Correction",
    "CorrectionNote",
    "CorruptLogError",
    "Count",
    "Damage",
    "EarlierRequest",
    "Erasing",
    "Erasure",
    "Event",
    "Explanation",
    "ExportError",
    "Exported",
    "Finding",
    "Follower",
    "Gap",
    "HansardError",
    "Held",
    "Hit",
    "Hold",
    "Lead",
    "Link",
    "ListedEvent",
    "Marker",
    "Message",
    "MessageRef",
    "Method",
    "MissingExtraError",
    "NoCurrentCallError",
    "Note",
    "Origin",
    "OutputRef",
    "ParticipantJoin",
    "ParticipantLeave",
    "People",
    "PluginInfo",
    "Pruning",
    "Redactor",
    "Ref",
    "Refusal",
    "Refused",
    "Relation",
    "Request",
    "Restatement",
    "Review",
    "ReviewNote",
    "Revision",
    "Role",
    "Scanned",
    "SchemaVersionError",
    "Seal",
    "Session",
    "SessionClosedError",
    "Source",
    "Style",
    "Summary",
    "Synced",
    "ThreadSessions",
    "Turn",
    "TurnEnd",
    "TurnStart",
    "UnknownEvent",
    "Unreadable",
    "UsageError",
    "Verification",
    "View",
    "WriterEnd",
    "WriterError",
    "WriterStart",
    "apply_corrections",
    "attribute",
    "check",
    "correct",
    "count_hits",
    "current",
    "erase",
    "event_from_json",
    "explain",
    "export",
    "find",
    "hold",
    "instrument",
    "live_transcript",
    "load",
    "locate",
    "per_thread",
    "plugin_manager",
    "plugins",
    "prune",
    "read_events",
    "read_session",
    "scan",
    "seal",
    "session",
    "sessions",
    "split_reference",
    "summarize",
    "sync",
    "transcript",
    "transcript_json",
    "verify",
    "write_report",
    "write_seal",
]
