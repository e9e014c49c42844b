from modelnb.notebook.effects import FIGURE, SETTINGS
from modelnb.subkernel.tracking import effects_in
from modelnb.subkernel.wire import Message
from support import subkernel, synchronous


@synchronous
async def test_a_tracked_cell_reports_its_effects(project):
    (project / "counter.py").write_text(
        "import itertools\nnumbers = itertools.count()\ndef step(): return next(numbers)"
    )
    async with subkernel(project) as kernel:

        async def changes(source):
            run = await kernel.run(source, track=True)
            assert run.status == "ok", run.outputs
            return run.effects.changes

        first = await kernel.run("import json, random, sys, counter; a = [1]; b = {'k': a}; c = [2]; f = lambda: c")
        assert first.effects is None
        assert (await kernel.run("assert not any(name.endswith('.tracking') for name in sys.modules)")).status == "ok"
        run = await kernel.run("a.append(f()[0]); d = random.random(); d", track=True)
        assert run.effects.reads == {"a", "f", "c", "random", "random:random", SETTINGS}
        assert (run.effects.changes, run.effects.replaces) == ({"a", "b", "d", "random:random"}, {"d"})
        assert await changes("print(a, b)") == set()
        assert await changes("counter.step()") == {"state:the module counter"}
        assert await changes("for each in [json]: each.dump = None") == {"each", SETTINGS}
        await changes("import matplotlib.pyplot as plt; plt.plot(a)")
        assert await changes("plt.plot(a)") == set()
        assert await changes("plt.rcParams['font.size'] = 3") == {SETTINGS}
        assert FIGURE in await changes("plt.switch_backend('agg'); plt.plot(a)")
        assert (await kernel.run("1 / 0", track=True)).effects is None


def test_a_forged_report_is_ignored():
    for report in (5, {"reads": []}, {"reads": [[]], "changes": [], "replaces": [], "unsure": []}):
        assert effects_in(Message({}, {}, {}, {"modelnb_effects": report})) is None
