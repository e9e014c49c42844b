import modelnb
from support import command, read, shown, write_notebook

DRAWS = [
    "import random, numpy as np\nprint(random.random(), np.random.rand(), np.random.default_rng().random())",
    "import pandas as pd\nprint(pd.Series(range(999)).sample(3).tolist())",
    "import scipy.stats\nprint(scipy.stats.norm.rvs(), np.random.default_rng().random())",
    "from sklearn.model_selection import train_test_split\nprint(train_test_split(range(999), test_size=3)[1])",
    "import polars as pl\nprint(pl.Series(range(999)).sample(3).to_list())",
    "import duckdb\nprint(duckdb.sql('select random() from range(2)').fetchall())",
]


def test_every_library_draws_the_same_on_a_stock_kernel_and_otherwise_with_another_seed(project):
    def drawn(path):
        return [shown(cell.outputs) for cell in read(path).cells[1:]]

    path = write_notebook("a.ipynb", *DRAWS, language_info={"name": "python"})
    for seed in (1, 2):
        modelnb.record(path, output=f"{seed}.ipynb", seed=seed)
    assert command("1.ipynb", "stock.ipynb", "-k", "python3", program="papermill").returncode == 0
    assert drawn("stock.ipynb") == drawn("1.ipynb")
    assert all(one != two for one, two in zip(drawn("1.ipynb"), drawn("2.ipynb"), strict=True))
