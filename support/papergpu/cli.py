"""The `papergpu` command."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

from . import Machine, __version__, diagnose, draw, measurements, plan_from_token, read_trace
from .calibrate import measure
from .course import check, console, copies, editions, grade, handins, jupyter, progress, sheet
from .course.folders import located, require_savable, save
from .extras import explain
from .simulator.fft.schedules import SCHEDULES
from .simulator.files import is_unedited_result
from .traces.reading import show_progress


def check_plot(args: argparse.Namespace) -> None:
    """Refuse --plot before the work is done, and not after it."""
    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf, not {args.plot}.")
    if args.plot and args.plot.exists() and not (args.overwrite or is_unedited_result(args.plot)):
        raise FileExistsError(f"{args.plot} exists. Choose another name, or add --overwrite.")
    if args.plot and not find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib. Install it: python -m pip install matplotlib")


def run_diagnose(args: argparse.Namespace) -> None:
    check_plot(args)
    timeline = read_trace(args.trace, show_progress)
    print(timeline.summary(), diagnose(timeline), sep="\n\n")
    if args.plot:
        draw.timeline(timeline, console.printable(args.trace.name))
        draw.save(args.plot, args.overwrite)
        print(f"\nThe timeline is in {args.plot}.")


def run_explain(args: argparse.Namespace) -> int:
    check_plot(args)
    plan = plan_from_token(args.token, schedule=args.schedule)
    if args.machine:
        machine = Machine(args.machine, len(plan.machine.devices))
        plan = plan_from_token(args.token, machine, schedule=args.schedule)
    print(explain.summary(plan))
    if args.plot:
        explain.plot(plan, args.plot, args.overwrite)
        print(f"{'plot':13}{args.plot}")
    if args.check:
        ratio = explain.compare_with_numpy(plan)
        verdict = "matches NumPy" if ratio <= 1 else "DIFFERS from NumPy"
        print(f"{'check':13}{verdict}: the error is {ratio:.2g} of rocFFT's tolerance")
        return 0 if ratio <= 1 else 1
    return 0


def edition_for(args: argparse.Namespace, folder: Path | None = None) -> Path:
    """The folder of lessons: from --lessons, or as a learner's folder remembers, or our own."""
    if not args.lessons:
        return editions.of(folder) if folder else editions.originals()
    if not editions.lessons(edition := located(args.lessons)):
        raise ValueError(f"{edition} is not a folder with notebooks in it.")
    return edition


def run_lab(args: argparse.Namespace) -> int:
    folder = located(args.folder or copies.default_folder())
    edition = edition_for(args, folder)
    if edition.is_dir():
        if args.handin:
            print(handins.take_in(located(args.handin), edition, folder))
        print(copies.copy_course(edition, folder, args.update))
    else:  # as when it was on a trainer's memory stick
        print(f"Your lessons came from {edition}, which is not there now. --lessons names another.")
        if args.update or args.handin:
            return 2
    progress.keep_old_passes(folder)
    if not args.copy_only:
        jupyter.open_lab(folder, args.for_jupyter)
    elif args.for_jupyter:
        print(f"Ignored, as JupyterLab is not opened: {' '.join(args.for_jupyter)}")
    return 0


def run_progress(args: argparse.Namespace) -> None:
    here = Path() if editions.lessons_in(Path()) else copies.default_folder()
    folder = located(args.folder or here)
    print(handins.report(folder, edition_for(args, folder)))


def run_grade(args: argparse.Namespace) -> None:
    csv = args.csv and located(args.csv)
    if csv and csv.is_file() and not args.overwrite:
        raise FileExistsError(f"{args.csv} exists. Choose another name, or add --overwrite.")
    if csv:
        require_savable(csv.parent, [csv.name])  # now, and not after minutes of grading
    if args.seconds < 1 or args.jobs < 1:
        raise ValueError("--seconds and --jobs must each be at least 1.")
    folder, edition = located(args.folder), edition_for(args)
    rows = grade.grade(folder, edition, args.lesson, args.seconds, args.jobs)
    print(sheet.summary(rows))
    if csv:
        save(csv.parent, {csv.name: sheet.to_csv(rows)})
        print(f"\nEvery verdict is in {csv}.")


def run_check(args: argparse.Namespace) -> int:
    return 0 if check.check(located(args.folder or copies.default_folder())) else 1


def run_measure(args: argparse.Namespace) -> None:
    measure.measure(args.folder, args.memory_mib)


