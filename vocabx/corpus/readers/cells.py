"""Values as JSON, Python, databases and spreadsheets spell them. Every fault is a ValueError that names the cause."""

import ast
import json
import math
import re
import warnings
from typing import Any

MAX_DEPTH = 64
TOO_DEEP = f"the record is nested too deeply, past {MAX_DEPTH} levels; flatten it"
FLAGS = dict.fromkeys(("true", "t", "yes", "y", "on"), True) | dict.fromkeys(("false", "f", "no", "n", "off"), False)
# What programs write for a missing value. "None" and "N/A" are far more often a model's answer.
NULL_WORDS = {"NULL", "null", "(null)", "[NULL]", "\\N", "NaN", "nan", "NaT", "NA", "<NA>", "#N/A"}
OPENS_PYTHON = re.compile(r"\s*[\[{(][\s\[{(]*'")


class NullWord(str):
    """A table's cell that may be a missing value, or may be what was said."""


def number_of(value: Any) -> float | None:
    """None unless it is finite. Only flags, weights, statuses and temperatures are read, so a comma is a point."""
    if not isinstance(value, str | int | float):
        return None
    try:
        number = float(value.replace(",", ".").strip().removesuffix("%") if isinstance(value, str) else value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def flag_of(value: Any) -> bool | None:
    """None unless it is a yes or a no."""
    if isinstance(value, str) and value.strip().lower() in FLAGS:
        return FLAGS[value.strip().lower()]
    number = number_of(value)
    return bool(number) if number in (0, 1) else None


def parse_json(text: str) -> Any:
    try:
        return require_shallow(json.loads(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}, column {error.pos + 1})") from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def parse_cell(text: str) -> Any:
    """JSON, or a list or dict as pandas prints it."""
    try:
        return parse_json(text)
    except ValueError:
        value = _python_literal(text) if OPENS_PYTHON.match(text) else None
        if value is None:
            raise
        return value


def require_shallow(record: Any) -> Any:
    level = [record]
    for _ in range(MAX_DEPTH + 1):
        branches = [node for node in level if isinstance(node, dict | list)]
        if not branches:
            return record
        level = [child for node in branches for child in (node.values() if isinstance(node, dict) else node)]
    raise ValueError(TOO_DEEP)


def require_unicode(text: str, problem: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(problem) from None
    return text


class _WithoutNumpy(ast.NodeTransformer):
    """A frame that came from Parquet holds arrays, and prints them as `array([...], dtype=object)`."""

    def visit_Call(self, node: ast.Call) -> Any:
        is_array = isinstance(node.func, ast.Name) and node.func.id == "array" and node.args
        return self.visit(node.args[0]) if is_array else node

    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(None) if node.id == "nan" else node


def _python_literal(text: str) -> Any:
    """Nothing is run. None if it is no literal."""
    with_commas = re.sub(r"\}\r?\n +\{", "}, {", text.strip())  # numpy parts an array's objects by line breaks alone
    try:
        with warnings.catch_warnings(action="ignore"):  # about the escapes of what is not Python after all
            tree = _WithoutNumpy().visit(ast.parse(with_commas, mode="eval"))
        return parse_json(json.dumps(ast.literal_eval(tree)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
