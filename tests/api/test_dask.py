"""Dask arrays and frames give the in-memory fit, on the local scheduler and on a cluster."""

import logging
import os
import pickle
import time
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import steepest
import steepest.dask
from steepest._jobs.fitting import FitJob
from tests.api.test_accumulator import assert_close, assert_same, houses


@pytest.fixture
def problem(rng):
    X = rng.normal(size=(600, 4)) + 5
    return X, X @ [1, 2, 3, 4] + rng.normal(size=600)


def unknown(array, chunks):
    lazy = da.from_array(array, chunks)
    return lazy[da.ones(len(array), dtype=bool, chunks=lazy.chunks[:1])]


def cuts(size):
    points = st.lists(st.integers(1, size - 1), max_size=5, unique=True)
    return points.map(lambda at: tuple(np.diff([0, *sorted(at), size]).tolist()))


@settings(max_examples=25)
@given(st.data())
def test_any_chunks_give_the_fit_of_all_rows(backend, problem, data):
    draw, (X, y) = data.draw, problem
    y = np.c_[y, X[::-1, 0]] if draw(st.booleans()) else y
    weights = np.arange(600) % 4 if draw(st.booleans()) else None
    options = {"degree": draw(st.integers(1, 2)), "ridge": draw(st.sampled_from([0, 2]))}
    rows = draw(cuts(600))

    def lazy(array):
        chunks = (draw(st.just(rows) | cuts(600)), *(draw(cuts(n)) for n in array.shape[1:]))
        return draw(st.sampled_from([da.from_array, unknown]))(array, chunks)

    lazy_X, lazy_weights = lazy(X), None if weights is None else lazy(weights)
    model = steepest.dask.fit(lazy_X, lazy(y), weights=lazy_weights, **options)
    assert_same(model, steepest.fit(X, y, weights=weights, **options), 1e-8)
    assert_close(steepest.dask.predict(model, lazy_X).compute(), model.predict(X))


def test_unknown_chunks_that_differ_though_they_are_as_many(problem):
    X, y = problem
    model = steepest.dask.fit(unknown(X, ((100, 500), 4)), unknown(y, ((500, 100),)))
    assert_same(model, steepest.fit(X, y))


def test_a_filter_that_empties_chunks(problem):
    X, y = problem
    table, kept = da.from_array(np.c_[X, y], (50, 2)), np.arange(600) % 300 > 120
    table = table[da.from_array(kept, 50)]
    model = steepest.dask.fit(table[:, :-1], table[:, -1])
    assert_same(model, steepest.fit(X[kept], y[kept]))
    assert_allclose(steepest.dask.predict(model, table[:, :-1]).compute(), model.predict(X[kept]))


@pytest.mark.parametrize("held", [np.array, list, pd.Series])
def test_targets_and_weights_in_memory(held, problem):
    X, y = problem
    model = steepest.dask.fit(da.from_array(X[:, 0], 250), held(y), weights=held(X[:, 1]))
    assert_same(model, steepest.fit(X[:, 0], y, weights=X[:, 1]))
    predicted = steepest.dask.predict(model, da.from_array(X[:, 0], 250))
    assert predicted.chunks == ((250, 250, 100),)
    assert_close(predicted.compute(), model.predict(X[:, 0]))


@pytest.mark.parametrize(
    "lazy_y",
    [
        lambda frame, y: frame["price"],
        lambda frame, y: dd.from_pandas(y, npartitions=4),
        lambda frame, y: frame["price"].values,
        lambda frame, y: y,
    ],
)
def test_frames_whose_partitions_lack_levels(lazy_y, rng):
    X, y = houses(rng)
    frame = dd.from_pandas(X.assign(price=y), npartitions=7)
    model = steepest.dask.fit(frame[list(X)], lazy_y(frame, y), degree=2)
    assert_same(model, steepest.fit(X, y, degree=2), 1e-7)


