"""The plugin's library, and the functions that it has beside PJRT's.

The structs mirror src/pjrt/host_extension.h and src/api/shardmill_plugin.h.
"""

import ctypes
import functools
import tempfile
from pathlib import Path

LIBRARY = Path(__file__).with_name("libshardmill_pjrt.so")
CALLBACK_TARGET = "xla_shardmill_python_callback"
INSPECTION_TARGET = "xla_shardmill_inspect_sharding"
_HOST_EXTENSION = 0x736D


class Tensor(ctypes.Structure):
    _fields_ = [
        ("type", ctypes.c_char_p),
        ("rank", ctypes.c_int),
        ("sizes", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    ]


class Call(ctypes.Structure):
    _fields_ = [
        ("operands", ctypes.POINTER(Tensor)),
        ("results", ctypes.POINTER(Tensor)),
        ("operand_count", ctypes.c_int),
        ("result_count", ctypes.c_int),
        ("config", ctypes.c_void_p),
        ("config_size", ctypes.c_size_t),
    ]


# It gives the address of an error message, or None.
CallbackServer = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(Call))


class _Table(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("extensions", ctypes.c_void_p)]


class Extension(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_size_t),
        ("type", ctypes.c_int),
        ("next", ctypes.c_void_p),
        ("serve_callbacks", ctypes.CFUNCTYPE(None, CallbackServer)),
        ("write_plan", ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p, ctypes.c_int)),
        ("find_service_address", ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p, ctypes.c_size_t)),
        ("leave", ctypes.CFUNCTYPE(None)),
        ("abort", ctypes.CFUNCTYPE(None, ctypes.c_int)),
    ]


@functools.cache
def extension() -> Extension:
    """Loads the library. The extension's functions may be called once JAX has made the client."""
    get_table = ctypes.CDLL(str(LIBRARY)).GetPjrtApi
    get_table.restype = ctypes.POINTER(_Table)
    found = Extension.from_address(get_table().contents.extensions)
    while found.type != _HOST_EXTENSION:
        found = Extension.from_address(found.next)
    return found


def plan_text(fingerprint: bytes) -> str:
    """The plan of a live executable."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as file:
        if not extension().write_plan(fingerprint, file.fileno()):
            raise RuntimeError("shardmill cannot write the plan of this executable")
        file.seek(0)
        return file.read()


def find_service_address() -> str:
    """HOST:PORT, at which rank 0 can serve the others. All ranks must call it."""
    text = ctypes.create_string_buffer(1024)
    if not extension().find_service_address(text, len(text)):
        cause = text.value.decode(errors="replace")
        raise RuntimeError(f"{cause}; set JAX_COORDINATOR_ADDRESS to HOST:PORT of rank 0")
    return text.value.decode()
