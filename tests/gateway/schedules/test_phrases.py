import pytest
from hypothesis import given
from hypothesis import strategies as st

from kt_gateway.schedules.phrases import find_zone, parse_since, parse_when
from tests.gateway.schedules.helpers import instant

NOW = instant("2027-03-26T10:00+01:00")  # a Friday, two days before the clocks go forward


def said(phrase):
    return str(parse_when(phrase, NOW, "Europe/Paris")).removesuffix(" (Europe/Paris)")


@pytest.mark.parametrize(
    ("phrase", "meaning"),
    [
        ("in 20m", "Once, on Fri 2027-03-26 10:20 CET"),
        ("20 minutes", "Once, on Fri 2027-03-26 10:20 CET"),
        ("In an hour", "Once, on Fri 2027-03-26 11:00 CET"),
        ("in 1 hour 30 minutes", "Once, on Fri 2027-03-26 11:30 CET"),
        ("Friday at 9", "Once, on Fri 2027-04-02 09:00 CEST"),
        ("fri 9pm", "Once, on Fri 2027-03-26 21:00 CET"),
        ("next friday 21:00", "Once, on Fri 2027-04-02 21:00 CEST"),
        ("9:30", "Once, on Sat 2027-03-27 09:30 CET"),
        ("tomorrow at noon", "Once, on Sat 2027-03-27 12:00 CET"),
        ("12 am tues", "Once, on Tue 2027-03-30 00:00 CEST"),
        ("2027-04-01 09:00:00", "Once, on Thu 2027-04-01 09:00 CEST"),
        ("Thu 2027-04-01 09:00 CEST", "Once, on Thu 2027-04-01 09:00 CEST"),
        ("2027-04-01T09:00Z", "Once, on Thu 2027-04-01 11:00 CEST"),
        ("every 2h", "Every 2 hours"),
        ("every hour", "Every hour"),
        ("every day at 7:15am", "At 07:15 every day"),
        ("weekdays 9", "At 09:00 on Monday through Friday"),
        ("every mon, wed and fri 18:00", "At 18:00 on Monday, Wednesday, and Friday"),
        ("sundays at 8", "At 08:00 on Sunday"),
        ("0 9 * * MON-FRI", "At 09:00 on Monday through Friday"),
        ("@daily", "At 00:00 every day"),
    ],
)
def test_a_phrase_means_what_a_person_would_take_it_for(phrase, meaning):
    assert said(phrase) == meaning


@pytest.mark.parametrize(
    "phrase",
    [
        *("", "soon", "friday", "2027-04-01", "25:00", "13pm", "in 5", "every 5", "in 0m"),
        *("march 3", "every other friday 9:00", "9 and 17", "9:00 PST", "2027-02-30 09:00"),
        *("friday 2027-04-01 09:00", "0 0 30 2 *", "every 2 days at 9am"),
        *("this weekend 10am", "next weekday 9:00", "next monday and tuesday 9am", "every 3M"),
    ],
)
def test_what_is_unclear_is_refused_and_not_guessed_at(phrase):
    with pytest.raises(ValueError):
        said(phrase)


@pytest.mark.parametrize("zone", ["EST", "mst", "PDT", "IST", "CEST", "GMT-5", "+02:00"])
def test_a_short_form_of_a_zone_is_refused_for_a_city(zone):
    with pytest.raises(ValueError, match="write a city"):
        find_zone(zone)


WORDS = "in every next at day fri weekends today 9 0 99 1.5 7:15 pm m h * */5 L 9999-12-31 ٣ ²"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join) | st.text())
def test_any_text_is_understood_or_refused(phrase):
    try:
        assert said(phrase)
    except ValueError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("phrase", "meaning"),
    [
        ("3h", "26T07:00"),
        ("the last 2 hours", "26T08:00"),
        ("an hour ago", "26T09:00"),
        ("2 days ago", "24T10:00"),
        ("last week", "19T10:00"),
        ("this morning", "26T00:00"),
        ("Yesterday at 5pm", "25T17:00"),
        ("9am", "26T09:00"),
        ("9pm", "25T21:00"),
        ("friday 18:00", "19T18:00"),
        ("since Monday", "22T00:00"),
        ("monday 09:30", "22T09:30"),
        ("friday", "26T00:00"),
        ("last friday", "19T00:00"),
        ("2027-03-01", "01T00:00"),
        ("2027-03-01T08:00Z", "01T09:00"),
    ],
)
def test_a_past_time_is_understood(phrase, meaning):
    assert parse_since(phrase, NOW, "Europe/Paris") == instant(f"2027-03-{meaning}+01:00")


@pytest.mark.parametrize("phrase", ["the launch", "5", "last", "2027-13-01", "9:00 10:00"])
def test_an_unclear_past_time_is_refused_with_what_to_write(phrase):
    with pytest.raises(ValueError, match="write"):
        parse_since(phrase, NOW, "UTC")
