"""A parallel job, as cells. Paste them into a notebook, or into IPython."""

# %%
import dataclasses
import multiprocessing
import re

from anypickle.workers import ProcessPoolExecutor

PAGES = ["the cat sat on the mat", "the dog sat", "the end of the story"]
pattern = None


@dataclasses.dataclass
class Score:
    page: str
    hits: int


def set_up(word):
    global pattern  # each worker compiles its own, once
    pattern = re.compile(rf"\b{word}\b")


def score(page):
    return Score(page, len(pattern.findall(page)))


# %%
spawn = multiprocessing.get_context("spawn")
pool = ProcessPoolExecutor(2, spawn, initializer=set_up, initargs=("the",))
print([result.hits for result in pool.map(score, PAGES)])


# %% The workers are still running, and get the function in its new form.
def score(page):
    return Score(page, len(page.split()) - len(pattern.findall(page)))


print([result.hits for result in pool.map(score, PAGES)])
pool.shutdown()
