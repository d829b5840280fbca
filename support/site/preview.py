"""Print one lesson's slides and handout as text, without building the site."""

import argparse
import io
import shutil
import sys
import tempfile
from pathlib import Path

import decks
import sheets
from course import NOTEBOOKS, Lesson, read_lesson
from markup import as_text
from PIL import Image

from papergpu.course import console
from papergpu.course.editions import lessons_in
from papergpu.course.folders import located

WIDTH, HEIGHT = 1280, 720  # of a slide
ACROSS, DOWN = 2, 4  # slides in one picture, at half size


def print_as_text(lesson: Lesson) -> None:
    for number, slide in enumerate(decks.slides(lesson), 1):
        print(f"\n=== Slide {number}\n{as_text(slide)}")
    page = sheets.handout(lesson).replace(sheets.RULE, "<p>________</p>")
    print(f"\n=== Handout\n{as_text(page)}")


def save_pictures(lesson: Lesson, folder: Path) -> None:
    """Lay both out in Chromium, and save the slides as pictures and the handout as a PDF."""
    from playwright.sync_api import sync_playwright

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        site = Path(scratch)
        shutil.copytree(Path(__file__).with_name("static"), site / "_static")
        decks.build([lesson], site / "slides")
        sheets.build([lesson], [], site / "print")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.goto((site / "print" / f"{lesson.name}.html").as_uri())
        page.pdf(path=folder / f"{lesson.name}-handout.pdf", format="A4")
        page.goto((site / "slides" / f"{lesson.name}.html").as_uri())
        page.wait_for_function("Reveal.isReady()")
        slides = []
        for number in range(page.evaluate("Reveal.getTotalSlides()")):
            page.evaluate("number => Reveal.slide(number, 0, 0)", number)
            slides.append(Image.open(io.BytesIO(page.screenshot())).reduce(2))
    width, height = WIDTH // 2 + 4, HEIGHT // 2 + 4
    for number, first in enumerate(range(0, len(slides), ACROSS * DOWN), 1):
        sheet = Image.new("RGB", (ACROSS * width, DOWN * height), "grey")
        for i, slide in enumerate(slides[first : first + ACROSS * DOWN]):
            sheet.paste(slide, (i % ACROSS * width, i // ACROSS * height))
        sheet.save(folder / f"{lesson.name}-slides-{number}.png")
    print(f"{len(slides)} slides and the handout are in {folder}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 support/start.py preview", description=__doc__)
    parser.add_argument("lesson", metavar="LESSON", type=int, help="its number")
    about = "save them there as pictures and a PDF instead. This needs Chromium"
    parser.add_argument("--pictures", metavar="FOLDER", type=Path, help=about)
    about = "a folder of lessons to read it from, in place of notebooks/"
    parser.add_argument("--lessons", metavar="EDITION", type=Path, default=NOTEBOOKS, help=about)
    args = parser.parse_args()
    found = [
        path for path in lessons_in(located(args.lessons)) if int(path.name[:2]) == args.lesson
    ]
    if not found:
        raise ValueError(f"There is no lesson {args.lesson:02} in {args.lessons}.")
    lesson = read_lesson(found[0])
    if args.pictures:
        save_pictures(lesson, located(args.pictures))
    else:
        print_as_text(lesson)
    return 0


if __name__ == "__main__":
    sys.exit(console.exit_status("preview", main))
