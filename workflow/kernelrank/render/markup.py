"""Users' text in markdown, and the code that a sentence quotes in backticks."""

import re

ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An underscore inside a word is no emphasis. The others would start a mention, an emoji or a link on GitHub.
SPECIAL = re.compile(
    r"[\\`*\[\]|~$#&]|<(?![= ])|(?<![^\W_])_|_(?![^\W_])|>(?![= ])"
    r"|^(?:[-+=](?=[ =-]|$)|>)|(?<=^\d)[.)](?= )|@(?=\w)|:(?=//|\w+:)"
)
QUOTED = re.compile(r"(?<!`)`([^`\s](?:[^`\n]*[^`\s])?)`(?!`)")


def md(text: object) -> str:
    """One line that shows as it was typed, in a paragraph or in a table's cell."""

    def escape(match: re.Match[str]) -> str:
        return ENTITIES.get(match[0]) or ("@&#8203;" if match[0] == "@" else "\\" + match[0])

    return SPECIAL.sub(escape, " ".join(str(text).split()))


def quoted(text: str) -> list[str]:
    """Its plain parts at the even places, and the code between them at the odd ones."""
    return QUOTED.split(text)


def md_prose(text: str) -> str:
    """Like `md`, but quoted code stays code. Not for a table, where a bar in the code would end the cell."""
    parts = quoted(" ".join(text.split()))
    # The full stops keep the spaces at a part's ends, and only the first part can start a block.
    plain = [md(f"{'.' * bool(index)}{part}.")[bool(index) : -1] for index, part in enumerate(parts)]
    return "".join(f"`{part}`" if index % 2 else plain[index] for index, part in enumerate(parts))


def md_cell(text: str) -> str:
    """In a cell nothing starts a block, so a target such as ">= 2" needs no escape."""
    return md(f"x {text}")[2:]


def fenced(text: str, language: str = "") -> str:
    """A code block whose fence is longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def language(path: str) -> str:
    return {"py": "python", "cu": "cuda", "cuh": "cuda", "sh": "sh"}.get(path.rpartition(".")[2], "")
