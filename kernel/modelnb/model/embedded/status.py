"""What can be said about the embedded model without starting it."""

from importlib.util import find_spec

from modelnb.errors import Error
from modelnb.files import format_size

from ..endpoint import Endpoint
from .weights import locate

_PACKAGES = {"xllamacpp": "xllamacpp", "gguf": "gguf", "huggingface_hub": "huggingface-hub"}


def missing_packages() -> str | None:
    missing = " ".join(package for module, package in _PACKAGES.items() if not find_spec(module))
    if not missing:
        return None
    return (
        f"The embedded model needs packages that are not installed. Run `pip install {missing}`, "
        'or `pip install ".[local]"` in a clone.'
    )


def problem(endpoint: Endpoint) -> str | None:
    try:
        locate(endpoint.name, endpoint.model_dir)
    except (Error, OSError) as error:
        return str(error)
    return missing_packages()


def describe(endpoint: Endpoint) -> str:
    try:
        weights = locate(endpoint.name, endpoint.model_dir)
        if weights.file.exists():
            state = f"{weights.file} ({format_size(weights.file.stat().st_size)})"
        elif weights.folder:
            state = f"{weights.folder} will be converted on first use"
        else:
            state = f"{weights.repository} will be downloaded on first use"
    except (Error, OSError):
        state = "no weights found"
    return f"{endpoint.label}, embedded: {state}"
