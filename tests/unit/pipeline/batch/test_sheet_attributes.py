import pytest

from finwake.pipeline import FinwakeError
from finwake.pipeline.batch.manifest import read_manifest
from finwake.pipeline.storage.sampling import SampleAttributes


@pytest.fixture
def read_sheet(tmp_path):
    def read_text(text):
        (path := tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
        options, warnings = read_manifest(path, {"a": [tmp_path / "a.mp4"]}, None)
        return options["a"], warnings

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "recording,latitude,longitude,depth_m,status\na,-32.5,115.2625,30.48,No-take\n",
        "\ufeffTrip\r\nVideo;Lat;Long;Depth (m);Status;\r\n"
        ";;;;\r\nA;-32,5;115,2625;30,48;No-take;\r\n",
        "file,latitude_dd,longitude_dd,Depth [ft],STATUS\na,\u221232.5,+115.2625,100, No-take\n",
        "file\tlat\tlon\tdepth\tstatus\na\t32° 30' S\tE 115°15'45\"\t-30.48 m\tNo-take\n",
        "file,Latitude (°S),Longitude (deg E),depth_m,status\na,32 30.0,115.2625°,30.48,No-take\n",
    ],
)
def test_sheet_variants_give_equal_attributes(read_sheet, text):
    expected = SampleAttributes(
        latitude_deg=-32.5, longitude_deg=115.2625, depth_m=30.48, status="No-take"
    )
    options, warnings = read_sheet(text)
    assert (options.attributes, warnings) == (expected, [])


def test_further_columns_become_covariates(read_sheet):
    options, warnings = read_sheet(
        "recording;site;% Cover;Rig;Soak (min);Day;Depth;Depth zone;Unused\n"
        "a;x;12,5;007;0;2024-01-15;12;deep;NA\n"
    )
    assert options.attributes == SampleAttributes(
        covariates={
            "percent_cover": 12.5,
            "rig": "007",
            "soak_min": 0,
            "day": "2024-01-15",
            "depth": 12,
            "depth_zone": "deep",
        }
    )
    assert "depth_m" in warnings[0]


def test_transect_rows_merge_into_one_recording(read_sheet):
    options, _ = read_sheet(
        "recording,transect,from,to,offset,site,width_m\na,T1,1:00,90,5,Reef,2\na,T2,100,160,,,3\n"
    )
    assert (options.offset_s, options.site, options.from_s, options.to_s) == (5, "Reef", 60, 160)
    assert options.attributes == SampleAttributes()
    assert [
        (transect.name, transect.from_s, transect.to_s, transect.attributes.width_m)
        for transect in options.transects
    ] == [("T1", 60, 90, 2), ("T2", 100, 160, 3)]


def test_row_without_transect_describes_the_whole_dive(read_sheet):
    options, _ = read_sheet("recording,transect,from,width_m\na,T1,20,\na,,10,2\n")
    assert (options.from_s, options.attributes.width_m, len(options.transects)) == (10, 2, 1)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("lat,lon\na,115,-32", "line 2: latitude_deg.*115"),
        ("lat,lon\na,5,", "line 2.*longitude"),
        ("lat,lon\na,5 E,5 N", "line 2.*lat"),
        ("lat,latitude,lon\na,1,2,3", "latitude_deg"),
        ("depth_m\na,12-15", "line 2.*depth_m"),
        ("width_m\na,0", "width_m"),
        ("count_line\na,50", "count_line"),
        ("transect,from,to\na,T1,9,9", "line 2.*T1"),
        ("transect,to\na,T1,9\na,t1,20", "t1"),
        ("transect,offset\na,T1,9\na,T2,20", "offset"),
        ("transect\na,T1\n,T2", "line 3.*recording"),
    ],
)
def test_invalid_sheet_error_names_the_column(read_sheet, text, pattern):
    with pytest.raises(FinwakeError, match=pattern):
        read_sheet(f"recording,{text}\n")
