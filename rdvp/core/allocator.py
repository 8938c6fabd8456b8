"""Configures the C library's memory allocator. Programs call this; the library does not."""

import ctypes
import platform
from typing import Final

_M_TRIM_THRESHOLD: Final = -1
_M_MMAP_MAX: Final = -4
_M_ARENA_MAX: Final = -8


def retain_freed_memory() -> None:
    """Makes glibc reuse large freed blocks, in threads that start after this call.

    On a CPU, XLA allocates a compiled program's scratch buffer at each call. By default glibc maps
    such a block anew, and the kernel then faults in and zeroes every page of it. Only the main
    arena can hold a block of over 64 MB.
    """
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_ARENA_MAX, 1)
        set_option(_M_MMAP_MAX, 0)
        set_option(_M_TRIM_THRESHOLD, -1)
