"""The script that the sandbox starts: sets up the import path, then hands over to the package."""

from __future__ import annotations

import gc
import importlib.machinery
import importlib.util
import json
import os
import sys

# Not `modelnb`: the user's environment may hold another version of it, or none.
PACKAGE = "_modelnb_guest"


def read_bytecode_directly(flag: int) -> None:
    """Have imports open bytecode with a flag that skips the monitor, which would add a tenth to their time."""
    loader = importlib.machinery.SourceFileLoader
    through_monitor = loader.get_data

    def get_data(self: importlib.machinery.SourceFileLoader, path: str) -> bytes:
        if "/__pycache__/" not in str(path):
            return through_monitor(self, path)
        try:
            with open(os.open(path, os.O_RDONLY | flag), "rb") as file:
                return file.read()
        except PermissionError:
            return through_monitor(self, path)

    loader.get_data = get_data  # type: ignore[assignment,method-assign]


def main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    if sys.path and os.path.realpath(sys.path[0]) == os.path.realpath(here):
        del sys.path[0]
    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(here, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)

    if sys.flags.no_site:
        import site

        for add_builtins in (site.sethelper, site.setquit, site.setcopyright):
            add_builtins()
    launch = json.loads(os.environ.pop("MODELNB_LAUNCH"))
    if launch["unmonitored"]:
        read_bytecode_directly(launch["unmonitored"])
    for layer in reversed(launch["layers"]):
        importlib.import_module(PACKAGE + ".imports").add_layer(layer)
    if launch["job"] == "matplotlib":
        os.chdir(os.environ["TMPDIR"])
        importlib.import_module("matplotlib.font_manager")
    elif launch["job"] == "jedi":
        os.chdir(os.environ["TMPDIR"])
        for text in ("pri", "text.s", "items.a", "os.pa"):
            names = {"text": "", "items": [], "os": os}
            for completion in importlib.import_module("jedi").Interpreter(text, [names]).complete()[:5]:
                completion.get_signatures()
    else:
        # The debugger is not relayed, and importing it is a good part of a kernel's start.
        sys.modules["debugpy"] = None  # type: ignore[assignment]
        # What these imports make lives as long as the kernel, so no collection need look at it, now or later.
        gc.disable()
        kernel = importlib.import_module(PACKAGE + ".kernel")
        app = kernel.prepare()
        gc.freeze()
        gc.enable()
        if launch["searches"]:
            importlib.import_module(PACKAGE + ".hidden_folders").watch(**launch["searches"])
        if launch["job"] == "forkserver":
            importlib.import_module(PACKAGE + ".forkserver").serve(app, launch)
            return
        kernel.serve(app, launch["sockets"], launch["key"])


if __name__ == "__main__":
    main()
