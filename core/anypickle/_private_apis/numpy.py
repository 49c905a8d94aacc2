"""The private functions that numpy's pickles name, and the wording of its errors."""

#: As the presets of `allow=` list them: a module, then names in it.
REBUILDERS = (
    "numpy._core._internal _convert_to_stringdtype_kwargs",
    "numpy.ma.core MaskedArray _mareconstruct",
    *(f"numpy.{core}.multiarray _reconstruct scalar" for core in ("core", "_core")),
    *(f"numpy.{core}.numeric _frombuffer" for core in ("core", "_core")),
)
#: For a short file `numpy.load` raises a plain ValueError, and so does joblib's copy of its code.
SAYS_DAMAGED = "^EOF: |Failed to read all data"
