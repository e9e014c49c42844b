from modelnb.config import load_settings
from modelnb.notebook import file
from modelnb.proof.runner import RunOptions, clean_run
from modelnb.proof.verdict import decide_verdict
from modelnb.subkernel.setup import Setup
from support import editing, synchronous, write_notebook


@synchronous
async def test_a_verdict_names_what_was_not_watched(project):
    with editing(path := write_notebook("a.ipynb", "print(1)", kernelspec={"name": "a", "display_name": "A"})) as saved:
        saved.cells[0].outputs = [{"output_type": "stream", "name": "stdout", "text": "1\n"}]
        del saved.metadata.kernelspec["name"]
    notebook = file.read(path)
    async with clean_run(Setup.for_folder(project, load_settings()), notebook, RunOptions("replay")) as run:
        run.gaps = []
        assert "not complete" not in (await decide_verdict(notebook, run)).reason
        run.gaps = ["Not all files were watched."]
        result = await decide_verdict(notebook, run)
    assert result.reason.endswith("The check is not complete. Not all files were watched.")