def test_a_parquet_file_filtered_and_weighted(rng, tmp_path):
    X, y = houses(rng, 300)
    whole = X.assign(price=y, rent=rng.normal(size=300), trust=rng.random(300))
    dd.from_pandas(whole, npartitions=9).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    frame, whole = frame[frame["town"] != "Cork"], whole[whole["town"] != "Cork"]
    for target in "price", ["price", "rent"]:
        model = steepest.dask.fit(frame[list(X)], frame[target], weights=frame["trust"])
        assert_same(model, steepest.fit(whole[list(X)], whole[target], weights=whole["trust"]))
        predicted = steepest.dask.predict(model, frame).compute()
        assert_allclose(predicted, model.predict(whole))
        assert predicted.index.equals(frame.compute().index)


@pytest.fixture
def merged(rng):
    a = pd.DataFrame({"k": rng.permutation(2000), "u": rng.normal(size=2000)})
    b = pd.DataFrame({"k": np.arange(2000), "v": rng.normal(size=2000)})
    x = dd.from_pandas(a, npartitions=5).merge(dd.from_pandas(b, npartitions=4), on="k")
    return x.assign(y=2 * x.u - 3 * x.v, w=1 + x.v**2)


@pytest.mark.parametrize("partitions", [None, 2, 5])
def test_parts_of_a_merge_stay_in_step(partitions, merged):
    X = merged[["u", "v"]]
    X = X.repartition(npartitions=partitions) if partitions else X
    for _ in range(3):
        assert_allclose(steepest.dask.fit(X, merged.y, weights=merged.w).coef, [2, -3])


def test_rows_that_were_shuffled_apart_are_refused(merged):
    X, y = merged[["u", "v"]], merged.y
    for data in (X.persist(), y), (X, y.compute()), (X.u.values, y.values):
        with pytest.raises(ValueError, match="cannot be matched"):
            steepest.dask.fit(*data)
    assert_allclose(steepest.dask.fit(X.values, y.values).coef, [2, -3])  # the same shuffles
    whole = merged.persist()
    assert_allclose(steepest.dask.fit(whole[["u", "v"]].values, whole.y.values).coef, [2, -3])


def test_separate_shuffles_need_unique_labels(rng):
    def fit(k):
        table = pd.DataFrame({"k": k, "x": rng.normal(size=200)}).eval("y = 2 * x")
        X, y = (dd.from_pandas(table[["k", name]], npartitions=3) for name in "xy")
        X, y = (part.set_index("k", divisions=[0, 50, 199]) for part in (X, y))
        return steepest.dask.fit(X, y.y)

    assert_allclose(fit(rng.permutation(200)).coef, [2])
    with pytest.raises(ValueError, match="cannot be matched"):
        fit(rng.permutation(200) // 2)


@pytest.mark.parametrize("write_index", [False, True])
@pytest.mark.parametrize("files", [8, 3])
def test_parquet_that_is_persisted_or_in_two_folders(files, write_index, rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(400, 6)), columns=list("abcdey"))
    for name, part, count in ("all", table, 8), ("y", table[["y"]], files):
        stored = dd.from_pandas(part, npartitions=count)
        stored.to_parquet(tmp_path / name, write_index=write_index)
    frame, other = dd.read_parquet(tmp_path / "all"), dd.read_parquet(tmp_path / "y")
    X, expected = frame[["a", "b"]], steepest.fit(table[["a", "b"]], table.y)
    for data in (X.persist(), frame.y), (X, frame.y.persist()), (X, other.y), (X, table.y):
        assert_same(steepest.dask.fit(*data), expected)


def test_a_shared_source_is_read_once(rng):
    X, y = houses(rng)
    whole, reads = X.assign(price=y), []

    def read(start):
        reads.append(start)
        return whole[start : start + 40]

    frame = dd.from_map(read, [0, 40, 80], meta=whole[:0])
    assert_same(steepest.dask.fit(frame[list(X)], frame["price"]), steepest.fit(X, y))
    assert sorted(reads) == [0, 40, 80]


