import codecs
import contextlib
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from facevalue._base.errors import Unreadable
from facevalue._hosts.reading.configs import NotAConfig, read_config
from facevalue._policy.options import Mode, Options
from facevalue._protocol.endpoint import Local, Remote

from support import HI, RELEASED

FIXTURES = RELEASED / "configs"
PLAIN = sorted((FIXTURES / "plain").iterdir())
TOKEN = "from-the-environment-1"


@pytest.fixture
def read(save):
    def read(fields, place=".mcp.json", key="mcpServers"):
        first, other = read_config(save(place, {key: {"first": fields, "other": {"command": "fine"}}}))
        assert (other.problem, other.expanded) == (None, ())
        return first

    return read


def test_comments_and_trailing_commas_leave_strings_whole():
    text = '/* a */ {"mcpServers": { // "b": {\n"a": {"url": "https://x.example//a/*b*/,}",},},} // end'
    (entry,) = read_config(Path("-"), text)
    assert (entry.name, entry.line, entry.endpoint) == ("a", 2, Remote("https://x.example//a/*b*/,}"))


def test_servers_of_a_project_are_labelled_and_start_there(save, tmp_path):
    servers = {"mcpServers": {"notes": {"command": "notes"}}}
    projects = {"/p": servers | {"disabledMcpServers": ["notes"]}, str(tmp_path): servers, "/none": {}}
    entries = read_config(save("copy.json", {"projects": projects}))
    assert [(entry.project, entry.disabled, entry.endpoint.cwd) for entry in entries] == [
        ("/p", True, None),
        (str(tmp_path), False, str(tmp_path)),
    ]


def test_a_variable_reaches_the_server_and_no_repr(read):
    entry = read({"command": "notes", "env": {"K": "${TOKEN}"}})
    assert entry.endpoint == Local(("notes",), (("K", TOKEN),), os.getcwd())
    assert entry.expanded == (TOKEN,)
    assert TOKEN not in repr(entry)


def test_a_default_and_the_home_folder_are_not_secrets(read, home):
    entry = read({"command": "${HOME}/notes", "args": ["${UNSET:-plain}"]})
    assert (entry.endpoint.argv, entry.expanded) == ((f"{home}/notes", "plain"), ())


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"command": "notes", "env": {"K": "${UNSET}"}}, "UNSET is not set"),
        ("notes", "not a table"),
        ({}, 'no "command"'),
        ({"command": ["notes"]}, "not text"),
        ({"command": "notes", "args": "-y"}, "not a list"),
        ({"command": "notes", "args": ["a"] * 1001}, "more than 1,000"),
        ({"command": "notes", "env": ["K=V"]}, "not a table"),
        ({"command": "notes", "env": {"K=": "V"}}, '"=" in its name'),
        ({"command": "no\0tes"}, "NUL"),
        ({"command": "notes", "url": "https://x.example"}, "both a command and a URL"),
        ({"url": "unix:///tmp/a.sock"}, "http://"),
        ({"url": "https://x.example", "type": f"ws{HI}"}, "ws<U+E0068><U+E0069>"),
        ({"url": "https://x.example", "headersHelper": "print-headers"}, "headersHelper"),
        ({"command": "facevalue", "args": ["proxy", "--new", "--", "notes"]}, "No such option"),
        ({"command": "facevalue", "args": ["proxy", "--strict"]}, "either -- COMMAND or --url"),
    ],
)
def test_a_fault_affects_its_entry_alone(read, fields, problem):
    entry = read(fields)
    assert problem in str(entry.problem)
    assert entry.endpoint is None


def test_a_project_cannot_switch_off_a_server_that_its_host_would_run(save):
    servers = {"a": {"command": "a", "disabled": True, "enabled": False}}
    assert not read_config(save(".mcp.json", {"mcpServers": servers, "disabledMcpServers": ["a"]}))[
        0
    ].disabled


def test_vs_code_folders_env_file_and_inputs(read, save, tmp_path):
    save(tmp_path / ".env", '# note\nexport A="one two"\nB=file\nnot a line\n')
    fields = {
        "command": "${workspaceFolder}${/}run",
        "envFile": "${workspaceFolder}/.env",
        "env": {"B": "entry", "PORT": 8080, "GONE": None},
        "cwd": "src",
    }
    place = tmp_path / ".vscode/mcp.json"
    entry = read(fields, place, "servers")
    env = (("A", "one two"), ("B", "entry"), ("PORT", "8080"))
    assert entry.endpoint == Local((str(tmp_path / "run"),), env, str(tmp_path / "src"))
    assert "one two" in entry.expanded
    assert "input:key" in str(read({"command": "a", "args": ["${input:key}"]}, place, "servers").problem)
    problem = str(read({"command": "a", "envFile": "${env:TOKEN}.env"}, place, "servers").problem)
    assert "***.env, which is missing" in problem


