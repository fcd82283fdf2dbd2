"""NumPy has no bfloat16, so arrays and files hold its bits as uint16."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NAME = "bfloat16"
BITS = np.dtype(np.uint16)


def truncate(values: NDArray[np.float32]) -> NDArray[Any]:
    return (values.view(np.uint32) >> 16).astype(BITS)


def decode(array: NDArray[Any]) -> NDArray[Any]:
    """Bits as f32. An array of any other type is returned as it is."""
    return (array.astype(np.uint32) << 16).view(np.float32) if array.dtype == BITS else array
