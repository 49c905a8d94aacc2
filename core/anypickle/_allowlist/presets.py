"""The globals in each preset of `allow=`. They are names, so that nothing is imported."""

from .._private_apis import numpy as numpy_api
from .._private_apis import torch as torch_api


def _names(*groups: str) -> frozenset[tuple[str, str]]:
    """Each group is a module, then names in it."""
    return frozenset((module, name) for module, *names in map(str.split, groups) for name in names)


BUILT_IN = _names(
    "builtins bool bytearray bytes complex dict float frozenset int list object range set slice",
    "builtins str tuple Ellipsis",
)

_STDLIB = _names(
    "argparse Namespace",
    "array array _array_reconstructor",
    "collections ChainMap Counter OrderedDict UserDict UserList UserString defaultdict deque",
    "datetime date datetime time timedelta timezone",
    "decimal Decimal",
    "fractions Fraction",
    "ipaddress IPv4Address IPv4Interface IPv4Network IPv6Address IPv6Interface IPv6Network",
    "pathlib Path PosixPath PurePath PurePosixPath PureWindowsPath WindowsPath",
    "time struct_time",
    "types SimpleNamespace",
    "uuid SafeUUID UUID",
    "zoneinfo ZoneInfo ZoneInfo._unpickle",
)


_NUMPY = _names(
    "numpy bytes_ datetime64 dtype matrix ndarray object_ recarray record str_ timedelta64",
    "numpy bool bool_ complex64 complex128 float16 float32 float64",
    "numpy int8 int16 int32 int64 uint8 uint16 uint32 uint64",
    "numpy.ma MaskedArray",
    "numpy.rec recarray",
    *numpy_api.REBUILDERS,
)


_TORCH = _names(
    "anypickle.checkpoint.rebuild storage typed_storage",
    "collections Counter OrderedDict",
    "torch Size Tensor device",
    "torch bfloat16 bool complex32 complex64 complex128 float16 float32 float64",
    "torch float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu",
    "torch int8 int16 int32 int64 uint8 uint16 uint32 uint64 qint8 qint32 quint8",
    "torch per_channel_affine per_channel_affine_float_qparams per_tensor_affine",
    "torch.nn.parameter Parameter",
    *torch_api.REBUILDERS,
)

PRESETS = {"stdlib": _STDLIB, "numpy": _NUMPY, "torch": _TORCH}
