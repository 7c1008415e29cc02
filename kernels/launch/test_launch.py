"""The cap on multiprocessors: what it accepts, and how it shapes grids."""

import numpy as np
import pytest

from nfc_tools.testing import CudaError, assert_close, load

kernels = load("test_launch.cu")


@pytest.fixture
def available():
    kernels.nfc_set_multiprocessors(0)
    yield kernels.device_multiprocessors()
    kernels.nfc_set_multiprocessors(0)


def test_getter_follows_setter(available):
    assert kernels.nfc_get_multiprocessors() == available
    for count in [1, available, 2, available - 1]:
        kernels.nfc_set_multiprocessors(count)
        assert kernels.nfc_get_multiprocessors() == count
    kernels.nfc_set_multiprocessors(0)
    assert kernels.nfc_get_multiprocessors() == available


def test_invalid_values_are_refused_and_change_nothing(available):
    kernels.nfc_set_multiprocessors(2)
    for count in [-1, available + 1, 2**31 - 1]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_set_multiprocessors(count)
        assert kernels.nfc_get_multiprocessors() == 2


def test_grids_follow_the_cap(available):
    assert kernels.blocks_for(2**40, 256) == 8 * available
    kernels.nfc_set_multiprocessors(2)
    assert [kernels.blocks_for(wanted, 256) for wanted in [0, 1, 15, 16, 17]] == [1, 1, 15, 16, 16]
    assert kernels.blocks_for(100, 512) == 8


def test_all_work_is_done_once_at_every_setting(available):
    for count in {*range(min(available, 8)), available}:
        kernels.nfc_set_multiprocessors(count)
        visits = np.zeros(7001, np.int32)
        kernels.visit_packs(visits, visits.size, None)
        assert_close(visits, np.ones(visits.size))
