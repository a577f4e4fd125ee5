"""Running plain Python functions as machine code, knowing nothing of trees.

A *kernel* is a function of one `structs.Struct`. Numba compiles it, with all that it calls, to one
object file. A later process loads that file in a few milliseconds, and never imports Numba.

==========  ======================================================================
structs     The state that Python and a kernel share: named numbers and arrays
intrinsics  What a kernel can use besides arithmetic, such as vector instructions
uncompiled  Running a kernel as plain Python
compiler    From Python to an object file. Nothing else imports Numba
processors  The kinds of processor that code is compiled for
cache       Where object files are kept, and under which names
kernel      Loading a kernel and calling it
jobs        Kernels that work together, and their check against NumPy
background  The child process that compiles while NumPy works
engines     Whether NumPy or the kernels do a job
==========  ======================================================================
"""
