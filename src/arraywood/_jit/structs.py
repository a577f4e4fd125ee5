"""Named numbers and arrays in memory that Python and a kernel both read and write.

A field's annotation is its type in that memory::

    class Histogram(Struct):
        x: Buffer[float]                                 # an array that the caller passes
        n_counted: int = 0                               # an int64
        counts: Buffer[Int32] = sized(lambda n: n.bins)  # an array that `allocate` provides

In a kernel a buffer is a bare pointer with a length, so loops over it become vector instructions.
It has no negative indices, and machine code checks no index unless ``NUMBA_BOUNDSCHECK=1`` is set.
Every number that a kernel reads is widened to an int64 or a float64.
"""

import ctypes
from collections.abc import Callable
from inspect import get_annotations
from itertools import chain
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    Protocol,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
    overload,
)

import numpy as np

Element = TypeVar("Element")

Int16 = Annotated[int, ctypes.c_int16]
Int32 = Annotated[int, ctypes.c_int32]
UInt8 = Annotated[int, ctypes.c_uint8]
UInt16 = Annotated[int, ctypes.c_uint16]
UInt32 = Annotated[int, ctypes.c_uint32]
Float32 = Annotated[float, ctypes.c_float]

#: Each allocated buffer begins on a cache line, and has room for one more vector at its end.
_LINE_BYTES, _SPARE_ELEMENTS = 64, 16


class Buffer(Protocol[Element]):
    """A flat array. Python passes a contiguous NumPy array; a kernel can slice off its start."""

    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: int, /) -> Element: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Buffer[Element]": ...
    def __setitem__(self, index: int, value: Element, /) -> None: ...


class _Sized(NamedTuple):
    length: Callable[[Any], int]
    zeros: bool
    item_size: int = 0


def sized(length: Callable[[Any], int], *, zeros: bool = False) -> Any:
    """Declare a buffer whose length follows from the sizes that `Struct.allocate` is given."""
    return _Sized(length, zeros)


#: The default of a buffer that need not be passed.
EMPTY: Any = (0, 0)


def _address_of(array: Any, no_bytes: Any = ctypes.c_char * 0) -> int:
    return ctypes.addressof(no_bytes.from_buffer(array))


class Field(NamedTuple):
    """A field's type, which is a `Struct` or one of ctypes' numbers; for a buffer, its dtype."""

    type: Any
    dtype: np.dtype[Any] | None


def _field(annotation: Any) -> Field:
    if get_origin(annotation) is Buffer:
        element = _field(get_args(annotation)[0]).type
        return Field(element, element.dtype if issubclass(element, Struct) else np.dtype(element))
    if get_origin(annotation) is Annotated:
        return Field(get_args(annotation)[1], None)
    plain = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool}
    return Field(plain.get(annotation, annotation), None)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Struct:
    """Base of all that a kernel works on. A kernel can call a struct's methods too."""

    fields: ClassVar[dict[str, Field]] = {}
    #: The ctypes structure with the same fields. A buffer is an address and a length, and another
    #: struct is an address.
    layout: ClassVar[Any]
    #: The same for NumPy, if the struct has only numbers and can be an element of a buffer.
    dtype: ClassVar[np.dtype[Any]]
    _defaults: ClassVar[dict[str, Any]] = {}
    _sized: ClassVar[dict[str, _Sized]] = {}
    _required: ClassVar[set[str]]
    #: Each instance's `layout`, and where that lies.
    _memory: ClassVar[Any]
    address: ClassVar[int]

    def __init_subclass__(cls) -> None:
        for table in ("fields", "_defaults", "_sized"):
            inherited = (getattr(base, table).items() for base in cls.__bases__)
            setattr(cls, table, dict(chain.from_iterable(inherited)))
        for name, annotation in get_annotations(cls).items():
            if get_origin(annotation) != ClassVar:  # type: ignore[comparison-overlap]
                cls.fields[name] = _field(annotation)
                if name in vars(cls):
                    default = getattr(cls, name)
                    if (
                        isinstance(default, _Sized)
                        and (dtype := cls.fields[name].dtype) is not None
                    ):
                        cls._sized[name] = default._replace(item_size=dtype.itemsize)
                    else:
                        cls._defaults[name] = default
                    delattr(cls, name)
        cls._required = cls.fields.keys() - cls._defaults.keys() - cls._sized.keys()
        members: list[tuple[str, Any]] = []
        for name, (kind, dtype) in cls.fields.items():
            if dtype is not None:
                members.append((name, ctypes.c_int64 * 2))
            else:
                members.append((name, ctypes.c_int64 if issubclass(kind, Struct) else kind))
        cls.layout = type(cls.__name__, (ctypes.Structure,), {"_fields_": members})
        if all(dtype is None for _, dtype in cls.fields.values()):
            cls.dtype = np.dtype(cls.layout)

    def __init__(self, **values: Any) -> None:
        if not self._required <= values.keys():
            raise TypeError(f"{type(self).__name__} lacks {sorted(self._required - {*values})}.")
        memory = vars(self)["_memory"] = self.layout(**self._defaults)
        vars(self)["address"] = ctypes.addressof(memory)
        self._assign(values)

    def _assign(self, values: dict[str, Any]) -> None:
        """Write fields to memory, and keep alive the arrays and structs that they point at."""
        kept, memory, fields = vars(self), self._memory, self.fields
        for name, value in values.items():
            if (dtype := fields[name].dtype) is not None:
                flags = value.flags
                if value.dtype != dtype or not flags.c_contiguous:
                    raise TypeError(f"The field {name} must be a contiguous array of {dtype}.")
                if not flags.aligned:  # An input can lie anywhere in a file, or in Dask's message.
                    value = value.copy()
                # The first way is six times as fast, but would spell out a record's fields.
                is_plain = flags.writeable and dtype.names is None
                address = _address_of(value) if is_plain else value.ctypes.data
                kept[name], value = value, (address, value.size)
            elif isinstance(value, Struct):
                kept[name], value = value, value.address
            setattr(memory, name, value)

    def allocate(self, sizes: Any) -> Self:
        """Provide the `sized` buffers of this struct and of those in it, as one block of memory."""
        structs: list[Struct] = [self]
        buffers, n_bytes = [], 0
        for struct in structs:
            structs += [each for each in vars(struct).values() if isinstance(each, Struct)]
            memory = struct._memory
            for name, (length_of, zeros, item_size) in struct._sized.items():
                length = int(length_of(sizes)) + _SPARE_ELEMENTS
                size = length * item_size
                buffers.append((memory, name, n_bytes, length, size * zeros))
                n_bytes += size + -size % _LINE_BYTES
        block = vars(self)["_block"] = np.empty(n_bytes + _LINE_BYTES, np.uint8)
        start = _address_of(block) + -_address_of(block) % _LINE_BYTES
        for memory, name, offset, length, n_zeros in buffers:
            setattr(memory, name, (start + offset, length))
            if n_zeros:
                ctypes.memset(start + offset, 0, n_zeros)
        return self

    if not TYPE_CHECKING:  # Or mypy would accept any name as a field.

        def __setattr__(self, name, value):
            if type(value) in (int, float, bool) and self.fields[name].dtype is None:
                setattr(self._memory, name, value)
            else:
                self._assign({name: value})

        def __getattr__(self, name):
            return getattr(self._memory, name)
