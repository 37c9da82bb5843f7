"""Takes up a thread that has run on another replica, from what the checkpoint shows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, pairwise, takewhile
from typing import Any

from hansard.kit import Call, Cause, Conversation, Run, Voice, snapshot
from hansard_langgraph import _interrupts as interrupts
from hansard_langgraph import _messages as messages
from hansard_langgraph import _private as private
from hansard_langgraph._branch import Branch
from hansard_langgraph._new_messages import NewMessages
from hansard_langgraph._private import Stop

_MAX_UNLOGGED = 2000
_MAX_RESTATED = 50


def ran_elsewhere(conversation: Conversation, step: int, state: Sequence[object], stop: Stop) -> bool:
    """Return whether a thread that is resumed at `step` has run since this log's last run, and was not only updated."""
    last = conversation.last_meta() or {}
    if not isinstance(logged := last.get("step"), int):
        return not conversation.unfinished()
    if logged == step:  # a subagent can go from one interrupt to the next within one step
        return bool(stop.interrupts and last.get("interrupts")) and set(last["interrupts"]) != stop.interrupts.keys()
    if step < logged or conversation.has_unended_run():
        return False
    left, newest = last.get("message"), next(messages.newest_first(state), None)
    one_update = step == logged + 1 and (newest is None or left == messages.last_reply_id(state))
    return (
        left is None or not (one_update or (newest is not None and newest.id == left)) or not conversation.unfinished()
    )


class Unlogged:
    """Holds the messages that a thread has gained elsewhere, from this log's last run up to `step`.

    `hooks` is how many steps middleware adds to each run, and to each model call.
    """

    def __init__(
        self, conversation: Conversation, new: NewMessages, state: Sequence[object], step: int, hooks: tuple[int, int]
    ) -> None:
        self._conversation, self._new = conversation, new
        last = conversation.last_meta()
        known, earlier = last and last.get("message"), list(islice(new.earlier(state), _MAX_UNLOGGED))
        self._messages = list(takewhile(lambda message: not known or message.id != known, earlier))[::-1]
        # Whole runs may have been trimmed away, which leaves steps that no message accounts for.
        steps = step - (last or {}).get("step", private.NO_CHECKPOINT)
        self._is_whole = steps - private.steps_behind(self._messages, *hooks) < private.STEPS_IN_A_RUN
        if len(self._messages) == len(earlier):
            first = next((each for each in self._messages if each.type != "system"), None)
            from_the_start = last is None and len(earlier) < _MAX_UNLOGGED and first and messages.is_human(first)
            self._is_whole = self._is_whole and bool(from_the_start)

    def note_authors(self) -> None:
        """Tell the kit who wrote them, for its guards."""
        spoken = [each for each in self._messages if messages.is_human(each) or messages.is_summary(each)]
        authors = [None if messages.is_summary(each) else self._new.author(each) for each in spoken]
        self._conversation.note_unlogged(*authors, *([] if self._is_whole else [None]))

    def restate_requests(self) -> None:
        """Record people's answered messages as history, in which a reader may find an earlier request."""
        said = []
        for before, message in pairwise([None, *(each for each in self._messages if each.type != "system")]):
            if message and messages.is_human(message) and (key := messages.key_of(message)):
                author = self._new.author(message)
                # Untagged text in the middle of a run is a node's.
                if author or before is None or messages.is_finished(before):
                    said.append((author, messages.text_of(message), key))
        older = {each[0]: each for each in said[:-_MAX_RESTATED]}.values()  # each person's latest stands for the rest
        for index, (author, text, key) in enumerate([*older, *said[-_MAX_RESTATED:]]):
            if not self._conversation.recognise(key=key):
                meta = {"older_omitted": True} if index < len(older) else None
                self._conversation.hear(author, text, key=key, meta=meta, answered=True)


def updated_elsewhere(conversation: Conversation, step: int, stop: Stop) -> bool:
    """Return whether resumes at `step` have written more to the state than this log's last run knew of."""
    last = conversation.last_meta() or {}
    return last.get("step") != step or stop.earlier_updates > int(last.get("updates", 0))


def restate_answers(conversation: Conversation, key: str, taken: Sequence[object], offered: object) -> list[Voice]:
    """Record the words in the answers that a node has `taken` or is `offered`, where the log does not have them.

    A resume that fails leaves its answer with the node, and the thread at the same step.
    """
    said = Counter(words for answer in taken for words in _words_in(answer)) | Counter(_words_in(offered))
    known = conversation.unanswered_with(said)
    missing = [words for words, times in said.items() if times > len(known[words])]
    return [conversation.hear(None, words, key=key, restated=True) for words in missing]


def _words_in(answer: object) -> set[str]:
    given = interrupts.read_decisions(answer, None).values()
    return {decision.words for decisions in given for decision in decisions if decision.words}


class Restater:
    """A restater records the calls that a resumed run's nodes are given, each with the interrupt that held it up."""

    def __init__(self, run: Run, stop: Stop, decisions: Mapping[str | None, list[interrupts.ResumeDecision]]) -> None:
        self._run, self._stop, self.decisions = run, stop, decisions
        self._restated: Counter[str] = Counter()
        self._moved_on: set[str] = set()
        """The branches whose model has made a request in this run, after which nothing in them is from before it."""

    def note_request(self, branch: Branch) -> None:
        self._moved_on.add(branch.key(None))

    def node_started(self, state: object, branch: Branch, causes: Iterable[Cause] | None, answered: int) -> list[Call]:
        """Restate what waits in the input of a node that has `answered` interrupts. Return the calls to decide on."""
        if branch.key(None) in self._moved_on:
            return []
        interrupt = self._stop.interrupts.pop(private.interrupt_id(branch.metadata, answered), None)
        is_first = branch.launcher is None and branch.metadata.get("langgraph_step") == self._stop.step
        at_breakpoint = self._stop.at_breakpoint and is_first
        newest = next(messages.newest_first(messages.payload(state).messages), None)
        if newest and messages.is_human(newest) and not (interrupt or at_breakpoint or branch.kind == "tools"):
            return []  # any call before that message was abandoned
        given = self._restate_calls(state, branch, causes)
        if interrupt:
            return interrupts.restate_holds(self._run, interrupt, branch, given, causes)
        return interrupts.restate_breakpoint(self._run, given) if at_breakpoint else []

    def _restate_calls(self, state: object, branch: Branch, causes: Iterable[Cause] | None) -> list[Call]:
        """Return the calls in a node's input that have no result, restating those that an earlier node did not have."""
        asked: Sequence[Mapping[str, Any]] = messages.unanswered_calls(state)
        keys: Counter[str] = Counter()
        for each in asked:
            keys[key := branch.key(each["id"])] += 1
            known = [call for call in self._run.open_calls if call.key == key and call.name == each["name"]]
            alone = len(asked) == 1 and not any(not call.running for call in known)
            if keys[key] > self._restated[key] or (alone and branch.kind == "tools" and known):
                self._restated[key] += 1
                self._run.restate_call(each["name"], snapshot(each["args"]), key=key, causes=causes)
        return [call for call in self._run.open_calls if call.key in keys and not call.running]
