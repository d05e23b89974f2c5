"""Where the files that a problem names lie, as seen from a run's folder."""

import os
import shutil
from pathlib import Path, PurePath

from speciate.optimization.external.program import Placeholders

_SCRIPTS = {".py", ".sh", ".bash", ".r", ".jl", ".m", ".pl", ".rb", ".js", ".lua", ".jar", ".ps1"}


def place_in_run(name: str, key: str) -> str:
    """Return the place in a run's folder for `name`: the same, if that is inside the folder."""
    place = PurePath(os.path.normpath(name))
    if not place.name or place.name == "..":
        raise ValueError(f"{key} must name a file or a subfolder, not {name!r}")
    return place.name if place.is_absolute() or ".." in place.parts else str(place)


def locate(
    words: list[str],
    home: Path,
    copies: dict[str, Path],
    made: set[str],
    placeholders: Placeholders,
) -> tuple[list[str], dict[str, Path]]:
    """Make the command work from a run's folder. Return it, and the scripts that it runs.

    The program and scripts stay where they are, beside what they import. Other files that the
    command names are added to `copies`, so that a run cannot overwrite the user's own.
    """
    command, scripts = list(words), {}
    for index, word in enumerate(words):
        option, equals, value = word.partition("=")
        prefix, name = (option + equals, value) if equals and word[0] == "-" else ("", word)
        source, place = home / name, os.path.normpath(name)
        if place in made or placeholders.names_in(word):
            command[index] = os.path.join(".", place) if index == 0 and place in made else word
        elif not os.path.isfile(source):
            if index == 0 and not shutil.which(word):
                raise ValueError(f"the program {word} is neither on the PATH nor in {home}")
            if index == 1 and not prefix and source.suffix.lower() in _SCRIPTS:
                raise ValueError(f"the script {source} does not exist")
        elif index == 0 and not os.access(source, os.X_OK):
            raise ValueError(
                f"{word} is not executable: name its interpreter first, or chmod +x it"
            )
        elif index == 0 or source.suffix.lower() in _SCRIPTS:
            command[index], scripts[name] = prefix + str(source), source
        elif not os.path.isabs(name):
            place = place_in_run(name, "the command")
            if copies.setdefault(place, source).resolve() != source.resolve():
                raise ValueError(f"two files would both be copied to {place}")
            command[index] = prefix + place
    return command, scripts
