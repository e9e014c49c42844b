"""Comparing the outputs and files of two runs, with noise masked. See docs/comparison.md."""

from .canonical import has_digest, outputs_digest
from .files import compare_files
from .noise import Masks, masks_of
from .outputs import compare, compare_shown, compare_with_digest, masked_whole
from .result import Comparison, worst
