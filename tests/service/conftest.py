"""Reaches the servers that `.ci/with-servers` started, and starts the example's own processes."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

ROOT = Path(__file__).parents[2]


def setting(name):
    missing = pytest.fail if os.environ.get("HANSARD_TEST_SERVERS") == "1" else pytest.skip
    return os.environ.get(name) or missing(f"{name} is not set: run the tests under .ci/with-servers")


@pytest.fixture
def start():
    """Starts a process, which is killed when the test ends."""
    with ExitStack() as stack:

        def start(*command, env, **options):
            process = subprocess.Popen(list(map(str, command)), env=os.environ | env, cwd=ROOT, text=True, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


class Bucket:
    """A new bucket, and the `hansard` of the sidecar's environment, which has the S3 driver."""

    def __init__(self, start):
        server, self._python, self._start = urlsplit(setting("HANSARD_TEST_S3")), setting("HANSARD_TEST_SIDECAR"), start
        self.address, self.url = (server.hostname, server.port), f"s3://test-{os.urandom(6).hex()}/agents"
        self._env = {
            "AWS_ENDPOINT_URL": f"http://{server.hostname}:{server.port}",
            "AWS_ACCESS_KEY_ID": server.username,
            "AWS_SECRET_ACCESS_KEY": server.password,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.run(f"fs.mkdir({self.url!r})")

    def run(self, code):
        """What a piece of Python prints, given the file system as `fs`."""
        program = f"import gzip, s3fs; fs = s3fs.S3FileSystem(); {code}"
        process = self._start(self._python, "-c", program, env=self._env, stdout=subprocess.PIPE)
        output = process.communicate(timeout=120)[0]
        assert process.returncode == 0
        return output

    def sync(self, *arguments, **env):
        command = (self._python, "-m", "hansard", "sync", *arguments, "--json")
        return self._start(*command, env=self._env | env, stdout=subprocess.PIPE)


@pytest.fixture
def bucket(start):
    return Bucket(start)


@pytest.fixture
def replica(start):
    """Starts the example under uvicorn with its log in a folder, and returns the process and its URL."""
    env = {"DATABASE_URL": setting("HANSARD_TEST_POSTGRES")}
    assert start(sys.executable, "-m", "examples.service.create_tables", env=env).wait(120) == 0

    def replica(disk):
        with socket.create_server(("127.0.0.1", 0)) as listener:  # requests wait here until uvicorn is ready
            command = (sys.executable, "-m", "uvicorn", "examples.service.app:app", "--fd", listener.fileno())
            process = start(*command, env=env | {"LOG_ROOT": str(disk)}, pass_fds=[listener.fileno()])
            return process, f"http://127.0.0.1:{listener.getsockname()[1]}"

    return replica
