"""decisions.txt, as people commit, merge and edit it."""

import random

import pytest

from compiler_rl.errors import InputError
from compiler_rl.policy import decisions
from compiler_rl.policy.decisions import Call, Decisions

SAMPLE = Decisions(
    {"program": "my app", "sources": ["b.c", "größe.c"], "tuned_bytes": 7},
    {
        Call("link", "*", "main", "_Z1fv"): "1-0",
        Call("compile", "my file.c", "100% odd\n", "g"): "0",
        Call("compile", "", "#f", "[calls]"): "1",
    },
    {("compile", "my file.c"): 1, ("link:my app", "ld-temp.o"): 2},
    {"main": ("pass:early-cse<memssa>", "order:12")},
)
TEXT = decisions.encode(SAMPLE)


def test_any_name_survives_and_the_order_of_finding_does_not_show():
    backwards = SAMPLE._replace(calls=dict(reversed(SAMPLE.calls.items())))
    assert decisions.decode(TEXT.encode(), "here") == SAMPLE
    assert decisions.encode(backwards) == TEXT
    assert "\nlink * main _Z1fv 1-0\n" in TEXT


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n"),
        "\ufeff" + TEXT,
        TEXT.replace("\n", " \n\n").rstrip(),
        TEXT.replace("link * main", "# Checked in review.\n\tlink  *\tmain"),
        TEXT.replace("\n[", "\n  ["),
        TEXT + "main pass:early-cse<memssa> order:12\n",
    ],
    ids=["CRLF", "BOM", "blanks", "comment", "indented", "merged twice"],
)
def test_it_reads_the_same_as_an_editor_saves_it(saved):
    assert decisions.decode(saved.encode(), "here") == SAMPLE


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (
            TEXT.replace("[calls]\n", "[calls]\n<<<<<<< HEAD\n"),
            r"line \d+, is not of the form STAGE",
        ),
        (TEXT + "main order:13\n", "contradicts an earlier line"),
        (TEXT.partition("[recipes]")[0], "cut short"),
        (TEXT.replace("version = 4", "version = 5"), "Upgrade it"),
        ("", "lacks `version = 4`"),
    ],
)
def test_damage_is_named(saved, message):
    with pytest.raises(InputError, match=message):
        decisions.decode(saved.encode(), "here")


def test_random_damage_gets_an_error_and_no_traceback():
    chance, refused = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(TEXT.encode())
        at = chance.randrange(len(damaged))
        damaged[at : at + chance.randrange(8)] = chance.randbytes(chance.randrange(4))
        try:
            decisions.decode(bytes(damaged), "here").as_settings()
        except InputError as error:
            assert "here" in str(error)
            refused += 1
    assert 300 < refused < 1000
