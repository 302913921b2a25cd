"""Write a pyramid as a Cloud-Optimised GeoTIFF.

GDAL's own writer visits every block of the bounding box, so its time grows with the square of a
diagonal line's length, and it cannot be interrupted. GDAL still encodes the georeferencing.
"""

import io
import math
import struct
import zlib
from functools import partial
from pathlib import Path

import numpy as np
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from rasterio.io import MemoryFile

from sonarkit.mosaicking.grid import TILE_PX, Grid
from sonarkit.mosaicking.pyramid import Pyramid
from sonarkit.threads import parallel_iter

BLOCK_PX = 512
# Past this it is a BigTIFF, which older programs cannot open.
CLASSIC_BYTES = 4_000_000_000

# Some readers cannot skip a missing block, so empty ones are written while they are this few.
MOST_DENSE_BLOCKS = 2048
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_TYPES = {2: "S1", 3: "<u2", 4: "<u4", 12: "<f8", 16: "<u8"}
_TYPE_CODES = {np.dtype(name): code for code, name in _TYPES.items()}
_FIRST_GEO_TAG, _OFFSETS, _BYTE_COUNTS = 33550, 324, 325

Tags = dict[int, np.ndarray]


def write_cog(pyramid: Pyramid, path: Path) -> None:
    """The pyramid must have its levels down to a single block."""
    grid = pyramid.grid
    levels = range(grid.halvings_to_fit(BLOCK_PX) + 1)
    blocks = [_blocks(pyramid, level) for level in levels]
    big = sum(map(len, blocks)) * BLOCK_PX**2 * 4 > CLASSIC_BYTES
    tags = [_image_tags(grid, level, big) for level in levels]
    tags[0] |= _georeferencing(grid)
    with path.open("wb") as file:
        file.write(_header(tags, big))
        for level in reversed(levels):
            across = math.ceil(grid.halved(level).shape[1] / BLOCK_PX)
            packed = parallel_iter(partial(_pack, pyramid, level), blocks[level], "Writing")
            for (row, column), data in zip(blocks[level], packed, strict=True):
                tags[level][_OFFSETS][row * across + column] = file.tell() + 4
                tags[level][_BYTE_COUNTS][row * across + column] = len(data)
                file.write(struct.pack("<I", len(data)) + data + data[-4:])
        file.seek(0)
        file.write(_header(tags, big))


def _block_counts(grid: Grid, level: int) -> list[int]:
    return [math.ceil(side / BLOCK_PX) for side in grid.halved(level).shape]


def _blocks(pyramid: Pyramid, level: int) -> list[tuple[int, ...]]:
    rows, columns = _block_counts(pyramid.grid, level)
    if rows * columns <= MOST_DENSE_BLOCKS:
        return list(np.ndindex(rows, columns))
    split = TILE_PX // BLOCK_PX
    blocks = (
        (split * row + down, split * column + right)
        for row, column in pyramid.tiles(level)
        for down, right in np.ndindex(split, split)
    )
    return sorted((row, column) for row, column in blocks if row < rows and column < columns)


def _pack(pyramid: Pyramid, level: int, block: tuple[int, ...]) -> bytes:
    """Deflate after TIFF's floating-point predictor: each row's bytes by rank, differenced."""
    values = pyramid.read(level, block[0] * BLOCK_PX, block[1] * BLOCK_PX, (BLOCK_PX, BLOCK_PX))
    ranked = values.astype(">f4").view(np.uint8).reshape(BLOCK_PX, BLOCK_PX, 4).transpose(0, 2, 1)
    differences = np.diff(ranked.reshape(BLOCK_PX, -1), prepend=np.uint8(0))
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return packer.compress(differences.tobytes()) + packer.flush()


def _image_tags(grid: Grid, level: int, big: bool) -> Tags:
    height, width = grid.halved(level).shape
    count = math.prod(_block_counts(grid, level))
    # One band of 32-bit floats, deflated after the floating-point predictor, in square blocks.
    shorts = {258: 32, 259: 8, 262: 1, 277: 1, 284: 1, 317: 3, 322: BLOCK_PX, 323: BLOCK_PX, 339: 3}
    longs = {254: level > 0, 256: width, 257: height}
    return {
        **{tag: np.array([value], "<u2") for tag, value in shorts.items()},
        **{tag: np.array([value], "<u4") for tag, value in longs.items()},
        _OFFSETS: np.zeros(count, "<u8" if big else "<u4"),
        _BYTE_COUNTS: np.zeros(count, "<u4"),
        42113: np.frombuffer(b"nan\0", "S1"),
    }


def _georeferencing(grid: Grid) -> Tags:
    with MemoryFile() as memory:
        memory.open("GTiff", 1, 1, 1, grid.crs, grid.transform, "uint8").close()
        template = io.BytesIO(memory.read())
    directory = ImageFileDirectory_v2(template.read(8))
    template.seek(directory.next)
    directory.load(template)
    return {
        tag: np.frombuffer(value.encode("latin-1") + b"\0", "S1")
        if isinstance(value, str)
        else np.atleast_1d(np.array(value, _TYPES[directory.tagtype[tag]]))
        for tag, value in directory.items()
        if tag >= _FIRST_GEO_TAG
    }


def _header(images: list[Tags], big: bool) -> bytes:
    """All that comes before the blocks: the directories, then the values too long for them."""
    count, word = ("Q", "Q") if big else ("H", "I")
    word_size = struct.calcsize(word)
    magic = b"II+\0\x08\0\0\0" if big else b"II*\0"
    layout = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(_LAYOUT) + _LAYOUT
    layout += b"\0" * (len(layout) % 2)
    sizes = [
        struct.calcsize(count) + len(tags) * (4 + 2 * word_size) + word_size for tags in images
    ]
    starts = np.cumsum([len(magic) + word_size + len(layout), *sizes]).tolist()
    directories, long_values = bytearray(), bytearray()
    for index, tags in enumerate(images):
        directories += struct.pack(f"<{count}", len(tags))
        for tag, values in sorted(tags.items()):
            directories += struct.pack(f"<HH{word}", tag, _TYPE_CODES[values.dtype], len(values))
            if values.nbytes <= word_size:
                directories += values.tobytes().ljust(word_size, b"\0")
            else:
                directories += struct.pack(f"<{word}", starts[-1] + len(long_values))
                long_values += values.tobytes() + b"\0" * (values.nbytes % 2)
        directories += struct.pack(f"<{word}", starts[index + 1] * (index + 1 < len(images)))
    return magic + struct.pack(f"<{word}", starts[0]) + layout + directories + long_values
