"""Takes this machine's folders out of a page that will be sent."""

import html
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from modelnb.notebook import parameters
from modelnb.notebook.cells import Notebook
from modelnb.proof import provenance

_FOLDERS = re.compile(r"(?<![\w/.:…<-])(?:/[\w.@+~-]+)+/(?=[\w.@+~-])")


def folders_of(notebook: Notebook, folder: Path | None) -> set[Path]:
    """Return the user's home, the notebook's folder, and the folders of the inputs that parameters name in full."""
    found = {Path.home(), *([folder] if folder else [])}
    read = {PurePath(each.path).name for each in provenance.recorded(notebook)}
    return found | folders_in(parameters.values_of(notebook).values(), read)


def folders_in(values: Iterable[object], read: Iterable[str] = ()) -> set[Path]:
    """Return the folders of the values that are absolute paths of files: ones that exist, or with a name in `read`."""
    paths = (Path(value) for value in values if isinstance(value, str) and value.startswith("/"))
    return {path.parent for path in paths if path.name in read or os.path.exists(path)}


def without(folders: Iterable[Path], page: str) -> str:
    """Return a page with `…` in place of these folders. Other paths may be data, such as a web server's, and stay."""
    names = sorted((html.escape(str(each), quote=False) for each in folders if each.name), key=len, reverse=True)
    if not names:
        return page
    return re.sub(rf"(?<![\w/+.<-])(?:{'|'.join(map(re.escape, names))})(?![\w+-])", "…", page)


def without_any(message: str) -> str:
    """Return an error's message with only the last part of each absolute path."""
    return _FOLDERS.sub("…/", message)
