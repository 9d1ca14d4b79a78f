"""The text of a formula, as terms. The grammar is formulaic's.

formulaic never sees an awkward column name. Each is first replaced by an alias, which is a plain
identifier, so that no name can be taken for code, for a number or for another name.
"""

import ast
import itertools
import keyword
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fastlr._formula.table import no_such_column
from fastlr._formula.transforms import FUNCTIONS, MODULES
from fastlr._runtime.pickling import storable
from fastlr.exceptions import _warn

_ALIAS = re.compile(r"_column_((?:[0-9a-f]{2})*)_")
# A string, a name in backticks, or a bare word that is not called.
_STRING = r"""(?:\b[rRbBfF]{1,2})?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_PIECE = re.compile(rf"({_STRING})|`([^`]*)`|([\w.]+)(?![\w.(])")
_NUMBER = re.compile(r"[\d.]+(e\d*)?", re.IGNORECASE)
# These keep their meaning even beside a column of the same name. "class" and "yield" do not.
_SYNTAX = frozenset(["and", "or", "not", "in", "is", "if", "else", "for", "None", "True", "False"])


@storable("expression")
@dataclass(frozen=True, slots=True)
class Expression:
    """A column, or Python code over columns, such as ``log(x)``. A term is a product of these."""

    code: str  # with aliases
    label: str  # as results and messages name it
    columns: tuple[str, ...]

    @property
    def is_column(self) -> bool:
        return self.code.isidentifier() and bool(self.columns)


Term = tuple[Expression, ...]


@storable("formula")
@dataclass(frozen=True, slots=True)
class Formula:
    text: str
    targets: tuple[Expression, ...]
    terms: tuple[Term, ...]  # main effects first, then pairs, and so on, as in R
    has_intercept: bool  # with absorbed effects, it is in those
    effects: tuple[Term, ...] = ()  # the terms after a bar

    @property
    def columns(self) -> list[str]:
        return columns_of([*self.targets, *self.predictors])

    @property
    def predictors(self) -> list[Expression]:
        return [*self.regressors, *(each for term in self.effects for each in term)]

    @property
    def regressors(self) -> list[Expression]:
        return list(dict.fromkeys(each for term in self.terms for each in term))


def label_of(term: Term) -> str:
    return ":".join(each.label for each in term)


def columns_of(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for each in expressions for name in each.columns))


def alias_of(name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain and not _ALIAS.search(name) else f"_column_{name.encode().hex()}_"


def name_of(alias: str) -> str:
    return _ALIAS.sub(lambda match: bytes.fromhex(match[1]).decode(), alias)


def parse(text: str, columns: Sequence[str]) -> Formula:
    """`columns` are those of the data, for which a dot stands."""
    return _Parser(text, columns).formula()


class _Parser:
    def __init__(self, text: str, columns: Sequence[str]) -> None:
        self.text, self.columns = text, dict.fromkeys(columns)
        self.code = _PIECE.sub(self._with_alias, text)
        self.tokens: list[Any] = []

    def formula(self) -> Formula:
        sides = self._sides(["_"])  # again below, once it is known which columns the targets take
        self._check_tokens()
        targets = tuple(self._expression(term.factors[0]) for term in sides.lhs)
        effects = self._effects(sides.rhs[1:]) if isinstance(sides.rhs, tuple) else ()
        if has_dot := any(token.token == "." for token in self.tokens):
            used = columns_of([*targets, *(each for term in effects for each in term)])
            sides = self._sides([name for name in self.columns if name not in used])
        right = sides.rhs[0] if effects else sides.rhs
        terms = [tuple(map(self._expression, term.factors)) for term in right if term != "1"]
        has_intercept = len(terms) < len(right) or bool(effects)
        if not terms and not has_intercept:
            raise self._fault("has no terms and no intercept, so there is nothing to fit")
        for target in targets:
            if (target,) in [*terms, *effects]:
                raise self._fault(f"has {target.label!r} on both sides")
        if has_dot:
            self._warn_of_unnamed(terms)
        return Formula(self.text, targets, tuple(sorted(terms, key=len)), has_intercept, effects)

    def _effects(self, parts: tuple[Any, ...]) -> tuple[Term, ...]:
        if len(parts) > 1:
            raise self._fault("has several bars. Join the absorbed effects with '+' after one")
        terms = [term.factors for term in parts[0] if term != "1"]
        pieces = [token.token for token in self.tokens]
        if not terms or "." in itertools.dropwhile(lambda piece: piece[0] != "|", pieces):
            raise self._fault("must name the effects to absorb after its bar")
        return tuple(tuple(map(self._expression, factors)) for factors in terms)

    def _with_alias(self, piece: re.Match[str]) -> str:
        string, quoted, word = piece.groups()
        if string is not None:
            return _escaped(string)
        if quoted is not None:
            if quoted not in self.columns:
                raise no_such_column(quoted, list(self.columns))
            return f" {alias_of(quoted)} "
        if word in self.columns and word not in _SYNTAX and not _NUMBER.fullmatch(word):
            return alias_of(word)
        return piece[0]

    def _sides(self, available: Iterable[str]) -> Any:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser
        from formulaic.parser.algos import tokenize

        context = {"__formulaic_variables_available__": list(map(alias_of, available))}
        try:
            self.tokens = list(tokenize(self.code))
            self._refuse_fixest_syntax()
            sides = DefaultFormulaParser().get_terms(self.code, context=context)
        except (FormulaicError, SyntaxError) as error:
            reason = error.msg if isinstance(error, SyntaxError) else str(error).split("\n")[0]
            raise self._fault(f"cannot be read: {name_of(reason).rstrip('.')}") from None
        if not getattr(sides, "lhs", None):
            raise self._fault("needs a target on the left of a tilde, as in 'y ~ x'")
        return sides

    def _refuse_fixest_syntax(self) -> None:
        """Two forms that R's fixest takes after the bar, and that would fail obscurely here."""
        after_bar = itertools.dropwhile(lambda token: token.token[0] != "|", self.tokens)
        for before, token in itertools.pairwise(after_bar):
            if before.token == "^" and token.kind.value in ("name", "python"):
                raise self._fault("joins effects with '^'. For their combinations, write a:b")
            indexed, bracket, _ = token.token.partition("[")
            if bracket and name_of(indexed) in self.columns:
                raise self._fault(
                    f"has {name_of(token.token)!r} after its bar, but a slope for each level "
                    "cannot be absorbed. Put it before the bar, as in 'y ~ x:C(a) | a'"
                )

    def _check_tokens(self) -> None:
        """Refuse what the grammar would accept and silently drop, such as z in ``y - z ~ x``."""
        is_left, kind = True, None
        for token in self.tokens:
            previous, kind = kind, token.kind.value
            if token.token in ("**", "^") and previous in ("name", "python") and not is_left:
                _warn(
                    f"In the formula {self.text!r}, {token.token} crosses terms, and so does "
                    "nothing to a single one. For a power, write I(x**2) or poly(x, 2).",
                    UserWarning,
                )
            if kind == "name" and name_of(token.token) not in self.columns:
                raise no_such_column(name_of(token.token), list(self.columns))
            is_left = is_left and not (kind == "operator" and token.token.startswith("~"))
            if is_left and kind in ("operator", "value") and token.token != "+":
                raise self._fault(
                    f"has {token.token!r} on its left, where only '+' may join targets. Put "
                    "arithmetic inside I(), as in 'I(y - z) ~ x'"
                )

    def _warn_of_unnamed(self, terms: list[Term]) -> None:
        for name in columns_of(each for term in terms for each in term):
            if name.startswith("Unnamed: ") and name not in self.text:
                _warn(
                    f"The dot of the formula includes the column {name!r}, which had no name in "
                    f"its file and may be a saved index. To leave it out, add - `{name}`.",
                    UserWarning,
                )

    def _expression(self, factor: Any) -> Expression:
        code, method = factor.expr, factor.eval_method.value
        if method == "literal":
            raise self._fault(f"multiplies a term by {code}. Put arithmetic inside I()")
        if method == "lookup":
            return Expression(alias_of(name_of(code)), name_of(code), (name_of(code),))
        tree = ast.parse(code, mode="eval")
        self._check_names(tree)
        names = [name_of(node.id) for node in column_nodes(tree, self.columns)]
        if not names:
            raise self._fault(f"has the term {name_of(code)!r}, which uses no column")
        return Expression(code, _ALIAS.sub(self._as_typed, code), tuple(dict.fromkeys(names)))

    def _check_names(self, tree: ast.AST) -> None:
        nodes = list(ast.walk(tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
        for node in names:
            if node.id in FUNCTIONS or node.id in MODULES or node.id in local:
                continue
            if node in called:
                raise self._fault(
                    f"calls {name_of(node.id)!r}, which is not one of its functions: "
                    f"{', '.join(FUNCTIONS)} and those of np. Nothing comes from the caller's scope"
                )
            if name_of(node.id) not in self.columns:
                raise no_such_column(name_of(node.id), list(self.columns))

    def _as_typed(self, alias: re.Match[str]) -> str:
        name = name_of(alias[0])
        return f"`{name}`" if f"`{name}`" in self.text else name

    def _fault(self, what: str) -> ValueError:
        return ValueError(f"The formula {self.text!r} {what}.")


def _escaped(string: str) -> str:
    """The same string in escape codes. formulaic would pair the brackets of such as "(0, 10]"."""
    try:
        value = ast.literal_eval(string)
    except (SyntaxError, ValueError):  # an f-string is code, and a faulty one is reported later
        return string
    if not isinstance(value, str):
        return string
    return "'" + re.sub(r"(?a)\W", lambda mark: f"\\U{ord(mark[0]):08x}", value) + "'"


def column_nodes(tree: ast.AST, columns: Any) -> list[ast.Name]:
    """The names that stand for columns. One may be called "scale" or "np" and hide neither."""
    nodes = list(ast.walk(tree))
    others = {node.func for node in nodes if isinstance(node, ast.Call)}
    others |= {
        node.value
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in MODULES
    }
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in others]
    local |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return [node for node in names if name_of(node.id) in columns and node.id not in local]
