"""Bring each catalogue up to date with the source, and list what is left to translate.

    python -m tools.catalogue            # update, and print the untranslated messages
    python -m tools.catalogue FILE       # first take translations from FILE

The list has one message a line, after a short key. FILE has one translation a line, after the
same key, with \\n for a line break. The .po file can also be edited as any other.
"""

import ast
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog
from babel.messages.pofile import read_po, write_po

from mlflow_judgekit.core.language import ENGLISH, LANGUAGES, catalogue_path

PACKAGE = Path(__file__).parent.parent / "mlflow_judgekit"
# A template, or a singular and a plural one.
Wording = str | tuple[str, str]


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def wordings() -> Iterator[Wording]:
    """Yield the templates of every Message, plural and error in the package, file by file."""
    trees = [ast.parse(path.read_bytes()) for path in sorted(PACKAGE.rglob("*.py"))]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    makers = {"Message", "JudgekitError"}
    while new := {c.name for c in classes if makers & set(map(_name, c.bases))} - makers:
        makers |= new
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        texts = [getattr(node, "value", None) for node in call.args[:2]]
        if _name(call.func) == "plural":
            yield texts[0], texts[1]
        elif _name(call.func) in makers and texts and isinstance(texts[0], str) and texts[0]:
            yield texts[0]


def extracted() -> Catalog:
    template = Catalog()
    for wording in wordings():
        template.add(wording)
    return template


def translation_of(entry) -> str:
    return (entry.string[0] if entry.pluralizable else entry.string) or ""


def _key(entry) -> str:
    return hashlib.sha256(repr(entry.id).encode()).hexdigest()[:6]


def update(language: str, given: dict[str, str]) -> Catalog:
    path = catalogue_path(language)
    with path.open("rb") as file:
        catalogue = read_po(file)
    catalogue.update(extracted(), no_fuzzy_matching=True, update_creation_date=False)
    for entry in catalogue:
        # Babel takes "5% of" for a placeholder. Our tests check the real ones.
        entry.flags -= {"python-format", "python-brace-format"}
        if entry.id and (text := given.get(_key(entry))):
            entry.string = (text,) if entry.pluralizable else text
    with path.open("wb") as file:
        write_po(file, catalogue, width=0, sort_output=True, ignore_obsolete=True)
    return catalogue


def main(*files: str) -> None:
    lines = [line for file in files for line in Path(file).read_text("utf-8").splitlines()]
    given = {line[:6]: line[7:].replace("\\n", "\n") for line in lines}
    for language in (language for language in LANGUAGES if language != ENGLISH):
        for entry in update(language, given):
            if entry.id and not translation_of(entry):
                english = entry.id[1] if entry.pluralizable else entry.id
                print(_key(entry), english.replace("\n", "\\n"))


if __name__ == "__main__":
    main(*sys.argv[1:])
