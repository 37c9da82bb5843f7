"""An environment that reaches no hosted model and no telemetry service."""

import ipaddress
import os
import sys


def environment(home, path):
    return {
        "PATH": os.pathsep.join(path),
        "HOME": home,
        "LANG": "C.UTF-8",
        "LANGSMITH_TRACING": "false",
        "CREWAI_DISABLE_TELEMETRY": "true",
        "CREWAI_TRACING_ENABLED": "false",
        "CREWAI_DISABLE_VERSION_CHECK": "true",
        "CREWAI_STORAGE_DIR": os.path.join(home, "crewai"),
        "PYDANTIC_AI_NO_BANNER": "1",
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
        "PYTHON_DOTENV_DISABLED": "1",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "CLAUDE_CONFIG_DIR": os.path.join(home, "claude"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def forbid_outside_connections():
    """Refuse this process's look-ups and connections beyond loopback. Returns the list where attempts are noted."""
    attempts = []

    def audit(event, args):
        if event == "socket.getaddrinfo":
            host = args[0]
        elif event == "socket.connect" and isinstance(args[1], tuple):
            host = args[1][0]
        else:
            return
        if not _is_local(os.fsdecode(host or "localhost")):
            attempts.append(host)
            raise ConnectionRefusedError(f"tests may not reach {host}")

    sys.addaudithook(audit)
    return attempts


def _is_local(host):
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
