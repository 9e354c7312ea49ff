"""One string, as the rules read it: its entities decoded, its markup parsed, and what it adds to budgets."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from facevalue._protocol.kinds import Path
from facevalue._rules import gate
from facevalue._rules.findings import TextFinding
from facevalue._rules.padding import padding_in, without_filler
from facevalue._rules.payloads import Run
from facevalue._rules.text import findings_in

if TYPE_CHECKING:
    from facevalue._rules.carriers import Trace
    from facevalue._rules.hidden import Markup
    from facevalue._rules.patterns import Slips


class Place(NamedTuple):
    """Where a string is in its item."""

    path: Path
    in_key: bool
    text: str


class Reading:
    """`markup` is None if the string was not parsed. Other offsets are in the decoded text: see `located`.

    The modules that need `regex` or a parser are imported only for a string that needs them.
    """

    def __init__(self, place: Place, markup: "Markup | None", *, content: bool) -> None:
        self.place, self.markup = place, markup
        self.leftovers: list[Run] = []
        self._content = content
        self._text = place.text
        self._decoded = None
        if gate.has_entities(place.text):
            from facevalue._rules.entities import Decoded

            self._decoded = Decoded(place.text, markup.code if markup else ())
            self._text = self._decoded.text
        if content:
            self._text = without_filler(self._text)
        self._unusual = "".join(gate.unusual_in(self._text))

    def findings(self) -> Iterator[TextFinding]:
        """Those that need no other string. `leftovers` is whole only when this is exhausted."""
        yield from findings_in(self._text, self._unusual, self.leftovers)
        if not self._content and gate.may_have_padding(self._text, self._unusual):
            yield from padding_in(self._text)

    def traces(self) -> list["Trace"]:
        """The blanks, private characters and marks that may carry data."""
        if not gate.may_have_traces(self._text, self._unusual):
            return []
        from facevalue._rules.carriers import traces_in

        return list(traces_in(self._text, self._unusual))

    def slips(self) -> "Slips | None":
        """The invisible characters that stand in Latin text."""
        if not self._unusual.strip("\r") and not gate.has_mixed_blanks(self._text):
            return None
        from facevalue._rules.patterns import slips_in

        return slips_in(self._text)

    def located(self, found: TextFinding) -> TextFinding:
        """The finding, with offsets in the string as it was sent."""
        if self._decoded is None:
            return found
        return found._replace(
            start=self._decoded.in_source(found.start), end=self._decoded.in_source(found.end)
        )
