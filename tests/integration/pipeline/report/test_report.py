import pytest
from browser import open_chromium_page
from cli_runner import read_csv, run_cli, run_cli_expecting_error
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.report.builder import TABLE_NAMES, write_report
from finwake.pipeline.storage.corrections import FrameRangeLabel, write_corrections
from finwake.pipeline.storage.metadata import SurveyMetadata, write_survey_metadata

MARKUP_NAME = "=1+1 <img src=x> マダイ"
PATHS = {
    1: create_linear_path(100 + 100j, 50),
    2: create_linear_path(300 + 200j, 50, interval_s=(1, 2)),
}
A4_CONTENT_WIDTH_PX = 687  # 182 mm


def build_report(directory, card_count=0, **options):
    """Return the page's HTML and the warnings."""
    result = write_report(directory, directory, True, AnalysisConfig(**options), card_count, None)
    return (directory / "report.html").read_text(), result.warnings


def assert_fits_a4(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_CONTENT_WIDTH_PX, "height": 1000})
    page.locator("details").evaluate_all("items => items.forEach(item => item.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= A4_CONTENT_WIDTH_PX


def test_report_is_an_offline_page_that_opens_with_maxn_by_species(tmp_path, reef_video):
    write_dive(
        tmp_path,
        PATHS,
        video=reef_video,
        species={2: MARKUP_NAME},
        telemetry=lambda time_s: {"depth_m": 5 + time_s},
        times_s=[frame_index / 30 for frame_index in range(60)],
    )
    run_cli("report", tmp_path)
    with open_chromium_page() as page:
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("h2").first.inner_text() == "MaxN by species"
        assert page.locator(".peak h3").all_inner_texts() == ["(unnamed)", MARKUP_NAME, "(all)"]
        assert page.locator(".peak strong").all_inner_texts() == ["1", "1", "2"]
        assert page.locator(".peak .box").count() == 4
        assert "frame 30, at 0:01.0\nNot verified" in page.locator(".peak").nth(1).inner_text()
        card_titles = page.locator("article h3").all_text_contents()
        assert card_titles == ["Track 1 ", f"Track 2 {MARKUP_NAME}"]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [200] * 5
        assert page.locator(".profile h3").all_inner_texts() == ["Fish seen", "Depth (m)"]
        assert "method ensemble, seed 0" in page.inner_text(".methods")
        assert_fits_a4(page)
    assert [url for url in requested_urls if not url.startswith("data:")] == [page.url]
    assert read_csv(tmp_path / "fish.csv")[1]["species"] == f"'{MARKUP_NAME}"
    assert "--overwrite" in run_cli_expecting_error("report", tmp_path)
    assert "--out" in run_cli_expecting_error("report", tmp_path, "--out", tmp_path / "a.html")


def test_report_of_many_dives_compares_them_and_folds_each(tmp_path):
    names = [f"Plectroglyphidodon species{index}" for index in range(9)]
    for index, site in enumerate(["north", "north", "south"]):
        species = dict(enumerate(names[: 3 * index + 3] + names[:1], 1))
        paths = {track_id: create_linear_path(55 * track_id + 100j) for track_id in species}
        directory = tmp_path / f"dive{index}"
        write_dive(directory, paths, 1, species=species, telemetry=lambda _: {"depth_m": 5})
        write_survey_metadata(directory, SurveyMetadata(video_fingerprint="none", site=site))
    build_report(tmp_path, card_count=1)
    with open_chromium_page() as page:
        page.goto((tmp_path / "report.html").as_uri())
        first_row = page.locator(".matrix tbody tr").first.locator("td").all_inner_texts()
        assert first_row == ["dive0", "north", "0:01.0", "4", "2", "1", "1", *["0"] * 6]
        assert page.locator("#depth-plots .plot").count() == 10
        site_points = page.locator("#site-plots .plot").nth(1).locator("circle")
        assert site_points.all_text_contents() == ["MaxN 2: dive0, dive1", "MaxN 2: dive2"]
        accumulation = page.locator("#accumulation-plot circle").all_text_contents()
        assert accumulation == ["1: 6.0 species", "2: 8.0 species", "3: 9.0 species"]
        assert page.locator("article").count() == 3
        assert not page.locator("#dive-2").is_visible()
        page.locator(".matrix a").nth(1).click()
        assert page.locator("#dive-2").is_visible()
        assert_fits_a4(page)


def test_unreadable_dive_is_named_and_the_others_share_one_table(tmp_path):
    write_dive(tmp_path / "day 1/a", PATHS)
    write_survey_metadata(
        tmp_path / "day 1/a", SurveyMetadata(video_fingerprint="none", site="@reef", to_s=1)
    )
    write_dive(tmp_path / "b", PATHS, discover=False)
    write_dive(tmp_path / "c", {})
    (write_dive(tmp_path / "d", {}) / "dive.sqlite").write_text("corrupt")
    stderr = run_cli("report", tmp_path, expected_status=1).stderr
    rows = [(row["dive"], row["site"], row["maxn"]) for row in read_csv(tmp_path / "summary.csv")]
    assert rows == [("b", "", ""), ("c", "", "0"), ("day 1/a", "'@reef", "1")]
    assert "d was left out" in stderr
    assert "d was left out" in (tmp_path / "report.html").read_text()


def test_species_has_one_spelling_in_all_dives(tmp_path):
    paths = {1: create_linear_path(100 + 100j), 2: create_linear_path(300 + 100j)}
    write_dive(tmp_path / "a", paths, 1, species={1: "Håbrann", 2: "HA\u030aBRANN"})
    write_dive(tmp_path / "b", paths, 1, species={1: "håbrann", 2: "håbrann"})
    build_report(tmp_path)
    rows = [(row["species"], row["maxn"]) for row in read_csv(tmp_path / "summary.csv")]
    assert rows == [("(all)", "2"), ("Håbrann", "2")] * 2


def test_omitted_content_has_a_note_that_names_its_option(tmp_path):
    write_dive(tmp_path, PATHS, telemetry=lambda time_s: {"depth_m": 100 * time_s})
    html, _ = build_report(tmp_path)
    assert "has all 397 bins" in html and "--depth-bin" in html
    assert "has a water temperature" in html
    assert "--fish-shown limits this section to the 0 of 2" in html and 'class="paths"' in html


def test_time_bin_sets_the_rows_of_the_time_table(tmp_path):
    write_dive(tmp_path, PATHS)
    assert "0:00.0 to 1:00.0" in build_report(tmp_path)[0]
    assert "0:02.0 to 0:04.0" in build_report(tmp_path, time_bin_s=2)[0]


def test_brief_pair_is_not_described_as_a_single_fish(tmp_path):
    write_dive(tmp_path, PATHS | {2: create_linear_path(300 + 200j, interval_s=(1.39, 1.45))})
    html, _ = build_report(tmp_path)
    assert read_csv(tmp_path / "summary.csv")[0]["maxn"] == "2"
    assert "together too briefly" in html and "never two fish at once" not in html


def test_methods_text_lists_excluded_ranges(tmp_path):
    write_dive(tmp_path, PATHS)
    ranges = [(0, 24), (50, 60), (55, 99)]
    write_corrections(tmp_path, [FrameRangeLabel("skipped", *frames) for frames in ranges])
    assert "excluded 3.0 s: 0:00.0 to 0:01.0, 0:02.0 to 0:04.0." in build_report(tmp_path)[0]


@pytest.mark.parametrize(
    ("duration_s", "from_s", "expected"),
    [
        (2, None, "No fish was seen"),
        (2, 9, "nothing was observed"),
        (0, None, "nothing was observed"),
    ],
)
def test_report_of_an_empty_dive_states_the_cause(tmp_path, duration_s, from_s, expected):
    write_dive(tmp_path, {}, duration_s)
    html, _ = build_report(tmp_path, 10, from_s=from_s, scale=0.01)
    assert expected in html and "nan" not in html and "finwake review" not in html
    assert read_csv(tmp_path / "fish.csv") == []
    for name in TABLE_NAMES:
        assert (tmp_path / f"{name}.csv").read_text().startswith("dive,site,")


def test_surface_is_in_the_first_depth_bin_and_missing_depth_is_reported(tmp_path):
    depths = {0: {"depth_m": -0.1}, 1: {"depth_m": 0.1}}
    write_dive(tmp_path / "a", PATHS, 3, telemetry=lambda time_s: depths.get(int(time_s), {}))
    write_dive(tmp_path / "b", PATHS, 1)
    html, warnings = build_report(tmp_path)
    (row,) = read_csv(tmp_path / "by_depth.csv")
    assert (row["depth_from_m"], row["seconds_observed"], row["maxn"]) == ("0.0", "2.0", "2")
    assert "1.0 s of those observed have no depth" in html
    assert warnings[-1].startswith("by_depth.csv has no rows for b,")


def test_video_tracked_twice_gets_a_warning(tmp_path, reef_video):
    for name, video in (("a", reef_video), ("b", None), ("old/a", reef_video)):
        write_dive(tmp_path / name, {}, 1, video=video)
    html, warnings = build_report(tmp_path)
    (warning,) = (warning for warning in warnings if "same video" in warning)
    assert warning.startswith("a and old/a") and warning in html
