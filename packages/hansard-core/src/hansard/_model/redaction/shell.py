"""Telling a shell's operator, after which a command must stay, from the same symbol inside a password."""

import re

from hansard._model.redaction.heuristics import LINE_PREFIX, LOOK, compiled, is_stand_in, starts_line
from hansard._model.redaction.key_names import word_set

_SHELL_SYMBOL = re.compile(r"[;&|<>`]|\$\(")
_OPERATOR = re.compile(
    r"""&& | \|\| | [;&|<>]{1,3}+(?!\S) | >&\d | <<
    | (?: [;&|<>]{1,3}+ | \$\( | ` ) (?:\$\(|[({`"'\\ ]){0,4}+
      (?: [a-z]{1,2} [;&|<>)`]{1,3}+ (?:\$\(|[({]){0,2}+ ){0,8}
      (?: [A-Za-z_./~\[][\w./~+-]{0,64}+ (?=[ ](?:[-/]|\.\.?/|~/))  # Anything, with an argument after it.
        | [A-Z]{3,32}+ (?=[ ][A-Z*]|_[A-Z]{2}) | _[a-z]{4} | [cg]\+\+[ ] | \$\{?[a-z_]{3,32}+\}? (?!\S)
        | [a-z0-9]{1,2} (?=[)`"';&|<>]{0,3}(?:\s|\Z|\\n|&&|\|\|))
        | (?: (?:~|\.\.?|\$\w{1,32})?/[\w.-]{2} [\w./+-]{0,256}+ | \$\{?[A-Z_]{3,32}+\}?
            | (?:\.?[a-z0-9]{3}|[a-z]{1,2}[._/-]|[A-Z][a-z]{2}) [a-z0-9]{0,32}+ (?:[A-Z][a-z]{2,32}+){0,4}
              (?:[._/-]?(?<=[._/-])[\w+]{1,64}+){0,16} )
          (?![^\s;&|<>)`"'$\\])
        | [A-Z][A-Z0-9_]{2,40}= )""",
    re.VERBOSE,
)
_SETTING_NAME = re.compile(r"(?<![\w.-])(?:(?<=\\)n)?+(?P<name>[\w.-]++)(?:: ++| ++= *+)\Z")
# With no space, slash, quote or dollar, it could be no more than the bare name of a program. "<" would read as code.
_WORD = re.compile(r"[\w;&|>.,:!?@#%^*+=~-]{1,256}+(?![/$<(`]| [-/])")
_LINE_END = re.compile(r" *+(?:[\r\n]|(?<= )#|\Z)|(?P<escaped>\\+[nr]|\\*+\")")
_LINE_BREAK = r"\r?\n|(?:\\+r)?\\+n"
_LINE_START = rf'(?-x:(?:^|": ?"){LINE_PREFIX}[ \t+-]*)'
_SETTINGS_FILE = r"\.(?:env(?:\.(?!sh)[a-z]++)?|ini|cnf|properties)(?![\w.])"
_NO_SHELL_LINE = rf"""(?x)(?:
      {_LINE_START} (?: (?<=-[ ])\w++= | [A-Za-z]\w*+(?:[.-][A-Za-z_]\w*+)++= )  # A list's item, or no variable's name.
    | {_LINE_START} (?:username|enable|password|key-string|tacacs-server|radius-server)(?:[ ][\w.-]++)*+[ ]  # A router.
    | (?:^|")[\w./~-]*{_SETTINGS_FILE}[:-](?:\d++[:-])?\w++=  # As grep shows a line.
    )\Z"""
_AMONG_SETTINGS = rf"{_LINE_START}(?:[\w.-]++ *=|#(?!!)|@@ |\Z)"
_VARIABLE = rf"{_LINE_START}\w++=\Z"
_NUMBERED = r"\d(?:\t|\\+t|→)"
_ABOVE_SETTINGS = rf"""(?x) {_LINE_START}\[[\w.-][\w .-]*+\]\Z
    | (?:\$[ ]cat|==>|\+\+\+)[ ]\S*{_SETTINGS_FILE}(?:[ ]<==)?\Z
    | \b(?:cat|tee)[ ](?=[^;&|]*<<)[^;&|]*{_SETTINGS_FILE}[^;&|]*\Z"""
