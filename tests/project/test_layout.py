"""Rules for the source that neither ruff nor import-linter can state."""

import re

from tests.support import ROOT

FENCED = re.compile("_private_apis|_internals|_known_types|_readers")
SOURCES = [*ROOT.glob("core/**/*.py"), *ROOT.glob("plugins/**/*.py")]
OTHERS_INSIDES = re.compile(
    r"_getframe|\.f_(back|locals|globals|code|lasti)|\.__class__ =|environ\._|_compat_pickle"
    r"|\b(torch|loky|joblib|numpy|pickle|abc|os|contextlib)(\.\w+)*\._[a-zA-Z]"
    r"|_untyped_storage|_cdata|_internal=|Pickler\._extra|\._config\b"
)


def test_other_libraries_insides_are_used_only_in_the_modules_for_that():
    users = [path for path in SOURCES if OTHERS_INSIDES.search(path.read_text("utf-8"))]
    outside = [str(p.relative_to(ROOT)) for p in users if not FENCED.search(str(p))]
    assert outside == ["plugins/anypickle_plugins/dill_backend/__init__.py"]
