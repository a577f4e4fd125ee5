"""From a kernel to an object file. All use of Numba is in this package, its private API included.

Numba's own `njit` optimises and assembles every function separately, and again inside each caller.
Here it only infers types and writes LLVM's intermediate code. All functions are then linked
and optimised together, once. The result needs nothing of Numba in order to run.

==========  ======================================================================
program     Compiling a function with all that it calls, and optimising the whole
memory      Structs and buffers: their types, and the instructions that read them
operations  The instructions of each intrinsic
subset      Refusing what would mean one thing in Python, and another when compiled
==========  ======================================================================
"""