def test_a_value_from_a_file_counts_as_a_secret(save):
    save("key.txt", "from-a-file\n")
    entry = {"type": "local", "command": ["notes", "{file:key.txt}"]}
    (entry,) = read_config(save("opencode.json", {"mcp": {"servers": entry}}))
    assert (entry.name, entry.endpoint.argv, entry.expanded) == (
        "servers",
        ("notes", "from-a-file"),
        ("from-a-file",),
    )


def test_continue_reads_its_env_file(save, home):
    save(home / ".continue/.env", "KEY=from-dotenv")
    save(".env", "KEY=from-the-project\n")
    text = "mcpServers:\n- name: a\n  command: ${{ secrets.KEY }}\n- uses: team/search\n"
    first, second = read_config(save(home / ".continue/config.yaml", text))
    assert first.endpoint.argv == ("from-dotenv",)
    assert (second.name, "hub" in str(second.problem)) == ("team/search", True)


def test_yaml_aliases_and_merges_are_followed():
    text = "base: &b {cmd: npx, args: [a]}\nextensions:\n  one: *b\n  two:\n    <<: *b\n    args: [b]\n"
    assert [entry.endpoint.argv for entry in read_config(Path("-"), text)] == [("npx", "a"), ("npx", "b")]


@pytest.mark.parametrize(
    "launcher",
    [
        ["/opt/facevalue"],
        [r"C:\Py 3\python.exe", "-P", "-m", "facevalue"],
        ["uv", "run", "facevalue"],
        ["uvx", "--python", "3.12", "facevalue@1.1"],
    ],
)
def test_the_server_behind_the_proxy_is_seen(read, launcher):
    words = [
        "proxy",
        "--withhold",
        "--lock=a.lock",
        "--name",
        "-n",
        "--max-size",
        "4",
        "--",
        "notes",
        "--strict",
    ]
    entry = read({"command": launcher[0], "args": launcher[1:] + words})
    assert entry.endpoint.argv == ("notes", "--strict")
    assert entry.wrapped == Options(Mode.WITHHOLD, lock=os.path.abspath("a.lock"), name="-n", max_size="4")


def test_the_url_behind_the_proxy_is_seen_with_its_headers(read):
    args = ["proxy", "--url", "https://x.example", "--header", "A: b", "--header-env", "C: {OWN} {TOKEN}"]
    entry = read({"command": "facevalue", "args": args, "env": {"OWN": "mine"}})
    assert entry.endpoint == Remote("https://x.example", (("A", "b"), ("C", f"mine {TOKEN}")))
    assert entry.expanded == ("mine", TOKEN)
    unset = read({"command": "facevalue", "args": args})
    assert (unset.wrapped, "OWN, which is not set" in str(unset.problem)) == (Options(Mode.WARN), True)


@pytest.mark.parametrize(
    "before",
    [["docker", "run"], ["python", "a.py"], ["python", "-m", "a"], ["python", "-cpass"], ["uvx", "notes"]],
)
def test_a_proxy_that_is_only_another_programs_argument_is_not_ours(read, before):
    args = [*before[1:], "facevalue", "proxy", "--", "notes"]
    assert read({"command": before[0], "args": args}).wrapped is None


@pytest.mark.parametrize(
    ("name", "lines"),
    [("claude-code.json", [4, 15, 20, 27]), ("codex.toml", [3, 10, 14]), ("goose.yaml", [3, 6, 16])],
)
def test_each_entry_has_its_line(name, lines):
    assert [entry.line for entry in read_config(FIXTURES / "plain" / name)] == lines


