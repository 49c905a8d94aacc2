"""Modules that travel by value are whole and lean."""

import pytest

from tests.support import check_cold, needs

pytestmark = needs("cloudpickle")

KIT = {
    "kit/__init__.py": "",
    "kit/marks.py": "MARK = '!'",
    "kit/tools.py": """
        import sqlite3
        connection = sqlite3.connect(":memory:")
        def clean(text):
            from .marks import MARK
            import kit.marks
            return text.strip() + MARK + kit.marks.MARK
        class Model:
            def predict(self, text): return clean(text)
    """,
}


@pytest.fixture
def write(site):
    for name, text in KIT.items():
        site.write(f"sender/{name}", text)
        site.write(f"other/{name}", text.replace("!", "?"))

    def run(code):
        start = "import anypickle, anypickle.checkpoint, kit\nfrom kit import tools\n"
        site.run(start + code, path=[site.folder / "sender"])
        return (site.folder / "out").read_bytes()

    return run


@pytest.mark.parametrize(
    "how", ["anypickle.by_value(kit); chosen = None", "chosen = Auto(project='value')"]
)
def test_the_senders_code_runs_beside_another_version(site, write, how):
    data = write(
        f"Auto = type(anypickle.current_backend()); {how}\n"
        "open('out', 'wb').write(anypickle.dumps(lambda x: tools.clean(x), backend=chosen))"
    )
    check = "assert x(' a ') == 'a!!' and not [name for name in sys.modules if 'kit.' in name]"
    check_cold(data, check + " and 'kit' not in sys.modules", path=[site.folder / "other"])


def test_a_checkpoint_opens_without_its_repository(site, write):
    write(
        "with anypickle.backend('auto', project='value'):\n"
        "    anypickle.checkpoint.save(tools.Model(), 'out')"
    )
    site.run("from anypickle.checkpoint import load; assert load('out').predict(' a') == 'a!!'")


def test_by_name_the_error_names_the_option(site, write):
    write("open('out', 'wb').write(anypickle.dumps(tools.Model()))")
    site.run("""
        import anypickle
        with raises(anypickle.LoadError, "kit", 'project="value"'):
            anypickle.loads(open("out", "rb").read())
    """)
