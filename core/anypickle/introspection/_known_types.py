"""What is known of particular libraries' types, each by its exact name.

A subclass counts as its base. tests/core/introspection tests the entries against their libraries.
"""

from collections.abc import Container

from .._private_apis.caches import INSTANCE_CACHES

LOCKS_THREADS_AND_LOGGERS = frozenset(
    {"_thread.lock", "_thread.RLock", "threading.Condition", "threading.Thread"}
    | {"_multiprocessing.SemLock", "multiprocessing.synchronize.SemLock"}
    | {"logging.Logger", "logging.LoggerAdapter", "logging.Handler", "loguru._logger.Logger"}
)
#: These report on a program, or keep its threads apart. What they hold is no data of the program.
PLUMBING = LOCKS_THREADS_AND_LOGGERS.union(
    {"tqdm.std.tqdm", "rich.progress.Progress", "rich.console.Console", "_abc._abc_data"}
    | {"os._Environ", "_csv.writer"}
)
#: These stand for data or work outside the program, which no state of the program includes.
OUTSIDE = frozenset(
    {"sqlite3.Connection", "_socket.socket", "_ssl._SSLContext", "mmap.mmap"}
    | {"concurrent.futures._base.Executor", "multiprocessing.pool.Pool"}
)
#: These hold nothing alive, so what matters in them is held elsewhere too.
WEAK_CACHES = frozenset(
    {"weakref.WeakKeyDictionary", "weakref.WeakValueDictionary", "_weakrefset.WeakSet"}
    | {"weakref.ProxyType", "weakref.CallableProxyType"}
)
#: These are compiled, cannot be pickled by value, and never change.
CONSTANTS = frozenset(
    {"re.Pattern", "re.Match", "_struct.Struct", "_json.Scanner", "_json.Encoder"}
    | {"builtins.PyCapsule", "builtins.fortran", "_ctypes.CFuncPtr"}
    | {"numpy.ufunc", "_cffi_backend.FFI", "_cffi_backend.Lib"}
)
#: Besides a position, these have a `seed_seq`, which counts the generators that they have spawned.
SPAWNING = frozenset({"numpy.random._generator.Generator"})
#: Their objects keep their state in attributes. Their modules' variables are the process's, as the
#: generator of `random` is, and going through all their code would take seconds.
DATA_LIBRARIES = frozenset(
    {"jax", "numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "tensorflow", "torch"}
    | {"datasets", "fsspec", "huggingface_hub", "torchvision", "transformers"}
)


def base_among(cls: type, names: Container[str]) -> str | None:
    """Return the full name of the nearest of a class and its bases that is among `names`."""
    for base in cls.__mro__:
        if (name := f"{base.__module__}.{base.__name__}") in names:
            return name
    return None


def is_from_data_library(cls: type) -> bool:
    """Return whether a class is of a library of arrays, frames or models, such as pandas."""
    return str(cls.__module__).partition(".")[0] in DATA_LIBRARIES


def caches_of(cls: type, is_own: bool = False) -> set[str]:
    """Return the attributes in which a library's class keeps only what it can work out again.

    The user's own subclass may use a name that is a cache elsewhere in that library.
    """
    found: set[str] = set()
    for base in cls.__mro__[:-1]:
        package = str(base.__module__).partition(".")[0]
        found.update(INSTANCE_CACHES.get(f"{package}.{base.__name__}", ()))
        found.update(() if is_own else INSTANCE_CACHES.get(package, ()))
    return found
