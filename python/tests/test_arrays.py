import ctypes
import gc
import unittest
import weakref

import numpy as np
from support import DEVICES, assert_close, needs

import fusegrad as fg

CUBE = fg.value_and_grad(lambda x: x**3)
SCALE = fg.map(lambda a, x: a * x)


class NumPy(unittest.TestCase):
    def test_any_layout_works(self):
        x = np.arange(24.0).reshape(4, 6)
        records = np.zeros(5, [("flag", "u1"), ("x", "f8")])
        records["x"] = 2
        for each in [
            *(x.T, x[::-1, ::2], x[:0], x[:, :0], x[1, 2, ...], x.tolist(), x.astype(">f8")),
            *(np.broadcast_to(x, (2, 4, 6)), np.frombuffer(x.tobytes()), records["x"]),
            np.asarray((ctypes.c_double * 2)(1, 2)),
        ]:
            loss, slopes = CUBE(each)
            assert_close(loss, np.sum(np.asarray(each) ** 3))
            assert_close(slopes, 3 * np.asarray(each) ** 2)

    def test_types_follow_the_arguments(self):
        for dtype, of_loss in [("f2", "f4"), ("f4", "f4"), ("f8", "f8")]:
            loss, slopes = CUBE(np.ones(3, dtype))
            self.assertEqual((loss.dtype, slopes.dtype), (of_loss, dtype))
            self.assertEqual(SCALE(0.1, np.ones(3, dtype)).dtype, dtype)
        for dtype in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "q"):
            assert_close(SCALE(0.1, np.ones(3, dtype)), np.full(3, 0.1))
        self.assertEqual(CUBE(0.1), (0.1 * 0.1 * 0.1, 3 * (0.1 * 0.1)))

    def test_the_rest_is_refused_by_name(self):
        for array, name in [
            (np.ones(3, complex), "complex128"),
            (np.ones(3, "u8"), "uint64"),
            (np.ma.ones(3), "masked"),
            (None, "NoneType"),
            ("1.5", "str"),
        ]:
            with self.subTest(name), self.assertRaisesRegex(TypeError, name):
                CUBE(array)


class Sharing(unittest.TestCase):
    def test_each_device_gives_arrays_of_its_own(self):
        x = np.linspace(0, 1, 300, dtype="f4")
        for device in DEVICES:
            f = fg.value_and_grad(lambda a, x, y: a * x * y, (0, 1))
            loss, (da, dx) = f(2.0, fg.from_dlpack(Lender(fg.to_device(x, device))), x)
            self.assertEqual((dx.device[:3], dx.dtype), (device[:3], "float32"))
            assert_close([float(loss), float(da)], [2 * x @ x, x @ x], 1e-6)
            assert_close(dx, 2 * x)

    def test_memory_lasts_as_long_as_any_user(self):
        x = np.arange(5.0)
        owner, shared = weakref.ref(x), fg.from_dlpack(x)
        back, unused = np.from_dlpack(shared), shared.__dlpack__(max_version=(1, 0))
        self.assertTrue(np.shares_memory(back, x))
        del x, shared
        assert_close(back, np.arange(5.0))
        del back
        gc.collect()
        self.assertIsNotNone(owner())
        del unused
        self.assertIsNone(owner())

    def test_a_refused_offer_holds_no_memory(self):
        x = np.arange(5.0)
        owner = weakref.ref(x)
        with self.assertRaises(OverflowError):
            fg.from_dlpack(x).__dlpack__(stream=2**64)
        del x
        self.assertIsNone(owner())

    @unittest.skipIf(np.lib.NumpyVersion(np.__version__) < "2.1.0", "this NumPy cannot say so")
    def test_read_only_stays_so(self):
        self.assertFalse(np.from_dlpack(fg.from_dlpack(np.frombuffer(bytes(8)))).flags.writeable)

    @needs("jax")
    def test_jax_gets_its_own_arrays_back(self):
        import jax

        loss, slopes = CUBE(jax.numpy.arange(4.0))
        self.assertIsInstance(loss, jax.Array)
        assert_close(slopes, [0, 3, 12, 27])


class Lender:
    """As a library from before DLPack 1.0."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)
