"""Seeded property tests of all the readers: sound logs, cut logs and corrupt logs."""

import struct
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sonarkit
from sonarkit.errors import InputError, SonarkitWarning
from sonarkit.io import open_log, records
from tests.io.builders import FORMATS, changed, expected, make_pings, save, save_log, xtf_parts
from tests.io.fuzz import check_survives, mutated

each_format = pytest.mark.parametrize("suffix", FORMATS)
# Where a ping's first record keeps its length, or the count that gives it.
LENGTHS = {"xtf": (10, "<I"), "jsf": (12, "<I"), "SON": (62, ">I"), "sl2": (28, "<H")}
LENGTHS["sl3"] = (8, "<H")


def sound_log(suffix, count=20):
    build, dtype = FORMATS[suffix]
    pings = make_pings(count, dtype=dtype)
    return pings, build(pings)


def read_damaged(folder, suffix, pings, parts):
    """The port side, which comes first in every format, and the one warning."""
    with pytest.warns(SonarkitWarning, match="is damaged: lost") as caught:
        swath = sonarkit.read(save_log(folder, suffix, pings, parts))
    assert len(caught) == 1
    return swath.port[np.isfinite(swath.port).any(axis=1)], str(caught[0].message)


@each_format
@given(counts=st.lists(st.integers(8, 900), min_size=1, max_size=12), data=st.data())
def test_any_range_of_any_log(tmp_path_factory, suffix, counts, data):
    dtype = FORMATS[suffix][1]
    pings = [make_pings(i + 1, count, dtype, seed=i)[i] for i, count in enumerate(counts)]
    with warnings.catch_warnings(action="error"):
        log = open_log(save_log(tmp_path_factory.mktemp("log"), suffix, pings))
    part = data.draw(st.slices(len(pings)))
    assert_array_equal(log[part].samples, expected(pings)[part])
    assert_array_equal(log[part].track.time, log.track.time[part])


@each_format
@given(whole=st.integers(1, 19), extra=st.integers(1, 110))
def test_cut_log_gives_every_whole_ping(tmp_path_factory, suffix, whole, extra):
    pings, parts = sound_log(suffix)
    parts = [*parts[: whole + 1], parts[whole + 1][:extra]]
    port, warning = read_damaged(tmp_path_factory.mktemp("cut"), suffix, pings, parts)
    assert_array_equal(port, [p.port for p in pings[:whole]])
    assert "at the end" in warning


@each_format
@given(
    victim=st.integers(0, 18),
    harm=st.sampled_from(["zeroed", "noise", "shortened", "inserted"]),
    seed=st.integers(0, 99),
)
def test_damage_costs_only_the_ping_that_it_hits(tmp_path_factory, suffix, victim, harm, seed):
    (pings, parts), rng = sound_log(suffix), np.random.default_rng(seed)
    part = parts[victim + 1]
    parts[victim + 1] = {
        "zeroed": bytes(len(part)),
        "noise": rng.bytes(len(part)),
        "shortened": part[: rng.integers(1, 110)],
        "inserted": rng.bytes(rng.integers(1, 3000)) + part,
    }[harm]
    port, _ = read_damaged(tmp_path_factory.mktemp("hit"), suffix, pings, parts)
    assert_array_equal(
        port, [p.port for i, p in enumerate(pings) if i != victim or harm == "inserted"]
    )


@pytest.mark.parametrize("suffix", LENGTHS)
@pytest.mark.parametrize("claim", ["zero", "huge", "large", "onto a later record"])
def test_corrupt_length_swallows_no_other_ping(tmp_path, suffix, claim):
    (pings, parts), (offset, code) = sound_log(suffix), LENGTHS[suffix]
    part = bytearray(parts[6])
    true, top = struct.unpack_from(code, part, offset)[0], 256 ** struct.calcsize(code) - 1
    value = {"zero": 0, "huge": top, "large": true + 999}.get(claim, true + 3 * len(part))
    struct.pack_into(code, part, offset, value)
    parts[6] = bytes(part)
    port, _ = read_damaged(tmp_path, suffix, pings, parts)
    assert_array_equal(port, [p.port for p in pings[:5] + pings[6:]])


@pytest.mark.parametrize("field", [(42, "I", 2**32 - 1), (0, "H", 999), (12, "f", 90)])
def test_corrupt_field_does_not_size_the_array(tmp_path, field):
    pings = make_pings()
    pings[7] = replace(pings[7], side_extra=[field])
    tracemalloc.start()
    port, warning = read_damaged(tmp_path, "xtf", pings, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert port.shape == (19, 48) and peak < 2e6 and "impossible contents" in warning


@pytest.mark.parametrize("range_m", [0, -5, np.nan, np.inf, 1e-20, 2000])
def test_corrupt_range_takes_its_neighbours(tmp_path, range_m):
    pings = make_pings()
    pings[7].range_m = range_m
    assert set(open_log(save_log(tmp_path, "xtf", pings)).spacing_m) == {30 / 48}


@pytest.mark.filterwarnings("error")
def test_samples_that_look_like_markers_are_samples(tmp_path):
    lookalike = np.tile(np.array([0xFACE, 0, 2, 0, 0, 20, 0, 1], "u2"), 6)
    pings = changed(make_pings(), starboard=lookalike)
    assert_array_equal(sonarkit.read(save_log(tmp_path, "xtf", pings)).samples, expected(pings))


@each_format
def test_records_and_damage_across_window_edges(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(records, "_BATCH_BYTES", 1500)
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 700)
    pings, parts = sound_log(suffix, 200)
    parts[100:140] = [bytes(len(part)) for part in parts[100:140]]
    port, _ = read_damaged(tmp_path, suffix, pings, parts)
    assert_array_equal(port, [p.port for p in pings[:99] + pings[139:]])


def test_endless_tags_do_not_hang_the_header_pattern(tmp_path):
    pings, parts = sound_log("SON")
    parts.insert(5, b"\xc0\xde\xab\x21" + b"\xa0" * 999)
    assert len(read_damaged(tmp_path, "SON", pings, parts)[0]) == 20


def test_log_cut_before_its_first_ping(tmp_path):
    content = b"".join(xtf_parts(make_pings()))
    with pytest.raises(InputError, match="cut short inside its XTF header"):
        open_log(save(tmp_path / "a.xtf", content[:600]))
    with pytest.raises(InputError, match=r"no side-scan pings that can be read.*76 cut or stray"):
        open_log(save(tmp_path / "a.xtf", content[:1100]))


@each_format
@given(seed=st.integers(0, 2**32))
def test_fuzzed_log_is_read_or_refused(tmp_path_factory, suffix, seed):
    pings, parts = sound_log(suffix)
    content = mutated(b"".join(parts), np.random.default_rng(seed))
    check_survives(save_log(tmp_path_factory.mktemp("fuzz"), suffix, pings, [content]))
