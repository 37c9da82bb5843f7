"""Pieces of sentences that every layer needs."""


def counted(number: int, one: str, many: str = "") -> str:
    return f"1 {one}" if number == 1 else f"{number:,} {many or one + 's'}"


def brief(text: str) -> str:
    """A value from a log, short enough to quote."""
    return text if len(text) <= 80 else f"{text[:77]}..."
