"""The extension as a guest in its process: fork, exit, signals, exhaustion and global state."""

import pytest

from tests.host.child import THREADED_PROBLEM, linux_only, posix_only, run

FOUR = {"STEEPEST_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "1"}

THREAD_IDS = """
    import os
    thread_ids = lambda: set(os.listdir("/proc/self/task"))
"""

# Python warns of any fork in a process that has threads.
FORK = """
    import os, signal, warnings
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)

    def holds_in_a_fork(claim):
        if not (pid := os.fork()):
            signal.alarm(60)
            os._exit(0 if claim() else 1)
        return os.waitpid(pid, 0)[1] == 0
"""

LIMIT_ADDRESS_SPACE = """
    import contextlib, resource

    @contextlib.contextmanager
    def spare_bytes(spare):
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        before = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + spare, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_AS, before)
"""


@posix_only
def test_a_forked_child_fits_after_a_threaded_fit():
    code = """
        coef = steepest.fit(X, y).coef
        same = lambda: np.array_equal(steepest.fit(X, y).coef, coef)
        print(holds_in_a_fork(lambda: same() and holds_in_a_fork(same)), same())
    """
    assert run(THREADED_PROBLEM, FORK, code, **FOUR) == "True True"


@linux_only
def test_a_fork_during_a_pass_gets_a_working_pool():
    code = """
        import threading
        cost, done = steepest.compute_cost(X, y, w, 0), threading.Event()

        def keep_busy():
            while not done.is_set():
                steepest.compute_cost(X, y, w, 0)

        threading.Thread(target=keep_busy).start()
        threaded = lambda: steepest.compute_cost(X, y, w, 0) == cost and len(thread_ids()) == 4
        print(all(holds_in_a_fork(threaded) for _ in range(20)))
        done.set()
    """
    assert run(THREADED_PROBLEM, FORK, THREAD_IDS, code, **FOUR) == "True"


@posix_only
@pytest.mark.parametrize(
    ("held_in", "call"),
    [
        ("vars(steepest.Fits)['rank'].func", "fits.rank.size"),
        ("stream_state.add", "total.update(X[:50, :2], y[:50]).n_rows"),
    ],
)
def test_a_fork_inherits_no_lock_from_a_thread_that_is_inside_a_call(held_in, call):
    code = f"""
        import threading
        from steepest._jobs import stream_state
        fits = steepest.fit_groups(X[:100, :2], y[:100], by=np.arange(100) % 2)
        vars(fits).pop("rank", None)
        total = steepest.Accumulator().update(X[:50, :2], y[:50])
        inside, forked = threading.Event(), threading.Event()

        def hold(frame, event, _):
            if event == "call" and frame.f_code is {held_in}.__code__:
                inside.set()
                forked.wait()

        threading.setprofile(hold)
        threading.Thread(target=lambda: {call}).start()
        print(inside.wait(20), holds_in_a_fork(lambda: {call}))
        forked.set()
    """
    assert run(THREADED_PROBLEM, FORK, code, **FOUR) == "True True"


@linux_only
def test_workers_start_only_when_needed_and_take_no_signals():
    code = """
        import signal
        before = thread_ids()
        steepest.compute_cost(X[:100], y[:100], w, 0)
        with steepest.config(threads=1):
            steepest.compute_cost(X, y, w, 0)
        assert thread_ids() == before
        steepest.compute_cost(X, y, w, 0)
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
        for worker in thread_ids() - before:
            with open(f"/proc/self/task/{worker}/status") as file:
                blocked = int(file.read().split("SigBlk:")[1].split()[0], 16)
            print(blocked >> (signal.SIGINT - 1) & 1)
    """
    assert run(THREADED_PROBLEM, THREAD_IDS, code, **FOUR).split() == ["1"] * 3


def test_exit_is_clean_while_the_pool_is_alive():
    code = """
        import atexit
        cost = steepest.compute_cost(X, y, w, 0)
        atexit.register(lambda: print(steepest.compute_cost(X, y, w, 0) == cost))
    """
    assert run(THREADED_PROBLEM, code, **FOUR) == "True"


@pytest.mark.parametrize("threads", ["1", "4"])
def test_exit_is_clean_while_a_daemon_thread_is_in_a_pass(threads):
    """Python ends such a thread when it next asks for the GIL, as a pass does to see Ctrl-C."""
    code = """
        import sys, threading, time, types

        held = threading.Lock()  # to wait on, since Windows cannot sleep during the exit
        held.acquire()

        class SlowExit:
            def __del__(self, wait=held.acquire, write=sys.stdout.write):
                wait(timeout=0.3)
                write("finalised")

        sys.modules["slow"] = types.ModuleType("slow")
        sys.modules["slow"].exit = SlowExit()
        endless = np.broadcast_to(w, (10**12, 10)), np.broadcast_to(1.0, 10**12), w, 0
        threading.Thread(target=steepest.compute_cost, args=endless, daemon=True).start()
        time.sleep(0.2)
    """
    assert run(THREADED_PROBLEM, code, STEEPEST_NUM_THREADS=threads) == "finalised"


@linux_only
def test_without_address_space_for_threads_the_caller_does_the_work():
    code = """
        with steepest.config(threads=1):
            cost = steepest.compute_cost(X, y, w, 0)
        before = thread_ids()
        with spare_bytes(1 << 16):
            assert steepest.compute_cost(X, y, w, 0) == cost
        print(len(thread_ids() - before))
        assert steepest.compute_cost(X, y, w, 0) == cost
        print(len(thread_ids() - before))
    """
    assert run(THREADED_PROBLEM, THREAD_IDS, LIMIT_ADDRESS_SPACE, code, **FOUR).split() == [
        "0",
        "3",
    ]


@linux_only
def test_without_address_space_for_scratch_each_pass_raises_memory_error():
    code = """
        from steepest._backend import View, backend
        n = 400_000
        wide, ones = View.of(np.ones((16, n), "i4")), np.ones(n + 1)
        square, out, native = View.of(np.ones((16, 1500))), np.empty((16, n)), backend()
        y16, slopes = y[:16], ones[:n]
        results_and_passes = [
            (0, lambda: native.affine(wide, out)),
            (0, lambda: native.predict(wide, slopes[None], ones[:1])),
            (n, lambda: native.gradient(wide, y16, slopes, 0)),
            (n, lambda: native.compensated_gradient(wide, y16, None, ones, ones, slopes)),
            (1501**2, lambda: native.cross_products(square, y16, None)),
        ]
        cost = steepest.compute_cost(X, y, w, 0)
        for doubles, run_pass in results_and_passes:
            with spare_bytes(8 * doubles + (1 << 20)):
                try:
                    run_pass()
                except MemoryError as error:
                    print(error)
        assert steepest.compute_cost(X, y, w, 0) == cost
    """
    # Otherwise glibc would find room in address space that it had reserved earlier.
    no_reserves = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}
    said = run(THREADED_PROBLEM, LIMIT_ADDRESS_SPACE, code, **FOUR, **no_reserves)
    assert said.split() == ["std::bad_alloc"] * 5


def test_the_floating_point_mode_environment_and_handlers_are_left_alone():
    before = """
        import os, signal, sys
        import numpy as np, scipy.linalg

        def state(tiny=5e-324, one=1.0, nudge=2.0**-60):
            subnormals = (tiny + tiny).hex(), (sys.float_info.min * one / 2).hex()
            rounding = one + nudge, one - nudge, -one + nudge
            handler = signal.getsignal(signal.SIGINT)
            return subnormals, rounding, np.geterr(), dict(os.environ), handler

        before = state()
    """
    after = """
        for name in "native", "numpy":
            with steepest.config(backend=name):
                scaled, _, _ = steepest.zscore_normalize_features(X)
                steepest.gradient_descent(scaled, y, w, 0, num_iters=20, verbose=False)
                steepest.fit(X, y).predict(X)
            print(state() == before)
    """
    assert run(before, THREADED_PROBLEM, after, **FOUR).split() == ["True", "True"]
