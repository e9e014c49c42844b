"""`report`: saves a notebook's page for a reader, as HTML or PDF."""

from dataclasses import dataclass
from pathlib import Path

from modelnb.errors import InputError
from modelnb.files import mode_of_copy, require_folder_for
from modelnb.kept import Owner
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook
from modelnb.proof import origin

from . import pdf, reader
from .contents import Options
from .standing import State


@dataclass(frozen=True)
class ReportResult:
    """The file that was written, and what it tells its reader to mind. `reason` explains `proof`."""

    notebook: Path
    output: Path
    proof: State
    reason: str
    false_claims: list[str]
    unchecked_claims: list[str]
    input_changes: list[str]
    doubts: list[str]
    findings: list[str]
    unanswered: list[str]
    errors: list[str]
    notes: list[str]


def save(path: Path, output: Path | None, options: Options, unsaved: Notebook | None = None) -> ReportResult:
    """Write the report of the notebook at `path`, by default beside it. `unsaved` is what an editor has of it."""
    notebook = file.read(path) if unsaved is None else unsaved
    output = output or path.with_suffix(".html")
    is_pdf = output.suffix.lower() == ".pdf"
    if not is_pdf and output.suffix.lower() not in (".html", ".htm"):
        raise InputError("usage", f"{output} is not a report's name. Give one that ends in .html or .pdf.")
    if output.exists() and (not output.is_file() or output.samefile(path)):
        raise InputError("usage", f"{output} is the notebook, or not a regular file. Choose another name with -o.")
    if output.is_symlink():
        # A stranger's folder may hold report.html as a link to any file of the user's.
        raise InputError("usage", f"{output} is a link. Name the file itself with -o.")
    require_folder_for(output)
    page = reader.render(notebook, path.name, origin.folder_of(path, notebook), options)
    content = pdf.from_html(page.html) if is_pdf else page.html.encode()
    notes = Owner(path).save(output, content, mode_of_copy(path))
    told = {name: value for name, value in vars(page).items() if name not in ("html", "title", "standing")}
    return ReportResult(path, output, page.standing.state, page.standing.reason, **told, notes=notes)
