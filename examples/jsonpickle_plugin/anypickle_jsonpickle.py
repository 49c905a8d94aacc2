"""A third party's plugin, with one of each thing that a plugin can offer.

- A backend over jsonpickle: `with anypickle.backend("jsonpickle", indent=2)`
- Reducers for a type that pickle refuses: `with anypickle.reducers("structs")`
- A preset that admits what they write: `anypickle.loads(data, allow=["structs"])`
"""

import struct
from collections.abc import Callable
from typing import Any

import anypickle


class JsonpickleBackend(anypickle.Backend):
    name = "jsonpickle"
    # Looked for when backends are listed, and imported only when this one is used.
    requires = ("jsonpickle",)
    # No capabilities: "objects" promises all that pickle takes, and jsonpickle takes less.

    def __init__(self, *, indent: int | None = None) -> None:
        import jsonpickle

        class StrictPickler(jsonpickle.Pickler):
            def _pickle_warning(self, obj: Any) -> None:
                # jsonpickle would write None in its place.
                raise TypeError(f"jsonpickle cannot write a {type(obj).__name__}")

        self._jsonpickle, self._pickler_class, self._indent = jsonpickle, StrictPickler, indent

    def dumps(self, obj: Any) -> bytes:
        pickler = self._pickler_class(keys=True)
        text: str = self._jsonpickle.encode(obj, context=pickler, indent=self._indent)
        return text.encode()

    def loads(self, data: bytes) -> Any:
        return self._jsonpickle.decode(data.decode(), keys=True, on_missing="error")


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [JsonpickleBackend]


@anypickle.hookimpl
def anypickle_reducers() -> dict[str, dict[type, Callable[[Any], Any]]]:
    return {"structs": {struct.Struct: lambda layout: (struct.Struct, (layout.format,))}}


@anypickle.hookimpl
def anypickle_allow_presets() -> dict[str, list[str]]:
    return {"structs": ["_struct.Struct"]}
