import json
from pathlib import Path

import nbformat
import pytest

import modelnb
from support import command, read, shown, write_notebook

TOTAL = "print(region, top + 1, sum(int(line.split(',')[1]) for line in open(path) if line.startswith(region)))"


@pytest.fixture
def report(project):
    Path("may.csv").write_text("EMEA,1\nAPAC,2\n")
    Path("june.csv").write_text("EMEA,10\nAPAC,20\n")
    defaults = nbformat.v4.new_code_cell(
        'path = "may.csv"\nregion = "EMEA"\ntop = 3\nspare = 1', metadata={"tags": ["parameters"]}
    )
    return write_notebook("report.ipynb", defaults, "print('fixed')", TOTAL)


def test_one_run_with_other_values_is_a_whole_record(report):
    modelnb.record(report, in_place=True)
    before = report.read_bytes()
    done = command("record", report, "-p", "path", "june.csv", "--parameter", "top", "07", "-o", "june.ipynb", "--json")
    result, cells = json.loads(done.stdout), read("june.ipynb").cells
    assert shown(cells[-1].outputs) == "EMEA 8 10" and report.read_bytes() == before
    assert (result["read"], result["changed"]) == (["june.csv"], [len(cells) - 1])
    Path("may.csv").unlink()
    assert modelnb.replay("june.ipynb").verdict == "reproduced"

    again = modelnb.record("june.ipynb", output="apac.ipynb", parameters={"region": "APAC", "spare": 2})
    assert [shown(cell.outputs) for cell in read("apac.ipynb").cells[3:]] == ["fixed", "APAC 8 20"]
    assert "No cell uses the parameter `spare`" in again.notes[0]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("-p regoin APAC", "Did you mean 'region'?"),
        ("-p top many", "'many' for 'top'"),
        ("-p top 1 -p top 2", "once for each parameter"),
        ("-p top", "expected 2 arguments"),
    ],
)
def test_a_wrong_parameter_is_refused_before_anything_runs(report, words, said):
    done = command("record", report, *words.split(), "-o", "out.ipynb")
    assert done.returncode == 2 and said in done.stderr and not Path("out.ipynb").exists()


def test_other_values_are_no_news_and_a_file_outside_the_project_is_told_its_flag(report, tmp_path_factory):
    modelnb.record(report, in_place=True)
    outside = tmp_path_factory.mktemp("outside") / "july.csv"
    outside.write_text("EMEA,7\n")
    saved = outside.with_name("july.ipynb")
    with pytest.raises(modelnb.Error) as raised:
        modelnb.record(report, output=saved, parameters={"path": str(outside)})
    assert f"`--data {outside}`" in str(raised.value) and "modelnb allow" not in str(raised.value)
    result = modelnb.record(report, output=saved, parameters={"path": str(outside)}, data=outside, proof="always")
    assert result.changed and result.verdict == "reproduced"
    notes = " ".join(result.notes)
    assert "other outputs" not in notes and "On this machine" in notes
