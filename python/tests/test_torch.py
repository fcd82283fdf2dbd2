import functools
import importlib.util
import unittest

from support import DEVICES, needs

import fusegrad as fg

if importlib.util.find_spec("torch"):
    import torch
    from torch.nn import functional
    from torch.testing import assert_close

    from fusegrad.torch import operation


def entropy(logits, label, temperature):
    scaled = logits / temperature
    return fg.row_logsumexp(scaled) - fg.row_pick(scaled, label)


def gated(x, gate):
    return x * fg.silu(gate), fg.pack([x, gate, x + gate])


def leaf(*shape, dtype=None, device="cpu"):
    return (torch.rand(shape, dtype=dtype, device=device) + 0.5).requires_grad_()


@needs("torch")
class OnCpu(unittest.TestCase):
    device = "cpu"

    def setUp(self):
        torch.manual_seed(1)
        self.loss = operation(entropy, reduce="mean")
        self.labels = torch.tensor([0, 4, 2], device=self.device)

    def leaf(self, *shape, dtype=None):
        return leaf(*shape, dtype=dtype, device=self.device)

    def test_gradcheck(self):
        inputs = self.leaf(3, 5, dtype=torch.double), self.labels, leaf(dtype=torch.double)
        self.assertTrue(torch.autograd.gradcheck(self.loss, inputs))
        self.assertTrue(torch.autograd.gradgradcheck(self.loss, inputs))
        self.assertTrue(torch.autograd.gradcheck(operation(entropy), inputs))
        pair = self.leaf(2, 3, dtype=torch.double).T, self.leaf(2, dtype=torch.double)
        self.assertTrue(torch.autograd.gradcheck(operation(gated), pair))

    def test_a_loss_and_its_backward_are_one_launch(self):
        logits, before = self.leaf(3, 5), fg.launches()
        (got,) = torch.autograd.grad(3 * self.loss(logits, self.labels, 2), logits)
        self.assertEqual(fg.launches() - before, 1)
        want = 3 * functional.cross_entropy(logits / 2, self.labels)
        assert_close(got, torch.autograd.grad(want, logits)[0])

    def test_autocast(self):
        x, weight = self.leaf(3, 4), self.leaf(4, 5)
        with torch.autocast(self.device, torch.bfloat16):
            got = self.loss(x @ weight, self.labels, 1.0)
            want = functional.cross_entropy(x @ weight, self.labels)
            self.assertEqual(operation(gated)(x @ weight, 2.0)[0].dtype, torch.bfloat16)
        grads = [torch.autograd.grad(loss, weight) for loss in (got, want)]
        assert_close([got, grads[0]], [want, grads[1]], rtol=0.02, atol=0.005)

    def test_a_scaled_f16_gradient_does_not_underflow(self):
        x = self.leaf(4, dtype=torch.half)
        (operation(lambda x: 2**-30 * x, reduce="sum")(x) * 2**20).backward()
        assert_close(x.grad, torch.full_like(x, 2**-10))

    def test_compile_makes_one_graph_for_any_size(self):
        activation = operation(gated)

        def step(x, gate, labels, temperature):
            hidden, packed = activation(x.sin(), gate)
            return self.loss(hidden, labels, temperature) + packed.square().mean()

        compiled = torch.compile(step, fullgraph=True, dynamic=True)
        for stance, rows, temperature in [("default", 3, 2.0), ("fail_on_recompile", 7, 3.0)]:
            leaves = self.leaf(rows, 5), self.leaf(5)
            rest = torch.arange(rows, device=self.device) % 5, temperature
            with torch.compiler.set_stance(stance):
                got, want = compiled(*leaves, *rest), step(*leaves, *rest)
            assert_close(got, want)
            assert_close(torch.autograd.grad(got, leaves), torch.autograd.grad(want, leaves))

    def test_compile_tells_operations_apart(self):
        x = torch.full((2,), 3.0, device=self.device)
        for power in (2, 3):
            f = operation(functools.partial(lambda n, x: x**n, power), reduce="sum")
            self.assertEqual(torch.compile(f, backend="aot_eager", fullgraph=True)(x), 2 * 3**power)

    def test_compile_takes_sizes_that_depend_on_data(self):
        f, x = operation(fg.exp), self.leaf(9)
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            got = torch.compile(lambda x: f(x[x > 1]), backend="aot_eager", fullgraph=True)(x)
        assert_close(got, x[x > 1].exp())

    def test_whole_numbers_stay_exact(self):
        f = operation(lambda x, seed: x * fg.int_mod(seed, 10))
        self.assertEqual(f(torch.ones(1, device=self.device), 1_700_000_001), 1)

    def test_plain_calls_give_tensors(self):
        x = self.leaf(0, 3), self.leaf(4, 3).T
        for each in x:
            loss, slopes = fg.value_and_grad(fg.square)(each)
            assert_close([loss, slopes], [each.square().sum(), 2 * each])
        fit = fg.fit(lambda mean: mean, [0], x[1])
        assert_close(fit.values[:, 0], x[1].mean(1))

    def test_the_rest_is_refused_by_name(self):
        for tensor, name in [
            (torch.ones(2, dtype=torch.cfloat), "complex64"),
            (torch.ones(2).to_sparse(), "sparse"),
            (torch.ones(2, device="meta"), "meta"),
        ]:
            with self.subTest(name), self.assertRaisesRegex(TypeError, name):
                fg.map(fg.exp)(tensor)


class OnCuda(OnCpu):
    device = "cuda"

    def setUp(self):
        if "cuda" not in DEVICES or not torch.cuda.is_available():
            self.skipTest("PyTorch has no GPU")
        super().setUp()

    def test_it_runs_on_the_current_stream(self):
        double, x = operation(lambda x: 2 * x), torch.zeros(1000, device="cuda")
        with torch.cuda.stream(torch.cuda.Stream()):
            double(x)
            torch.cuda.synchronize()
            torch.cuda._sleep(200_000_000)
            self.assertEqual(double(x.add_(1)).sum().item(), 2000)
