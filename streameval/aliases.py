"""Type names used throughout the package."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

FilePath: TypeAlias = str | PathLike[str]
Item = TypeVar("Item")


class _Tensor(Protocol):
    """An array of numpy, or of another library on the CPU."""

    def __array__(self) -> Any: ...


Numbers: TypeAlias = _Tensor | Sequence[Sequence[Any]] | Sequence[float]
Data: TypeAlias = FilePath | Numbers | Sequence[FilePath | _Tensor]  # an input, as users pass it

if TYPE_CHECKING:
    import numpy as np

    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
    # Callers may pass these to an option; settings hold the plainer types below.
    Listed: TypeAlias = Sequence[Item]
    PathOption: TypeAlias = FilePath
    MatrixOption: TypeAlias = Numbers
else:
    Array = Any  # `--help` has no time to import numpy
    Listed, PathOption, MatrixOption = tuple[Item, ...], str, tuple[Any, ...]
