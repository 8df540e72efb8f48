"""Writes one table in each form that the readers take."""

import csv
import gzip

import openpyxl
import pyarrow
import pyarrow.parquet

FORMS = (".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet")


def write_table(path, rows):
    """The suffix decides the form. For Parquet, the first row is the header."""
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        write_parquet(path, [dict(zip(rows[0], row, strict=True)) for row in rows[1:]])
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def write_parquet(path, records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    return path
