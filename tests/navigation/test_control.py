import pytest

from sonarkit.errors import InputError
from sonarkit.navigation.control import ControlPoint, Place, Sample, read_control

CLEAN = "name,longitude,latitude,mosaic_x,mosaic_y\nbuoy,11.45,58.25,643790.5,6459160\n"
BUOY = ControlPoint("buoy", Place(11.45, 58.25, True), Place(643790.5, 6459160, False), 0.5)


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "control.csv"
    path.write_bytes(text.encode(encoding))
    return read_control(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,,,\r\n",
        "sep=;\nControl, June\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("643790.5,6459160", '"643,790.5","6,459,160"'),
        CLEAN.replace("643790.5,6459160", '"643.790,5",6\xa0459\xa0160'),
        'Lat (deg), Lon (deg), Name, Mosaic Northing, Mosaic Easting, Notes\n58.25, "11,45", buoy, 6459160, 643790.5, old\n',  # noqa: E501
    ],
)
def test_spreadsheet_forms_read_alike(tmp_path, text):
    assert read(tmp_path, text) == [BUOY]


def test_a_point_may_be_given_by_ping_and_range(tmp_path):
    (point,) = read(tmp_path, "x,y,file,ping,across_m,Sigma (m)\n10,20,a.xtf,310,-12.5,2\n")
    assert point == ControlPoint("line 2", Place(10, 20, False), Sample("a.xtf", 310, -12.5), 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("58.25", "58° 15' N"), "line 2: latitude"),
        (CLEAN.replace("58.25", "6459160"), "decimal degrees"),
        (CLEAN.replace("11.45", "11,45"), "more cells"),
        (CLEAN.replace("11.45", ""), "lacks the true place"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.splitlines()[1], "no header"),
        ("x;y;file;ping;across_m\n1;2;a.xtf;1.310;5\n", "thousands"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_utf_16_is_named(tmp_path):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(tmp_path, CLEAN, "utf-16")
