"""A turn, and what the model had been told at each point in it."""

from collections.abc import Iterable

from hansard.kit import Conversation, Run, Voice
from hansard_claude_sdk._outbox import Prompt, Schedule, Text
from hansard_claude_sdk._records import Causes, Why, bounded, distinct
from hansard_claude_sdk._tasks import Notice

_NO_TEXT = Text("")


class Submission:
    """Words that the CLI put before the model: `prompts` may be in them, and so may the `strangers`' words."""

    __slots__ = ("after_calls", "blocked", "notices", "prompts", "settled", "strangers", "text")

    def __init__(
        self,
        text: Text | None,
        prompts: Iterable[Prompt] = (),
        strangers: Iterable[Voice] = (),
        notices: Iterable[Notice] = (),
    ) -> None:
        self.text = text
        """None unless the prompt hook showed it, and it is more than notifications."""
        self.prompts, self.strangers, self.notices = list(prompts), list(strangers), list(notices)
        self.after_calls, self.blocked = 0, False
        self.settled = False
        """Whether its senders are known by their uuids, and no longer only by their words."""

    @property
    def only_notices(self) -> bool:
        return bool(self.notices) and self.text is None

    def causes(self) -> Causes:
        if self.blocked:
            return ()
        inherited = (cause for notice in self.notices for cause in notice.causes())
        return (*(prompt.voice for prompt in self.prompts), *self.strangers, *inherited)

    def settle(self, prompts: list[Prompt], *, stranger: bool) -> None:
        self.prompts, self.settled = prompts, True
        self.strangers = (self.strangers or [Voice.unknown("a prompt that nobody tagged")]) if stranger else []


class Turn:
    """`status` is None while it is open. `read` is whether the stream has been read past it."""

    def __init__(self, conversation: Conversation, prompt_id: object, opening: Submission) -> None:
        self.conversation, self.prompt_id, self.submissions = conversation, prompt_id, [opening]
        self.carried: Causes = ()
        self.status: str | None = None
        self.last_words: dict[str, str] = {}
        self.calls, self.read = 0, False
        self._run: Run | None = None
        self._nobody_seen = (Voice.unknown("the adapter saw no prompt behind this"),)

    @property
    def opening(self) -> Submission:
        return self.submissions[0]

    @property
    def run(self) -> Run:
        if self._run is None:
            causes = self.why()()
            self._run = self.conversation.begin(causes, unprompted=not causes)
        return self._run

    def add(self, submission: Submission) -> None:
        submission.after_calls = self.calls
        self.submissions.append(submission)

    def absorb(self, prompt_id: object, submission: Submission) -> bool:
        """Take in a notification that follows this turn's own before the model has done anything.

        The CLI gives each of such a batch a prompt id, but asks the model only once, under the last.
        """
        untouched = self.status is None and not self.calls and not self.last_words
        if not (untouched and self.opening.only_notices and submission.only_notices):
            return False
        self.prompt_id = prompt_id
        self.opening.notices += submission.notices
        return True

    def heard(self, count: int | None = None) -> Causes:
        return distinct((*self.carried, *(cause for each in self.submissions[:count] for cause in each.causes())))

    def why(self, count: int | None = None) -> Why:
        """The causes of what the model does after the first `count` submissions, or after those so far."""
        count = count or len(self.submissions)

        def causes() -> Causes:
            heard = self.heard(count) or self._nobody_seen
            return () if all(isinstance(cause, Schedule) for cause in heard) else heard

        return causes

    def is_repeat(self, text: str, source: str) -> bool:
        """Whether `source` just recorded these words. The Stop hook and the stream both show a final reply."""
        return self.last_words.get(source) == text and bool(self.last_words.pop(source))

    def unanswered(self) -> Causes:
        return () if self.status == "ok" else bounded(self.heard())

    def end(self, status: str) -> None:
        """Ending it again in another way appends a correction."""
        earlier, self.status = self.status, status
        if earlier is None:
            self.run.end(status)
        elif earlier != status:
            self.run.open_turn().end(status)

    def reopen(self) -> None:
        """Another hook refused to let the turn stop."""
        if self.status is not None:
            self.status = self._run = None

    def retire(self) -> None:
        """Let go of what only the stream needs, and of the earlier runs that this one would keep alive."""
        self.last_words.clear()
        for submission in self.submissions:
            submission.text = None
        if self._run:
            self._run.causes = ()

    def settle_opening(self, prompts: list[Prompt], *, others: bool) -> None:
        """These are the host's prompts that opened the turn. `others` is whether more are known to have."""
        text = self.opening.text
        if text or prompts:
            self.opening.settle(prompts, stranger=others or (text or _NO_TEXT).exceeds(prompts))

    def settle_injected(self, prompts: list[Prompt], blocked: list[Text]) -> None:
        """The stream has named the host's prompts that cut in, in order, and shown the texts that a hook blocked."""
        alike: dict[str, list[Submission]] = {}
        for submission in self.submissions[1:]:
            if submission.text:
                alike.setdefault(submission.text.joined, []).append(submission)
        if any(prompt.text.joined not in alike for prompt in prompts):
            return  # the words were changed on the way, so nothing can be ruled out
        for words, submissions in alike.items():
            senders = [prompt for prompt in prompts if prompt.text.joined == words]
            refused = sum(notice.joined.endswith(f"\nOriginal prompt: {words[1:]}") for notice in blocked)
            untagged = len(submissions) - len(senders) - refused > 0
            for position, submission in enumerate(submissions):
                paired = senders[position : position + 1] if len(senders) == len(submissions) else senders
                if not submission.settled:
                    submission.settle(paired, stranger=untagged)
