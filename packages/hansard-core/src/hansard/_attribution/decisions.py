"""What the rules decided from words, in a form that holds none, so that a verdict outlives the erasure of them."""

from dataclasses import dataclass

from hansard._attribution.tracing.records import EarlierRequest


@dataclass(frozen=True)
class Decision:
    """What the rules learn of an action from content: whom else it answers, and how its arguments compare."""

    earlier_request: EarlierRequest | None = None
    same_args: bool = False
    """Whether it had the arguments of the attempt that failed just before it."""
    corrections: int = 0
    """How many corrections the messages before it had. After another, the decision no longer holds."""
    unapproved_args: bool = False
    """Whether its final arguments differed from those that were approved."""

    def to_json_dict(self) -> dict[str, object]:
        """The decision without its quote, and without fields that have their defaults."""
        fields: dict[str, object] = {"same_args": self.same_args, "corrections": self.corrections}
        fields["unapproved_args"] = self.unapproved_args
        if request := self.earlier_request:
            fields |= {"message_ids": request.message_ids, "reply_id": request.reply_id}
            fields |= {"result_id": request.result_id, "unweighed": request.unweighed}
        return {name: value for name, value in fields.items() if value}


def decision_from_json(stored: object) -> Decision | None:
    """The inverse of `Decision.to_json_dict`, or None for anything else."""
    defaults = {"message_ids": [], "reply_id": "", "result_id": "", "unweighed": False, "same_args": False}
    match defaults | {"corrections": 0, "unapproved_args": False} | stored if isinstance(stored, dict) else None:
        case {
            "message_ids": list(ids),
            "reply_id": str(reply_id),
            "result_id": str(result_id),
            "unweighed": bool(unweighed),
            "same_args": bool(same_args),
            "corrections": int(corrections),
            "unapproved_args": bool(unapproved_args),
        }:
            request = EarlierRequest(tuple(map(str, ids)), reply_id or None, result_id or None, unweighed=unweighed)
            return Decision(request if ids else None, same_args, corrections, unapproved_args)
    return None
