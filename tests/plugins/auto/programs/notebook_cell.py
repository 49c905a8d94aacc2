"""Runs the file `cell` in this interactive `__main__`, with its lines registered as by IPython."""


def run_cell(variables):
    import linecache
    import pathlib
    import pickle

    import anypickle

    text, name = pathlib.Path("cell").read_text(), "<cell-1>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    variables.update(anypickle=anypickle, later=[])
    exec(compile(text, name, "exec"), variables)
    payloads = anypickle.dumps(variables["x"]), variables["later"]
    pathlib.Path("payloads").write_bytes(pickle.dumps(payloads))


run_cell(globals())
