"""Data files as people save them, and the plain pandas that loads them."""

from .formats import read_file, read_folder
from .reading import Reading

__all__ = ["Reading", "read_file", "read_folder"]
