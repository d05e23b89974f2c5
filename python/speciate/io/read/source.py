"""From a file, compressed or not, to its text as UTF-8 with plain line ends."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from speciate.io.limits import MAX_FILE_BYTES, check_bytes

#: In order. Windows-1252 leaves five bytes unused, which Mac Roman has for letters.
_ENCODINGS = {"utf-8": "UTF-8", "windows-1252": "Windows-1252", "mac-roman": "Mac Roman"}
#: These accept nearly any bytes, so they are also what a file in another code page is read as.
WESTERN = tuple(_ENCODINGS.values())[1:]
_LONE_RETURN = re.compile(rb"\r[^\n]")
_BLOCK = 2**24


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        if len(names) != 1:
            raise ValueError(f"the archive holds {len(names):,} files; unpack the one to read")
        return archive.open(names[0])


COMPRESSIONS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
    ".zip": _only_member,
}


def read_utf8(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """Return a file's text as UTF-8, and the name of the encoding that it had."""
    if (raw := _unpacked(path)) in (b"", codecs.BOM_UTF8):
        raise ValueError("the file is empty")
    text, encoding = _decoded(raw, encoding)
    del raw  # Each of the three forms is as large as the file.
    data = text.encode()
    del text
    if _LONE_RETURN.search(data, 0, _BLOCK // 8):  # line ends of the old Mac OS
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, encoding


def _unpacked(path: Path) -> bytes:
    if (suffix := path.suffix.lower()) not in COMPRESSIONS:
        return path.read_bytes()
    blocks: list[bytes] = []
    try:
        with COMPRESSIONS[suffix](path) as file:
            while block := file.read(_BLOCK):
                blocks.append(block)
                check_bytes(_BLOCK * len(blocks), MAX_FILE_BYTES, "the unpacked part of the file")
    except PermissionError:
        raise
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise ValueError(f"this is not a readable {suffix} file ({error})") from None
    return b"".join(blocks)


def _decoded(raw: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding is not None:
        try:
            return raw.decode(encoding).removeprefix("\ufeff"), encoding.lower()
        except LookupError:
            raise ValueError(f"{encoding!r} is not a known encoding") from None
    from bs4 import UnicodeDammit

    found = UnicodeDammit(raw, user_encodings=list(_ENCODINGS))
    name = str(found.original_encoding)
    return found.unicode_markup or "", _ENCODINGS.get(name, name.upper()[:6])
