"""Examining a data file, and writing the plain pandas that loads it.

`formats` picks a reader. For CSV and sheets, `scanning` finds the rows and summarises the columns, `inference` chooses
each column's conversion, and `cleanup` turns both into code. `loader_cell` joins the tables' code into one cell.
"""

from .formats import read_file, read_folder
from .reading import Reading
