"""The part of CuPy's and PyTorch's interface that Tessera uses, on emulated memory that the host cannot read."""

import contextlib
import ctypes

import numpy as np

float32, float64, complex64, complex128, int32 = np.float32, np.float64, np.complex64, np.complex128, np.int32

_runtime = ctypes.CDLL("libemulated_cuda.so")
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_DEVICE = contextlib.nullcontext()
_DLPACK_CUDA = 2
_MEMCPY_DEFAULT = 4


class _TensorPrefix(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("device_type", ctypes.c_int)]


class _ControlPrefix(ctypes.Structure):
    _fields_ = [("calls", ctypes.c_int64), ("failing_call", ctypes.c_int64)]


def get_control():
    """The emulator's counter of calls, and the one at which it injects a failure."""
    _runtime.emulator_control.restype = ctypes.POINTER(_ControlPrefix)
    return _runtime.emulator_control().contents


class _Allocation:
    """Device memory, and a host array of its size through which it is accessed."""

    def __init__(self, host):
        self.host = host
        self.address = ctypes.c_void_p()
        assert _runtime.cudaMalloc(ctypes.byref(self.address), ctypes.c_size_t(host.nbytes)) == 0
        self.upload()

    def _copy(self, target, source):
        assert _runtime.cudaMemcpyAsync(target, source, ctypes.c_size_t(self.host.nbytes), _MEMCPY_DEFAULT, None) == 0

    def upload(self):
        self._copy(self.address, ctypes.c_void_p(self.host.ctypes.data))

    def download(self):
        self._copy(ctypes.c_void_p(self.host.ctypes.data), self.address)


class Array:
    device = _DEVICE

    def __init__(self, view, allocation):
        self._view, self._allocation = view, allocation
        self.shape, self.ndim, self.dtype = view.shape, view.ndim, view.dtype

    def get(self):
        self._allocation.download()
        return self._view.copy()

    def swapaxes(self, first, second):
        return Array(self._view.swapaxes(first, second), self._allocation)

    def __getitem__(self, key):
        return Array(self._view[key], self._allocation)

    def __setitem__(self, key, value):
        self._allocation.download()
        self._view[key] = value.get()
        self._allocation.upload()

    def __add__(self, scalar):
        return asarray(self.get() + scalar)

    def __sub__(self, scalar):
        return self + -scalar

    def __dlpack_device__(self):
        return _DLPACK_CUDA, 0

    def __dlpack__(self, *, stream):
        assert stream == 1
        capsule = self._view.__dlpack__()
        tensor = _TensorPrefix.from_address(_get_capsule_pointer(capsule, b"dltensor"))
        tensor.data += self._allocation.address.value - self._allocation.host.ctypes.data
        tensor.device_type = _DLPACK_CUDA
        return capsule


def asarray(values):
    host = np.array(values, order="C")
    return Array(host, _Allocation(host))


def empty(shape, dtype):
    return asarray(np.full(shape, 77, dtype))


def eye(order, dtype):
    return asarray(np.eye(order, dtype=dtype))


def tril(array):
    return asarray(np.tril(array.get()))


def triu(array):
    return asarray(np.triu(array.get()))


def isfinite(array):
    return np.isfinite(array.get())
