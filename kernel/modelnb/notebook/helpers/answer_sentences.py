"""An answer as a row of pieces: its sentences, what each of them types unguarded, and its marks."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Optional

from .answer_comparisons import COUNT, LIMIT, RANK, SORTED
from .answer_statements import (
    COUNT_FIELD,
    FIELD,
    FIELDS,
    GUARDED,
    LIMIT_FIELD,
    RANK_FIELD,
    is_finding,
    is_other_language,
    typed_statements,
)
from .answer_values import escaped

FALSE, UNCHECKED = "no longer true", "not checked for this data"
# The end of a line, or of a sentence with what closes it.
END = r"\n|(?<!\b[a-z])(?<!\bvs)(?<!\bapprox)(?<!\bNo)[.!?][*_)\"”]* +(?![a-z\d])"
# What makes a line a heading, a quote or an item of a list.
LINE_START = r"[ \t]*(?:(?:#{1,6}|[-*+]|\d{1,3}[.)])[ \t]+|>[ \t]*)*"
CODE_SPAN = r"\\.|(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)"


class Piece(NamedTuple):
    """Typed words, or with an `expression` a field's value, or with a `display` a table or a picture."""

    text: str
    expression: str = ""
    # Which comparison the field computes.
    kind: str = ""
    display: Optional[dict[str, str]] = None
    is_guarded: bool = False
    is_false: bool = False
    # A field's key, and its value in full if that is a number.
    key: str = ""
    number: str = ""


class Sentence(NamedTuple):
    """`start` is the markup before it, and `end` the white space after it."""

    start: str
    pieces: list[Piece]
    end: str
    in_fence: bool

    @property
    def text(self) -> str:
        return " ".join("".join(piece.text for piece in self.pieces).split())

    @property
    def is_row(self) -> bool:
        return bool(self.pieces) and not self.pieces[0].expression and self.pieces[0].text.startswith("|")

    @property
    def is_false(self) -> bool:
        if self.pieces and not self.pieces[0].expression and self.text.startswith(("```", "~~~")):
            # A mark on this line would break the block of code.
            return False
        return any(piece.is_false and (piece.text.strip() or piece.expression) for piece in self.pieces)


def sentences_of(pieces: list[Piece]) -> list[Sentence]:
    """Split at the ends of lines and of sentences. A table, a picture and a table's row each stand alone."""
    # One character stands for each piece that is not words, so that no value can end a sentence.
    texts = [("\n\ufffc\n" if each.display else FIELD) if each.expression else each.text for each in pieces]
    owners = [index for index, text in enumerate(texts) for _ in text]
    whole, sentences, place, in_fence = "".join(texts), [], 0, False
    line_start, line_end, sentence_end = re.compile(LINE_START), re.compile("\n"), re.compile(END)
    while place < len(whole):
        first = place
        if place == 0 or whole[place - 1] == "\n":
            first += 0 if in_fence else len(line_start.match(whole, place)[0])  # type: ignore[index]
            in_fence ^= whole[place : place + 80].lstrip(" ").startswith(("```", "~~~"))
        found = (line_end if in_fence or whole.startswith("|", first) else sentence_end).search(whole, first)
        while found and found[0] != "\n" and whole.count("`", first, found.start()) % 2:
            found = sentence_end.search(whole, found.end())
        end = found.end() if found else len(whole)
        last = first + len(whole[first:end].rstrip())
        own = []
        for index, places in itertools.groupby(range(first, last), owners.__getitem__):
            words = "".join(whole[at] for at in places)
            own.append(pieces[index] if pieces[index].expression else pieces[index]._replace(text=words))
        sentences.append(Sentence(whole[place:first], own, whole[last:end], in_fence))
        place = end
    return sentences


def unguarded(sentences: list[Sentence], names: Collection[str], columns: Collection[str]) -> Iterator[list[str]]:
    """Yield for each sentence the names, numbers and comparisons that it types outside a field, branch or claim."""
    for index, sentence in enumerate(sentences):
        following = next((each for each in sentences[index + 1 : index + 9] if each.pieces), None)
        is_header = sentence.is_row and following is not None and set(following.text) <= set("|-: ")
        text = "".join(map(searched_text, sentence.pieces))
        if not any(map(str.isalnum, text)):
            yield []
            continue
        # "The best categories:" is computed by the table or the list below it.
        introduces = is_header or "#" in sentence.start or text.rstrip("*_").endswith(":")
        below = [each for each in sentences[index + 1 : index + 9] if each.pieces][: 3 if introduces else 0]
        is_ranked = any(piece.kind in (RANK, SORTED) for each in below for piece in each.pieces)
        found = typed_statements(text, names, columns, is_ranked)
        # "Desk made {{ totals['Desk'] }}" only says what its field looks up.
        code = " ".join(piece.expression for piece in sentence.pieces)
        found = [each for each in found if not is_label(each, text, code) and f"({each})" not in code]
        if not found and any(f"'{name}'" in code and name in text for name in names):
            found = typed_statements(text.replace(RANK_FIELD, FIELD), (), [*columns, *names], False)
        yield list(dict.fromkeys(found))


