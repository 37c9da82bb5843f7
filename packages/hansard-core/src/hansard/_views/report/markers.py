"""This module says what each marker means, for the page."""

MEANINGS = {
    "cross_segment": "A cause was recorded by another writer, whose clock may differ.",
    "arrived_mid_turn": "A message arrived after the turn began and before this event.",
    "after_failed_action": "This came straight after an action failed.",
    "inherited_contested": "It takes its causes from an action whose own are contested.",
    "delegated": "An earlier action handed this work on.",
    "earlier_request": "The newest message does not stand by itself: it sets off what someone else had asked for.",
    "shared_history": "Other people spoke earlier in the thread.",
}
ORDINARY = list(MEANINGS)
