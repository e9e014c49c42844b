import os
from pathlib import Path

import nbformat

from support import command, write_notebook


def run_pytest(*arguments):
    # The other installed plugins are slow to load. `-p modelnb` still goes through our entry point.
    variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return command("-m", "pytest", "-q", "-p", "modelnb", *arguments, program="python", env=variables)


def test_notebooks_pass_or_fail_as_tests(project):
    Path("outputs").mkdir()
    for name, stored in (("good", "new"), ("stale", "old"), ("outputs/copy", "old")):
        output = nbformat.v4.new_output("stream", text=f"{stored}\n")
        write_notebook(f"{name}.ipynb", nbformat.v4.new_code_cell("print('new')", execution_count=1, outputs=[output]))
    Path("broken.ipynb").write_text("broken")
    printed = run_pytest("--modelnb").stdout
    assert "2 failed, 1 passed" in printed and "FAILED stale.ipynb::replay" in printed
    assert "\ndiffers" in printed and "is not a valid notebook" in printed and "runtest" not in printed


def test_options_reach_the_replay(project):
    write_notebook("n.ipynb", "1")
    Path("conftest.py").write_text(
        "import modelnb\ndef replay(path, **options): raise modelnb.Error('', str(options))\nmodelnb.replay = replay"
    )
    printed = run_pytest("--modelnb", "--modelnb-current-env", "--modelnb-recorded-data").stdout
    assert "{'current_env': True, 'recorded_data': True}" in printed


def test_without_the_flag_nothing_is_collected_or_imported(project):
    write_notebook("n.ipynb", "1")
    Path("test_it.py").write_text(
        "import sys\ndef test():\n"
        "    assert [m for m in sys.modules if m.startswith('modelnb.')] == ['modelnb.pytest_plugin']"
    )
    assert run_pytest().stdout.splitlines()[-1].startswith("1 passed in")
