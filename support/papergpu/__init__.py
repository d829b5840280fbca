"""Simulated GPUs for the Paper GPUs course. The bytes are real; the time is simulated.

These names are public, and so are the modules that docs/reference.md lists. The rest may change.
"""

from .calibrate.copy_fit import fit_copies
from .calibrate.measurements import data_path, measurements, read_timings
from .extras.tokens import plan_from_token
from .simulator.errors import GpuError
from .simulator.fft.callbacks import function_pointer
from .simulator.fft.jit import jit
from .simulator.fft.layouts import Brick, Layout, split
from .simulator.fft.plan import Plan
from .simulator.fft.planner import estimate_work_size, plan_fft, work_size
from .simulator.fft.work_areas import SharedWorkAreas
from .simulator.gpu.events import Event
from .simulator.gpu.machine import Machine, copy_cost
from .simulator.gpu.memory import Buffer
from .simulator.gpu.pool import Pool
from .simulator.gpu.timeline import Timeline
from .simulator.gpu.tuning import Config, load_records, save_records, tune
from .simulator.hardware.profile import load_profile
from .simulator.hardware.routes import Copy, after_fix, before_fix
from .simulator.units import GiB, KiB, MiB, format_bytes, format_time
from .traces.reading import read_trace
from .traces.rules import diagnose

__version__ = "0.3.0"
__all__ = [
    "Brick", "Buffer", "Config", "Copy", "Event", "GiB", "GpuError", "KiB", "Layout", "Machine",
    "MiB", "Plan", "Pool", "SharedWorkAreas", "Timeline", "after_fix", "before_fix", "copy_cost",
    "data_path", "diagnose", "estimate_work_size", "fit_copies", "format_bytes", "format_time",
    "function_pointer", "jit", "load_profile", "load_records", "measurements", "plan_fft",
    "plan_from_token", "read_timings", "read_trace", "save_records", "split", "tune", "work_size",
]  # fmt: skip
