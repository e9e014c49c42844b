"""Has the product make one file of each kind, with scripted replies, for the release of a new format.

    PYTHONPATH=tests .venv/bin/python tests/released/make_fixtures.py tests/released/format-N

A released folder is never made again. Cells print only plain values, which no version of a library spells otherwise.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from scripted import ScriptedModel
from support import SALES, answer, command, fence, flags, python, write_notebook

# A trace names its folder, so this is not a random one.
HOME = Path("/tmp/user")
PROJECT = HOME / "shop"
TOOLS = '''\
import modelnb


@modelnb.tool(effect="read")
def price(item: str) -> float:
    """Today's price."""
    return {"tea": 2.5}[item]


@modelnb.tool(effect="read")
def stock():
    """What is on the shelves."""
    import pandas as pd

    return pd.DataFrame({"item": ["tea", "rice"], "count": [4, 7]})


@modelnb.tool(effect="irreversible", timeout=30)
def order(item: str, idempotency_key: str = "") -> str:
    """Order more."""
    return f"{item} is ordered"
'''
SETTINGS = {
    "model": "some-model",
    "base_url": "https://models.example.com/v1",
    "api_key": "not-a-key",
    "model_dir": "/srv/weights",
    "model_timeout": "90",
    "python": "/srv/venv",
    "seed": "7",
    "max_steps": "12",
    "cell_timeout": "45.5",
    "proof": "always",
    "mode": "plan,review",
    "candidates": "4",
    "privacy": "schema",
    "max_tokens": "50000",
    "max_time": "300",
    "max_cost": "0.5",
    "price_in": "1.25",
    "price_out": "10",
    "context_window": "32000",
    "memory": "true",
    "headless_ask": "true",
    "reply_cache": "false",
    "trace": "false",
    "cache_size": "500MB",
    "output_allow": "plotly,vega",
    "tools.modules": "/srv/tools/shop.py,shop_tools",
    "tools.allow_writes": "order",
    "tools.timeout": "30",
    "tools.max_size": "10MB",
    "tools.rate": "60",
    "sandbox.tier": "landlock",
    "sandbox.read": "/srv/data:/srv/more",
    "sandbox.write": "/srv/results",
    "sandbox.env": "SHOP_REGION",
    "sandbox.network": "true",
    "sandbox.memory": "4GiB",
    "sandbox.processes": "64",
    "sandbox.file_size": "1GB",
    "sandbox.output": "5MB",
}
# No command writes these.
SOURCES = """
[databases.warehouse]
url = "postgresql://analyst@db.example.com/sales"
password_env = "WAREHOUSE_PASSWORD"
timeout = 20
max_rows = 5000
schemas = ["public"]
description = "Orders since 2019."
read_only_role = true

[documents.handbook]
folder = "/srv/handbook"
description = "Rules for refunds."
embeddings = true
embedding_model = "/srv/models/embedder"
rerank = true
rerank_model = "publisher/reranker"

[fetch]
hosts = ["data.example.org", "*.example.com"]
private_hosts = ["wiki.corp.example:8443"]

[mcp.shop]
command = "python"
args = ["/srv/shop_server.py"]
env = { SHOP_MODE = "test" }
pass_env = ["SHOP_REGION"]
cwd = "/"
effects = { price = "read" }
timeout = 15

[mcp.wiki]
url = "https://wiki.example.com/mcp"
token_env = "WIKI_TOKEN"
tools = ["search"]
"""


def run(*arguments, code=0, **options):
    done = command(*arguments, **options)
    assert done.returncode == code, done.stderr
    return done.stdout


def ask(notebook, question, *replies, options=(), code=0):
    with ScriptedModel(replies) as model:
        run("ask", question, "-o", notebook, *flags(model), *options, code=code)
        assert not model.replies


def asked():
    total = "totals = df[df['region'] == region].groupby('category')['amount'].sum()\n"
    total += "best, amount = str(totals.idxmax()), float(totals.max())\nprint(best, amount)"
    ask(
        "asked.ipynb",
        "Which category sold best in EMEA?",
        "Sum the amounts by category.\n" + fence("parameters", 'region = "EMEA"') + "\n" + python("print(revenue)"),
        python(total),
        answer("{{ best }} sold best in {{ region }}, with {{ amount:.2f }}."),
        options=["--data", "sales.csv"],
    )
    ask(
        "asked.ipynb",
        "How many sales were large?",
        fence("parameters", "least = 10") + "\n" + fence("sql", "SELECT count(*) AS n FROM df WHERE amount > $least"),
        fence("bash", "wc -l < sales.csv"),
        python("large = int((df['amount'] > least).sum())\nprint(large)"),
        answer("{{ large }} sales were above {{ least }}."),
    )


def unanswered():
    ask("unanswered.ipynb", "Which was best?", fence("ask", "Best by revenue, or by count?"), code=1)
    ask("unanswered.ipynb", "Why do people buy?", fence("unanswerable", "No file gives reasons."), code=1)
    ask("unanswered.ipynb", "Count on.", python("print(1)"), python("print(2)"), options=["--max-steps", "1"], code=1)


def recorded():
    write_notebook(
        "recorded.ipynb",
        "import random\n\nimport numpy as np\n\nprint(random.random(), float(np.random.rand()))\n"
        "print(int(np.random.default_rng().bit_generator.random_raw()))",
        "from pathlib import Path\n\nrows = Path('sales.csv').read_text().count('\\n')\n"
        "Path('outputs/rows.txt').write_text(str(rows))\nrows",
        "display({'text/html': '<b>bold</b>', 'application/json': {'rows': rows}, 'text/plain': 'bold'}, raw=True)",
        "raise ValueError('expected')",
    )
    run("record", "recorded.ipynb", "--in-place", "--allow-errors", "--seed", "42")


def questions():
    write_notebook("open-question.ipynb", "width = 6", "%%ask --max-steps 3\nWhat is the area of the square?")
    with ScriptedModel([python("area = width**2\nprint(area)"), answer("The area is {{ area }}.")]) as model:
        settings = {"MODELNB_MODEL": "scripted", "MODELNB_BASE_URL": model.url, "MODELNB_HEADLESS_ASK": "true"}
        arguments = ["open-question.ipynb", "answered-in-a-cell.ipynb", "-k", "modelnb"]
        run(*arguments, program="papermill", env=os.environ | settings)


def reruns():
    ask(
        "square.ipynb",
        "What is the area of a square of width 6?",
        fence("parameters", "width = 6") + "\n" + python("area = width**2\nprint(area)"),
        answer("The area is {{ area }}."),
    )
    Path("saved").mkdir()
    run("square.ipynb", "papermill.ipynb", "-p", "width", "7", program="papermill")
    run("square.ipynb", "saved/engine.ipynb", "-p", "width", "8", "--engine", "modelnb", program="papermill")
    run("batch", "square.ipynb", "-p", "width", "2", "3", "-o", "sweep", "-j", "1")


def with_tools(destination):
    (destination / "shop.py").write_text(TOOLS)
    os.environ |= {"MODELNB_TOOLS_MODULES": str(destination / "shop.py"), "MODELNB_TOOLS_ALLOW_WRITES": "order"}
    ask(
        "tools.ipynb",
        "What is the tea worth? Order more.",
        python(
            "from pathlib import Path\n\nfrom modelnb_tools import ToolError, order, price, stock\n\n"
            "worth = price('tea') * int(stock()['count'][0])\n"
            "try:\n    price('gold')\nexcept ToolError:\n    print('no gold')\n"
            "print(order('tea'), len(Path('sales.csv').read_text()))\n"
            "size = Path('outputs/worth.txt').write_text(str(worth))"
        ),
        answer("The tea is worth {{ worth:.2f }}."),
    )
    run("export", "tools.ipynb", "--bundle", "-o", destination / "bundle.zip")
    del os.environ["MODELNB_TOOLS_MODULES"], os.environ["MODELNB_TOOLS_ALLOW_WRITES"]


def config(destination):
    run("allow", "--read", "/usr/share", "--write", "/var/tmp", "--env", "SHOP_KEY", "--network")
    for key, value in SETTINGS.items():
        run("config", key, value)
    (destination / "config.toml").write_text((HOME / "config/modelnb/config.toml").read_text() + SOURCES)
    values = {key: each["value"] for key, each in json.loads(run("config", "--json")).items()}
    (destination / "config-values.json").write_text(json.dumps(values, indent=1) + "\n")


def main(destination):
    destination.mkdir()
    PROJECT.mkdir(parents=True)
    try:
        os.chdir(PROJECT)
        os.environ |= {f"XDG_{name.upper()}_HOME": str(HOME / name) for name in ("config", "cache", "state")}
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        Path("pyproject.toml").touch()
        Path("sales.csv").write_text(SALES)
        Path("MODELNB.md").write_text("Amounts are in euros.\n")
        os.environ["MODELNB_MEMORY"] = "true"
        asked()
        del os.environ["MODELNB_MEMORY"]
        shutil.copytree(HOME / "state/modelnb/traces", destination / "traces")
        shutil.copytree(next((HOME / "config/modelnb/memory").iterdir()), destination / "memory")
        # Hashes are large, and a notebook that was made offline has none.
        os.environ |= {"UV_OFFLINE": "1", "XDG_CACHE_HOME": str(HOME / "offline")}
        for make in (unanswered, recorded, questions, reruns):
            make()
        with_tools(destination)
        config(destination)
        shutil.copytree(PROJECT, destination / "project", ignore=shutil.ignore_patterns(".*", "outputs"))
    finally:
        shutil.rmtree(HOME)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
