"""The base of every result: one document, shown wherever the user is."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch, wraps
from typing import TYPE_CHECKING, Any, TypeVar

from mlflow_judgekit.core.keywords import document_keyword, in_language
from mlflow_judgekit.core.language import chosen
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.report.document import Document

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


def in_notebook() -> bool:
    """Say whether output goes to a Jupyter or Databricks notebook."""
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@singledispatch
def view(result: object) -> Document:
    """Return a result's document. Each verb's view.py adds its own with `@view.register`."""
    raise NotImplementedError(type(result).__name__)


def _in_its_language(render: Callable[..., T]) -> Callable[..., T]:
    """Give a method the keyword `language`. By default it is the one that the verb was given."""

    @wraps(render)
    def run(self: "Rendered", *args: Any, language: str | None = None, **options: Any) -> T:
        with in_language(language or chosen.get() or vars(self).get("_language")):
            return render(self, *args, **options)

    document_keyword(run, "language", "")
    return run


class Rendered:
    """Renders `document()`. Each renderer is imported when it is first used."""

    def _keep_language(self, language: str) -> None:
        """Show this result and those inside it in that language, unless another is asked for."""
        for value in list(vars(self).values()):
            parts = value.values() if isinstance(value, dict) else value
            for part in [value, *(parts if isinstance(value, dict | list | tuple) else ())]:
                if isinstance(part, Rendered):
                    part._keep_language(language)
        vars(self)["_language"] = language

    def document(self) -> Document:
        return view(self)

    @_in_its_language
    def show(self, full: bool = False) -> None:
        """Print one screen of the report, or all with `full`. A notebook always displays all."""
        if in_notebook():
            sys.modules["IPython"].display.display(self)
        else:
            from mlflow_judgekit.report.terminal import show

            show(self.document(), full=full)

    @_in_its_language
    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        from mlflow_judgekit.report.html import to_html

        return to_html(self.document())

    @_in_its_language
    def to_markdown(self) -> str:
        from mlflow_judgekit.report.markdown import to_markdown

        return to_markdown(self.document())

    @_in_its_language
    def _repr_html_(self) -> str:
        from mlflow_judgekit.report.html import to_fragment

        return to_fragment(self.document())

    @_in_its_language
    def __str__(self) -> str:
        """Return the whole report, as a log or a file should have it."""
        from mlflow_judgekit.report.terminal import to_text

        return to_text(self.document())

    @_in_its_language
    def __repr__(self) -> str:
        from mlflow_judgekit.report.terminal import to_text

        return to_text(self.document(), full=False)


@dataclass(frozen=True, repr=False)
class Result(Rendered, Record):
    def to_frame(self) -> "pd.DataFrame":
        """Return the result's single figures as one row. Its lists have their own to_frame()."""
        import pandas as pd

        values = self.to_dict().items()
        return pd.DataFrame([{k: v for k, v in values if not isinstance(v, dict | list)}])

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # @dataclass keeps a __repr__ that the class itself holds, and replaces an inherited one.
        if "__repr__" not in vars(cls):
            cls.__repr__ = Rendered.__repr__  # type: ignore[method-assign]
