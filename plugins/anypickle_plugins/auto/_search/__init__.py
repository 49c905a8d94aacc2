"""Searches through objects, modules and bytecode, which run none of their code."""