def is_label(word: str, text: str, code: str) -> bool:
    """Return whether a field looks the word up, and stands so close that the words between can say little else."""
    gap, name = r"[^\w,;(—–]*(?:\w+[^\w,;(—–]+){0,2}", re.escape(word)
    return f"'{word}'" in code and bool(re.search(f"{name}{gap}[{FIELDS}]|[{FIELDS}]{gap}{name}", text))


def possible_statements(sentences: list[Sentence], names: Collection[str], columns: Collection[str]) -> Iterator[bool]:
    """Yield for each sentence whether its typed words may say something of the data, also where no list knows them."""
    texts = ["" if each.in_fence else "".join(map(searched_text, each.pieces)) for each in sentences]
    wording = re.sub(r"`[^`]*`|https?://\S+", " ", "\n".join(texts))
    for known in sorted([*names, *columns], key=len, reverse=True):
        if known.lower() in wording.lower():
            wording = re.sub(rf"(?i)(?<!\w){re.escape(known)}(?!\w)", " ", wording)
    is_unreadable = is_other_language(wording)
    for sentence, text, typed in zip(sentences, texts, unguarded(sentences, names, columns)):
        is_title = sentence.is_row or "#" in sentence.start or re.fullmatch(r".*[:?][*_]*|\*\*[^*.!]*\*\*", text)
        has_words = any(map(str.isalpha, text))
        yield bool(typed) or (has_words and not is_title and (is_unreadable or is_finding(text)))


def searched_text(piece: Piece) -> str:
    if piece.expression:
        return {RANK: RANK_FIELD, COUNT: COUNT_FIELD, LIMIT: LIMIT_FIELD}.get(piece.kind, FIELD)
    return f" {GUARDED} " if piece.is_guarded else piece.text


def outputs_of(sentences: list[Sentence], marks: list[str]) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """Yield the data and the details of each display, in reading order. `marks` has a mark or "" for each sentence."""
    group: list[tuple[Sentence, str]] = []
    for sentence, mark in zip(sentences, marks):
        piece = sentence.pieces[0] if sentence.pieces else Piece("")
        if not piece.display:
            group.append((sentence, mark))
            continue
        if any(each.text.strip(".") for each, _ in group):
            yield words_output(group)
        yield piece.display, {"fields": {}, "field": piece.expression}
        group = [(Sentence("", [Piece(piece.text)], "\n\n", False), mark)] if mark else []
    if any(each.text.strip(".") for each, _ in group) or not any(p.display for s in sentences for p in s.pieces):
        yield words_output(group)


def words_output(group: list[tuple[Sentence, str]]) -> tuple[dict[str, str], dict[str, Any]]:
    pieces = [piece for sentence, _ in group for piece in sentence.pieces]
    # Two amounts of money would enclose a formula.
    typed = "".join("0" if piece.expression else piece.text for piece in pieces)
    has_money = typed.count("$") > 1 and len(re.findall(r"\$\d", typed)) > 1
    plain = markdown = ""
    filled = [index for index, (sentence, _) in enumerate(group) if sentence.pieces] or [0]
    for sentence, mark in group[filled[0] : filled[-1] + 1]:
        text, words = "".join(piece.text for piece in sentence.pieces), as_markdown(sentence, has_money)
        if mark and sentence.is_row:
            # The mark has to stand inside a cell.
            text = f"{text.removesuffix('|').rstrip()} [{mark}] |"
            words = f"{words.removesuffix('|').rstrip()} <mark>**[{mark}]**</mark> |"
        elif mark:
            text = f"{text} [{mark}]"
            words = f"{words} [{mark}]" if sentence.in_fence else f"<mark>{words} **[{mark}]**</mark>"
        end = "" if sentence is group[filled[-1]][0] else sentence.end
        plain += sentence.start + text + end
        markdown += sentence.start + words + end
    details: dict[str, Any] = {"fields": {piece.key: piece.text for piece in pieces if piece.key}}
    details["numbers"] = {piece.key: piece.number for piece in pieces if piece.number}
    for key, state in (("false_claims", FALSE), ("unchecked_claims", UNCHECKED)):
        if marked := [sentence.text for sentence, mark in group if mark == state]:
            details[key] = marked
    return {"text/markdown": markdown, "text/plain": plain}, details


def as_markdown(sentence: Sentence, has_money: bool) -> str:
    texts = [FIELD if piece.expression else piece.text for piece in sentence.pieces]
    spans = [found.span() for found in re.finditer(CODE_SPAN, "".join(texts)) if found[1]]
    markdown = ""
    for piece, place in zip(sentence.pieces, itertools.accumulate(map(len, texts))):
        if not piece.expression:
            is_prose = has_money and not sentence.in_fence
            markdown += re.sub(r"(?<![\\$`])\$(?=\d|\Z)", r"<span>\\$</span>", piece.text) if is_prose else piece.text
        elif sentence.in_fence or any(start < place < end for start, end in spans):
            text = re.sub(r"[`\r\n]|~(?=~~)", " ", piece.text)
            markdown += text.replace("|", "\\|") if sentence.is_row else text
        else:
            markdown += escaped(re.sub(r"[\r\n]", " ", piece.text) if sentence.is_row else piece.text)
    return markdown
