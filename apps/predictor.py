"""What every app's `train` and `load` return."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, Source, read_texts, reporting_skipped
from recurra.apps.formats.text.limits import MOST_TEXT_BYTES
from recurra.apps.formats.text.texts import given_texts
from recurra.apps.serving.importing import without_keras

if TYPE_CHECKING:
    from recurra.apps.serving.load import Export


class Predictor:
    """An app's export, run in a session as a server would run it.

    Attributes:
        path: The export's folder.
        dev_figures: After `train`, how the export did on the dev set.
    """

    app: ClassVar[str]

    def __init__(self, path: str | Path, dev_figures: dict[str, float] | None = None) -> None:
        self.path = Path(path)
        self.dev_figures = dev_figures or {}

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Opens a version folder, or the newest version in a folder."""
        model = cls(path)
        model.path = model.export.path
        return model

    @classmethod
    def of(cls, export: Export) -> Self:
        """Around an export that is loaded already."""
        export.require_app(cls.app)
        model = cls(export.path)
        model.export = export
        return model

    @cached_property
    def export(self) -> Export:
        with without_keras():
            from recurra.apps.serving.load import Export

        return Export(self.path, self.app)


class TextPredictor(Predictor):
    text_role: ClassVar[str] = "text"  # of the column, in training, that `predict` reads

    def stream(self, texts: Iterable[Any]) -> Iterator[Any]:
        """An answer for each text, in order and in constant memory."""
        raise NotImplementedError

    def predict(self, texts: Any, *, text: str | None = None, **options: Any) -> Any:
        """The answer for one text, or a list with one for each of several, or for each row of a DataFrame.

        A missing value counts as an empty text. `text` names the column, if it is not training's.
        """
        if texts is None or isinstance(texts, str | bytes | float):
            return next(self.stream([texts], **options))
        if isinstance(texts, Mapping) or not isinstance(texts, Iterable | os.PathLike):
            raise UserError(
                f"Expected a text, several texts or a DataFrame. Received: {type(texts).__name__}"
            )
        has_records = isinstance(texts, list) and any(isinstance(item, Mapping) for item in texts[:1])
        if hasattr(texts, "columns") or isinstance(texts, os.PathLike) or has_records:
            texts = self.texts_in(texts, text=text)
        return list(self.stream(texts, **options))

    def texts_in(self, source: Source, **options: Any) -> Iterator[str]:
        """A text for each line or row, from the column that training read. `options` are `text` and `encoding`."""
        options |= {"choices": self.choices(), "role": self.text_role, "most_bytes": self._most_bytes}
        return reporting_skipped(lambda skipped: read_texts(source, skipped=skipped, **options))

    def choices(self) -> Choices:
        """How the training data was read."""
        return Choices(self.export.metadata.get("reading"))

    def checked(self, texts: Iterable[Any]) -> Iterator[str]:
        return given_texts(texts, self._most_bytes)

    @property
    def _most_bytes(self) -> int:
        return self.export.metadata.get("most_text_bytes", MOST_TEXT_BYTES)


def alongside[Example](
    examples: Iterable[Example], answer: Callable[[Iterator[Example]], Iterable[Any]]
) -> Iterator[tuple[Example, Any]]:
    """Each example with its answer, where `answer` reads ahead."""
    examples, again = itertools.tee(examples)
    return zip(examples, answer(again), strict=True)
