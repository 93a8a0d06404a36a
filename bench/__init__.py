"""Benchmarks of steepest beside its peers. Run `python -m bench --help` from the checkout.

case.py      what a case is: data, our call, its peers, the digits to agree on, and a target
data.py      the data, made from a description of their structure
ours.py      our calls
peers/       what a user could call instead
cases/       the named cases, a file for each family, and the random sweep
measure.py   the measuring loop
worker.py    the process that runs it, under limits of time and memory
report.py    the table and the results file, from which chart.py draws
machine.py   the hardware and software, and the limits of the hardware
cores.py     the share of a call that runs on one thread
accuracy.py  the correct digits on NIST's sets
"""
