"""The same conversations in each form that logs take."""

import bz2
import csv
import gzip
import io
import json
import lzma

import polars as pl
from xopen import xopen


def parts(record):
    return [message["content"] for message in record["messages"]]


def messy(record):
    system, user, answer = parts(record)
    lines = [{"type": "text", "text": line} for line in user.split("\n")]
    halves = [{"type": "text", "text": half} for half in (answer[:5], answer[5:])]
    turns = [("Developer", system), (" USER", lines), ("Assistant", halves)]
    return {"id": 7, "messages": [{"role": role, "content": content, "name": None} for role, content in turns]}


def sharegpt(record):
    speakers = ("system", "human", "gpt")
    return {"conversations": [{"from": who, "value": text} for who, text in zip(speakers, parts(record), strict=True)]}


def exchange(record):
    *context, answer = record["messages"]
    return {"request": {"model": "m", "messages": context}, "response": {"choices": [{"index": 0, "message": answer}]}}


def columns(*names, **constant):
    return lambda record: dict(zip(names, parts(record), strict=True)) | constant


SHAPES = {
    "messages": lambda record: record,
    "messy": messy,
    "sharegpt": sharegpt,
    "alpaca": columns("system", "instruction", "output", input=""),
    "completion": columns("System", "Prompt", "Completion"),
    "exchange": exchange,
}


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def table(rows, delimiter=",", above="", below="", spell=json.dumps):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows({key: cell if isinstance(cell, str) else spell(cell) for key, cell in row.items()} for row in rows)
    return (above + text.getvalue() + below).encode()


def by_column(rows):
    return {key: {str(number): row[key] for number, row in enumerate(rows)} for key in rows[0]}


def parquet(rows):
    data = io.BytesIO()
    pl.DataFrame(rows).write_parquet(data)
    return data.getvalue()


def zstandard(data):
    packed = io.BytesIO()
    with xopen(packed, "wb", format="zst", threads=0) as file:
        file.write(data)
    return packed.getvalue()


CONTAINERS = {
    "log.jsonl": json_lines,
    "windows.jsonl": lambda rows: b"\xef\xbb\xbf\r\n" + json_lines(rows).replace(b"\n", b" \r\n\r\n"),
    "log.jsonl.gz": lambda rows: gzip.compress(json_lines(rows)),
    "log.ndjson.zst": lambda rows: zstandard(json_lines(rows)),
    "lines.json": json_lines,
    "array.json": lambda rows: json.dumps(rows).encode(),
    "indented.JSON.xz": lambda rows: lzma.compress(json.dumps(rows, indent=2).encode("utf-8-sig")),
    "log.csv": table,
    "excel.csv": lambda rows: table(rows, ";", above="\ufeffsep=;\r\nRequests in May;;\r\n;;\r\n", below=";;\r\n"),
    "log.tsv.bz2": lambda rows: bz2.compress(table(rows, "\t")),
    "pandas.csv": lambda rows: table([{"": number, **row} for number, row in enumerate(rows)], spell=repr),
    "pandas.json": lambda rows: json.dumps(by_column(rows)).encode(),
    "page.json": lambda rows: json.dumps({"data": rows, "meta": {"page": 1}}, indent=1).encode(),
    "log.parquet": parquet,
    "log.parquet.gz": lambda rows: gzip.compress(parquet(rows)),
}


def write(folder, container, shape, records):
    (folder / container).write_bytes(CONTAINERS[container]([SHAPES[shape](record) for record in records]))
    return folder / container
