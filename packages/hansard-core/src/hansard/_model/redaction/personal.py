"""Personal data, which is removed only when asked for."""

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_IPV4 = rf"(?<![\w.]){_OCTET}(?:\.{_OCTET}){{3}}(?!\w|\.\d)"
_GROUP = "[0-9A-Fa-f]{1,4}"
_GROUPS = f"{_GROUP}(?::{_GROUP}){{0,6}}"
_IPV6 = rf"(?<![\w:])(?=[a-fA-F:]{{0,39}}\d)(?:{_GROUP}(?::{_GROUP}){{7}}|(?:{_GROUPS})?::{_GROUPS})(?![\w:]|\.\d)"

PATTERNS = {
    "url": r"""(?i:\b(?:https?|ftp|wss?))://[^\s"'<>\\]*[^\s"'<>\\.,;:!?)\]]""",
    "email": r"(?<![\w.%+-])[\w.%+-]++@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,63}",
    "ip_address": f"{_IPV4}|{_IPV6}",
}
