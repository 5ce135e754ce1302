"""The normal form of SQL and Python, in which layout, comments and the like make no difference."""

import ast
import logging
import re
import warnings
from functools import lru_cache

import sqlglot
from sqlglot import exp

FENCED = re.compile(r"\s*```[\w+#-]*[ \t]*\r?\n((?:(?!```).)*)```\s*", re.DOTALL)
SQL_OPENING = re.compile(
    r"(?:\s|\(|--.*\n)*(?:SELECT|WITH|INSERT|UPDATE|DELETE|MERGE|CREATE|ALTER|DROP)\b", re.IGNORECASE
)
SQL_DIALECTS = ("", "sqlite", "postgres", "mysql", "tsql", "bigquery", "snowflake")  # the first is their common part

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # its warnings quote the answer


def is_code(answer: str) -> bool:
    return bool(FENCED.fullmatch(answer)) or parses(answer)


def parses(answer: str) -> bool:
    return _parsed_form(_unfenced(answer)) is not None


def normal_form(answer: str) -> str:
    """Text that is neither SQL nor Python only loses its fence, and the space around it."""
    source = _unfenced(answer)
    return _parsed_form(source) or source


def _unfenced(answer: str) -> str:
    fenced = FENCED.fullmatch(answer)
    return (fenced[1] if fenced else answer).strip()


@lru_cache(maxsize=2**15)
def _parsed_form(source: str) -> str | None:
    return _sql_form(source) or _python_form(source)


def _sql_form(source: str) -> str | None:
    if not SQL_OPENING.match(source):
        return None
    for dialect in SQL_DIALECTS:
        try:
            parsed = sqlglot.parse(source, dialect)  # with a Semicolon for a comment after the last statement
            statements = [statement for statement in parsed if statement and not isinstance(statement, exp.Semicolon)]
            if not any(isinstance(statement, exp.Command) for statement in statements):  # what sqlglot gave up on
                return "; ".join(_renamed(statement).sql(dialect, comments=False) for statement in statements)
        except Exception:  # on broken input, sqlglot raises more than its own errors
            continue
    return None


def _renamed(statement: "exp.Expr") -> "exp.Expr":
    """Unquoted names go to lower case, and the tables' aliases are numbered in order."""
    for identifier in statement.find_all(exp.Identifier):
        if not identifier.quoted:
            identifier.set("this", identifier.name.lower())
    tables = [table for table in statement.find_all(exp.Table, bfs=False) if table.alias]
    aliases = dict.fromkeys(table.alias for table in tables)
    new_names = {alias: f"_table{number}" for number, alias in enumerate(aliases)}
    for column in statement.find_all(exp.Column):
        if column.table in new_names:
            column.set("table", exp.to_identifier(new_names[column.table]))
    for table in tables:
        table.args["alias"].set("this", exp.to_identifier(new_names[table.alias]))
    return statement


def _python_form(source: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    # A word, a number and `label: value` parse too, so a program must do something.
    does_something = any(not isinstance(statement, ast.Expr | ast.AnnAssign) for statement in tree.body)
    return ast.dump(tree) if does_something else None
