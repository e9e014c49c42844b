"""Photograph a real turn with scripted replies: PYTHONPATH=tests:notebooks python docs/screenshot.py [OUT [THEME]]"""

import sys
import tempfile
from pathlib import Path

import sample_sales
from make_examples import script

from jupyterlab_driver import Lab, Server, chromium
from scripted import ScriptedModel


def photograph(output: Path, theme: str) -> None:
    _, [[question, *replies]] = script("sales")
    with tempfile.TemporaryDirectory() as top, Server(top) as server, chromium() as browser:
        sample_sales.write(server.root / "sales.csv")
        server.set("@jupyterlab/apputils-extension:themes", theme=theme)
        lab = Lab(server, browser, server.root, width=1100, height=850)
        with ScriptedModel(replies) as model:
            server.configure(model="scripted", base_url=model.url)
            lab.open(f"%%ask --data sales.csv\n{question}")
            lab.page.evaluate("() => jupyterapp.shell.collapseLeft()")
            lab.run(0)
            lab.page.wait_for_selector(".modelnb-Badge[data-verdict='reproduced']")
        lab.save()
        lab.page.screenshot(path=output)


if __name__ == "__main__":
    output = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_suffix(".png")
    photograph(output, sys.argv[2] if sys.argv[2:] else "JupyterLab Light")
