import re
import unittest
from pathlib import Path

import numpy as np
from support import assert_close, needs

import fusegrad as fg

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


@unittest.skipUnless(PAGE.exists(), "the manual is not here")
class Samples(unittest.TestCase):
    def run_sample(self, number, **names):
        samples = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S)
        self.assertEqual(len(samples), 4)
        exec(samples[number], names)
        return names

    def test_the_first_loss(self):
        assert_close(self.run_sample(0, x=np.zeros(3), y=np.ones(3))["da"], 2)

    def test_the_loop(self):
        names = self.run_sample(1, fg=fg, returns=np.array([[2.0, 1.0]]))
        assert_close([names["loss"], names["first"]], [4 + np.log(1.4) + 1 / 1.4] * 2)

    @needs("torch")
    def test_the_operation(self):
        import torch

        x = torch.zeros(2, 2, requires_grad=True)
        self.run_sample(2, fg=fg, model=torch.clone, x=x, labels=torch.tensor([0, -100]))
        assert_close(x.grad, [[-0.5, 0.5], [0, 0]], 1e-6)

    def test_the_fits(self):
        t = np.arange(4.0)
        y = 5 * np.exp(-t)
        names = self.run_sample(3, fg=fg, np=np, t=t, y=y, stack=y[:, None, None] ** [[1, 2]])
        assert_close(names["rates"], [[1, 2]], 1e-6)
