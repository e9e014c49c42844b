import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from nbformat.v4 import new_markdown_cell
from packaging.requirements import Requirement
from packaging.version import Version

from modelnb.config import load_settings
from modelnb.proof import provenance
from modelnb.sandbox import choose_tier
from scripted import ScriptedModel
from support import answer, cells, fence, flags, python, read, shown, write_notebook
from sweeps import parameterised

pytestmark = pytest.mark.timeout(1500)

TESTS = Path(__file__).parents[1]
LOWEST, NEWEST = "3.11", "3.15"
# Each way to install is tried on one Python, and each Python in some way.
WAYS = [
    ("wheel", "pip", "3.12"),
    ("sdist", "pip", "3.13"),
    ("git", "pip", NEWEST),
    ("wheel", "uv", "3.14"),
    ("sdist", "uv", LOWEST),
    ("git", "uv", LOWEST),
]
# onnxruntime has no wheel for the newest Python.
TOO_NEW_FOR = {"embeddings"}
TEST_TOOLS = ["hypothesis", "nh3", "psutil", "pytest", "pytest-timeout", "pytest-xdist"]
FILE_FORMATS = ["lxml", "pyreadstat", "tables", "xlwt"]
# The part of the suite that leans hardest on other packages. It reaches each extra.
LEANING = [
    "loaders",
    "cli/test_mcp.py::test_a_question_is_answered_replayed_and_swept",
    "cli/test_settings.py",
    "model/test_client.py",
    "model/test_embedded.py::test_replies",
    "model/test_embedded.py::test_the_publishers_gguf_is_preferred",
    "pins/test_hashes.py",
    "pins/test_pinned.py",
    "released/test_format_1.py",
    "report/test_html.py",
    "report/test_pdf.py",
    "sanitize/test_markdown.py",
    "sweep/test_cluster.py::test_a_sweep_survives_a_killed_worker_and_its_inputs_travel_by_hash",
    "sweep/test_form.py",
    "tools/test_databases.py",
    "tools/test_documents.py::test_each_format_names_its_places",
    "trace/test_spans.py",
]
WITH_EMBEDDINGS = [
    "released/test_format_1.py::test_the_sources_of_tools_are_understood",
    "tools/test_documents.py::test_meaning_and_keywords_both_count",
]


def do_the_main_job(installed):
    step = 'totals = df[df["region"] == region].groupby("category")["amount"].sum()\ntotals.plot.bar();'
    replies = [
        fence("parameters", 'region = "EMEA"') + "\n" + python(step),
        fence("sql", "SELECT count(*) AS sales FROM df WHERE region = $region"),
        answer("{{ totals.idxmax() }} sold best, with {{ totals.max():.2f }}."),
    ]
    with ScriptedModel(replies) as model:
        words = ["ask", "Which sold best?", "--data", "sales.csv", "-o", "report.ipynb", *flags(model), "--json"]
        asked = json.loads(installed.run("modelnb", *words).stdout)
    assert (asked["answer"], asked["steps"], asked["verdict"]) == ("Books sold best, with 30.00.", 2, "reproduced")
    notebook = read("report.ipynb")
    (plot,) = cells(notebook, "step")[0].outputs
    assert "image/png" in plot.data
    # A Python that lacks a system call would fall back to a weaker tier without a word.
    assert notebook.metadata.modelnb.sandbox == choose_tier(load_settings()).name
    # Or to a tier without its monitor.
    assert [each.path for each in provenance.recorded(notebook)] == ["sales.csv"]
    assert json.loads(installed.run("modelnb", "replay", "report.ipynb", "--json").stdout)["verdict"] == "reproduced"


def share_a_slow_cell(installed):
    """Forking differs between Pythons, and a sweep that can't fork would only be slower."""
    parameterised("n = 1", "import os, time\ntime.sleep(2)\nfirst = os.getpid()", "print(n, first != os.getpid())")
    words = ["batch", "report.ipynb", "-p", "n", "1", "2", "3", "-j", "1", "-o", "shared", "--json"]
    runs = json.loads(installed.run("modelnb", *words).stdout)["runs"]
    assert shown(read(runs[-1]["notebook"]).cells[-1].outputs).split() == ["3", "True"]


def use_the_kernel(installed):
    kernels = json.loads(installed.run("jupyter", "kernelspec", "list", "--json").stdout)["kernelspecs"]
    assert Path(kernels["modelnb"]["resource_dir"]).is_relative_to(installed.folder)
    write_notebook("plain.ipynb", "import sys, modelnb_tools\nprint(sys.prefix)")
    installed.run("papermill", "plain.ipynb", "ran.ipynb", "--kernel", "modelnb", "--language", "python")
    assert shown(read("ran.ipynb").cells[-1].outputs).strip() == str(installed.folder)


def find_the_extension(installed):
    listed = installed.run("jupyter", "labextension", "list")
    assert re.search(r"modelnb v\S+ enabled +OK", re.sub(r"\x1b\[[0-9;]*m", "", listed.stdout + listed.stderr))


def run_the_suite(installed, tests, *tools):
    Path("held.txt").write_text("".join(f"{n}=={v}\n" for n, v in installed.versions().items() if n != "modelnb"))
    installed.install("--constraint", "held.txt", *TEST_TOOLS, *FILE_FORMATS, *tools)
    # Random cases test our own code, not its fit with a package.
    installed.run("pytest", "-q", "-p", "no:cacheprovider", "-k", "not _any_", *tests, cwd=TESTS)


def extras_of(declared):
    return sorted(declared["optional-dependencies"].keys() - {"dev"})


