"""What the tests share. $FUSEGRAD_TEST_DEVICES lists the devices, and each must then work."""

import importlib.util
import os
import unittest

import numpy as np

DEVICES = os.environ.get("FUSEGRAD_TEST_DEVICES", "cpu").split(",")


def needs(package):
    """Where $FUSEGRAD_TEST_PEERS is set, a missing package is a failure."""
    is_there = importlib.util.find_spec(package) or "FUSEGRAD_TEST_PEERS" in os.environ
    return unittest.skipUnless(is_there, f"{package} is not installed")


def assert_close(got, want, tolerance=1e-12):
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape, f"shape {got.shape} is not {want.shape}"
    np.testing.assert_allclose(got, want, tolerance, tolerance * np.abs(want).max(initial=0))
