"""One pass over a capture, which keeps only its metrics, progress bars, settings and errors."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ...params import redact_text
from ...sources.decoding import UNDECODED
from .lines import CURSOR_UP, Line, line_at, spans_with
from .printed import Record, record_of
from .rules import LineRule, Rules, Writer

# Bars with a description are those of loading and of data, apart from ms-swift's.
_BAR = re.compile(r"(?:Train: )? *\d+%\|[^|]*\| *(\d{1,15})/(\d{1,15}) \[((?:\d{1,6}:){1,2}\d\d)<[^\]]*\]")
_BLANKED = " " * 20 + "\n"
_TRACEBACK = "Traceback (most recent call last):"
_ERRORS = ("Error", "Exception", "Interrupt")
_EXCEPTION = re.compile(r"(?:\w+\.)*[A-Z]\w+(?:: .*)?$")
_RAISED = re.compile(r"(?:\w+\.)*\w*(?:Error|Exception|Interrupt)(?:\(\w+\))?(?::.*)?$")
# What a launcher raises after the process that it started has failed, and what a signal raises.
_CONSEQUENCE = re.compile(r"ChildFailedError|CalledProcessError|SignalException|ProcessRaisedException")
_LONGEST_CAUSE = 300
_LAST_NUMBER = re.compile(r"(\.\d+)?(e[-+]?\d+)?\D*$")
# The first lines that may make a file a log settle it.
_JUDGED_LINES = 50


@dataclass(slots=True)
class Draw:
    """A progress bar as it was drawn. Of those that only follow one another, the last is kept."""

    done: int
    total: int
    seconds: int
    # The bar had been blanked so that a line could be printed, and now shows the step of that line.
    is_redrawn: bool


class Blanked:
    """The bar was blanked just before the next record."""


class Setting(NamedTuple):
    name: str
    value: str


class Ending(NamedTuple):
    cause: str
    # Of several, the lowest is the likeliest cause of the others.
    rank: int


Event = Record | Draw | Blanked | Setting | Ending


def shows_a_log(blocks: Iterable[str], rules: Rules) -> bool:
    """Stops reading as soon as the answer is yes."""
    proving = [rule for rule in rules.lines if rule.proves]
    texts = {text for rule in proving for text in rule.contains}
    found: dict[Writer, list[Record]] = defaultdict(list)
    for block in blocks:
        for span in spans_with(block, texts):
            line = line_at(block, *span)
            if (matched := _match(line, proving)) and (record := record_of(line, *matched)):
                own = found[matched[0].writer]
                if len(own) < _JUDGED_LINES:
                    own.append(record)
                    if is_log(own):
                        return True
    return False


def is_log(records: Sequence[Record]) -> bool:
    """Whether one writer's records are a log, and not a few lines that look like one."""
    proof = [record for record in records if record.shape.rule.proves][:_JUDGED_LINES]
    if not proof:
        return False
    rises = sum((later.step or 0) > (earlier.step or 0) for earlier, later in pairwise(proof))
    return rises + 1 >= proof[0].shape.rule.writer.least_lines


