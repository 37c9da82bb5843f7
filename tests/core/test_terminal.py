"""Text from a log stays text, and fits its columns."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hansard._model.phrases import quoted
from hansard._views.terminal import Style, cells, isolate_bidi, safe, wrap

FAMILY = "👨\u200d👩\u200d👧\u200d👦"
WALES = "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"
PERSIAN = "\u0645\u06cc\u200c\u0631\u0648\u0645"
MARK = "\u200e"


@pytest.mark.parametrize("text", ["مرحبا بالعالم", "שלום עולם", "重启支付服务", FAMILY, WALES, PERSIAN, "naïve"])
def test_ordinary_writing_is_left_alone(text):
    assert safe(text) == text


@pytest.mark.parametrize("char", "\x1b\r\n\x00\x08\x85\x9b\u202e\u2066\u2028\u200f\ud800\U000e0041")
def test_what_steers_a_terminal_or_hides_text_is_spelled_out(char):
    assert safe(f"a{char}b") == ascii(f"a{char}b")[1:-1]


@pytest.mark.parametrize(
    ("text", "width"), [("abc", 3), ("王伟", 4), ("e\u0301", 1), ("🚀", 2), ("❤\ufe0f", 2), ("🇬🇧", 2)]
)
def test_width(text, width):
    assert cells(text) == width


@given(st.text(), st.integers(12, 60))
def test_wrapping_fits_and_loses_nothing_but_spaces(text, width):
    lines = wrap(safe(text), width)
    assert all(cells(line) <= width for line in lines)
    assert "".join(lines).replace(" ", "").replace(MARK, "") == safe(text).replace(" ", "")


@pytest.mark.parametrize("unit", [FAMILY, "🇬🇧", "👍🏽", "e\u0301", "कि"])
def test_wrapping_keeps_a_letter_or_an_emoji_whole(unit):
    first, *rest = wrap("a" + unit * 30, 20)
    assert all(line.replace(unit, "") == "" for line in [first[1:], *rest])


def test_only_right_to_left_text_is_isolated():
    assert isolate_bidi("王伟") == "王伟"
    assert unicodedata.bidirectional(MARK) == "L"
    assert all(line[0] == line[-1] == MARK for line in wrap("שלום עולם " * 9 + "שלום", 20))


@pytest.mark.parametrize("user", ["sam", "a@b.example", "U024BE7LH", "王伟", "иван", PERSIAN, "<unknown>"])
def test_an_ordinary_user_id_is_shown_bare(user):
    assert quoted(user) == user


@pytest.mark.parametrize(
    "user", ["sam ", "sam\u200b", "sam\u3164", "s\u0430m", "sam\ufe0f", "sam,jo", "sam or jo", "└", ""]
)
def test_a_user_id_that_could_pass_for_something_else_is_quoted(user):
    assert quoted(user)[0] == quoted(user)[-1] == '"'
    assert quoted(user) != '"sam"'


@given(st.text(max_size=4), st.text(max_size=4))
def test_two_user_ids_never_look_the_same(first, second):
    assert (safe(quoted(first)) == safe(quoted(second))) == (first == second)


def test_paint():
    assert Style().paint("a", "red") == "a"
    assert Style(color=True).paint("a", "red") == "\x1b[31ma\x1b[0m"
