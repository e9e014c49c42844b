from modelnb.notebook import seeding
from support import shown, subkernel, synchronous

# What exists before, what the failed step does, and what must hold afterwards.
CASES = [
    ("a = 1", "a = 2; b = 3", "a == 1 and 'b' not in globals()"),
    ("a = 1", "del a", "a == 1"),
    ("a = [1, [2]]; b = a", "a[1].append(3); a.pop(0)", "b is a and a == [1, [2]]"),
    ("a = {'k': {1}}; b = a['k']", "a['k'].add(2); a['j'] = 1", "a == {'k': {1}} and a['k'] is b"),
    ("a = Counter('aab')", "a.update('abc')", "a == Counter('aab')"),
    ("a = OrderedDict(x=1, y=2); a.move_to_end('x')", "a.clear()", "list(a) == ['y', 'x']"),
    ("a = []; a.append(a)", "a.clear()", "a[0] is a"),
    ("a = np.arange(4); b = a[:2]", "a *= 5", "list(b) == [0, 1] and b.base is a"),
    (
        "a = pd.DataFrame({'x': [1, 2], 'y': [3, None]}); b = a; kept = a.copy()",
        "a.loc[0, 'x'] = 9; a['z'] = 1; a.dropna(inplace=True); a.columns = list('pqr'); a.index.name = 'i'",
        "b is a and a.equals(kept) and a.index.name is None",
    ),
    (
        "a = {'t': pd.Series([1, 2], name='n')}",
        "a['t'][0] = 5; a['t'].name = 'm'",
        "(a['t'].name, a['t'][0]) == ('n', 1)",
    ),
    ("class Box: pass\na = Box(); a.items = []", "a.items.append(1); a.more = 2", "vars(a) == {'items': []}"),
    ("a = pd.DataFrame({'x': [[1]]})", "a.x[0].append(2)", "a.x[0] == [1]"),
    ("class K: n = 0\ndef f(seen=[]): return seen", "K.n += 1; K.m = 1; f().append(1)", "K.n == 0 and not f()"),
    ("import duckdb", "duckdb.execute('create table t as select 1')", "not duckdb.execute('show tables').fetchall()"),
    ("a = np.random.default_rng(1)", "a.random()", "a.random() == np.random.default_rng(1).random()"),
    ("pass", "pd.set_option('display.max_rows', 3)", "pd.get_option('display.max_rows') == 60"),
    (
        "plt.ioff()",
        "plt.figure(); plt.rcParams['font.size'] = 3",
        "not plt.get_fignums() and plt.rcParams['font.size'] > 3",
    ),
    ("here = os.getcwd()", "os.chdir('/'); os.environ['A'] = '1'", "os.getcwd() == here and 'A' not in os.environ"),
]
IMPORTS = (
    "import os, random, numpy as np, pandas as pd, matplotlib.pyplot as plt\n"
    "from collections import Counter, OrderedDict"
)


async def fail_and_restore(kernel, code):
    await kernel.call("snapshot", name="step", source=code)
    assert shown((await kernel.run(f"{code}\n1 / 0")).outputs).endswith("division by zero")
    return await kernel.call("restore", name="step", source=code)


@synchronous
async def test_a_failed_step_leaves_no_trace(project):
    async with subkernel(project) as kernel:
        await kernel.run(IMPORTS)
        for before, step, check in CASES:
            await kernel.run(f"globals().pop('b', None)\n{before}")
            assert await fail_and_restore(kernel, step) == [], step
            assert shown((await kernel.run(f"bool({check})")).outputs) == "True", step


@synchronous
async def test_random_streams_go_back_and_a_profile_draws_nothing(project):
    draw = "print(random.random(), np.random.rand(), np.random.default_rng().random())"
    async with subkernel(project) as kernel:
        await kernel.run(IMPORTS + "\ndf = pd.DataFrame({'x': range(300_000)})")
        await kernel.run(seeding.statements(3, "")[0])
        expected = shown((await kernel.run(draw)).outputs)
        await kernel.run(seeding.statements(3, "")[0])
        await fail_and_restore(kernel, draw)
        await kernel.call("describe")
        await kernel.ready()
        assert shown((await kernel.run(draw)).outputs) == expected


@synchronous
async def test_what_cannot_be_restored_is_named(project):
    async with subkernel(project) as kernel:
        await kernel.run("numbers = iter([1, 2]); other = iter([3]); box = [numbers]")
        assert await fail_and_restore(kernel, "next(numbers)") == ["`numbers`"]
        assert await fail_and_restore(kernel, "next(box[0])") == ["`box`"]
        await kernel.run("def take(): return next(other)\nsame = box\nendless = (n for n in range(9))")
        assert await fail_and_restore(kernel, "take()") == ["`take`"]
        assert await fail_and_restore(kernel, "endless") == ["`endless`"]
        await kernel.run("box[0] = iter([4])")
        assert await fail_and_restore(kernel, "next(same[0])") == ["`same`"]
        # An object that is used and provably unchanged needs no undoing.
        assert await fail_and_restore(kernel, "numbers.__length_hint__()") == []


@synchronous
async def test_a_figure_that_a_failed_step_only_names_needs_no_undoing(project):
    async with subkernel(project) as kernel:
        await kernel.run("import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\nax.plot([1, 2])")
        assert await fail_and_restore(kernel, "fig.get_size_inches()") == []
        assert await fail_and_restore(kernel, "ax.set_title('changed')") == ["`ax`"]
