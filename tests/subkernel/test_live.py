from modelnb.config import load_settings
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import launch
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from support import shown, synchronous


@synchronous
async def test_layers_are_added_while_it_runs_and_survive_a_restart(project, index, each_tier):
    setup = Setup.for_folder(project, load_settings())
    live = LiveKernel(launch(setup, Workspace.live(setup.project, setup.settings)))
    try:
        await live.kernel.ready()
        for name in ("first", "second"):
            index.add(name, "1.0")
            assert await live.install([name]) == [f"{name}==1.0"]
            assert shown((await live.kernel.run(f"import {name}")).outputs) == ""
        await live.restart()
        assert (await live.kernel.run("import first, second")).status == "ok"
    finally:
        await live.close()
