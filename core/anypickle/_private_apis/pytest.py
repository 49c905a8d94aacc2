"""How to know a module that pytest imported. It keeps no public list of them."""


def is_pytests_loader(loader: object) -> bool:
    return type(loader).__name__ == "AssertionRewritingHook"
