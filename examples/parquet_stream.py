"""Fit a Parquet file batch by batch, holding one batch in memory at a time.

    python examples/parquet_stream.py [FILE TARGET]

Every other column of FILE is a feature, and rows with a null are left out. With no arguments, a
file of made-up trips is written to a temporary directory. Needs pyarrow and tqdm.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

import fastlr

BATCH_ROWS = 100_000


def fit_parquet(path: Path, target: str) -> fastlr.LinearRegression:
    model = fastlr.LinearRegression()
    with pq.ParquetFile(path) as file, tqdm(total=file.metadata.num_rows, unit="row") as bar:
        features = [name for name in file.schema_arrow.names if name != target]
        for batch in file.iter_batches(BATCH_ROWS):
            complete = batch.drop_null()
            model.partial_fit(complete.select(features), complete[target])
            bar.update(batch.num_rows)
    return model


def write_trips(path: Path, batches: int = 10) -> None:
    """fare = 3 + 1.8 km + 0.4 minutes + 5 airport + noise, and 1% of the fares are missing."""
    rng = np.random.default_rng(0)
    schema = pa.schema({"km": "f8", "minutes": "f8", "airport": "bool", "fare": "f8"})
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for _ in range(batches):
            km = rng.gamma(2, 3, BATCH_ROWS)
            minutes = km * rng.uniform(1.5, 4, BATCH_ROWS)
            airport = rng.random(BATCH_ROWS) < 0.05
            fare = 3 + 1.8 * km + 0.4 * minutes + 5 * airport + rng.normal(0, 2, BATCH_ROWS)
            fare_or_null = pa.array(fare, mask=rng.random(BATCH_ROWS) < 0.01)
            writer.write_table(pa.table([km, minutes, airport, fare_or_null], schema=schema))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a Parquet file batch by batch.")
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("target", nargs="?", default="fare")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.file or Path(folder, "trips.parquet")
        if arguments.file is None:
            write_trips(path)
        print(fit_parquet(path, arguments.target).summary())


if __name__ == "__main__":
    main()
