"""Reading the [documents.NAME] tables of the user's config."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelnb.config import values
from modelnb.config.file import invalid, parse_table
from modelnb.errors import require_extra

EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
RERANK_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
# A name on the model hub, or a folder.
Model = str | Path


@dataclass(frozen=True)
class Collection:
    name: str
    folder: Path
    description: str = ""
    embedding_model: Model | None = None
    rerank_model: Model | None = None


def collections_of(config: object) -> list[Collection]:
    if not isinstance(config, dict) or not all(isinstance(table, dict) for table in config.values()):
        raise invalid("documents", 'give each folder a table: write [documents.NAME], then folder = "/PATH"')
    return [_collection(name, table) for name, table in sorted(config.items())]


def _collection(name: str, table: dict[str, object]) -> Collection:
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise invalid("documents", f"name the collection {name!r} with at most 64 letters, digits, - and _")
    given = parse_table(f"documents.{name}", table, _PARSERS)
    if "folder" not in given:
        raise invalid(f"documents.{name}", 'no folder is named. Add folder = "/PATH"')
    return Collection(
        name,
        given["folder"],
        given.get("description", ""),
        _chosen(name, given, "embeddings", "embedding_model", EMBEDDING_MODEL),
        _chosen(name, given, "rerank", "rerank_model", RERANK_MODEL),
    )


def _chosen(name: str, given: dict[str, Any], switch: str, key: str, default: str) -> Model | None:
    """Return the model that `key` names, or the default, if `switch` is on."""
    if key in given and switch not in given:
        raise invalid(f"documents.{name}", f"{key} has no effect alone. Add {switch} = true")
    if not given.get(switch):
        return None
    require_extra(f"documents.{name}.{switch}", "embeddings", "onnxruntime", "tokenizers", "huggingface_hub")
    model: Model = given.get(key, default)
    return model


def _folder(value: object) -> Path:
    text = values.text(value)
    if "\0" in text or not (path := Path(os.path.expanduser(text))).is_absolute():
        raise ValueError("an absolute path")
    return path


def _model(value: object) -> Model:
    if re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", text := values.text(value), re.ASCII):
        return text
    try:
        return _folder(text)
    except ValueError:
        raise ValueError("PUBLISHER/NAME on the Hugging Face hub, or the absolute path of a folder") from None


_PARSERS: dict[str, Callable[[object], object]] = {
    "folder": _folder,
    "description": values.text,
    "embeddings": values.switch,
    "embedding_model": _model,
    "rerank": values.switch,
    "rerank_model": _model,
}
