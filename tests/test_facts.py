"""Whether a text states a fact."""

import time

import pytest

from flowassay.inputs.facts import states


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("It is PAID.", "paid"),
        ("_paid_", "paid"),
        ("Ask O’Brien’s team", "O'Brien"),
        ("ORD\u2011123456", "ORD-123456"),
        ("订单ORD-123456已到北京市", "ord-123456"),
        ("订单已到北京市", "北京"),
        ("地址是1号，2室", "1号,2室"),
        ("You are CUST-11112222.", "11112222"),
        ("1,500.00 in all", "1500"),
        ("in 7-14 business days", 14),
        ("in 7–14 business days", 7),
        ("$7-$14", 14),
        ("7天-14天", 14),
        ("Total - 350", 350),
        ("the total—350—is due", 350),
        ("USD350", 350),
        ("**350**kg", 350),
        ("-$350", -350),
        ("$-350", -350),
        ("余额为−350元", -350),
        ("minus 350", -350),
        ("288 000", 288000),
        ("288\u202f000", 288000),
        ("288.000 €", 288000),
        ("2,88,000", 288000),
        ("$288k", 288000),
        ("$1.2M", 1200000),
        ("1.2 million", 1200000),
        ("3.131,10 $", 3131.1),
        ("3 131,10", 3131.1),
        ("CHF 3'131.10", 3131.1),
        ("$345,200.00", 345200),
        ("总价３４５２００元", 345200),
        ("34.52万元", 345200),
        ("34万5200元", 345200),
        ("分别是100，200", 200),
        ("5千克", 5),
        ("1,2,3", 2),
        ("15%", 0.15),
        ("0.3", 0.1 + 0.2),
        ("33.33", 100 / 3),
        ("81.4567", 81.46),
        ("It is true.", True),
        ("in Leeds", ["York", "Leeds"]),
    ],
)
def test_a_fact_is_found_however_it_is_spelt(text, fact):
    assert states(text, fact)


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("unpaid", "paid"),
        ("female", "male"),
        ("café", "caf"),
        ("ORD-1234567", "ORD-123456"),
        ("1500", "15"),
        ("15.5", "15"),
        ("-15", "15"),
        ("2.15 kg", "15 kg"),
        ("10²", "102"),
        ("10²", 102),
        ("-5", 5),
        ("-350", 350),
        ("a balance of -$350", 350),
        ("350", -350),
        ("7-14", -14),
        ("ORD-345200", 345200),
        ("A350", 350),
        ("1,345,200", 345200),
        ("345200.5", 345200),
        ("288 000", 288),
        ("34.52万", 34.52),
        ("$1.234", 1234),
        ("1,500", 1.5),
        ("version 1.2.3", 1.2),
        ("4006381333934", 4006381333931),
        ("19.98", 19.99),
        ("0.004", 0.001),
        ("anything", ""),
        ("1", float("nan")),
    ],
)
def test_a_near_miss_is_not_the_fact(text, fact):
    assert not states(text, fact)


@pytest.mark.parametrize("unit", ["1", "1,", "111 ", "a", "a-1", "-", "$", "1万", "1.", "9e99 "])
def test_long_text_takes_linear_time(unit):
    started = time.process_time()
    assert not states(unit * 100_000, [7.25, "a-2", "77"])
    assert time.process_time() - started < 5


def test_spaces_around_chinese_words_do_not_matter():
    assert states("地址为“柳州街 E 座”", "柳州街E座") and not states("地址为柳州街 F 座", "柳州街E座")


def test_commas_around_an_id_or_within_an_address():
    assert states("编号：INV-42665，2,250美元", "INV-42665") and not states("room 12,500", "room 12")
    assert states("Flat 3\nMill Lane", "Flat 3, Mill Lane") and not states(
        "Flat 31\nMill Lane", "Flat 3, Mill Lane"
    )
