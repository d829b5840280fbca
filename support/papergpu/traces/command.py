"""`papergpu diagnose`: print a trace's summary and its findings."""

from pathlib import Path

from papergpu.simulator.gpu.timeline import Timeline

from .reading import read_trace, show_progress
from .rules import diagnose


def report(path: Path) -> Timeline:
    """Read, print, and return the timeline. Progress goes to stderr, and only for a large file."""
    timeline = read_trace(path, show_progress)
    print(timeline.summary(), end="\n\n")
    print(diagnose(timeline))
    return timeline
