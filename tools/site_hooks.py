"""MkDocs hooks that turn pages written for the repository into pages of the site."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[1]
EXAMPLE_LINK = re.compile(r"\]\((?:\.\./)?(examples/\w+)\.py\)")
CODE_SPAN = re.compile(r"`[^`\n]+`")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the README as the front page, and a page for each program in examples/."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    for script in sorted(ROOT.glob("examples/*.py")):
        name = f"examples/{script.stem}"
        listing = f"# {name}.py\n\n```python\n{script.read_text(encoding='utf-8')}```\n"
        files.append(
            File.generated(
                config, f"{name}.md", content=listing, inclusion=InclusionLevel.NOT_IN_NAV
            )
        )
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Point links at the examples' pages, and unescape the bars in code.

    In a table, GitHub needs a backslash before a bar even in code, where MkDocs would print it.
    """
    markdown = EXAMPLE_LINK.sub(r"](\1.md)", markdown)
    return CODE_SPAN.sub(lambda code: code[0].replace(r"\|", "|"), markdown)
