"""hansard correct"""

import argparse
import json

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, print_json
from hansard._model.phrases import brief
from hansard._queries.correcting import correct
from hansard._views.terminal import safe


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("event_id", metavar="EVENT_ID", help="the event's id, or enough of its start")
    parser.add_argument("field", metavar="FIELD", help="such as user_id, text, status or caused_by")
    parser.add_argument("value", metavar="VALUE", help="text for a field of text, else JSON; ids may be a comma list")
    parser.add_argument("--by", required=True, metavar="U", help="who is making the correction")
    parser.add_argument("--reason", required=True, metavar="R", help="why the record was wrong")
    parser.add_argument("--force", action="store_true", help="correct a session even if it is damaged or altered")
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    change = (options.path, options.event_id, options.field, options.value)
    done = correct(
        *change, user_id=options.by, reason=options.reason, key=key_of(options), parse=True, force=options.force
    )
    if options.json:
        print_json({"hansard_correct_version": 1, **done._asdict()})
    else:
        before, after = (brief(json.dumps(value, ensure_ascii=False)) for value in (done.previous, done.value))
        print(safe(f"Corrected {done.field} of {done.target_id} from {before} to {after} (correction {done.id})."))
    return 0
