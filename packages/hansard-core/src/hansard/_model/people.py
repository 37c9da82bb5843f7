"""The people file, which says what each person is called and which user ids are theirs."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from hansard._model.errors import UsageError
from hansard._model.ids import UNKNOWN
from hansard._model.phrases import brief, quoted

MAX_FILE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Person:
    """One table of the file. Its key is the first of `ids`."""

    ids: tuple[str, ...]
    name: str | None = None


@dataclass(frozen=True)
class People:
    """Who is behind each user id. An id that is not listed is a person by itself."""

    by_id: Mapping[str, Person] = field(default_factory=dict)

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> "People":
        """Read a people file. Raises UsageError if it is not one, or gives an id to two people."""
        import tomllib

        path = Path(file).expanduser()
        try:
            with open(path, "rb") as opened:
                data = opened.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
            return cls(_by_id(tomllib.loads(data.decode("utf-8-sig"))))
        except OSError as error:
            raise UsageError(f"cannot read the people file {file}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"the people file {file} cannot be used: {error}") from None

    def ids_of(self, user_id: str) -> tuple[str, ...]:
        """All the ids of the person who has this one, with their key in the file first."""
        return person.ids if (person := self.by_id.get(user_id)) else (user_id,)

    def same(self, one: str, other: str) -> bool:
        """Whether two ids are one person's."""
        return other in self.ids_of(one)

    @cached_property
    def digest(self) -> str:
        """A digest of which ids belong together."""
        return sha256(ascii(sorted({person.ids for person in self.by_id.values()})).encode()).hexdigest()

    @cached_property
    def names(self) -> dict[str, str]:
        """What the file calls the person behind each id: their `name`, or else their key."""
        return {id: person.name or person.ids[0] for id, person in self.by_id.items()}


NOBODY_LISTED = People()

PeopleSource = People | str | os.PathLike[str] | None
"""People as a caller gives them: loaded, or the name of a file. None stands for `HANSARD_PEOPLE`."""


def find_people(people: PeopleSource) -> People:
    """The given people, or else those in the file that `HANSARD_PEOPLE` names, or else nobody."""
    if isinstance(people, People):
        return people
    file = os.environ.get("HANSARD_PEOPLE", "").strip() if people is None else people
    return People.load(file) if file or people is not None else NOBODY_LISTED


def with_names(names: Mapping[str, str]) -> Callable[[str], str]:
    """A way to spell user ids that puts each one's name beside it. The id stays, since anyone can claim any name."""

    def spell(user_id: str) -> str:
        name = names.get(user_id)
        if not name or name.casefold() == user_id.casefold():
            return quoted(user_id)
        return f"{quoted(user_id)} ({quoted(brief(name))})"

    return spell


def _by_id(tables: dict[str, object]) -> dict[str, Person]:
    by_id: dict[str, Person] = {}
    for key, table in tables.items():
        person = _person(key, table)
        for id in person.ids:
            if (other := by_id.setdefault(id, person)) is not person:
                raise ValueError(f"the id {quoted(id)} is given to both {quoted(other.ids[0])} and {quoted(key)}")
    return by_id


def _person(key: str, table: object) -> Person:
    if not isinstance(table, dict):
        raise ValueError(f"{quoted(key)} must be a table, such as [priya], with name and ids under it")
    if unknown := sorted(table.keys() - {"name", "ids"}):
        advice = "a person has only name and ids, and a key with a dot in it needs quotation marks"
        raise ValueError(f"[{quoted(key)}] has {quoted(unknown[0])}: {advice}")
    name, ids = table.get("name"), table.get("ids", [])
    ids = ids if isinstance(ids, list) else [ids]
    if not isinstance(name, str | None) or not all(type(id) in (str, int) for id in ids):
        raise ValueError(f"in [{quoted(key)}], name must be text, and ids a list of text or whole numbers")
    if UNKNOWN in (key, *ids):
        raise ValueError(f"[{quoted(key)}] claims {UNKNOWN}, which stands for anyone who was not identified")
    return Person(tuple(dict.fromkeys([key, *map(str, ids)])), name)
