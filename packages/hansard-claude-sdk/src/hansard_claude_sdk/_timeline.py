"""One CLI session's turns, in order."""

from collections import deque
from itertools import pairwise

from hansard.kit import Conversation, Voice
from hansard_claude_sdk._history import History
from hansard_claude_sdk._outbox import Outbox, Text
from hansard_claude_sdk._transcript import Row, Tail, cut_in, prompt_ids, prompt_words
from hansard_claude_sdk._turns import Submission, Turn

MAX_TURNS = 128
"""More than the hooks can get ahead of the stream, since the SDK stops at 100 unread messages."""


class Timeline:
    """The recent turns. `history` is what came before the first of them, until that has been read."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.turns: deque[Turn] = deque()
        self.history: History | None = None
        self.tail: Tail | None = None
        self.listener: object = None
        self._transcribed: Turn | None = None

    @property
    def latest(self) -> Turn | None:
        return self.turns[-1] if self.turns else None

    def open(self, prompt_id: object, opening: Submission) -> Turn:
        turn = Turn(self._conversation, prompt_id, opening)
        if self.turns:
            turn.carried = self.turns[-1].unanswered()
        self.turns.append(turn)
        if len(self.turns) > MAX_TURNS:
            self.turns.popleft().retire()
            self.history = None
        return turn

    def dispute(self, new: Submission) -> bool:
        """Untagged words that repeat a tagged prompt's may be that prompt, and what passed for it the untagged one.

        Returns whether that casts doubt on an earlier submission.
        """
        if not (new.text and new.strangers):
            return False
        doubted = False
        for old in (each for turn in self.turns for each in turn.submissions if not each.settled):
            if rivals := [prompt for prompt in old.prompts if prompt.text in new.text]:
                new.prompts = list(dict.fromkeys([*new.prompts, *rivals]))
                old.strangers = old.strangers or [Voice.unknown("an untagged prompt with the same words")]
                doubted = True
        return doubted

    def settle(self, row: Row, outbox: Outbox) -> bool:
        """Name a submission's senders from its row in the transcript. Returns whether that changed its causes."""
        prompts = outbox.sent(prompt_ids(row))
        outbox.delivered(prompts)
        submission = self._submission_in(row)
        if not (submission and submission.text):
            return False
        before = submission.causes()
        if not prompts:  # so whatever was taken for it has yet to come
            outbox.doubt(submission.prompts)
        submission.settle(prompts, stranger=submission.text.exceeds(prompts))
        return submission.causes() != before

    def _submission_in(self, row: Row) -> Submission | None:
        """A row that opens a turn has its id. Those that cut in follow it, in the order that the hook showed them."""
        if not cut_in(row):
            self._transcribed = next((turn for turn in self.turns if turn.prompt_id == row.get("turnPromptId")), None)
            return self._transcribed.opening if self._transcribed else None
        words = Text(prompt_words(row)).joined
        injected = self._transcribed.submissions[1:] if self._transcribed else []
        return next((each for each in injected if not each.settled and each.text and each.text.joined == words), None)

    def carry_forward(self) -> None:
        """Pass on again what each turn left unanswered, after something new was learned about one."""
        for earlier, later in pairwise(self.turns):
            later.carried = earlier.unanswered()

    def unread(self) -> list[Turn]:
        return [turn for turn in self.turns if not turn.read]

    def read_through(self, last: Turn) -> None:
        if last in self.turns:
            for turn in self.turns:
                turn.read = True
                if turn is last:
                    break
