"""Downloading weights from the model hub: the publisher's GGUF if there is one, else safetensors."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm  # type: ignore[import-untyped]

from modelnb.errors import Error, UnavailableError
from modelnb.files import format_size
from modelnb.text import clip, printable_line

from .convert import read_llama
from .report import Report
from .weights import best_gguf, require_space

_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_REFUSALS = (401, 403, 404)


@dataclass(frozen=True)
class _Repository:
    name: str
    # One commit for all files, so that a push in between can't mix two models.
    commit: str | None
    files: list[str]

    def size(self, file: str) -> int:
        return hub.get_hf_file_metadata(hub.hf_hub_url(self.name, file, revision=self.commit)).size or 0

    def fetch(self, file: str, folder: Path, bar: Any = None) -> None:
        hub.hf_hub_download(self.name, file, revision=self.commit, local_dir=folder, tqdm_class=bar)


def download(name: str, work: Path, report: Report) -> Path:
    """Download a model into `work`, and return its GGUF file or the folder to convert."""
    try:
        return _download(name, work, report)
    except Error:
        raise
    # The client raises the errors of whichever transport it uses.
    except Exception as error:
        raise UnavailableError(
            "model-weights",
            f"Can't download {name} ({clip(printable_line(str(error)), 200)}). Check the network and the disk, "
            "or name a folder that holds the weights with MODELNB_MODEL_DIR.",
        ) from None


def _download(name: str, work: Path, report: Report) -> Path:
    source = _find(name)
    if source and (gguf := best_gguf(source.files)):
        _fetch_weights(source, [gguf], work, report)
        return work / gguf
    if (sibling := _find(f"{name}-GGUF")) and (gguf := best_gguf(sibling.files)):
        _fetch_weights(sibling, [gguf], work, report)
        return work / gguf
    tensors = [file for file in (source.files if source else []) if _is_tensors(file)]
    if not source or not tensors:
        raise UnavailableError(
            "model-not-found",
            f"The model hub offers no GGUF or safetensors weights for {name}. Check the name; a gated model "
            "needs HF_TOKEN. For a file or folder of yours, write local/./PATH.",
        )
    for file in set(_DESCRIPTIONS) & set(source.files):
        source.fetch(file, work)
    # A model that can't be converted is refused before its weights are fetched.
    read_llama(work, name)
    _fetch_weights(source, tensors, work, report)
    return work


def _is_tensors(file: str) -> bool:
    return file.startswith("model") and file.endswith(".safetensors") and "/" not in file


def _find(name: str) -> _Repository | None:
    try:
        info = hub.model_info(name, timeout=30)
    except HfHubHTTPError as error:
        if error.response.status_code in _REFUSALS:
            return None
        raise
    return _Repository(name, info.sha, [file.rfilename for file in info.siblings or []])


def _fetch_weights(repository: _Repository, files: list[str], work: Path, report: Report) -> None:
    sizes = {file: repository.size(file) for file in files}
    total, done = sum(sizes.values()), 0
    missing = sum(size for file, size in sizes.items() if not (work / file).exists())
    # A converted file is at most 0.55 of its 16-bit source, and both exist for a moment.
    require_space(work, missing + (int(total * 0.55) if _is_tensors(files[0]) else 0))
    if missing:
        report.notice(f"Downloading {repository.name} ({format_size(missing)}) to {work.parent}, once.")
    report.progress("Downloading", 0, total)
    for file, size in sizes.items():
        repository.fetch(file, work, _bar(report, done, total))
        done += size
    report.progress("Downloading", total, total)


def _bar(report: Report, before: int, total: int) -> Any:
    """Return a tqdm class that draws nothing, and reports its progress to the parent."""

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            if 0 < (done := before + int(self.n)) < total:
                report.progress("Downloading", done, total)

    return Bar
