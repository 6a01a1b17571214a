"""Prints the columns of the oldest Parquet file in a history folder, as Arrow reads them."""

import json
import sys
from pathlib import Path

import pyarrow.parquet

if __name__ == "__main__":
    table = pyarrow.parquet.read_table(min(Path(sys.argv[1]).glob("*.full/*.parquet")))
    assert table.schema.field("time").type == pyarrow.timestamp("ns", "UTC")
    print(json.dumps(table.drop_columns("time").to_pydict()))
