"""Any way of saying when is refused with advice, or gives times that can be stored and shown."""

from itertools import islice, pairwise

from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from kt_engine.config.timing import Timing, local_time, shortest_gap
from kt_gateway.schedules.phrases import parse_when
from tests.fuzz.making import cases, text_of

STORED = TypeAdapter(Timing)
WORDS = [
    *[
        "in ",
        "every ",
        "next ",
        "day ",
        "friday ",
        "weekdays ",
        "tomorrow ",
        "noon ",
        "9pm ",
        "20m",
    ],
    *["02:30 ", "24:00 ", "2027-03-28 ", "2027-02-30 ", "2999-12-31t23:59", "+23:59", "@daily"],
]
fields = st.just("*") | text_of(*"*1257,-/#lw", "31", "sun", "feb", most=4)
cron_lines = st.lists(fields, min_size=5, max_size=5).map(" ".join)
some_lines = st.builds("0 2 {} * {}".format, fields, fields)
instants = st.sampled_from([1_806_195_600, 1_824_944_400, 1_835_395_199]).flatmap(
    lambda change: st.integers(change - 7200, change + 7200)  # of the clocks, or to a leap day
)
zones = st.sampled_from(["UTC", "Europe/Berlin", "Australia/Lord_Howe", "Pacific/Kiritimati"])


@cases(150)
@given(phrase=text_of(*WORDS, most=4) | cron_lines | some_lines, now=instants, zone=zones)
@example(phrase=f"*/{'9' * 5000} * * * *", now=1_806_195_600, zone="UTC")
@example(phrase=f"every 0.{'0' * 30}1s", now=1_806_195_600, zone="UTC")
def test_a_phrase_is_refused_with_advice_or_is_due_in_order(phrase, now, zone):
    try:
        timing = parse_when(phrase, now, zone)
    except ValueError as error:
        assert any(word in str(error).lower() for word in ("write", "give", "cron", "shorthand"))
        return
    dues = list(islice(timing.after(now), 3))
    assert all(earlier < later for earlier, later in pairwise([now, *dues]))
    assert all(local_time(due, zone) for due in dues) and str(timing)
    assert STORED.validate_json(STORED.dump_json(timing)) == timing
    assert shortest_gap(timing) >= 1
