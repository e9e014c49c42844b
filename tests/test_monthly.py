"""The commands of docs/monthly.md, taken from the page and run as cron and a workflow's runner would."""

import os
import re
import shutil
import subprocess
from datetime import date, timedelta
from pathlib import Path

import pytest
import yaml

import modelnb
from manual import block
from support import BIN, answer, ask, python

# One worker, so that the notebook is written once.
pytestmark = pytest.mark.xdist_group("monthly")

PAGE = "docs/monthly.md"
REPLIES = [
    python("totals = df.groupby('region').amount.sum()"),
    answer("{% claim totals.idxmax() == 'North' %}North leads.{% endclaim %} The total is {{ totals.sum() }}."),
]


def sales(north, south=100, rows=30):
    lines = (f"North,{north + number}\nSouth,{south + number}\n" for number in range(rows))
    return "region,amount\n" + "".join(lines)


def last_month():
    return f"{date.today().replace(day=1) - timedelta(days=1):%Y-%m}"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return tmp_path_factory.mktemp("written") / "report.ipynb"


@pytest.fixture
def folder(project, written):
    """The page's folder, with the notebook written for January."""
    Path("pyproject.toml").touch()
    Path("drop").mkdir()
    Path("drop/2025-01.csv").write_text(sales(200))
    if not written.exists():
        ask(REPLIES, "Which region leads?", data="drop/2025-01.csv")
        shutil.copy("report.ipynb", written)
    shutil.copy(written, "report.ipynb")
    Path("monthly.sh").write_text(block(PAGE, "#!/bin/sh"))
    Path("monthly.sh").chmod(0o755)
    return project


@pytest.fixture
def bare(tmp_path):
    """Runs a command with cron's few variables, and those that keep a test from the user's folders and the index."""
    (home := tmp_path / "home").mkdir()
    own = {name: os.environ[name] for name in ("XDG_CACHE_HOME", "UV_OFFLINE", "OPENBLAS_NUM_THREADS")}
    own |= {"HOME": str(home), "LOGNAME": "you", "SHELL": "/bin/sh", "PATH": f"{BIN}:/usr/bin:/bin"}

    def run(command, shell=("/bin/sh", "-c"), cwd=None, **variables):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run([*shell, command], env=own | variables, cwd=cwd, **options)
        assert "Traceback (most recent" not in done.stdout, done.stdout
        return done.returncode, done.stdout

    run.home = home
    return run


def test_cron_waits_for_the_file_and_publishes_once(folder, bare):
    crontab = block(PAGE, "MAILTO").replace("/home/you/venv/bin", str(BIN)).replace("/home/you/sales", str(folder))
    *settings, job = crontab.splitlines()
    command = job.split(maxsplit=5)[5]
    assert "%" not in command

    def cron():
        return bare(command, cwd=bare.home, **dict(line.split("=", 1) for line in settings))

    month = last_month()
    Path("drop/2025-01.csv").unlink()
    assert cron() == (2, f"drop/{month}.csv has not arrived.\n") and not Path("reports").exists()

    Path(f"drop/{month}.csv").write_text(sales(210))
    status, mail = cron()
    assert status == 0 and f"Published reports/{month}/report.html." in mail, mail
    assert "10170" in Path(f"reports/{month}/report.html").read_text()
    assert '"badge good">Proved<' in Path(f"reports/{month}/report.html").read_text()
    assert cron() == (0, "")
    assert modelnb.replay(f"reports/{month}/report.ipynb").verdict == "reproduced"


def test_a_bad_month_is_held_back_and_leaves_the_last_one(folder, bare):
    Path("drop/2025-02.csv").write_text(sales(210))
    status, printed = bare("./monthly.sh 2025-02")
    assert status == 0, printed
    published, notebook = contents("reports"), Path("report.ipynb").read_bytes()

    Path("drop/2025-03.csv").write_text(sales(90))
    status, printed = bare("./monthly.sh 2025-03")
    assert status == 1 and "North leads" in printed and "not published" in printed
    assert "no longer true" in Path("review/2025-03/report.html").read_text()
    changes = Path("review/2025-03/changes.html").read_text()
    assert "10170" in changes and "6570" in changes
    assert [line for line in block(PAGE, "report.ipynb").splitlines() if not Path(line.split()[0]).exists()] == []

    Path("drop/2025-03.csv").write_text(sales(220, rows=2))
    status, printed = bare("./monthly.sh 2025-03")
    assert status == 1 and "not what this notebook was written for" in printed and not contents("review")
    assert bare("./monthly.sh ..") == (2, "Give the month as YYYY-MM.\n")
    assert contents("reports") == published and Path("report.ipynb").read_bytes() == notebook

    status, printed = bare(f"set -e\n{block(PAGE, 'modelnb record')}")
    assert status == 0 and "642" in Path("reports/2025-03/report.html").read_text(), printed
    assert published.items() <= contents("reports").items()


def test_the_workflow_commits_a_good_month_only(folder, bare, tmp_path, tier_problems):
    if problem := tier_problems["landlock"]:
        pytest.skip(f"landlock does not work on this machine: {problem}")
    steps = yaml.safe_load(block(PAGE, "name: Monthly"))["jobs"]["report"]["steps"]
    month, remote = last_month(), tmp_path / "remote.git"
    Path(f"drop/{month}.csv").write_text(sales(210))
    Path("drop/2025-03.csv").write_text(sales(90))
    # It is installed already, so pip needs no index.
    Path("requirements.txt").write_text("modelnb\n")
    commit = "git -c user.name=Test -c user.email=test@example.com commit -qm Start"
    assert bare(f"git init -q && git add . && {commit} && git clone -q --bare . '{remote}'")[0] == 0

    def job(name, given):
        """Run the steps in a new clone, up to the first that fails."""
        clone = tmp_path / name
        assert bare(f"git clone -q '{remote}' '{clone}'")[0] == 0
        for step in (each for each in steps if "run" in each):
            own = {key: re.sub(r"\$\{\{ inputs.month }}", given, value) for key, value in step.get("env", {}).items()}
            own |= {"MODELNB_SANDBOX_TIER": "landlock", "PIP_NO_INDEX": "1"}
            status, printed = bare(step["run"], shell=("bash", "-e", "-c"), cwd=clone, **own)
            if status:
                break
        return status, printed

    def committed():
        return bare("git log --format= --name-only -- reports review", cwd=remote)[1].split()

    status, printed = job("scheduled", "")
    expected = [f"reports/{month}/{name}" for name in ("changes.html", "report.html", "report.ipynb")]
    assert status == 0 and committed() == expected, printed

    status, printed = job("by-hand", "2025-03")
    assert status == 1 and committed() == expected, printed
    artifact = tmp_path / "by-hand" / steps[-1]["with"]["path"]
    assert "no longer true" in (artifact / "2025-03/report.html").read_text()
    assert job("next-day", "")[0] == 0 and committed() == expected
    assert modelnb.replay(tmp_path / f"next-day/reports/{month}/report.ipynb").verdict == "reproduced"
