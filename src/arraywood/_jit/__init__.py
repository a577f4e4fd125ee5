"""Running plain Python functions as machine code, knowing nothing of trees.

A *kernel* is a function of one `structs.Struct`. Numba compiles it, with all that it calls, to one
object file. A later process loads that file in a few milliseconds, and never imports Numba.

==========  ======================================================================
structs     The state that Python and a kernel share: named numbers and arrays
intrinsics  What a kernel can use besides arithmetic, such as vector instructions
compiler    From Python to an object file. The only module that imports Numba
cache       Where object files are kept, and for which processors
kernel      Loading a kernel and calling it
background  The child process that compiles while NumPy works
==========  ======================================================================
"""