def test_the_lowest_versions_work_on_the_lowest_python(built, declared, environment, sales):
    installed, extras = environment(LOWEST, "uv"), extras_of(declared)
    # Only for a project's own file do the wheel's requirements count as direct.
    chosen = [f"--extra={extra}" for extra in extras]
    installed.install("--resolution=lowest-direct", "--requirement", built.clone / "pyproject.toml", *chosen)
    installed.install("--no-deps", built.wheel)
    lines = declared["dependencies"] + [line for extra in extras for line in declared["optional-dependencies"][extra]]
    versions = installed.versions()
    for requirement in map(Requirement, lines):
        if requirement.name != "modelnb":
            (bound,) = (Version(each.version).release for each in requirement.specifier if each.operator == ">=")
            # The first of a series may have been withdrawn.
            found = Version(versions[requirement.name]).release
            assert found[: max(len(bound), 2)] == (*bound, 0)[: max(len(bound), 2)], f"{requirement} gave {found}"
    do_the_main_job(installed)
    use_the_kernel(installed)
    find_the_extension(installed)
    run_the_suite(installed, [*LEANING, *WITH_EMBEDDINGS], "onnx")


def test_the_newest_versions_work_on_the_newest_python(built, declared, environment, sales):
    installed = environment(NEWEST, "uv")
    installed.install(f"{built.wheel}[{','.join(set(extras_of(declared)) - TOO_NEW_FOR)}]")
    run_the_suite(installed, [*LEANING, *(f"--deselect=tests/{test}" for test in WITH_EMBEDDINGS)])


def test_the_audit_watches_the_oldest_guest(environment):
    installed = environment("3.9", "uv")
    installed.install("pandas==2.0.*", "numpy<2", "scikit-learn==1.2.*", "duckdb==1.0.*")
    tests = [TESTS / "guest" / name for name in ("test_audit.py", "test_audit_sql.py", "test_audit_unseen.py")]
    variables = os.environ | {"MODELNB_TEST_GUEST": str(installed.python)}
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]


@pytest.mark.parametrize(("source", "installer", "version"), WAYS)
def test_an_install_does_the_main_job_and_says_how_to_add_jupyterlab(
    built, environment, sales, source, installer, version
):
    installed = environment(version, installer)
    installed.install(getattr(built, source))
    do_the_main_job(installed)
    share_a_slow_cell(installed)
    use_the_kernel(installed)
    message = installed.run("modelnb", "lab", code=3).stderr
    assert 'pip install ".[lab]"' in message
    line = message.partition("Without a clone: ")[2]
    assert "jupyterlab" in line and "modelnb" not in line.replace(str(installed.folder), "")
    installed.shell(line)
    find_the_extension(installed)


def test_each_missing_extra_is_named(built, declared, environment, project, sales, tmp_path, monkeypatch):
    installed = environment(LOWEST, "uv")
    installed.install(built.wheel)
    config = Path(tmp_path, "config", "modelnb", "config.toml")
    config.parent.mkdir(parents=True)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(config.parents[1]))
    (project / "handbook.pdf").write_bytes(b"%PDF-1.4")
    (project / "shop.py").write_text(
        "import modelnb, pandas\n@modelnb.tool(effect='pure')\ndef table(): return pandas.DataFrame({'a': [1]})"
    )
    write_notebook("tool.ipynb", "from modelnb_tools import table\ntable()")
    parameterised("n = 1", "n", path="grid.ipynb")

    def said(*words, code=3, toml=""):
        config.write_text(toml)
        done = installed.run("modelnb", *words, code=code)
        return done.stdout + done.stderr

    with ScriptedModel(["Fine."]) as model:
        # The model's server stands in for a scheduler and a collector, though nothing gets as far as to connect.
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        messages_api = 'api_key = "made-up"\n[endpoints.anthropic]\napi = "messages"'
        messages = {
            "anthropic": said("ask", "Why?", "--model", "anthropic/x", toml=messages_api),
            "cluster": said("batch", "grid.ipynb", "-p", "n", "2", "-o", "out", "--scheduler", model.url),
            "databases": said("tools", toml=f'[databases.shop]\nurl = "sqlite:///{project}/shop.db"'),
            "documents": said("tools", code=0, toml=f'[documents.here]\nfolder = "{project}"'),
            "embeddings": said("tools", toml=f'[documents.here]\nfolder = "{project}"\nembeddings = true'),
            "lab": said("lab"),
            "local": said("ask", "Why?", "--data", sales, "-o", "local.ipynb", "--model", "local"),
            "mcp": said("mcp"),
            "parquet": said("record", "tool.ipynb", "--in-place", code=1, toml=f'tools.modules = "{project}/shop.py"'),
            "pdf": said("report", write_notebook("words.ipynb", new_markdown_cell("Words.")), "-o", "words.pdf"),
        }
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", model.url)
        messages["otel"] = said("ask", "Why?", *flags(model), "--proof", "never", code=0)
    installed.install(f"{built.wheel}[databases]")
    messages["postgres"] = said("tools", toml=f'[databases.shop]\nurl = "postgresql:///shop?host={project}"')
    assert sorted(messages) == extras_of(declared)
    assert {extra: text for extra, text in messages.items() if f'pip install ".[{extra}]"' not in text} == {}


def test_the_classifiers_name_the_pythons_that_are_tested(declared):
    named = re.findall(r"Python :: (3\.\d+)", "\n".join(declared["classifiers"]))
    assert set(named) == {version for *_, version in WAYS}
    assert (named[0], named[-1], declared["requires-python"]) == (LOWEST, NEWEST, f">={LOWEST}")
