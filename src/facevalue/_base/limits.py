"""How much a server can make us read, keep and say."""

from facevalue._base.reveal import Escaped

MIB = 1 << 20

MESSAGE_BYTES = 16 * MIB
# A proxy also carries tools' results, such as whole files and videos.
PROXY_MESSAGE_BYTES = 128 * MIB
# The levels of nesting in a message, and the items in a listing.
DEPTH = 128
ITEMS = 100_000
# The versions of one item that a lock may hold. Each listed item is compared with all of them.
FORMS = 100
# For all the pages of one listing.
PAGES = 1_000
LISTING_BYTES = 64 * MIB
# How long a server is given to answer, unless the person sets a timeout.
SECONDS = 60.0

# How many findings of each severity are kept. The rest are only counted.
FINDINGS = 1_000
# Past this many errors, an item is read only as far as its own first error.
ERRORS_COUNTED = 20_000
# A review shows no more than this many characters of items that have errors.
SUSPECT_TEXT_SHOWN = 500_000
# For the JSON pointers of all findings together. They are never cut, and each may repeat one huge key.
POINTER_CHARACTERS = 4 * MIB

TOO_DEEP = Escaped(f"it is nested deeper than the limit of {DEPTH} levels")


def too_large(limit: int) -> Escaped:
    return f"it is larger than the limit of {limit / MIB:g} MiB"
