"""A value that is in force for a `with` block or a decorated function."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from typing import Any, ClassVar, Generic, TypeVar, cast

Value = TypeVar("Value")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


def call_with(
    variable: ContextVar[Value], value: Value, function: Callable[..., Result], *arguments: Any
) -> Result:
    """Call `function` while `variable` has this value.

    It is no `with` block, since Ctrl-C can land in `__enter__` or `__exit__` and leave that open.
    """
    outer = variable.get()
    try:
        variable.set(value)
        return function(*arguments)
    finally:
        variable.set(outer)


class Scope(Generic[Value]):
    """A context manager and decorator that puts a value in force for one thread or task.

    It keeps nothing on itself, so one instance can be nested and shared between threads.
    """

    #: The open scopes of the current thread or task, innermost last.
    stack: ClassVar[ContextVar[tuple[Any, ...]]]

    def __init__(self, value: Value) -> None:
        self.value = value

    def __enter__(self) -> Value:
        self.stack.set((*self.stack.get(), self))
        return self.value

    def __exit__(self, *exc_info: object) -> None:
        # Not necessarily the innermost: a suspended generator may hold a later one open.
        scopes = self.stack.get()
        for index in reversed(range(len(scopes))):
            if scopes[index] is self:
                self.stack.set(scopes[:index] + scopes[index + 1 :])
                return

    def __call__(self, function: Function) -> Function:
        import inspect

        if isinstance(function, type) or not callable(function):
            raise TypeError(f"only a function can be decorated, not {function!r}")
        if inspect.iscoroutinefunction(function):
            wrapper = self._around_coroutine(function)
        elif inspect.isgeneratorfunction(function):
            wrapper = self._around_generator(function)
        elif inspect.isasyncgenfunction(function):
            wrapper = self._around_async_generator(function)
        else:
            wrapper = self._around_function(function)
        return cast(Function, functools.wraps(function)(wrapper))

    def _around_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return wrapper

    def _around_coroutine(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        return wrapper

    def _around_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            generator, own = function(*args, **kwargs), [self]
            resume, argument = generator.send, None
            while True:
                try:
                    with self._resumed(own):
                        item = resume(argument)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, argument = generator.send, (yield item)
                except BaseException as error:
                    resume, argument = generator.throw, error

        return wrapper

    def _around_async_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def wrapper(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            generator, own = function(*args, **kwargs), [self]
            resume, argument = generator.asend, None
            while True:
                try:
                    with self._resumed(own):
                        item = await resume(argument)
                except StopAsyncIteration:
                    return
                try:
                    resume, argument = generator.asend, (yield item)
                except BaseException as error:
                    resume, argument = generator.athrow, error

        return wrapper

    @contextlib.contextmanager
    def _resumed(self, own: list[Any]) -> Iterator[None]:
        """Opens a generator's scopes for one step, and hides them from its consumer after it."""
        # A decorated generator that was stored by value calls this, so its name is permanent.
        outer = self.stack.get()
        self.stack.set((*outer, *own))
        try:
            yield
        finally:
            own[:] = self.stack.get()[len(outer) :]
            self.stack.set(outer)
