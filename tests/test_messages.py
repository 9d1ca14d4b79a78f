"""What holds for every error, warning and note of the package."""

import ast
from pathlib import Path

import fastlr


def test_every_message_is_ascii():
    """A redirected Windows console has a legacy code page, and only ASCII is in all of them."""
    package = Path(fastlr.__file__).parent
    for path in set(package.rglob("*.py")) - set(package.glob("plot/*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                assert str(node.value).isascii(), f"{path}:{node.lineno}"
