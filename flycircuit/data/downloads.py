"""Find a publisher's file in the data folder, or download it there."""

import os
from pathlib import Path

from platformdirs import user_data_path

from flycircuit.errors import FlycircuitError
from flycircuit.storage import StrPath


def data_folder(folder: StrPath | None = None) -> Path:
    return Path(folder or os.environ.get("FLYCIRCUIT_DATA") or user_data_path("flycircuit"))


def fetch(url: str, checksum: str, folder: Path) -> Path:
    """The file that `url` names, in `folder`.

    Only a download is held to the checksum, since mirrors compress the same data differently.
    """
    file = folder / url.rsplit("/", 1)[1]
    if file.is_file():
        return file
    import pooch  # here, since importing it warns in a notebook that lacks ipywidgets

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, checksum, file.name, folder, progressbar=True)
    except ValueError as error:
        raise FlycircuitError(f"the download of {url} does not match its checksum") from error
    except OSError as error:
        raise FlycircuitError(
            f"could not download {url} ({type(error).__name__}); put that file in {folder}, or "
            "set FLYCIRCUIT_DATA to the folder that has the data"
        ) from error
    return file
