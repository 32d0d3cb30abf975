"""Reads and writes .npz files safely, and takes checked values out of them."""

import contextlib
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from echocast import checks
from echocast.checks import Array
from echocast.weights.low_rank import LowRank
from echocast.weights.matrices import Matrix, as_matrix, csr_from_parts

CSR_PARTS = ("data", "indices", "indptr")


def write(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)


def writable(path: str | os.PathLike[str]) -> Path:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: create the folder {target.parent} first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}: it is not a regular file. Give a file name.")
    return target


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write, which takes the path's place at the end. A failure leaves what was there."""
    target = writable(path)
    draft = target.with_name(f".echocast-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Every array of the file. Raises ValueError if it is damaged, and never unpickles."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
                checks.fits_in_memory("Loading it", 3 * size, "Load it on a larger machine.")
                arrays = {}
                for name in archive.namelist():
                    with archive.open(name) as member:
                        arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                        if member.read(1):  # reaching the end is what verifies the checksum
                            raise ValueError(f"{name} is longer than its header says")
                return arrays
        except Exception as error:  # the parsers of zip, zlib and .npy each have their own kinds
            raise ValueError(str(error) or type(error).__name__) from error


def entry(arrays: Mapping[str, Any], key: str) -> Any:
    if key not in arrays:
        raise ValueError(f"the entry {key!r} is missing")
    return arrays[key]


def take(arrays: Mapping[str, Any], key: str, *shape: int | None) -> Array:
    """A finite float64 array of that shape, in which None stands for any length."""
    return checks.shaped(key, entry(arrays, key), shape).copy()


def put_matrix(key: str, matrix: Matrix) -> dict[str, Array]:
    if isinstance(matrix, LowRank):
        return {f"{key}_{part}": array for part, array in vars(matrix).items()}
    if isinstance(matrix, np.ndarray):
        return {key: matrix}
    return {f"{key}_{part}": getattr(matrix, part) for part in CSR_PARTS}


def take_matrix(arrays: Mapping[str, Any], key: str, shape: tuple[int, int]) -> Matrix:
    if key in arrays:
        return as_matrix(key, arrays[key], shape)
    if f"{key}_left" in arrays:
        left = take(arrays, f"{key}_left", shape[0], None)
        return LowRank(
            take(arrays, f"{key}_diagonal", shape[0]),
            left,
            take(arrays, f"{key}_right", *left.shape),
        )
    values, indices, row_starts = (np.asarray(entry(arrays, f"{key}_{p}")) for p in CSR_PARTS)
    return csr_from_parts(key, (values, indices, row_starts), shape)
