"""Every way from a table with keys to a fit for each key."""

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.dataframe
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset

import steepest
import steepest.dask
from tests.differential.routes import pickled, saved

GROUP_ROUTES = {}


def group_route(send):
    GROUP_ROUTES[send.__name__] = send
    return send


@dataclass
class KeyedTable:
    """The targets, the keys and the weights are columns, given by their names."""

    table: pd.DataFrame
    y: str | list
    by: str | list
    weights: str | None
    ridge: float
    settings: dict
    cuts: tuple  # where the chunks begin
    held: Callable = lambda frame: frame

    @property
    def frames(self):
        ends = itertools.pairwise([0, *self.cuts, len(self.table)])
        return [self.table.iloc[slice(*each)] for each in ends]

    def accumulator(self):
        return steepest.Accumulator(by=self.by, **self.settings)

    def update(self, stream, frame):
        return stream.update(self.held(frame), self.y, self.weights)

    def fit(self, X, call=steepest.fit_groups):
        return call(X, self.y, by=self.by, weights=self.weights, ridge=self.ridge, **self.settings)


@group_route
def in_memory(keyed):
    return keyed.fit(keyed.held(keyed.table))


@group_route
def chunked(keyed, keep=lambda stream: stream):
    """Every other chunk has its columns reversed, once the first rows have set their order."""
    stream = keep(keyed.accumulator())
    for i, frame in enumerate(keyed.frames):
        stream = keep(keyed.update(stream, frame.iloc[:, :: -1 if i % 2 and stream.n_rows else 1]))
    return stream.fit(keyed.ridge)


@group_route
def saved_and_resumed(keyed):
    return saved(chunked(keyed, saved))


@group_route
def merged(keyed):
    streams = [keyed.update(keyed.accumulator(), frame) for frame in keyed.frames]
    rng = np.random.default_rng(len(keyed.table))
    while len(streams) > 1:
        rng.shuffle(streams)
        streams.append(streams.pop().merge(pickled(streams.pop())))
    return streams[0].fit(keyed.ridge)


@group_route
def on_dask(keyed):
    frame = dask.dataframe.from_pandas(keyed.table, npartitions=len(keyed.frames))
    with dask.config.set(scheduler="synchronous"):  # in this thread, so on the chosen backend
        return keyed.fit(frame, steepest.dask.fit_groups)


@group_route
def iterated(keyed):
    return keyed.fit(map(keyed.held, keyed.frames))


def on_parquet(keyed, scan):
    """A file for each chunk."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{i}.parquet")) for i in range(len(keyed.frames))]
        for path, frame in zip(paths, keyed.frames, strict=True):
            frame.to_parquet(path, index=False)
        return keyed.fit(scan(paths))


@group_route
def parquet_by_polars(keyed):
    return on_parquet(keyed, pl.scan_parquet)


@group_route
def parquet_by_arrow(keyed):
    return on_parquet(keyed, pyarrow.dataset.dataset)


@group_route
def parquet_by_duckdb(keyed):
    with duckdb.connect() as connection:
        return on_parquet(keyed, connection.read_parquet)
