"""Real timings and real GPUs. Only timers.py and cuda.py import CuPy.

- Tables: tables.py reads any CSV, timings.py a file of copies, and measurements.py those in data/.
- Fitting a profile: copy_fit.py for copies, and runs.py for all that `papergpu measure` times.
- Measuring: measure.py is that command. cases.py lists what it times, timers.py and calls.py how.
- Running for real: real_machine.py and its parts, which are cuda.py, real_plans.py and
  formulas.py. trials.py times a lesson's answer there, on a job from jobs.py.
"""
