"""What a checkpoint says about the code that its object needs."""

import json
from typing import Any, NamedTuple


class Shape(NamedTuple):
    """The fields of a dataclass, an attrs class or a named tuple."""

    fields: list[str]
    #: How an instance is pickled: as a "tuple", with a state that is a "list" of the values or
    #: has the "slots", or with its "dict".
    layout: str


class Manifest(NamedTuple):
    #: By name, each module that the object uses, with the name of its distribution or None.
    modules: dict[str, str | None]
    #: By name, the version of each of those distributions.
    requirements: dict[str, str]
    #: By "module:qualified name", the classes that have instances in the object.
    classes: dict[str, Shape]
    #: Those of the classes whose code is in the checkpoint.
    by_value: list[str]
    #: Whether `save_session` wrote the checkpoint.
    is_session: bool = False

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode()

    @staticmethod
    def decode(data: bytes) -> "Manifest":
        """Return the manifest in `data`, which is empty in version 1, or raise a `ValueError`."""
        if not data:
            return Manifest({}, {}, {}, [])
        try:
            found: Any = json.loads(data.decode())
            classes = found["classes"].items()
            return Manifest(
                {name: home and str(home) for name, home in found["modules"].items()},
                {name: str(version) for name, version in found["requirements"].items()},
                {name: Shape([*map(str, fields)], str(way)) for name, (fields, way) in classes},
                list(map(str, found["by_value"])),
                bool(found["is_session"]),
            )
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(error) from error
