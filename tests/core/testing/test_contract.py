import fractions

import pytest

import anypickle
from anypickle.testing import BackendContract
from tests import samples
from tests.core.testing import broken_backends as broken
from tests.support import needs


class TestPickle(BackendContract):
    backend = "pickle"


@needs("cloudpickle")
class TestAuto(BackendContract):
    backend = "auto"


@needs("cloudpickle")
class TestCloudpickle(BackendContract):
    backend = "cloudpickle"


@needs("dill")
class TestDill(BackendContract):
    backend = "dill"


class TestAPluginWithoutABackend(BackendContract):
    preset_samples = {"stdlib": [fractions.Fraction(1, 3)]}


BREAKS = {
    "test_plain_data_reaches_another_process": broken.KeepsObjectsInMemory,
    "test_dumping_leaves_the_object_alone": broken.EmptiesItsArgument,
    "test_payloads_are_independent": broken.KeepsObjectsInMemory,
    "test_one_instance_serves_many_threads": broken.SharesABuffer,
    "test_what_it_cannot_write_is_an_error": broken.WritesNoneInstead,
    "test_objects_of_built_in_and_standard_types": broken.TurnsTuplesIntoLists,
    "test_objects_of_importable_classes": broken.IgnoresTheProtocol,
    "test_objects_stay_shared": broken.HasNoMemo,
    "test_objects_in_cycles": broken.HasNoMemo,
    "test_objects_with_their_own_methods": broken.IgnoresTheProtocol,
    "test_objects_meet_the_state_hook_once": broken.IgnoresTheProtocol,
    "test_no_state_hook_is_passed_over": broken.ReducesFirst,
    "test_no_reducer_is_passed_over": broken.ReducesFirst,
    "test_a_pickler_has_persistent_ids_and_one_memo": broken.ForgetsItsMemo,
    "test_the_plugins_reducers": broken.Wrapper,
    "test_the_plugins_presets": broken.Wrapper,
    "test_functions_with_closures_and_globals": broken.Wrapper,
    "test_functions_are_declared_as_bytecode": broken.HidesBytecode,
    "test_classes_by_value": broken.Wrapper,
    "test_buffers_go_out_of_band": broken.WritesNoneInstead,
}


def contract_for(backend):
    wrong = {"reducer_samples": {"lossy": [samples.Ordinary(a=1)]}}
    wrong["preset_samples"] = {"stdlib": [samples.Ordinary]}
    return type("Contract", (BackendContract,), {"backend": backend, **wrong})()


@pytest.fixture
def _lossy_reducers():
    anypickle.register(broken)
    yield
    anypickle.unregister(broken)


@pytest.mark.usefixtures("_lossy_reducers")
@pytest.mark.parametrize("part", [name for name in vars(BackendContract) if name[:5] == "test_"])
def test_each_part_can_fail(part):
    with pytest.raises(AssertionError):
        getattr(contract_for(BREAKS[part]()), part)()


def test_the_base_of_the_broken_backends_passes_what_they_break():
    for part, backend in BREAKS.items():
        is_beyond_it = part.startswith(("test_func", "test_buffers", "test_a_pickler"))
        if backend is not broken.Wrapper and not is_beyond_it:
            getattr(contract_for(broken.Wrapper()), part)()


def test_it_follows_the_declared_capabilities():
    with pytest.raises(pytest.skip.Exception, match="does not declare 'classes'"):
        contract_for("pickle").test_classes_by_value()


def test_a_subclass_must_name_its_backend():
    with pytest.raises(pytest.fail.Exception, match=r"set BackendContract\.backend"):
        BackendContract().test_payloads_are_independent()
