"""Bytes become the text that was meant, or no text."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kt_engine.util.decoding import decode

CHINESE = "姓名,城市,备注\r\n张伟,北京,已经付款\r\n王芳,上海,等待发货\r\n"
TABLES = [
    ("gbk", CHINESE),
    ("shift_jis", "名前,都市,備考\r\n田中,東京,支払い済みです\r\n鈴木,大阪,発送を待っています\r\n"),
    ("big5", "姓名,城市,備註\r\n張偉,台北,已經付款\r\n王芳,高雄,等待發貨\r\n"),
    ("euc_kr", "이름,도시,비고\r\n김민수,서울,결제 완료\r\n이영희,부산,배송을 기다립니다\r\n"),
    ("cp1250", "Imię,Miasto\r\nŁukasz,Łódź,już zapłacone\r\nMichał,Kraków,czeka na wysyłkę\r\n"),
    ("cp1251", "Имя,Город,Заметка\r\nИван,Москва,уже оплачено\r\nМария,Казань,ждёт отправки\r\n"),
    ("cp1252", "Name,City,Note\r\nJosé,Málaga,déjà payé\r\nFrançois,Köln,à rembourser 5 €\r\n"),
    *((encoding, f"😀{CHINESE}") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
]
each_table = pytest.mark.parametrize(("encoding", "table"), TABLES, ids=[e for e, _ in TABLES])


@each_table
@pytest.mark.parametrize("times", [1, 40])
def test_a_table_is_read_and_can_be_written_back_the_same(encoding, table, times):
    decoded = decode(data := (table * times).encode(encoding))
    assert decoded.text == table * times
    assert (decoded.mark + decoded.text).encode(decoded.encoding) == data


@each_table
def test_a_sample_is_read_wherever_it_was_cut(encoding, table):
    data = (table * 10).encode(encoding)
    for dropped in range(1, 12):
        text = decode(data[:-dropped], cut=True).text
        assert text.startswith(table * 9) and (table * 10).startswith(text)


def test_japanese_is_not_taken_for_korean():
    assert decode((text := "a,田中さんは支払い済みです\n" * 5).encode("shift_jis")).text == text


@pytest.mark.parametrize(
    "text", ["", "€5", "→←", "ÀÉ", "aÄbÖcÜ", "a\u200bb", "\x1b[0m\x1b[1m", "# coding: latin-1\né"]
)
def test_short_utf8_that_looks_like_something_else_is_utf8(text):
    decoded = decode(text.encode())
    assert (decoded.text, decoded.encoding) == (text, "utf_8")


@settings(deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_any_utf8_is_utf8(text):
    assert decode(text.encode()).text == text


@pytest.mark.parametrize(
    "data", [b"a\0b", random.Random(1).randbytes(3000), (CHINESE * 30).encode() + b"\xff"]
)
def test_what_is_binary_or_damaged_is_no_text(data):
    assert decode(data) is None
