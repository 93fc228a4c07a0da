"""The docs' links, paths, commands and examples work, and the generated pages are current."""

import re
import shlex
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import click
import cv2
import pytest
from cli_runner import read_csv, run_cli
from telemetry_logs import NOON_UTC_S, write_sample_tlog

from docs.generate_reference import PAGE_RENDERERS
from finwake.pipeline.cli.main import cli
from finwake.simulators.scene.scenarios import create_reef_scene
from finwake.stages.video.writer import write_video

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]
SOURCE_DIRECTORIES = "stages|simulators|pipeline|training|benchmarks|tests|deploy|docs"
# These run until they are stopped, or need a live run or a cluster. Other tests cover them.
SERVER_ARGUMENTS = {"live", "simulate", "doctor", "status", "review", "--live", "--scheduler"}

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text().replace("\\\n", ""), re.S)


def find_commands(page):
    """Return the arguments of each `finwake` command in a page's shell blocks."""
    lines = re.findall(r"(?:^|bin/)finwake (.*)", "".join(find_code_blocks(page, "sh")), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def find_batch_commands(page):
    commands = [command for command in find_commands(page) if not SERVER_ARGUMENTS & set(command)]
    assert commands
    return commands


def resolve_command(arguments):
    command = cli
    while isinstance(command, click.Group) and arguments:
        command = command.commands[arguments.pop(0)]
    return command, arguments


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def example_directory(tmp_path, reef):
    """A directory with the files that the pages name."""
    write_video(tmp_path / "dive.mp4", islice(reef, 15), reef.fps)
    for name in ("frame.jpg", "photos/a.jpg", "poses/a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / name), reef.render_frame(0))
    return tmp_path


@pytest.mark.parametrize("file_name", PAGE_RENDERERS)
def test_generated_page_matches_the_code(file_name):
    actual = (DOCS / file_name).read_text(encoding="utf-8")
    assert actual == PAGE_RENDERERS[file_name](), "run python docs/generate_reference.py"


@for_each_page
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / path if path else page).exists()
        assert not anchor or anchor in find_anchors(target), f"{path}#{anchor}"


@for_each_page
def test_source_paths_and_modules_exist(page):
    text = page.read_text()
    paths = re.findall(rf"[` ]((?:{SOURCE_DIRECTORIES})/[\w/.-]*[\w/])[` \n]", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    for module in re.findall(r"[` ]((?:benchmarks|training)\.[\w.]*\w)", text):
        path = ROOT / module.replace(".", "/")
        assert path.is_dir() or path.with_suffix(".py").exists(), module


def test_readme_links_to_every_page():
    linked_names = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked_names == {page.name for page in DOCS.glob("*.md")}


@for_each_page
def test_documented_commands_parse(page):
    for command, arguments in map(resolve_command, find_commands(page)):
        command.make_context(command.name, arguments)
    for mention in re.findall(r"`finwake ([a-z][^`]*)`", page.read_text()):  # it can be partial
        command, arguments = resolve_command(mention.split())
        command.make_parser(click.Context(command)).parse_args(arguments)


def test_getting_started_counts_the_fish_of_the_demo(tmp_path):
    commands = find_batch_commands(DOCS / "getting-started.md")
    assert find_batch_commands(ROOT / "README.md") == commands
    for arguments in commands:
        run_cli(*arguments, cwd=tmp_path)
    summary = read_csv(tmp_path / "dives/reef/summary.csv")
    assert int(summary[0]["maxn"]) == len(create_reef_scene().fish)


def test_analysis_guide_produces_maxn_by_depth(example_directory):
    for name in ("videos", "logs"):
        (example_directory / name).mkdir()
    tag = "creation_time=2024-01-15T13:00:05Z"  # a GoPro's local time, in Oslo
    remux_command = ["ffmpeg", "-v", "error", "-i", "dive.mp4", "-c", "copy", "-metadata", tag]
    subprocess.run([*remux_command, "videos/GH011234.MP4"], cwd=example_directory, check=True)
    write_sample_tlog(example_directory / "logs/vehicle.tlog", start=NOON_UTC_S)
    for arguments in find_batch_commands(DOCS / "analysis.md"):
        run_cli(*arguments, cwd=example_directory)
    (row,) = read_csv(example_directory / "dives/by_depth.csv")
    assert (row["species"], float(row["depth_from_m"])) == ("(all)", 15)
    assert int(row["maxn"]) > 0
    (example,) = find_code_blocks(DOCS / "analysis.md", "python")
    subprocess.run([sys.executable, "-c", example], cwd=example_directory, check=True)


@pytest.mark.parametrize("file_name", ["enhance.md", "operations.md", "papers.md", "tracking.md"])
def test_guide_commands_succeed(example_directory, file_name):
    for arguments in find_batch_commands(DOCS / file_name):
        if arguments[0] == "track":  # a page can show several ways to make one dive
            shutil.rmtree(example_directory / "dive", ignore_errors=True)
        run_cli(*arguments, cwd=example_directory)


def test_python_examples_track_fish(tmp_path, reef_video):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / "scene.mp4").symlink_to(reef_video)
    examples = find_code_blocks(DOCS / "tracking.md", "python")
    script = "\n".join([*examples, "assert is_visible and rows"])
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
