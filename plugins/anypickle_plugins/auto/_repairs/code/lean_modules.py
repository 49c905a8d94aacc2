"""Modules by value as functions use them: only the attributes that the code names.

That holds for a module in a variable, and for one that a function imports in its body.
"""

import contextlib
import importlib
import importlib.util
import operator
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from anypickle.introspection import DEFINITIONS, imported_name, is_own_file, mentions
from anypickle.toolkit import Call

from ... import rebuild
from ..._credentials import withhold_credentials
from ..._dump_state import DumpState, module_of
from ..data.environment import with_own_environment
from .modules import blank_module

Chains = Iterable[tuple[str, ...]]


def with_lean_modules(
    dump: DumpState, function: FunctionType, variables: dict[Any, Any], names: Iterable[str]
) -> dict[Any, Any]:
    """Return a function's variables, whose names are `names`, with stand-ins for such modules."""
    chains_from = mentions(function.__code__).chains_from
    return {
        key: _lean(dump, value, chains_from(name)) if _is_sent(dump, value) else value
        for (key, value), name in zip(variables.items(), names, strict=True)
    }


def _is_sent(dump: DumpState, value: Any) -> bool:
    is_module = issubclass(type(value), ModuleType) and module_of(vars(value)) is value
    return is_module and dump.is_marked(value)


def _lean(dump: DumpState, module: ModuleType, chains: Chains) -> Any:
    """Return what loads as the module with what these chains of attributes lead to."""
    members, below = vars(module), dict[str, list[tuple[str, ...]]]()
    for chain in chains:
        # It is handed on, or its own code or its class may give the attribute.
        is_computed = "__getattr__" in members or (chain and hasattr(type(module), chain[0]))
        if not chain or (chain[0] not in members and is_computed):
            return module
        below.setdefault(chain[0], []).append(chain[1:])
    contents: Any = {name: members[name] for name in below if name in members}
    dump.owned.update(map(id, contents.values()))
    for name, value in contents.items():
        contents[name] = _lean(dump, value, below[name]) if _is_sent(dump, value) else value
    contents = with_own_environment(contents)
    if dump.withholds_credentials and (own := withhold_credentials(contents, module.__name__)):
        contents = Call(operator.or_, contents, own)
    blank = blank_module(dump, module)
    return Call(rebuild.first, blank, Call(rebuild.fill_dict, blank, contents))


def imports_for(dump: DumpState, function: FunctionType) -> dict[tuple[str, bool], Any]:
    """Return what a function's imports give, by absolute name and whether they have `from`."""
    mentioned, wanted = mentions(function.__code__), dict[tuple[str, bool], list[Any]]()
    for each in mentioned.imports:
        name = imported_name(function, each)
        for dotted in name, *([f"{name}.{each.path[0]}"] if each.is_from else []):
            _import_if_sent(dump, dotted)
        uses = mentioned.chains_from(each.variable) if each.variable else [()]
        # What `from` names must be there, though nothing uses it.
        chains = [(*each.path, *use) for use in uses or [()] * bool(each.path)]
        wanted.setdefault((name, each.is_from), []).extend(chains)
    found = {}
    for (name, is_from), chains in wanted.items():
        if (module := sys.modules.get(name if is_from else name.partition(".")[0])) is None:
            continue
        taken = (vars(module).get(chain[0]) for chain in chains if chain and is_from)
        definitions = (each for each in taken if issubclass(type(each), DEFINITIONS))
        if name in sys.modules and any(map(dump.is_marked, [sys.modules[name], *definitions])):
            found[name, is_from] = _lean(dump, module, chains)
    return found


def _import_if_sent(dump: DumpState, name: str) -> None:
    """Import a module that would go by value, as the function would. A library is left alone."""
    if name in sys.modules or name.startswith("."):
        return
    package = name.rpartition(".")[0]
    # The function may be ready for its absence, or the name may be that of an attribute.
    with contextlib.suppress(ImportError):
        if package:
            _import_if_sent(dump, package)
            is_sent = package in sys.modules and dump.is_marked(sys.modules[package])
        else:
            spec = importlib.util.find_spec(name) if dump.options["project"] == "value" else None
            is_sent = spec is not None and is_own_file(name, spec.origin or _folder_of(spec))
        if is_sent:
            importlib.import_module(name)


def _folder_of(spec: Any) -> str:
    return str(next(iter(spec.submodule_search_locations or ()), ""))
