"""Comparing the outputs and files of two runs, with noise masked. See docs/comparison.md."""

from .canonical import outputs_digest
from .files import compare_files
from .outputs import compare
from .result import Comparison
