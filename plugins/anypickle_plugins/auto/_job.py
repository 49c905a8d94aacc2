"""What the repairs share during one dump."""

import functools
import sys
from collections.abc import Callable
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import anypickle
from anypickle import toolkit
from anypickle.toolkit import Call, Later

#: Returns what `__reduce__` would, or NotImplemented to leave the object to pickle.
Reducer: TypeAlias = Callable[["Job", Any], Any]

_NOWHERE = SimpleNamespace(write=id)


class Job:
    """It must not refer to its pickler: in a cycle, the memo would keep the objects alive."""

    wrote_bytecode = False
    sent_main_by_value = False
    #: Set in a rehearsal, which writes nowhere, to learn whether a dump would succeed.
    is_trial = False
    #: Set in a rehearsal that learns which objects are strongly in the graph.
    is_survey = False
    #: Gets the first look at every object, once `intercept` has been called.
    _interceptor: Reducer | None = None
    _trial: Any = None

    def __init__(self, pickler_class: Any, root: Any, protocol: int, main: str | None) -> None:
        self._pickler_class, self._main = pickler_class, main
        self.protocol = protocol
        #: The types that need no repair.
        self.plain: set[type] = {Call, Later}
        self._reducers: dict[type, Reducer] = {}
        #: The modules written by name, and the code written by value.
        self.packages: list[ModuleType] = []
        self.codes: set[CodeType] = set()
        #: Each repair's own notes, under a key of its choice.
        self.notes: dict[Any, Any] = {}
        self.start(root)

    def start(self, root: Any) -> None:
        self.root = root
        self._strong: dict[int, Any] | None = None

    def reduce(self, obj: Any) -> Any:
        intercept = self._interceptor
        if intercept and (reduced := intercept(self, obj)) is not NotImplemented:
            return reduced
        kind = type(obj)
        reducer = self._reducers.get(kind)
        if reducer is None:
            reducer = self._reducers[kind] = _import_dispatch().reducer_for(self, kind) or _leave
            if reducer is _leave and not intercept:
                self.plain.add(kind)
        return reducer(self, obj)

    def intercept(self, interceptor: Reducer) -> None:
        self._interceptor = interceptor
        self.plain.intersection_update({Call, Later})

    def goes_by_name(self, definition: Any, name: str | None = None) -> bool:
        return toolkit.is_importable(definition, name) and not self.sends_code_of(definition)

    def sends_code_of(self, definition: Any) -> bool:
        """Whether a definition travels by value even if it has a name."""
        if toolkit.is_from_main(definition) and self.main_goes_by_value:
            self.sent_main_by_value = True
            return True
        return toolkit.is_marked(definition)

    @functools.cached_property
    def main_goes_by_value(self) -> bool:
        return sends_main_by_value(self._main)

    def can_write(self, obj: Any) -> bool:
        """For parts that pickle would leave out, which therefore must not make a dump fail."""
        if self.is_trial:
            return True  # this trial is about to find out
        # One pickler for all trials, so that what they share is written once.
        trial, self._trial = self._trial or self._rehearsal(self._pickler_class), None
        trial.job.is_trial = True
        try:
            trial.dump(obj)
        except Exception:
            return False
        self._trial = trial
        return True

    def holds_strongly(self, obj: Any) -> bool:
        """Whether `obj` is in the graph by another way than weak references and views."""
        if self._strong is None:
            # The C pickler does not tell when it meets an object again, so this takes a pass.
            seen: dict[int, Any] = {}
            inherited = vars(self._pickler_class).get("persistent_id")

            def persistent_id(pickler: Any, part: Any) -> Any:
                seen[id(part)] = part
                return inherited(pickler, part) if inherited else None

            members = {"persistent_id": persistent_id}
            survey = self._rehearsal(type("Survey", (self._pickler_class,), members))
            survey.job.is_survey = True
            try:
                survey.dump(self.root)
                self._strong = seen.copy()
            finally:
                seen.clear()  # the class that holds it lives until the next collection
        return id(obj) in self._strong

    def _rehearsal(self, pickler_class: Any) -> Any:
        pickler = pickler_class(_NOWHERE, self.protocol, main=self._main)
        pickler.begin()
        return pickler


def sends_main_by_value(option: str | None) -> bool:
    return option == "value" if option else toolkit.main_is_interactive()


def _leave(job: Job, obj: Any) -> Any:
    return NotImplemented


@functools.cache
def _import_dispatch() -> Any:
    """The repairs are imported at the first object that might need one."""
    from . import _dispatch

    return _dispatch


@functools.cache
def _import_cloudpickle() -> Any:
    from .. import _cloudpickle_internals

    return _cloudpickle_internals


def cloudpickle() -> Any:
    try:
        return _import_cloudpickle()
    except ImportError as error:
        raise anypickle.DumpError(
            "it must travel by value, which needs cloudpickle\n"
            "Install it with: pip install cloudpickle"
        ) from error


def is_standard(module_name: object) -> bool:
    """Whether a module belongs to the standard library, and so is at every receiver."""
    if not isinstance(module_name, str):
        return False
    return module_name.partition(".")[0] in sys.stdlib_module_names and not _shadows(module_name)


def _shadows(module_name: str) -> bool:
    """A project's own `test` or `code` package has a standard name and is not standard."""
    path = getattr(sys.modules.get(module_name), "__file__", None)
    return isinstance(path, str) and not path.startswith(_STANDARD_FOLDER)


_STANDARD_FOLDER = getattr(functools, "__file__", "").removesuffix("functools.py")


def module_of(namespace: dict[str, Any]) -> ModuleType | None:
    """The imported module whose globals these are."""
    name = namespace.get("__name__")
    module = sys.modules.get(name) if isinstance(name, str) else None
    return module if getattr(module, "__dict__", None) is namespace else None


def customizes(cls: type, *methods: str) -> bool:
    """Whether code outside the standard library defines one of these methods for `cls`."""
    for base in cls.__mro__:
        if base is object or vars(base).keys().isdisjoint(methods):
            continue
        if not is_standard(base.__module__):
            return True
    return False
