import nbformat
import pytest

import modelnb
from modelnb.notebook import file
from modelnb.sweep import overrides
from sweeps import parameterised, printed, sweep


def tagged(source):
    return nbformat.v4.new_code_cell(source, metadata={"tags": ["parameters"]})


def test_a_parameter_of_a_second_tagged_cell_gets_its_value(project):
    parameterised("a = 1", tagged("b = 2"), "print(a, b)")
    assert printed(sweep({"a": [5], "b": [7]})) == ["5 7"]
    parameterised("a = 1", tagged("b = a * 2"), "print(a, b)")
    assert printed(sweep({"a": [5]})) == ["5 10"]


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["year = 2023\npath = f's{year}.csv'"], "`path`"),
        (["year = 2023\nif year > 2000:\n    era = 'new'"], "`era`"),
        (["year = 2023\ndef name(): return year\npath = name()"], "`path`"),
        (["year = 2023\ndef name(of=year): return of"], "`name`"),
        (["year = 2023\nfiles = []\nfiles.append(year)"], "files.append"),
        (["year = 2023\n!cat s{year}.csv"], "cat s"),
        (["year = 2023", "rows = load(year)", tagged("top = 3")], "`rows`"),
        (["year = 2023", "df['year']", "year = 2020\nprint(year)"], "sets `year` again"),
    ],
)
def test_a_value_that_would_not_take_effect_is_refused(project, cells, named):
    with pytest.raises(modelnb.InputError, match=named):
        overrides.check(file.read(parameterised(*cells)), ["year", "top"])


@pytest.mark.parametrize(
    "cells",
    [
        ["year = 2023\ntop = 3\nmore = top + 1\nprint(year)\nassert year > 0", "year"],
        ["year = 2023\ndef name(): return year", "name()"],
        ["year = 2023\npattern = 's{year}.csv'", "df.query('a == @year')"],
        ["year = 2023", "!echo $year"],
        ["year = 2023", "year = int(year)"],
    ],
)
def test_other_uses_are_accepted(project, cells):
    assert overrides.check(file.read(parameterised(*cells)), ["year"]) == []


def test_the_form_refuses_it_too(project):
    form = modelnb.form(parameterised("year = 2023\npath = f's{year}.csv'", "print(path)"))
    form.fields["year"].value = 2024
    assert "`path`" in form.run().error
    form.close()
