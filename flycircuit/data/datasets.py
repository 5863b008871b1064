"""The data sets that can be asked for by name."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable
from gzip import BadGzipFile
from pathlib import Path

from flycircuit.data import images, odours, words
from flycircuit.data.downloads import data_folder
from flycircuit.data.opening import short
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError, unknown
from flycircuit.storage import StrPath

DATASETS: dict[str, Callable[[Path], Vectors]] = {
    "odours": lambda _: odours.hallem(),
    "door": lambda _: odours.door(),
    "door-all": lambda _: odours.door(least=1),
    "digits": images.digits,
    "fashion-mnist": images.fashion_mnist,
    "cifar-10": images.cifar_10,
    "cifar-100": images.cifar_100,
    "glove": words.glove,
}
_DAMAGE = (ValueError, LookupError, EOFError, zlib.error)
_BAD_ARCHIVE = (BadGzipFile, tarfile.TarError, zipfile.BadZipFile)


def dataset_name(name: str) -> str:
    """The name as DATASETS spells it."""
    spelt = name.strip().lower().replace("_", "-").replace("odors", "odours")
    return {known.replace("-", ""): known for known in DATASETS}.get(spelt.replace("-", ""), name)


def load_dataset(name: str, folder: StrPath | None = None) -> Vectors:
    """Load a data set by its name.

    Parameters
    ----------
    name
        "odours", "door", "door-all", "digits", "fashion-mnist", "cifar-10", "cifar-100" or
        "glove", in any letter case. The first four need no download.
    folder
        Where the others are read from, and downloaded to if they are missing. The default is
        $FLYCIRCUIT_DATA, or else the user's data folder.

    Returns
    -------
    Vectors
        `values` of shape (items, features), and `names`. Images have their classes in `labels`.
        "odours" has 24 receptors in `columns`, and "door" 49 glomeruli, with over half of its
        values predicted. "door-all" adds the odours that were measured in fewer than 8 glomeruli.
        All three are in Hz from the spontaneous rate.

    Examples
    --------
    >>> odours = load_dataset("odours")
    >>> odours.values.shape, odours.names[1], odours.columns[:3]
    ((110, 24), 'putrescine', ['Or2a', 'Or7a', 'Or9a'])
    """
    if dataset_name(name) not in DATASETS:
        raise unknown("data set", short(name), DATASETS)
    try:
        return DATASETS[dataset_name(name)](data_folder(folder))
    except FlycircuitError:
        raise
    except (*_DAMAGE, *_BAD_ARCHIVE) as error:
        raise FlycircuitError(
            f"the {dataset_name(name)} files in {short(data_folder(folder), 150)} are damaged "
            f"({short(error, 120)}); delete them to download them again"
        ) from error
