"""Benchmarks of steepest beside its peers. Run them from the checkout.

python -m bench             every speed and memory target
python -m bench.sweep       random shapes and inputs, worst first
python -m bench.accuracy    correct digits on NIST's least-squares sets
python -m bench.crossover   where conjugate gradients overtake the exact solver
python -m bench.scale       a stream larger than memory, and a Dask cluster
python -m bench.chart       a chart of the results of `python -m bench --json`
"""
