"""A read-only transaction still lets a function end a session, take a lock, or reach a file or another server.

Such functions are marked volatile, so the server's catalog names them, those of extensions too. Volatile functions
in a trusted language are let through: that is the default mark, and the transaction stops their writes.
"""

import re
from typing import Any

from modelnb.tools.tool import ToolError

from .checks import ONLY_READS
from .tokens import Token, significant

_HARMLESS = (
    r"random(_normal)?|gen_random_uuid|uuidv[47]|uuid_generate_v\w+|clock_timestamp|timeofday|pg_sleep\w*|system"
    r"|bernoulli|array_(sample|shuffle)|pg_(\w+_)?(relation|table|indexes|database)_size|pg_is_in_recovery"
)
# These run SQL that they get as text, though they are not marked volatile.
_RUN_TEXT = r"^(crosstab\d?|connectby|xpath_table|(table|schema|database)_to_xml\w*)$"
_SUSPECTS = """
SELECT DISTINCT p.proname FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang
WHERE p.proname = ANY(%s::pg_catalog.name[]) AND (p.proname ~ %s OR p.provolatile = 'v'
    AND (NOT l.lanpltrusted OR p.pronamespace = 'pg_catalog'::pg_catalog.regnamespace)) ORDER BY 1
"""


def refuse_side_effects(raw: Any, tokens: list[Token]) -> None:
    names = [name for name in _maybe_called(significant(tokens)) if not re.fullmatch(_HARMLESS, name)]
    if names and (found := raw.execute(_SUSPECTS, [names, _RUN_TEXT]).fetchone()):
        raise ToolError(f"The function {found[0]} is refused, since it can do more than read tables. {ONLY_READS}")


def _maybe_called(words: list[Token]) -> set[str]:
    """`value.name` calls a function too."""
    names = set()
    for before, word, after in zip([words[0], *words], words, [*words[1:], words[-1]], strict=False):
        if (before.text.lower(), word.text, after.kind) == ("u", "&", "quoted"):
            raise ToolError('A name written as U&"..." is refused. Write its characters as they are.')
        if word.name and (after.text == "(" or before.text == "."):
            names.add(word.name if word.kind == "word" else word.text[1:-1].replace('""', '"'))
    return names
