"""The destinations that the tests of `sync` share."""

import os

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from tests.core.syncing import Place


@pytest.fixture(params=["", "local://"], ids=["root", "store"])
def dest(request, tmp_path):
    return Place(tmp_path / "dest", request.param)


@pytest.fixture
def store(tmp_path):
    """A store that notes its traffic, and fails from its `fails_at`th change on, or whenever it is `down`."""

    class Watched(LocalFileSystem):
        protocol, cachable = ("watched",), False
        calls, down, fails_at, changes = [], False, None, 0

        @classmethod
        def _strip_protocol(cls, path):
            return LocalFileSystem._strip_protocol(path.removeprefix("watched://"))

        def note(self, verb, path, size=0):
            Watched.changes += verb in ("put", "rm")
            if self.down or (self.fails_at is not None and self.changes > self.fails_at):
                raise RuntimeError("connection refused")
            self.calls.append((verb, path, size))

        def ls(self, path, **options):
            self.note("ls", path)
            return super().ls(path, **options)

        def pipe_file(self, path, value):
            self.note("put", path, len(value))
            super().pipe_file(path, value)

        def cat_file(self, path):
            self.note("get", path, os.path.getsize(path))
            return super().cat_file(path)

        def rm_file(self, path):
            self.note("rm", path)
            super().rm_file(path)

        @classmethod
        def bytes(cls, verb):
            return sum(size for each, _, size in cls.calls if each == verb)

    fsspec.register_implementation("watched", Watched, clobber=True)
    Watched.place = Place(tmp_path / "store", "watched://")
    return Watched
