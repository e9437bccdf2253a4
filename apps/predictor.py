"""What every app's `train` and `load` return."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from recurra.apps.startup import import_tensorflow

if TYPE_CHECKING:
    from recurra.apps.serving.load import Export

Example = TypeVar("Example")


class Predictor:
    """An app's export, run in a session as a server would run it.

    Attributes:
        path: The export's folder.
        dev_figures: After `train`, how the export did on the dev set.
    """

    app: ClassVar[str]

    def __init__(self, path: str | Path, dev_figures: dict[str, float] | None = None) -> None:
        self.path, self.dev_figures = Path(path), dev_figures or {}

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Opens a version folder, or the newest version in a folder."""
        model = cls(path)
        model.path = model.export.path
        return model

    @cached_property
    def export(self) -> "Export":
        import_tensorflow()
        from recurra.apps.serving.load import Export

        return Export(self.path, self.app)


class TextPredictor(Predictor):
    def stream(self, texts: Iterable[str]) -> Iterator[Any]:
        """An answer for each text, in order and in constant memory."""
        raise NotImplementedError

    def predict(self, texts: str | Iterable[str], **options: Any) -> Any:
        """The answer for one text, or a list of them for several."""
        return (
            next(self.stream([texts], **options))
            if isinstance(texts, str)
            else list(self.stream(texts, **options))
        )


def alongside(
    examples: Iterable[Example], answer: Callable[[Iterator[Example]], Iterable[Any]]
) -> Iterator[tuple[Example, Any]]:
    """Each example with its answer, where `answer` reads ahead."""
    examples, again = itertools.tee(examples)
    return zip(examples, answer(again), strict=True)
