"""A file is searched for secrets only on the lines that have a hint of one. No secret may slip past that."""

import random
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from facevalue._secrets import credentials, files
from facevalue._secrets.files import masked_file

NAMES = [
    *("token", "clientSecret", "DB_PASSWD", "passphrase", "credentials", "Authorization", "Cookie", "Bearer"),
    *("signature", "--api-key", "x.auth", "GH_PAT", "pwd", "sig", "JWT", "DSN", "SESSION", "password"),
    *("NOTES", "--NOTES", "name", "", ""),
]
SEPARATORS = ["=", ": ", " ", '": "', '", "', '",\n  "', '",\n\n"', ':\n  "', "\n  - ", ": str = '", "\n"]
VALUES = [
    "k3Jd9sL2mQ8xV4bN7cZ1aW5e",
    "a11b-cccccccccccccc-d22e",
    "hunter2-x",
    "qWeRtYuIoPzXcVbNmLkJh",
    "a",
    "",
]
ENDS = ["\n", "\n", "\n\n", "\nplain\nplain\nplain\n", '"\n', "' ", " ", "\u0130\n"]


def in_full(text):
    with mock.patch.object(files, "_lines_with_hints", lambda whole: whole):
        return masked_file({"text": text})


def test_the_lines_with_hints_have_every_secret_that_the_whole_file_has():
    chance = random.Random(1)
    with_secrets = 0
    for _ in range(5_000):
        parts = [chance.choice(part) for part in [NAMES, SEPARATORS, VALUES, ENDS] * chance.randint(1, 3)]
        text = "".join(parts)
        masked = masked_file({"text": text})
        assert masked == in_full(text), text
        with_secrets += "secretsMasked" in masked
    assert with_secrets > 1_000


def has_a_hint(text):
    return any(hint in text.casefold() for hint in credentials.HINTS)


@settings(max_examples=300)
@given(st.from_regex(credentials.KNOWN_TOKEN.pattern, fullmatch=True, alphabet=st.characters(codec="ascii")))
def test_every_known_token_has_a_hint(token):
    assert has_a_hint(token)


@settings(max_examples=300)
@given(st.from_regex(credentials._SECRET_NAME.pattern, fullmatch=True, alphabet=st.characters(codec="ascii")))
def test_every_secret_name_has_a_hint(name):
    assert has_a_hint(name)
