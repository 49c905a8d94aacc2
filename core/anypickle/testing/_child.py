"""The fresh interpreter's script: `_child.py FOLDER TIMEOUT`.

It leaves its progress in the folder, so that even a crash says how far it got.
"""

import faulthandler
import importlib.machinery
import importlib.util
import pickle
import sys
import traceback
import types
from pathlib import Path
from typing import Any


class TestModuleFinder:
    def __init__(self, modules: dict[str, tuple[str | None, list[str] | None]]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._modules:
            return None
        file, locations = self._modules[name]
        if file is not None:
            return importlib.util.spec_from_file_location(
                name, file, submodule_search_locations=locations
            )
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = locations or []
        return spec


def main(folder: Path, timeout: float) -> int:
    def reach(stages: bytes) -> None:
        (folder / "progress").write_bytes(stages)

    faulthandler.enable()
    faulthandler.dump_traceback_later(0.9 * timeout)  # shows where a hang is
    sys.path[:], test_modules, tools, data = pickle.loads((folder / "request").read_bytes())
    sys.meta_path.insert(0, TestModuleFinder(test_modules))
    # A payload that names the caller's __main__ must not find this script's definitions.
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        reach(b"s")
        import anypickle
        from anypickle.testing._fresh import run_check

        backend, check = anypickle.loads(tools)
        anypickle.set_default_backend(backend)
        reach(b"sl")
        copy = anypickle.loads(data, backend=backend)
        reach(b"slc")
        (folder / "result").write_bytes(pickle.dumps(run_check(check, copy)))
    except BaseException as error:
        traceback.print_exc()
        summary = "".join(traceback.format_exception_only(error)).strip()
        (folder / "failure").write_bytes(summary.encode(errors="replace"))
        return 1
    reach(b"slcd")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2])))
