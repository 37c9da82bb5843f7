"""Four people share one LangGraph agent. Hansard records the session, and replays who caused what."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from demo_setup import ensure_packages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", metavar="PROVIDER:NAME", help="use your own model instead of the scripted one")
    parser.add_argument("--sessions", metavar="FOLDER", default="sessions", help="where to record (default: sessions)")
    options = parser.parse_args()
    ensure_packages(__file__, own_model=options.model is not None)

    import demo_agent

    import hansard

    try:
        model = demo_agent.scripted_model() if options.model is None else demo_agent.own_model(options.model)
        with hansard.session(options.sessions, agent="ops-bot") as sess, tempfile.TemporaryDirectory() as scratch:
            demo_agent.play(sess, model, Path(scratch))
    except (demo_agent.ModelError, hansard.HansardError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 2
    replay = subprocess.run([sys.executable, "-m", "hansard", "replay", sess.dir])
    print(f"\nThe session is in {os.path.relpath(sess.dir)}")
    return replay.returncode


if __name__ == "__main__":
    sys.exit(main())
