"""Whether two runs gave the same outputs and files, once noise is masked. See docs/comparison.md."""

from .canonical import outputs_digest
from .outputs import compare
from .result import Comparison
from .written import compare_files

__all__ = ["Comparison", "compare", "compare_files", "outputs_digest"]