_PRINTS = re.compile(r"\b(?:echo|printf)\b")
_COMMON_PROGRAMS = word_set("""
    bash sh zsh cd exit logout history eval exec source set env id ls pwd ps top w who whoami hostname su sudo clear
    reboot shutdown halt poweroff sync rm kill make npm yarn python node git curl wget ssh psql mysql dropdb pg_dump
    pg_dumpall redis-cli mongosh docker kubectl helm terraform aws gcloud az vault deploy
""")


def is_operator(text: str, at: int) -> bool:
    """Whether a shell operator stands at `at`. A password may hold `;` or `&` too, so a command or path must follow."""
    return bool(_OPERATOR.match(text, at))


def before_operator(text: str, start: int, end: int) -> int:
    """Return where the unquoted value at `start:end` stops: at `end`, or at its first shell operator."""
    for symbol in _SHELL_SYMBOL.finditer(text, start, end):
        if is_operator(text, at := symbol.start()):
            rest = _WORD.match(text, at) if start < at and text[at - 1] != " " else None
            is_data = rest and end <= rest.end() and _ends_setting(text, start, rest)
            return end if is_data else start + len(text[start:at].rstrip(" "))
    return end


def end_in_sentence(text: str, start: int, end: int) -> int:
    """Return where the value at `start:end` stops in a sentence, which no shell reads unless it is to print it."""
    at = before_operator(text, start, end)
    rest = _WORD.match(text, at) if start < at < end and not is_stand_in(text[start:at]) else None
    if not rest or _may_run(rest[0]) or _PRINTS.search(text[max(start - LOOK, 0) : start].rpartition("\n")[2]):
        return at
    return min(end, rest.end())


def _ends_setting(text: str, start: int, rest: re.Match[str]) -> bool:
    """Whether `rest` is the last word of a line that is not a shell's, such as `name: value` or `name = value`."""
    ending = _LINE_END.match(text, rest.end())
    if not ending:
        return False
    if setting := _SETTING_NAME.search(text, max(start - LOOK, 0), start):
        if not starts_line(text, setting.start("name")):
            return False
    elif _may_run(rest[0]) or not _in_settings_file(text, start):
        return False
    above, _, line = text[max(start - 2 * LOOK, 0) : start].rpartition("\n")
    if "\\n" in line or '": "' in line:  # The setting is in a string, or else the escape is in a command's argument.
        return bool(ending["escaped"]) and not line.rpartition("\\n")[0].endswith(" \\\\")
    return not ending["escaped"] and not above.rstrip("\r").endswith("\\")  # A backslash continues a command.


def _in_settings_file(text: str, start: int) -> bool:
    """Whether the value's line, or the nearest line above that is no setting, shows that the text is not a script.

    Other `NAME=value` lines alone show nothing, since a shell takes those too.
    """
    *above, line = (line[-LOOK:] for line in compiled(_LINE_BREAK).split(text[max(start - 8 * LOOK, 0) : start]))
    if compiled(_NO_SHELL_LINE).search(line):
        return True
    if not compiled(_VARIABLE).search(line):
        return False
    heading = next((other for other in reversed(above) if not compiled(_AMONG_SETTINGS).search(other)), None)
    return bool(compiled(_NUMBERED).search(line) if heading is None else compiled(_ABOVE_SETTINGS).search(heading))


def _may_run(rest: str) -> bool:
    """Whether operators and words, with no space between them, name a program or a file."""
    rest = rest.rstrip(".,:!?")
    return any(mark in rest for mark in ("&&", "||", ".")) or not _COMMON_PROGRAMS.isdisjoint(re.split("[;&|>]", rest))
