"""Real timings and real GPUs. Only timers.py and cuda.py import CuPy.

- Tables: measurements.py reads those in data/, and those that a user brings.
- Fitting a profile: copy_fit.py for copies, and runs.py for all that `papergpu measure` times.
- Measuring: measure.py is that command, and says what to time. timers.py says how.
- Running for real: real_machine.py and its parts, which are cuda.py, real_plans.py and
  formulas.py. trials.py times a lesson's answer there, on a job from jobs.py.
"""
