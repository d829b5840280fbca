"""Simulated GPUs for the Paper GPUs course. The bytes are real; the time is virtual.

These names, and those that papergpu.draw and papergpu.exercises export, are public. The rest may
change.
"""

from .fft.callbacks import function_pointer
from .fft.jit import jit
from .fft.layouts import Brick, Layout, split
from .fft.plan import Plan
from .fft.planner import estimate_work_size, plan_fft, work_size
from .fft.shared_areas import SharedWorkAreas
from .fft.tokens import plan_from_token
from .hardware.measurements import data_path, measurements
from .hardware.profile import load_profile
from .hardware.timings import read_timings
from .hardware.units import GiB, KiB, MiB, format_bytes, format_time
from .runtime.copy_cost import copy_cost
from .runtime.copy_fit import fit_copies
from .runtime.errors import GpuError
from .runtime.machine import Machine
from .runtime.pool import Pool
from .runtime.routes import Copy, after_fix, before_fix
from .runtime.tuning import Config, load_records, save_records, tune

__version__ = "0.2.0"
__all__ = [
    "Brick", "Config", "Copy", "GiB", "GpuError", "KiB", "Layout", "Machine", "MiB", "Plan", "Pool",
    "SharedWorkAreas", "after_fix", "before_fix", "copy_cost", "data_path", "estimate_work_size",
    "fit_copies", "format_bytes", "format_time", "function_pointer", "jit", "load_profile",
    "load_records", "measurements", "plan_fft", "plan_from_token", "read_timings", "save_records",
    "split", "tune", "work_size",
]  # fmt: skip
