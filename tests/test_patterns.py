import re
from pathlib import Path

import modelnb


def test_no_group_has_a_possessive_quantifier():
    """Before Python 3.11.5, as on Debian 12, such a group can match wrongly. Write `(?>(...)*)` instead."""
    possessive = re.compile(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+")
    sources = list(Path(modelnb.__file__).parent.rglob("*.py"))
    assert sources
    assert [path.name for path in sources if possessive.search(path.read_text())] == []
