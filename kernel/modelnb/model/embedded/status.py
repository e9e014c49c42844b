"""What can be said about the embedded model without starting it."""

from modelnb.errors import Error, require_extra
from modelnb.files import format_size
from modelnb.model.endpoint import Endpoint

from .weights import locate


def require_packages() -> None:
    require_extra("The embedded model", "local", "xllamacpp", "gguf", "huggingface_hub", "tqdm")


def problem(endpoint: Endpoint) -> str | None:
    try:
        locate(endpoint.name, endpoint.model_dir)
        require_packages()
    except (Error, OSError) as error:
        return str(error)
    return None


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
