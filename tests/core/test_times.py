from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from hansard import UsageError
from hansard._model.times import parse_age, parse_moment

NOW = datetime(2027, 1, 10, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        *[("30d", 720), ("24h", 24), ("90m", 1.5), ("2w", 336), ("2 days", 48), (" 1.5H\n", 1.5), ("1h30m", 1.5)],
        *[("1 week ago", 168), ("0s", 0), ("1 day 2 hours", 26)],
    ],
)
def test_ages(text, hours):
    assert parse_age(text) == timedelta(hours=hours)


@pytest.mark.parametrize("text", ["", "30", "d", "-2d", "6M", "1 month", "1mo", "1,5h", "9" * 40 + "d", "1d" * 9999])
def test_an_unclear_age_is_refused_with_the_accepted_forms(text):
    with pytest.raises(UsageError, match="90m, 24h, 30d"):
        parse_age(text)


@pytest.mark.parametrize(
    "when",
    [
        *["2027-01-09T08:30", "2027-01-09 08:30:00", "2027-01-09t08:30z", "2027-01-09 08:30 UTC", "2027/1/9 8:30"],
        *["2027-01-09T09:30+01:00", "2027-01-09 03:30 -0500", "20270109T083000Z", "27.5h", timedelta(hours=27.5)],
        *[datetime(2027, 1, 9, 8, 30), datetime(2027, 1, 9, 9, 30, tzinfo=timezone(timedelta(hours=1)))],
    ],
)
def test_spellings_of_one_moment(when):
    assert (
        parse_moment(when, now=NOW) == parse_moment(when, now=NOW, end=True) == datetime(2027, 1, 9, 8, 30, tzinfo=UTC)
    )


@pytest.mark.parametrize("day", ["2027-01-09", "2027/01/09", "2027-1-9", "20270109", date(2027, 1, 9)])
def test_a_date_is_a_whole_day(day):
    assert parse_moment(day) == datetime(2027, 1, 9, tzinfo=UTC)
    assert parse_moment(day, end=True) == datetime(2027, 1, 9, 23, 59, 59, 999999, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    ["01/02/2027", "2027", "2027-01", "14:30", "2027-02-30", "2027-01-09 08:30 CST", "2027-01-09+01:00", "Tuesday", ""],
)
def test_an_unclear_moment_is_refused_with_the_accepted_forms(text):
    with pytest.raises(UsageError, match="2027-01-31T14:30"):
        parse_moment(text)


def test_the_refusal_names_the_ambiguity():
    with pytest.raises(UsageError, match="the day and the month"):
        parse_moment("01.02.2027")


def test_a_moment_out_of_range():
    with pytest.raises(UsageError, match="outside the years"):
        parse_moment("999999w")
