"""The decorators for compiled code.

Pass kernels writable, C-ordered arrays: each other layout is compiled again.
"""

import contextlib
import gc
import hashlib
import inspect
import multiprocessing
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, singledispatch, wraps
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, codegen, compiler, event, types
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

from gbnx.support.progress import show_blocking_task

NON_ALLOCATING_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
"""Options for code that allocates nothing, where counting references would cost more than it."""

# A step would inherit any unstated option from the first kernel that calls it.
_STEP_OPTIONS = {
    "nopython": True,
    "_nrt": True,
    "error_model": "numpy",
    "fastmath": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

_CACHED_NOTICE = (
    "gbnx is compiling what this job needs, and will keep it for later jobs of the same kind."
)
_UNCACHED_NOTICE = (
    "gbnx is compiling what this job needs, and has nowhere to keep it. "
    "Set NUMBA_CACHE_DIR to a writable directory."
)

_MAX_INTERPRETED_NODES, _MAX_INTERPRETED_CALLS = 50, 150
_interpreted_calls: Counter[Callable[..., Any]] = Counter()


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` on first use, keep the machine code on disk, and release the GIL.

    For further numba `options`, decorate with ``functools.partial(kernel, fastmath=...)``.
    """
    options.update(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    compiled = numba.njit(**options)(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT leaves it as it is.
        with contextlib.suppress(RuntimeError):  # There is no writable directory.
            compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def select_implementation[Function: Callable[..., Any]](
    function: Function, node_count: int
) -> Function:
    """Return a kernel, or for its first few calls on small graphs its Python source.

    Those take under a millisecond each: less than loading the machine code, let alone making it.
    """
    if node_count > _MAX_INTERPRETED_NODES or getattr(function, "overloads", True):
        return function
    _interpreted_calls[function] += 1
    return (
        function
        if _interpreted_calls[function] > _MAX_INTERPRETED_CALLS
        else inspect.unwrap(function)
    )


def step[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Make `function` a part of the kernels that call it. Called from Python, it is plain Python.

    It is translated once for each set of argument types, and optimized only within a kernel. numba
    would optimize it and make machine code anew at each level of calls, and for each literal.
    """
    _compile_calls(function, lambda _: function, options)
    return function


def non_allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a `kernel` that allocates nothing."""
    return kernel(function, **NON_ALLOCATING_OPTIONS)


def non_allocating_step[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a `step` that allocates nothing."""
    return step(function, **NON_ALLOCATING_OPTIONS)


def polymorphic(default: Callable[..., Any]) -> Any:
    """Make a `step` that, like `singledispatch`, depends on its first argument's class.

    In compiled code that is a NamedTuple, and the function registered for it is compiled in.
    """
    function: Any = singledispatch(default)
    _compile_calls(
        function, lambda first: function.dispatch(first.instance_class), NON_ALLOCATING_OPTIONS
    )
    return function


def _compile_calls(
    function: Any, select_body: Callable[[Any], Any], options: dict[str, Any]
) -> None:
    """Have numba compile a call of `function` as one of ``choose(type of the first argument)``."""

    @cache
    def compile_step(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        body = select_body(arguments[0])
        cpu_target.options.parse_as_flags(flags, _STEP_OPTIONS | options)
        flags.no_compile = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _UnoptimizedLibrary(target.codegen(), body.__qualname__)
        return compiler.compile_extra(typing, target, body, arguments, None, flags, {}, library)

    @wraps(function)
    def infer_return_type(*arguments: Any) -> Any:
        return compile_step(tuple(map(types.unliteral, arguments))).signature.return_type

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled_step = compile_step(tuple(map(types.unliteral, signature.args)))
        context.add_linking_libs([compiled_step.library])
        return context.call_internal(builder, compiled_step.fndesc, compiled_step.signature, values)

    type_callable(function)(lambda _: infer_return_type)
    lower_builtin(function, types.VarArg(types.Any))(lower_call)


class _UnoptimizedLibrary(codegen.JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        """Skip optimization, which the calling kernel gets."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCache(caching.FunctionCache):
    """A disk cache that no call can fail on, and that notices edits beyond the kernel's own file.

    Those are edits to the functions that the kernel calls, the constants that they read, its
    arguments' classes, and the compile options in this module.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # A damaged file can raise anything. Reset the index.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            self._drop_stale(self._index_key(sig, data.codegen))
            super().save_overload(sig, data)

    def _drop_stale(self, key: Any) -> None:
        """Delete the entries that `key` supersedes, so that the cache does not grow with edits.

        Machines with different processors can share a directory, and keep their own entries.
        """
        index = self._cache_file._load_index()
        stale = [old for old in index if old[:2] == key[:2] and old != key]
        for old in stale:
            Path(self._cache_file._data_path(index.pop(old))).unlink(missing_ok=True)
        if stale:
            self._cache_file._save_index(index)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        fingerprint = _compute_fingerprint(self._py_func, set(_iterate_classes(sig)))
        return *super()._index_key(sig, codegen), fingerprint


def _iterate_classes(numba_types: Any) -> Iterator[type]:
    """Yield the NamedTuple classes among `numba_types`, and among their fields."""
    for numba_type in numba_types:
        if isinstance(numba_type, types.NamedTuple | types.NamedUniTuple):
            yield numba_type.instance_class
            yield from _iterate_classes(numba_type.types)


def _compute_fingerprint(function: Any, argument_classes: set[type]) -> str:
    """Hash what numba compiles into `function`: the sources and constants that it reaches."""
    parts, visited = {_hash_module(__name__)}, set()
    pending = [function, *argument_classes]
    while pending:
        member = pending.pop()
        if hasattr(member, "dispatch"):
            pending += map(member.dispatch, argument_classes)
        member = inspect.unwrap(member)
        if member in visited or not str(member.__module__).startswith("gbnx."):
            continue
        visited.add(member)
        parts.add(_hash_module(member.__module__))
        for name, value in _get_globals(member).items():
            if callable(value) and hasattr(value, "__module__"):
                pending.append(value)
            elif isinstance(value, int | float | str | tuple | np.ndarray):
                parts.add(f"{member.__module__}.{name} = {value!r}")
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()


def _get_globals(member: Any) -> dict[str, Any]:
    """Return the global variables that a function names, in nested functions too."""
    if not inspect.isfunction(member):
        return {}
    codes = [member.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    names = {name for code in codes for name in code.co_names} & member.__globals__.keys()
    return {name: member.__globals__[name] for name in names}


@cache
def _hash_module(module: str) -> str:
    return hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).hexdigest()


class _CompilationListener(event.Listener):
    """Print the compilation notice once, and show each compilation in the progress bar.

    numba compiles on one thread at a time, and sends no event when it loads from its cache.
    """

    def __init__(self) -> None:
        self.kernel_count = 0
        self.stacks: list[contextlib.ExitStack] = []

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        module = getattr(getattr(dispatcher, "py_func", None), "__module__", "")
        self.stacks.append(stack := contextlib.ExitStack())
        if len(self.stacks) > 1 or not str(module).startswith("gbnx."):
            return
        self.kernel_count += 1
        if self.kernel_count == 1 and multiprocessing.parent_process() is None:
            print(
                _CACHED_NOTICE if isinstance(dispatcher._cache, _KernelCache) else _UNCACHED_NOTICE,
                file=sys.stderr,
            )
        if gc.isenabled():  # Its searches through the compiler's objects take a tenth of the time.
            stack.callback(gc.enable)
            gc.disable()
        stack.enter_context(show_blocking_task(f"Compiling, part {self.kernel_count}"))

    def on_end(self, ended: event.Event) -> None:
        if self.stacks:  # gbnx may have been imported while something else was being compiled.
            self.stacks.pop().close()


event.register("numba:compile", _CompilationListener())
