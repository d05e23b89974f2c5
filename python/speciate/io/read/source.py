"""Decompress and decode a text file, and return its content as UTF-8."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from speciate._messages import option_name
from speciate.io.limits import MAX_FILE_BYTES, check_bytes

#: The encodings to try, in order, with their names for messages. Mac Roman is reached only if the
#: file has one of the five bytes that Windows-1252 leaves undefined.
_ENCODINGS = {"utf-8": "UTF-8", "windows-1252": "Windows-1252", "mac-roman": "Mac Roman"}
#: These decode almost any bytes, so a file in another code page is misread as one of them.
WESTERN_ENCODINGS = tuple(_ENCODINGS.values())[1:]
_BLOCK_BYTES = 2**24


def _open_zip_member(path: Path) -> IO[bytes]:
    """Open the one file in a ZIP archive, ignoring folders and the metadata that macOS adds."""
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        if len(names) != 1:
            raise ValueError(f"The ZIP file must hold one file, not {len(names):,}. Extract one.")
        return archive.open(names[0])


COMPRESSIONS: dict[str, Callable[[Path], IO[bytes] | BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
    ".zip": _open_zip_member,
}


def read_utf8(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """Return a file's text as UTF-8, and the name of the encoding that it had."""
    raw = _read_bytes(path)
    if raw in (b"", codecs.BOM_UTF8):
        raise ValueError("The file is empty.")
    text, encoding = _decode(raw, encoding)
    del raw  # `raw`, `text` and `data` are each as large as the file, so free them early.
    data = text.encode()
    del text
    if re.search(rb"\r[^\n]", data[: 2**21]):  # classic Mac OS line ends, in the first 2 MiB
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, encoding


def _read_bytes(path: Path) -> bytes:
    """Return a file's bytes, decompressed if its suffix names a compression."""
    suffix = path.suffix.lower()
    if suffix not in COMPRESSIONS:
        return path.read_bytes()
    blocks: list[bytes] = []
    try:
        with COMPRESSIONS[suffix](path) as file:
            while block := file.read(_BLOCK_BYTES):
                blocks.append(block)
                size = _BLOCK_BYTES * len(blocks)
                check_bytes(size, MAX_FILE_BYTES, "the partly decompressed file")
    except PermissionError:
        raise
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        raise ValueError(f"This is not a readable {suffix} file ({error}).") from None
    return b"".join(blocks)


def _decode(raw: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text and the name of its encoding, which is detected unless it is given."""
    if encoding is not None:
        try:
            return raw.decode(encoding).removeprefix("\ufeff"), encoding.lower()
        except LookupError:
            raise ValueError(
                f"{encoding!r} is not a known encoding. "
                f"{option_name('encoding')} takes a name such as utf-8, cp1252 or shift_jis."
            ) from None
    # UnicodeDammit tries the encodings in order. Statistical detectors, such as chardet and
    # charset-normalizer, confuse them in tables, which have few letters outside ASCII.
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(raw, user_encodings=list(_ENCODINGS))
    name = str(decoded.original_encoding)
    # Any other name comes from a byte-order mark: "utf-16le" is shown as "UTF-16".
    return decoded.unicode_markup or "", _ENCODINGS.get(name, name.upper()[:6])
