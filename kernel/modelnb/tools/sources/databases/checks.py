"""Refuses what is plainly not one query that reads. Where it can, the database enforces that too."""

import re

import sqlglot
from sqlglot import exp

from modelnb.tools.tool import ToolError

from .settings import GUARDED
from .tokens import Token, significant

ONLY_READS = "This tool only reads: send one SELECT, which may start with WITH."
_SQLGLOT = {"postgresql": "postgres", "mssql": "tsql", "awsathena": "athena"}
_WRITES = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Into, exp.Lock, exp.Command, exp.Set)
# Names that lead to files, locks, other servers or stored passwords. PostgreSQL's functions are judged by its catalog.
_REFUSED = {
    "postgresql": r"pg_(authid|shadow|user_mappings?|subscription|hba_file_rules|ident_file_mappings|file_settings)"
    r"|_pg_user_mappings|user_mapping_options",
    "sqlite": r"load_extension|fts3_tokenizer|readfile|writefile",
    "mysql": r".*(outfile|dumpfile|load_file|get_lock|sys_exec|sys_eval)|authentication_string|global_priv",
}
_REFUSED_ELSEWHERE = r"open(rowset|query|datasource)|(xp|utl|dbms)_\w+|system\$\w+|nextval|exec|execute"


def check(tokens: list[Token], dialect: str) -> None:
    words = significant(tokens)
    if not words:
        raise ToolError(f"The query is empty. {ONLY_READS}")
    if Token("sign", ";") in words:
        raise ToolError(f"The query holds more than one statement. {ONLY_READS}")
    first = next((word for word in words if word.text != "("), words[0])
    if first.text.lower() not in ("select", "with", "values", "table"):
        raise ToolError(f"A statement that starts with {first.text[:40].upper()} is refused. {ONLY_READS}")
    for word in words:
        if word.text.lower() == "into" or re.fullmatch(_REFUSED.get(dialect, _REFUSED_ELSEWHERE), word.name):
            raise ToolError(f"{word.text[:80]} is refused, since it reaches beyond reading tables. {ONLY_READS}")
    _check_tree(without_values(tokens), dialect)


def without_values(tokens: list[Token]) -> str:
    return "".join("(NULL)" if token.kind == "placeholder" else token.text for token in tokens)


def _check_tree(query: str, dialect: str) -> None:
    try:
        trees = sqlglot.parse(query, read=sqlglot.Dialect.get(_SQLGLOT.get(dialect, dialect)))
    except Exception:
        # sqlglot knows less SQL than the database, which gives the better message too.
        if dialect in GUARDED:
            return
        raise ToolError("The query could not be checked for writes. Write it in plainer SQL.") from None
    if len(trees) > 1 or any(tree and tree.find(*_WRITES) for tree in trees):
        raise ToolError(f"The query would write or lock. {ONLY_READS}")
