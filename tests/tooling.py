"""What tests of host tools share: a module of real tools, enabled in the user's config."""

import json
from dataclasses import dataclass
from pathlib import Path

from modelnb.config import config_file

MODULE = '''
import datetime, json, os, signal, subprocess, time
from pathlib import Path
from typing import Literal

import modelnb

HERE = Path(__file__).parent


def note(*words):
    with open(HERE / "log", "a") as log:
        print(json.dumps(words), file=log)


@modelnb.tool(effect="pure")
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    print("tools may print")
    return a + b


@modelnb.tool(effect="read")
def price(item: str) -> float:
    """Today's price."""
    note("price", item)
    return json.loads((HERE / "prices.json").read_text())[item]


@modelnb.tool(effect="read")
def sent() -> int:
    return (HERE / "log").read_text().count('"send"')


@modelnb.tool
def send(to: str, text: str = "hello", idempotency_key: str = "") -> str:
    """Send a message."""
    note("send", to, text, idempotency_key)
    if to == "nobody":
        raise LookupError("no such person")
    return f"message {sent()}"


@modelnb.tool(effect="pure")
async def later(day: datetime.date, unit: Literal["days", "weeks"] = "days") -> dict:
    return {"day": day + datetime.timedelta(**{unit: 1})}


@modelnb.tool(effect="pure")
def table(rows: int):
    import pandas as pd

    return pd.DataFrame({"n": range(rows), "day": pd.Timestamp("2024-01-02"), "some": pd.array([None] * rows, "Int64")})


@modelnb.tool(effect="read", timeout=1)
def misbehave(how: str):
    if how == "hang":
        note("hang", os.getpid(), subprocess.Popen(["sleep", "600"]).pid)
        time.sleep(600)
    if how == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    return {"exit": lambda: os._exit(3), "huge": lambda: "x" * 3_000_000, "odd": object, "raise": lambda: 1 / 0}[how]()


@modelnb.tool(effect="read")
def linger() -> None:
    note("linger", os.getpid())
    time.sleep(600)
'''


@dataclass
class Tools:
    folder: Path

    def __post_init__(self):
        self.folder.mkdir()
        (self.folder / "shop.py").write_text(MODULE)
        (self.folder / "log").touch()
        self.prices(tea=2.5, rice=4)
        self.configure()

    def configure(self, more=""):
        config_file().parent.mkdir(parents=True, exist_ok=True)
        config_file().write_text(f"[tools]\nmodules = [{json.dumps(str(self.folder / 'shop.py'))}]\n{more}")

    def define(self, code):
        with open(self.folder / "shop.py", "a") as module:
            print(code, file=module)

    def remove(self):
        config_file().unlink()

    def prices(self, **prices):
        (self.folder / "prices.json").write_text(json.dumps(prices))

    def log(self, kind):
        lines = map(json.loads, (self.folder / "log").read_text().splitlines())
        return [words[1:] for words in lines if words[0] == kind]
