"""The learned contact model as an `.npz` file of plain arrays."""

import io
import zipfile
from pathlib import Path

import numpy as np

from kb.contacts.model import ContactModel
from kb.errors import InputError
from kb.files import PathLike, read_bytes, replacing

SHIPPED_MODEL = Path(__file__).parents[1] / "data" / "contact_model.npz"


def read_contact_model(path: PathLike | None = None) -> ContactModel:
    """The model in a file, by default the one that the package ships."""
    path = path or SHIPPED_MODEL
    try:
        with np.load(io.BytesIO(read_bytes(path))) as arrays:
            return ContactModel.from_arrays(dict(arrays))
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a model from `kb contacts train`") from None


def write_contact_model(model: ContactModel, path: PathLike) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **model.arrays())  # type: ignore[arg-type]
