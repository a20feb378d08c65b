"""Compile a kernel together with those that it calls, so that LLVM works on each of them once.

Left to itself, numba optimises every function, turns it into machine code, and wraps it for Python.
It then copies the function into each caller, and does the first two again there. For a kernel four
calls deep that is four times the work. Here a kernel that another one calls is only a *part*: plain
LLVM instructions, which are optimised when a kernel that Python calls takes them in.
"""

import inspect
from functools import cached_property
from typing import Any

from numba.core import codegen, compiler
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from demur.core.garbage import collection_paused
from demur.core.kernels.cache import KernelCache


class _PartLibrary(codegen.JITCodeLibrary):
    """Holds the instructions of a part, and never makes machine code of them."""

    def _optimize_final_module(self) -> None:
        """Leave the optimising to the kernel that takes the part in."""

    def _finalize_final_module(self) -> None:
        """Mark the part as complete."""
        self._finalized = True


class Kernel(CPUDispatcher):
    """A numba function that is cached when Python calls it, and is a part when a kernel does."""

    _cache: Any

    def compile(self, sig: Any) -> Any:
        """Load the machine code for these argument types from the cache, or else make it."""
        if not isinstance(self._cache, KernelCache):  # most kernels are only parts, and need none
            self._cache = KernelCache(self.py_func)
        with collection_paused():
            return super().compile(sig)

    @cached_property
    def _numba_type_(self) -> Any:
        """Tell numba what this kernel is when it meets it in the source of another."""

        def define_call(typing: Any, *argument_types: Any) -> Any:
            """Return the signature for these types, and the function that writes a call."""
            part = self._compile_part(argument_types)

            def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                """Write a call of the part, and have its instructions copied into the caller."""
                context.add_linking_libs([part.library])
                return context.call_internal(builder, part.fndesc, signature, arguments)

            return part.signature, emit

        # numba matches a call's arguments with these parameters, and remembers each result.
        typing = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_ONLY)
        parameters = inspect.signature(self.py_func).parameters.values()
        define_call.__signature__ = inspect.Signature([typing, *parameters])  # type: ignore[attr-defined]
        define_call.__name__ = self.py_func.__name__
        call = intrinsic(define_call)
        self.typingctx.refresh()
        return self.typingctx.resolve_value_type(call)

    def _compile_part(self, argument_types: tuple[Any, ...]) -> Any:
        """Translate the function into LLVM instructions, and return numba's record of them."""
        flags = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _PartLibrary(self.targetctx.codegen(), self.py_func.__qualname__)
        return compiler.compile_extra(
            self.typingctx, self.targetctx, self.py_func, argument_types, None, flags, {}, library
        )
