"""What a user asked of one connection. The guard, the proxy and wrapped entries all use this type."""

from typing import Literal, NamedTuple

Mode = Literal["warn", "strict", "withhold", "as-approved"]


class Options(NamedTuple):
    """Each of `strict`, `withhold` and `as_approved` includes the ones before it."""

    # None leaves it to FACEVALUE_STRICT, which is read before a session gets its options.
    strict: bool | None = None
    withhold: bool = False
    as_approved: bool = False
    content: bool = False
    lock: str | None = None
    name: str | None = None
    log: str | None = None

    @property
    def mode(self) -> Mode:
        if self.as_approved:
            return "as-approved"
        return "withhold" if self.withhold else "strict" if self.strict else "warn"

    @property
    def enforcing(self) -> bool:
        return bool(self.strict or self.withhold or self.as_approved)
