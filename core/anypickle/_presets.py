"""The globals in each preset of `allow=`. They are names, so that nothing is imported."""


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
    "numpy.ma MaskedArray",
    "numpy.ma.core MaskedArray _mareconstruct",
    "numpy bool bool_ complex64 complex128 float16 float32 float64",
    "numpy int8 int16 int32 int64 uint8 uint16 uint32 uint64",
    "numpy._core._internal _convert_to_stringdtype_kwargs",
    "numpy.rec recarray",
    *(f"numpy.{core}.multiarray _reconstruct scalar" for core in ("core", "_core")),
    *(f"numpy.{core}.numeric _frombuffer" for core in ("core", "_core")),
)

_TORCH = _names(
    "anypickle.checkpoint.rebuild storage typed_storage",
    "collections Counter OrderedDict",
    "torch Size Tensor device",
    "torch bfloat16 bool complex32 complex64 complex128 float16 float32 float64",
    "torch float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu",
    "torch int8 int16 int32 int64 uint8 uint16 uint32 uint64 qint8 qint32 quint8",
    "torch per_channel_affine per_channel_affine_float_qparams per_tensor_affine",
    "torch._utils _rebuild_parameter _rebuild_parameter_with_state _rebuild_qtensor",
    "torch._utils _rebuild_meta_tensor_no_storage _rebuild_sparse_tensor",
    "torch._utils _rebuild_tensor_v2 _rebuild_tensor_v3",
    "torch.nn.parameter Parameter",
    "torch.serialization _get_layout",
)

PRESETS = {"stdlib": _STDLIB, "numpy": _NUMPY, "torch": _TORCH}
