from modelnb.turn.rendering import variables_text
from support import subkernel, synchronous


@synchronous
async def test_profiles_are_true_and_bounded(project):
    async with subkernel(project) as kernel:
        await kernel.run(
            "import pandas as pd\n"
            "df = pd.DataFrame({'n': [1.5, None, 3], 'kind': ['a', 'b', 'a'], 'lists': [[1], [2], []], 'none': None})\n"
            "limit = 5"
        )
        text = variables_text(await kernel.call("describe"), 5000)
        assert "`df` is a DataFrame with 3 rows and 4 columns" in text and "limit = 5" in text
        assert "- 'n' (float64): 1.5 to 3; 1 missing" in text and "'a', 'b'" in text
        await kernel.run("df = pd.DataFrame([['x' * 10**6] * 5000], columns=['same'] * 5000, dtype=object)")
        text = variables_text(await kernel.call("describe"), 5000)
        assert "5000 columns" in text and len(text) < 7000


def test_a_forged_profile_is_ignored():
    assert variables_text([{"table": 3}], 100) == variables_text("nonsense", 100) == ""