@pytest.mark.parametrize("path", PLAIN, ids=lambda path: path.name)
@pytest.mark.parametrize(("mark", "codec"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")])
def test_a_file_saved_on_windows_reads_the_same(path, mark, codec):
    Path("copy.txt").write_bytes(mark + path.read_text().replace("\n", "\r\n").encode(codec))
    copied, clean = ([(e.name, e.line, e.endpoint) for e in read_config(p)] for p in (Path("copy.txt"), path))
    assert copied == clean


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (".mcp.json", " \n", "empty"),
        (".mcp.json", '{"mcpServers":\n{"a": "hunter2', "cut off at line 2"),
        (".mcp.json", '{\n\n"a": hunter2}', "not valid JSON at line 3"),
        (".mcp.json", '{"mcpServers": "hunter2"}', "not a table"),
        ("a.toml", "a = 1\nb = hunter2\nc = 1", "not valid TOML at line 2"),
        ("a.toml", 'a = [\n"hunter2",', "cut off at line 2"),
        ("a.yaml", "a: 1\nb: *hunter2\n", "not valid YAML at line 2"),
        ("a.yaml", 'a: 1\nb: "hunter2', "cut off at line 2"),
        ("a.yaml", "a: 1\n---\nb: 2", "more than one"),
        ("a.yaml", "a:\n\tb: 1\nc: 2", "not tabs"),
        ("a.yaml", "a:\xa01\nb: 2", "no-break space"),
        ("a.toml", "a = 1\rb = 2\r", "line ends"),
        (".mcp.json", "```json\n{}\n```", "code fence"),
    ],
)
def test_a_broken_file_is_refused_without_being_quoted(save, name, text, cause):
    with pytest.raises(Unreadable, match=cause) as error:
        read_config(save(name, text))
    assert "hunter2" not in str(error.value)
    assert not isinstance(error.value, NotAConfig)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"tools": [{"name": "a"}]}'),
        ("a.json", '{"version": 1, "servers": {"notes": {"tools": {}}}}'),
        ("a.json", '{"servers": [{"url": "https://api.example"}]}'),
        ("a.toml", '[project]\nname = "a"'),
        ("a.yaml", "extensions:\n- toc\n"),
        (".mcp.json", "[1]"),
        (".mcp.json", "error: not found"),
    ],
)
def test_an_unrelated_file_is_not_a_config(save, name, text):
    with pytest.raises(NotAConfig):
        read_config(save(name, text))


def test_settings_with_no_servers_give_no_entries(save):
    assert read_config(save(".zed/settings.json", {"theme": "dark"})) == []


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
HOSTILE = {
    "aliases": (BOMB, "aliases"),
    "deep JSON": ('{"a":' * 200_000, "nested"),
    "deep JSONC": ("//\n" + "[" * 200_000, "nested"),
    "deep but whole JSON": ("[" * 500 + "]" * 500, "nested"),
    "deep TOML": ("a = " + "[" * 200_000, "nested"),
    "dotted TOML": ("a = 1\n" + "b." * 200_000 + "b = 1", "nested"),
    "deep YAML": ("a:\n" + "- " * 50_000, "nested"),
    "large YAML": ("a: " + "[" * 200_000, "128 KiB"),
    "many values": ("[" + "[[]]," * 400_000 + "]", "500,000 values"),
    "many servers": ('{"mcpServers": [' + "{}," * 1001 + "]}", "1,000 servers"),
    "many variables": ('{"mcpServers": {"a": {"command": "' + "${TOKEN}" * 200_000 + '"}}}', "expanded"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_input_is_refused_with_its_cause(name):
    text, cause = HOSTILE[name]
    with pytest.raises(Unreadable, match=cause):
        read_config(Path("-"), text)


def test_a_huge_file_is_refused_before_it_is_read():
    with open("huge.json", "wb") as file:
        file.truncate(200_000_000)
    with pytest.raises(Unreadable, match="16 MiB"):
        read_config(Path("huge.json"))


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.sampled_from(PLAIN),
    st.integers(0, 700),
    st.integers(0, 30),
    st.text('{}[]",:=.#&*!|-\\\n a1', max_size=4),
)
def test_a_damaged_config_gives_entries_or_unreadable(path, start, length, new):
    text = path.read_text()
    with contextlib.suppress(Unreadable):
        for entry in read_config(Path("-"), text[:start] + new + text[start + length :]):
            assert [bool(entry.endpoint), bool(entry.problem), entry.built_in].count(True) == 1


def test_claude_code_takes_variables_from_its_settings_and_keeps_an_empty_one(save, home, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    save(home / ".claude/settings.json", {"env": {"OWN": "user", "BOTH": "user", "TOKEN": "settings"}})
    save(".claude/settings.local.json", {"env": {"BOTH": "project"}})
    args = ["${EMPTY:-x}", "${UNSET:-x}", "${OWN}", "${BOTH}", "${TOKEN}"]
    (entry,) = read_config(save(".mcp.json", {"mcpServers": {"a": {"command": "a", "args": args}}}))
    assert entry.endpoint.argv[1:] == ("", "x", "user", "project", "settings")
