import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sonarkit
from sonarkit.errors import InputError, SonarkitWarning
from sonarkit.io import detect_format, find_logs, open_log
from tests.io.builders import (
    START,
    expected,
    make_pings,
    offsets_from,
    save,
    save_humminbird,
    son_parts,
)

pytestmark = pytest.mark.filterwarnings("error")
PINGS = make_pings(100, dtype="u1")


@pytest.fixture
def dat(tmp_path):
    return save_humminbird(tmp_path / "R00001.DAT", PINGS)


@pytest.mark.parametrize(("header_bytes", "solix"), [(67, False), (72, False), (152, True)])
def test_good_recording_with_each_header(dat, header_bytes, solix):
    swath = sonarkit.read(save_humminbird(dat, PINGS, solix=solix, header_bytes=header_bytes))
    assert_array_equal(swath.samples, expected(PINGS))
    assert_allclose(swath.track.time, [p.time for p in PINGS], atol=1e-6, rtol=0)
    assert offsets_from(PINGS, swath.track)[1].max() < 0.25
    assert set(swath.track.heading_deg) == {40} and set(swath.track.altitude_m) == {6}
    assert (swath.scale, swath.frequency_khz) == ("display", 455)


def test_sides_pair_by_time_through_gaps_and_a_change_of_count(dat):
    pings = make_pings(20, dtype="u1") + make_pings(40, samples=60, dtype="u1")[20:]
    pings[0].port = pings[9].starboard = pings[10].port = None
    swath = sonarkit.read(save_humminbird(dat, pings, late_ms=4))
    assert_array_equal(swath.samples, expected(pings))
    assert len(set(swath.spacing_m)) == 1


@pytest.mark.parametrize(
    ("water", "solix", "cm"),
    [(0, False, 1.877), (1, False, 1.929), (1, True, 1.877), (3, True, 1.929)],
)
def test_spacing_is_estimated_and_can_be_overruled(dat, water, solix, cm):
    save_humminbird(dat, PINGS, water=water, solix=solix)
    assert open_log(dat).spacing_m[0] == pytest.approx(cm / 100, abs=2e-5)
    assert open_log(dat, spacing_m=0.025).slant_range_m == pytest.approx(1.2)


def test_any_part_names_the_recording(dat):
    folder = dat.with_suffix("")
    down = save(folder / "B000.SON", *son_parts(PINGS, beam=0))
    for part in (folder, folder / "B003.SON", down):
        log = open_log(part)
        assert log.files == (dat, folder / "B002.SON", folder / "B003.SON")
        assert log.track.time[0] == START
    assert find_logs([dat.parent, down, dat, folder]) == [dat]


def test_names_in_another_case_and_renamed_sides(dat):
    folder = dat.with_suffix("")
    (folder / "B002.SON").rename(folder / "b002.son")
    (folder / "B003.SON").rename(folder / "right.SON")
    save(folder / "._B002.SON", b"\0\5\x16\7")
    swath = sonarkit.read(dat.rename(dat.with_name("r00001.dat")))
    assert_array_equal(swath.samples, expected(PINGS))


def test_a_picture_named_like_the_recording_is_not_part_of_it(dat):
    assert detect_format(save(dat.with_suffix(".png"), b"\x89PNG\r\n\x1a\n", bytes(56))) is None


def test_missing_side_is_one_warning(dat):
    (dat.with_suffix("") / "B002.SON").unlink()
    with pytest.warns(SonarkitWarning, match="B002.SON, which is missing") as caught:
        swath = sonarkit.read(dat)
    assert len(caught) == 1
    assert_array_equal(swath.samples, expected([replace(p, port=None) for p in PINGS]))


@pytest.mark.parametrize(
    "content", [None, b"", b"\xc2<Header>Version=3, SonarRecording</Header>" * 9]
)
def test_start_time_is_unknown_without_a_binary_dat(dat, content):
    dat.unlink() if content is None else dat.write_bytes(content)
    track = open_log(dat.with_suffix("")).track
    assert not track.dated
    assert_allclose(track.time, np.arange(100) / 10)


def test_missing_folder_and_missing_side_scan_are_named(dat):
    shutil.rmtree(dat.with_suffix(""))
    with pytest.raises(InputError, match="no folder R00001 of SON files"):
        open_log(dat)
    save(dat.with_suffix("") / "B001.SON", *son_parts(PINGS, beam=1))
    with pytest.raises(InputError, match="only down-looking beams"):
        open_log(dat)