class Scan:
    def __init__(self, blocks: Iterable[str], rules: Rules) -> None:
        self.events: list[Event] = []
        # Lines of metrics that were not read.
        self.damaged, self.is_cut_short = 0, False
        self._rules = rules
        self._is_blanked = self._is_raising = False
        self._recent: dict[LineRule, deque[str]] = defaultdict(lambda: deque(maxlen=8))
        texts = {text for rule in (*rules.lines, *rules.endings) for text in rule.contains}
        texts |= {"%|", _BLANKED, _TRACEBACK, *_ERRORS, *(rule.contains for rule in rules.settings)}
        for block in blocks:
            below_frames = set(_below_frames(block))
            for span in sorted(below_frames.union(spans_with(block, texts))):
                self._take(line_at(block, *span), span in below_frames)

    def _take(self, line: Line, is_below_frames: bool) -> None:
        text = line.text
        if text.isspace():
            self._is_blanked = True
            return
        if bar := _BAR.match(text):
            text = text[bar.end() :].lstrip()
            if not text.startswith(CURSOR_UP):
                self._take_bar(bar)
            if not (text := text.removeprefix(CURSOR_UP)):
                return
            line = line._replace(text=text)
        if matched := _match(line, self._rules.lines):
            self._take_metrics(line, *matched)
        elif not line.is_whole and "{'" in text and "}" not in text:
            self.is_cut_short = True
        elif _TRACEBACK in text:
            self._is_raising = True
        elif ending := self._ending(text, is_below_frames):
            self.events.append(ending)
        elif line.is_whole and UNDECODED not in text:
            self.events += self._settings(text)

    def _take_bar(self, bar: re.Match[str]) -> None:
        seconds = sum(int(part) * 60**power for power, part in enumerate(reversed(bar[3].split(":"))))
        draw = Draw(int(bar[1]), int(bar[2]), seconds, self._is_blanked)
        self._is_blanked = False
        match self.events[-2:]:
            case [Draw() as one, Draw(is_redrawn=False) as last] if (
                one.total == last.total == draw.total and 0 < last.done <= draw.done
            ):
                self.events[-1] = draw
            case _:
                self.events.append(draw)

    def _take_metrics(self, line: Line, rule: LineRule, match: re.Match[str]) -> None:
        if not line.is_whole and not self._ends_as_usual(line.text, rule):
            self.is_cut_short = True
        elif record := record_of(line, rule, match):
            self.events += [Blanked(), record] if self._is_blanked else [record]
            self._recent[rule].append(line.text)
            self._is_raising = False
        else:
            self.damaged += UNDECODED in match[0]

    def _ends_as_usual(self, text: str, rule: LineRule) -> bool:
        """Whether a line without its line break is complete: an editor drops the break, a kill drops more."""
        if text.rstrip().endswith(("}", "]")):
            return True
        recent = self._recent[rule]
        forms = {_form_of(one) for one in (*recent, text)}
        return len(recent) > 1 and len(forms) == 1 and bool(forms.pop()[1])

    def _ending(self, text: str, is_below_frames: bool) -> Ending | None:
        for rule in self._rules.endings:
            if any(part in text for part in rule.contains) and (found := rule.pattern.search(text)):
                return Ending(as_quote(found[0]), rule.rank)
        # Other processes may print into a traceback, and then only its name shows the exception.
        if self._is_raising and (_RAISED.match(text) or (is_below_frames and _is_exception(text))):
            self._is_raising = False
            return Ending(as_quote(text), 3 if _CONSEQUENCE.search(text) else 2)
        return None

    def _settings(self, text: str) -> Iterator[Setting]:
        for rule in self._rules.settings:
            if rule.contains in text and (found := rule.pattern.search(text)):
                yield Setting(rule.name or found["name"], found["value"])


def _below_frames(block: str) -> Iterator[tuple[int, int]]:
    """The span of the first line of each traceback that is not indented."""
    reached = 0
    for start, end in spans_with(block, [_TRACEBACK]):
        if start < reached:
            continue
        while (stop := block.find("\n", end + 1)) >= 0:
            if line_at(block, end + 1, stop).text[:1].strip():
                yield end + 1, stop
                break
            end = stop
        reached = end + 1


def _is_exception(text: str) -> bool:
    """`INFO: saved` is another process's line."""
    return bool(_EXCEPTION.match(text)) and not text.partition(":")[0].isupper()


def _match(line: Line, rules: Iterable[LineRule]) -> tuple[LineRule, re.Match[str]] | None:
    text = line.text.rstrip()
    for rule in rules:
        for part in rule.contains:
            if part in text:
                if match := rule.pattern.search(text):
                    return rule, match
                break
    return None


def _form_of(text: str) -> tuple[int, str]:
    """A line's number of words, and how its last number ends: `.00ms` for `12.34ms`."""
    ending = _LAST_NUMBER.search(text[-40:])
    return len(text.split()), re.sub(r"\d", "0", ending[0] if ending else "")


def as_quote(text: str) -> str:
    cause = redact_text(" ".join(text.replace(UNDECODED, "\ufffd").split()))
    cause = "".join(filter(str.isprintable, cause))
    return cause if len(cause) <= _LONGEST_CAUSE else cause[: _LONGEST_CAUSE - 3] + "..."
