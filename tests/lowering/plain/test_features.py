import pytest

from tests.support.cases import check, refusal, table
from tests.support.models import feed, given, op, random

SENTENCE = b"The quick  brown\tfox\xff jumps\nover it "


def grams(text, size, skip, every):
    return op("SKIP_GRAM", given([text]), ngram_size=size, max_skip_size=skip, include_all_ngrams=every)


@table(
    [
        *(grams(SENTENCE, *options) for options in [(1, 0, False), (2, 1, False), (3, 2, True), (2, -1, True)]),
        grams(SENTENCE, 0, 1, True),
        grams(b"too few", 3, 0, True),
        [grams(text, 1, 0, False) for text in (b" lost word here", b" alone", b"  two spaces", b" ", b"")],
        *(
            op("LSH_PROJECTION", random(3, bits), *inputs, out="int32", type=kind)
            for kind, bits, inputs in [
                ("DENSE", 7, [feed(5, dtype="int32")]),
                ("DENSE", 9, [feed(4, 3, 7), feed(4)]),
                ("SPARSE", 6, [feed(5, 3, dtype="uint8"), random(5)]),
                ("SPARSE", 31, [feed(2, dtype="int64")]),
                ("SPARSE", 32, [feed(3, 5, dtype="bool")]),
            ]
        ),
    ]
)
def test_features(case):
    check(case)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (grams(SENTENCE, 30, 30, True), "too many grams"),
        (op("LSH_PROJECTION", random(3, 2), feed(2, dtype="string"), out="int32", type="DENSE"), "string"),
        (op("LSH_PROJECTION", random(3, 2), feed(2), out="int32", type="UNKNOWN"), "type UNKNOWN"),
    ],
)
def test_refusals(case, reason):
    assert reason in refusal(case)
