import json
import re
from importlib import import_module

import click
import numpy as np
import pytest

import speciate as package
from speciate.cli import _COMMANDS
from speciate.cli.output import print_json
from speciate.report.listing import Listing


def test_help_and_version(speciate):
    for arguments in ([], ["--help"], ["-h"]):
        done = speciate(*arguments)
        assert done.status == 0
        assert all(name in done.out for name in ("cluster", "minimize", "fatigue", "complexity"))
    assert speciate("--version").out == f"speciate {package.__version__}\n"


@pytest.mark.parametrize("name", _COMMANDS)
def test_help_lists_each_option_under_its_heading_and_shows_no_range(speciate, name):
    done = speciate(name, "--help")
    assert done.status == 0
    shown = {}
    for heading, rows in re.findall(r"^(\S.*):\n((?:  .*\n)+)", done.out, re.MULTILINE):
        # An option's row starts with its flags, such as `-o, --output` or `--a / --no-a`.
        for flags in re.findall(r"^  (-[\w-]+(?:(?:,| /) -[\w-]+)*)", rows, re.MULTILINE):
            shown |= dict.fromkeys(re.findall(r"-[\w-]+", flags), heading)
    expected = {
        flag: option.heading
        for option in import_module(f"speciate.cli.{name}").command.params
        if isinstance(option, click.Option) and not option.hidden
        for flag in option.opts + option.secondary_opts
    }
    assert "Help" not in expected.values()
    assert shown == expected | {"-h": "Help", "--help": "Help"}
    assert not re.search(r"\bx[<>]|[<>]=?x\b", done.out)


def test_an_unknown_command(speciate):
    done = speciate("clustr")
    assert done.status == 2
    assert done.err.count("\n") == 1
    assert "Choose from cluster," in done.err


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (KeyboardInterrupt(), 130, "Interrupted."),
        (
            MemoryError(),
            2,
            "Error: There is not enough memory for this input. Use fewer rows or columns.",
        ),
        (ValueError("two\nlines\x1b"), 2, "Error: two lines"),
    ],
)
def test_failures_have_no_traceback(speciate, monkeypatch, error, status, line):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("speciate.io.read_table", fail)
    done = speciate("cluster", "any.csv")
    assert (done.status, done.err.strip()) == (status, line)


def test_json_is_strict(capsys):
    print_json({"values": np.array([1.5, np.nan, np.inf]), 3: np.int64(2)})
    assert json.loads(capsys.readouterr().out) == {"values": [1.5, None, None], "3": 2}


def test_listing_is_aligned():
    listing = Listing("Title", ["name", "n"], [["a", 123456.7], ["longer", 0.000012345678]])
    assert str(listing).splitlines() == [
        "Title",
        "name             n",
        "a          123,457",
        "longer  1.2346e-05",
    ]


@pytest.mark.parametrize("words", ["FILE --columns c a -k 2", "--columns c,a FILE -k 2"])
def test_a_list_as_separate_words_or_with_commas(speciate, tmp_path, words):
    path = tmp_path / "table.csv"
    path.write_text("a,b,c\n1.5,2.5,3\n4,5,6.5\n7,8.5,0\n")
    arguments = [path if word == "FILE" else word for word in words.split()]
    assert speciate("cluster", *arguments, "--json").json["columns"] == ["c", "a"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fatigue a.csv --rate 0", "--rate must be above 0, but got '0'."),
        ("fatigue a.csv --ramp -1", "--ramp must be above 0, but got '-1'."),
        ("fatigue a.csv --ramp nan", "--ramp must be a finite number, but got 'nan'."),
        ("fatigue a.csv --bins 2000", "--bins must be at most 1,024, but got '2000'."),
        ("cluster a.csv --seed -1", "--seed must be at least 0, but got '-1'."),
        ("cluster a.csv --seed 1.5", "--seed must be an integer, but got '1.5'."),
    ],
)
def test_a_number_out_of_range_names_only_the_limit_that_it_breaks(speciate, words, message):
    done = speciate(*words.split())
    assert (done.status, done.err) == (2, f"Error: {message}\n")
