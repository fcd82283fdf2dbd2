"""Write a loss for one sample, and get one fused kernel for its value and gradients.

    import fusegrad as fg
    f = fg.value_and_grad(lambda a, b, x, y: (a * fg.exp(-b * x) - y) ** 2, (0, 1), "mean")
    loss, (da, db) = f(2.0, 0.5, x, y)

fusegrad.torch makes such a function a PyTorch operation.
"""

from . import _core
from ._array import Array as Array
from ._array import from_dlpack as from_dlpack
from ._expr import Expr as Expr
from ._expr import Value as Value
from ._fit import Fit as Fit
from ._fit import Stop as Stop
from ._fit import fit as fit
from ._functions import *  # noqa: F403
from ._libraries import to_device as to_device
from ._loops import *  # noqa: F403
from ._math import *  # noqa: F403
from ._place import launches as launches
from ._place import release_memory as release_memory
from ._place import set_max_steps as set_max_steps
from ._place import synchronize as synchronize
from ._transforms import grad as grad
from ._transforms import hessian as hessian
from ._transforms import hvp as hvp
from ._transforms import jacobian as jacobian
from ._transforms import map as map
from ._transforms import value_and_grad as value_and_grad
from ._transforms import value_grad_hessian as value_grad_hessian

__version__ = _core.version
