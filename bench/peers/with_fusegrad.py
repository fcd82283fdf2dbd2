"""No peer, but our own side of the row that calls from Python. It is timed as the peers are."""

from types import SimpleNamespace

import fusegrad as fg
import workloads as w
from peers import Case, Device, Outputs

VERSION = f"fusegrad {fg.__version__}"
DEVICES = {"cpu": Device}
XP = SimpleNamespace(sigmoid=fg.sigmoid, bce=lambda x, t: fg.softplus(x) - x * t)


def build(kind: str, words: set[str], inputs: w.Arrays, device: str) -> Case:
    step = fg.value_and_grad(lambda x, t: w.focal(XP, x, t), reduce="mean")

    def call() -> Outputs:
        outputs: Outputs = step(*inputs)
        return outputs

    return call


def from_disk_cache() -> bool:
    """The package does not say, and no start-up row asks."""
    return False
