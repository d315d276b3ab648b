"""The way that docs/report.md gives to read the tables."""

import pandas

TEXT = ["split", "id", "speaker", "findings", "text", "detail"]


def read_table(path):
    kinds = dict.fromkeys(TEXT, str)
    table = pandas.read_csv(
        path, sep="\t", dtype=kinds, keep_default_na=False, na_values={"drop_db": "nan"}
    )
    for name in table.columns.intersection(TEXT):
        table[name] = table[name].str.removeprefix("'")
    return table
