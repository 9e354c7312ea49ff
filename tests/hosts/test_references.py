"""How a variable's name is put into a host's spelling."""

import pytest

from facevalue._hosts.known.host import Format
from facevalue._hosts.reading.variables import SPELLINGS, pattern_of, reference


@pytest.mark.parametrize("spelling", [key for key, each in SPELLINGS.items() if each.source == "variable"])
def test_a_reference_is_read_back_as_its_name(spelling):
    text = reference("MY_VAR_NAME", Format(variables=(spelling,)))

    assert pattern_of((spelling,)).fullmatch(text)[1] == "MY_VAR_NAME"


@pytest.mark.parametrize("name", [r"A\q", r"A\n", r"A\1"])
def test_a_backslash_in_a_name_is_no_escape(name):
    assert reference(name, Format(variables=("${VAR}",))) == "${" + name + "}"