def test_predict_is_lazy_and_tells_models_apart(problem):
    X, y = problem
    lazy, models = da.from_array(X, 200), (steepest.fit(X, y), steepest.fit(X, -y))
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        up, down = (steepest.dask.predict(model, lazy) for model in models)
    assert_allclose((up - down).compute(), 2 * models[0].predict(X))


def test_bad_input_is_named(problem):
    X, y = problem
    lazy = da.from_array(X, 200)
    with pytest.raises(TypeError, match="must be a Dask array or frame"):
        steepest.dask.fit(X, y)
    with pytest.raises(ValueError, match="X has 600 rows, but y has 599"):
        steepest.dask.fit(lazy, unknown(y[1:], 200))
    with pytest.raises(ValueError, match="NaN in row 50") as caught:
        steepest.dask.fit(lazy, np.where(np.arange(600) == 250, np.nan, y))
    assert "partition" in caught.value.__notes__[0]
    with pytest.raises(ValueError, match="indexes of X and y disagree"):
        steepest.dask.fit(dd.from_pandas(pd.DataFrame(X), npartitions=2), pd.Series(y)[::-1])
    with pytest.raises(ValueError, match="X has 1 columns"):
        steepest.dask.predict(steepest.fit(X, y), da.ones(4)).compute()


def test_tasks_run_on_one_thread_and_return_little(backend, rng, monkeypatch):
    seen, reduce = [], FitJob.reduce

    def watched(job, data):
        info = steepest.backend_info()
        seen.append((info.backend, info.threads, threadpoolctl.threadpool_info()))
        part = reduce(job, data)
        assert len(pickle.dumps(part)) < 3000
        return part

    monkeypatch.setattr(FitJob, "reduce", watched)
    before = threadpoolctl.threadpool_info()
    table = da.from_array(rng.normal(size=(40_000, 5)), (20_000, 5))
    steepest.dask.fit(table[:, :-1], table[:, -1])
    assert seen == [(backend, 1, before)] * 2
    assert threadpoolctl.threadpool_info() == before


def test_a_merge_between_workers(request):
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(
        processes=False, protocol="tcp://", n_workers=2, scheduler_kwargs=scheduler, **local
    ):
        merged = request.getfixturevalue("merged")
        X = merged[["u", "v"]]
        for part in X, X.repartition(npartitions=2):
            assert_allclose(steepest.dask.fit(part, merged.y).coef, [2, -3])
        with pytest.raises(ValueError, match="cannot be matched"):
            steepest.dask.fit(X.u.values, merged.y.values)


def test_a_worker_killed_midway(problem, tmp_path):
    from distributed import Client, LocalCluster

    X, y = problem

    def read(block, folder, block_id=None):
        """The first worker to begin a fourth block dies, with the summaries that it holds."""
        mine = Path(folder, str(os.getpid()))
        mine.mkdir(exist_ok=True)
        (mine / str(block_id)).touch()
        time.sleep(0.02)
        if len(list(mine.iterdir())) == 4:
            try:
                Path(folder, "killed").touch(exist_ok=False)
            except FileExistsError:
                return block
            os._exit(1)
        return block

    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": tmp_path / "workers",
        "silence_logs": logging.CRITICAL,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    # By default the survivor would keep calling the dead worker for 30 s.
    patience = dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    with patience, LocalCluster(**local) as cluster, Client(cluster):
        lazy, target = da.from_array(X, (25, 4)), da.from_array(y, 25)
        calm = steepest.dask.fit(lazy, target, degree=2)
        doomed = lazy.map_blocks(read, str(tmp_path), meta=X[:0])
        survived = steepest.dask.fit(doomed, target, degree=2)
        predicted = steepest.dask.predict(survived, lazy).compute()
    assert (tmp_path / "killed").exists()
    assert_same(survived, calm, 0)
    assert_same(survived, steepest.fit(X, y, degree=2), 1e-8)
    assert_allclose(predicted, survived.predict(X))
