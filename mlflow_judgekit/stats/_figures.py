"""The base of every statistical result."""

import html
from dataclasses import dataclass, fields

from mlflow_judgekit.core.record import Record


@dataclass(frozen=True, kw_only=True, repr=False)
class Figures(Record):
    """Prints as its summary in plain words, then its single figures."""

    summary: str

    def _figures(self) -> list[tuple[str, str]]:
        pairs = [(field.name, getattr(self, field.name)) for field in fields(self)]
        return [
            (name, f"{value:.4g}" if isinstance(value, float) else str(value))
            for name, value in pairs
            if isinstance(value, int | float)
        ]

    def __repr__(self) -> str:
        return "\n".join([str(self.summary), *(f"  {k:<22}{v}" for k, v in self._figures())])

    def _repr_html_(self) -> str:
        # A workflow's result mixes in a full report after this class.
        if hasattr(super(), "document"):
            return str(super()._repr_html_())  # type: ignore[misc]
        rows = "".join(f"<tr><th>{k}</th><td>{v}</td></tr>" for k, v in self._figures())
        return f"<p>{html.escape(str(self.summary))}</p><table>{rows}</table>"
