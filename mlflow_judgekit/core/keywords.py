"""Keywords that a decorator adds to a public function, such as `language`."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from mlflow_judgekit.core.errors import InputError, JudgekitError
from mlflow_judgekit.core.language import LANGUAGES, VARIABLE, chosen, language_named

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
_LANGUAGE = """\
language: "en" or "ja", for the report, errors and what reviewers are told. By default
        JUDGEKIT_LANG, or else the system's locale."""


class Multilingual(Protocol[P, R_co]):
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    @overload
    def __call__(self, *args: Any, language: str | None, **kwargs: Any) -> R_co: ...


def document_keyword(wrapper: Callable[..., Any], name: str, documentation: str) -> None:
    """Show a wrapper's own keyword in the signature and the docstring of what it wraps."""
    signature = inspect.signature(wrapper)
    own = inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=(wrapper.__kwdefaults__ or {})[name],
        annotation=bool if (wrapper.__kwdefaults__ or {})[name] is False else str | None,
    )
    parameters = sorted([*signature.parameters.values(), own], key=lambda each: each.kind)
    vars(wrapper)["__signature__"] = signature.replace(parameters=parameters)
    text = inspect.getdoc(wrapper) or ""
    wrapper.__doc__ = text.replace("\nReturns:", f"    {documentation}\n\nReturns:", 1)


@contextmanager
def in_language(language: str | None) -> Iterator[None]:
    """Word all text in this language, or with None in the one that is in force."""
    if language is None and not chosen.get() and os.environ.get(VARIABLE):
        _checked(os.environ[VARIABLE], VARIABLE)
    token = chosen.set(chosen.get() if language is None else _checked(language, "language"))
    try:
        yield
    except JudgekitError as error:
        # It is printed after this block has ended.
        error.language = error.language or chosen.get()
        raise
    finally:
        chosen.reset(token)


def _checked(name: object, setting: str) -> str:
    if isinstance(name, str) and (language := language_named(name)):
        return language
    raise InputError(
        "{setting} must be one of {languages}, not {name!r}.",
        setting=setting,
        languages=", ".join(LANGUAGES),
        name=name,
    )


def with_language(verb: Callable[P, R_co]) -> Multilingual[P, R_co]:
    """Give a verb the keyword `language`, which its result then keeps."""

    @functools.wraps(verb)
    def run(*args: Any, language: str | None = None, **kwargs: Any) -> Any:
        with in_language(language):
            result: Any = verb(*args, **kwargs)
        if language and hasattr(result, "_keep_language"):
            result._keep_language(language)
        return result

    document_keyword(run, "language", _LANGUAGE)
    return cast(Multilingual[P, R_co], run)
