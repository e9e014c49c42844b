"""What a saved run holds of its widgets, and that noise changes no byte of it."""

from pathlib import Path

import modelnb
from support import command, read, write_notebook

WIDGETS = """import ipywidgets
out = ipywidgets.Output()
with out:
    print("captured")
out.append_stdout("appended")
ipywidgets.VBox([out, ipywidgets.HTML("<b>safe</b><script>alert(1)</script>"), ipywidgets.Image(value=b"bytes")])"""


def test_the_engine_saves_the_filtered_state_of_widgets(project):
    done = command(write_notebook("a.ipynb", WIDGETS), "b.ipynb", "--engine", "modelnb", program="papermill")
    assert done.returncode == 0, done.stderr
    notebook = read("b.ipynb")
    state = notebook.metadata.widgets["application/vnd.jupyter.widget-state+json"]["state"]
    box = state[notebook.cells[-1].outputs[0].data["application/vnd.jupyter.widget-view+json"]["model_id"]]
    out, html, image = (state[child.removeprefix("IPY_MODEL_")] for child in box["state"]["children"])
    assert [each["text"] for each in out["state"]["outputs"]] == ["captured\n", "appended"]
    assert "<b>safe</b>" in html["state"]["value"] and "alert" not in html["state"]["value"]
    assert image["buffers"] == [{"data": "Ynl0ZXM=", "encoding": "base64", "path": ["value"]}]


def test_recording_again_changes_no_byte(project):
    log = "import logging\nlogging.basicConfig(format='%(asctime)s %(message)s')\nlogging.warning('a')"
    table = "import pandas as pd\nframe = pd.DataFrame({'a': range(99)})\ndisplay(frame.head().style)\nframe"
    modelnb.record(write_notebook("a.ipynb", WIDGETS, log, "%time object()", table), output="b.ipynb")
    before = Path("b.ipynb").read_bytes()
    assert modelnb.record("b.ipynb", in_place=True).changed == []
    assert Path("b.ipynb").read_bytes() == before