def split_off_jupyter(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our arguments, and JupyterLab's. argparse would read `--port 9000` as the folder 9000."""
    if not argv or argv[0] != "lab":
        return list(argv), []
    flags = ("--copy-only", "--update", "--from", "--lessons", "-h", "--help")
    ours, theirs = ["lab"], list[str]()
    for before, word in pairwise(argv):
        is_folder = not theirs and not word.startswith("-")
        is_ours = is_folder or word.partition("=")[0] in flags or before in ("--from", "--lessons")
        (ours if is_ours else theirs).append(word)
    return ours, theirs


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="papergpu", description="Tools for the Paper GPUs course.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, run: object, about: str, **options: Any) -> Callable[..., object]:
        """Add a command. Returns the function that adds an argument to it."""
        command = commands.add_parser(name, help=about, **options)
        command.set_defaults(run=run)
        return command.add_argument

    copy = "where your copy of the lessons goes (default: my-course)"
    edition = "a trainer's folder of lessons, in place of the course's"

    about = "copy the lessons to a folder and open JupyterLab there"
    note = "Other options, such as --port 9000, go to JupyterLab. Put them after FOLDER."
    option = add("lab", run_lab, about, epilog=note)
    option("folder", metavar="FOLDER", nargs="?", type=Path, help=copy)
    option("--lessons", metavar="EDITION", type=Path, help=edition)
    option("--copy-only", action="store_true", help="stop after copying")
    about = "take newer lessons, carry your answers over, and keep the old files"
    option("--update", action="store_true", help=about)
    about = "go on with work that you downloaded, as a .zip or a notebook"
    option("--from", dest="handin", metavar="FILE", type=Path, help=about)

    option = add("check", run_check, "say whether the course will run, or what to fix")
    option("folder", metavar="FOLDER", nargs="?", type=Path, help=copy)

    option = add("progress", run_progress, "say what is done, from the saved notebooks")
    about = "a learner's folder or .zip, or a class's folder of them (default: my-course)"
    option("folder", metavar="FOLDER", nargs="?", type=Path, help=about)
    option("--lessons", metavar="EDITION", type=Path, help=edition)

    note = "This runs the learners' code with your rights. It is for feedback, not for exams."
    about = "run a class's answers afresh, and list the verdicts"
    option = add("grade", run_grade, about, epilog=note)
    option("folder", metavar="FOLDER", type=Path, help="with a folder, .zip or notebook each")
    option("--csv", metavar="FILE", type=Path, help="write a row for each learner and exercise")
    option("--overwrite", action="store_true", help="let --csv replace a file")
    option("--lesson", metavar="N", action="append", default=[], help="only this; may be repeated")
    option("--lessons", metavar="EDITION", type=Path, help=edition)
    option("--seconds", type=int, default=30, help="for each statement or check (default: 30)")
    jobs = min(os.cpu_count() or 1, 4)
    option("--jobs", type=int, default=jobs, help=f"notebooks at a time (default here: {jobs})")

    about = "plan and price one of rocFFT's test tokens"
    example = min((row["token"] for row in measurements("rocfft-tokens.csv")), key=len)
    note, unwrapped = f"a token to try:\n{example}", argparse.RawDescriptionHelpFormatter
    option = add("explain", run_explain, about, epilog=note, formatter_class=unwrapped)
    option("token", metavar="TOKEN", help="a plan, as rocFFT's tests spell it")
    option("--machine", metavar="PROFILE", help="mi300x (default), mi250x, h100, a100 or a file")
    about = "the order of an exchange's packs, sends and unpacks (default: phased)"
    option("--schedule", choices=SCHEDULES, default="phased", help=about)
    option("--check", action="store_true", help="run the plan and compare with NumPy")
    option("--plot", metavar="FILE", type=Path, help="draw it, as .png, .svg or .pdf")
    option("--overwrite", action="store_true", help="let --plot replace any file")

    option = add("diagnose", run_diagnose, "say what slows a real program, from its trace")
    about = "torch.profiler's JSON, or a CSV or folder from rocprofv3 or nsys stats (up to 2 GiB)"
    option("trace", metavar="TRACE", type=Path, help=about)
    option("--plot", metavar="FILE", type=Path, help="draw it, as .png, .svg or .pdf")
    option("--overwrite", action="store_true", help="let --plot replace any file")

    note = "It needs CuPy, and takes up to about two minutes."
    option = add("measure", run_measure, "time a real GPU and fit a profile to it", epilog=note)
    option("folder", metavar="FOLDER", type=Path, help="a new folder for the results")
    about = "use at most N MiB of the GPU's memory (default: three quarters of what is free)"
    option("--memory-mib", type=int, metavar="N", help=about)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    def run() -> int:
        ours, theirs = split_off_jupyter(sys.argv[1:] if argv is None else argv)
        args = parser().parse_args(ours, argparse.Namespace(for_jupyter=theirs))
        return args.run(args) or 0  # a command that can fail without an error returns its status

    return console.exit_status("papergpu", run)
