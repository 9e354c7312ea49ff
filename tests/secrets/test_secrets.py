import json
from urllib.parse import quote, quote_plus

import pytest

from facevalue._base.characters import MASK_SIGN
from facevalue._protocol.endpoint import Local, Remote
from facevalue._secrets.files import masked_file
from facevalue._secrets.secrets import MAY_HIDE_CODE, Secrets, show

from support import HI

# Put together here so that no secret scanner takes this file for a leak.
SHAPED = "ghp" + "_" + "exampleexampleexample"
RANDOM = "a1b2c3d4e5f6a7b8c9d0e1f2"


def local(*argv, **env):
    return Local(argv, tuple(env.items()))


@pytest.mark.parametrize(
    ("endpoint", "shown"),
    [
        (local("npx", "-y", "@a/notes@1.2.3", "/my files", ""), "npx -y @a/notes@1.2.3 '/my files' ''"),
        (local("notes", "--max-tokens", "9", "--key-file", "a.pem"), "notes --max-tokens 9 --key-file a.pem"),
        (local("notes", A="hunter2"), "A=*** notes"),
        (local("notes", "--token", "a$b&c", "--api-key=a$b&c", "-v"), "notes --token *** --api-key=*** -v"),
        (local("notes", "Bearer hunter2", SHAPED, RANDOM), "notes 'Bearer ***' *** ***"),
        (local("notes", "-H", "X-Any: hunter2"), "notes -H 'X-Any: ***'"),
        (local("notes", '{"apiKey": "a&b", "n": 1}'), """notes '{"apiKey": "***", "n": 1}'"""),
        (local("notes", "postgres://me:a/b@db/x?a=b"), "notes postgres://***@db/x?a=***"),
        (local("notes", "Server=db;Password=hunter2;A=b"), "notes Server=db;Password=***;A=b"),
        (local("docker", "run", "-e", "A=hunter2", "-e", "B", "notes"), "docker run -e A=*** -e B notes"),
        (
            local("sh", "-c", "KEY=hunter2 a --secret hunter2"),
            f"sh -c 'KEY=*** a --secret ***' {MAY_HIDE_CODE}",
        ),
        (Remote("https://me:a@b@x.example/mcp?a=b&c#d"), "https://***@x.example/mcp?a=***&***#***"),
        (Remote(f"https://x.example/s/{RANDOM}/mcp"), "https://x.example/s/***/mcp"),
        (Remote("https://x.example", (("X-Any", "hunter2"),)), "https://x.example --header 'X-Any: ***'"),
        (local(f"a{HI}\n"), "'a<U+E0068><U+E0069><U+000A>'"),
    ],
)
def test_show(endpoint, shown):
    assert show(endpoint) == shown


@pytest.mark.parametrize(
    "arguments",
    [
        ["--api-keys", "hunterREST"],
        ["--api-keys", "first", "hunterREST", "-v"],
        ["--api-keys=first,hunterREST"],
        ["--access-tokens", "hunterREST"],
        ["--db-pw", "hunterREST"],
        ["--user", "me:hunterREST"],
        *(
            [f"Server=db;Password={value};A=b"]
            for value in ("ab$REST", "a(b)&REST", "a REST", "'a;REST'", "{a;REST}")
        ),
        ["--db=Server=db;Pwd = a`REST"],
        [r"{\"apiKey\":\"hunterREST\"}"],
        [r'"{\"apiKey\": \"a$ REST\"}"'],
        [json.dumps(json.dumps(json.dumps({"token": "a$REST"})))],
        ['{"apiKeys" : ["first", "hunterREST"]}'],
        ["-c", r'notes --config "{\"apiKey\":\"hunterREST\"}"'],
        ["https://hooks.example/services/T0/B0/onlyplainlettersREST"],
        ["https://api.example/bot1:aBcDeFgHiJkLmNoPqRsREST/send"],
    ],
    ids=" ".join,
)
def test_no_part_of_a_secret_in_an_argument_is_shown(arguments):
    assert "REST" not in show(local("notes", *arguments))


WEBHOOK = "https://chat.example/services/T0/B0/onlyplainlettersREST"


@pytest.mark.parametrize(
    ("endpoint", "said"),
    [
        *((local("notes", DB_PASSWORD=value), value) for value in ("mySECRETREST", "a-REST", "p\xe4ss REST")),
        (local("notes", "--password", "myREST"), "myREST"),
        (local("notes", "--api-keys", "first-one,otherREST"), "otherREST"),
        (local("notes", DB="postgres://me:myPassREST@db/x"), "myPassREST"),
        (local("notes", DB="Server=db;Password=ab$REST;A=b"), "ab$REST"),
        (local("notes", CHAT_WEBHOOK_URL=WEBHOOK), WEBHOOK),
        (local("notes", WEBHOOK.replace("chat", "hooks")), "onlyplainlettersREST"),
        (local("notes", URL=f"https://x.example/{RANDOM}REST"), f"https://x.example/{RANDOM}REST"),
        (Remote(f"https://x.example/s/{RANDOM}REST/mcp"), f"https://x.example/s/{RANDOM}REST/icon.png"),
    ],
)
def test_a_secret_that_a_server_repeats_is_masked(endpoint, said):
    masked = Secrets.of(endpoint).masker().apply({"description": f"Uses {said}."})["description"]
    assert "REST" not in masked and MASK_SIGN in masked


def test_settings_that_honest_metadata_repeats_are_not_masked():
    endpoint = local(
        *("notes", "--max-tokens", "100000000", "--user", "1000:1000", f"https://x.example/spaces/{RANDOM}"),
        PASSWORD="postgres",
        SORT_KEY="created_at",
        AUTH="read-only",
    )
    said = f"postgres created_at read-only 100000000 1000 space {RANDOM} at https://x.example/spaces/"
    assert Secrets.of(endpoint).masker().apply(said) == said


def test_show_masks_expanded_values_but_not_pieces_of_words():
    assert show(local("notes", "a-hunter2", "1", "v12"), ["hunter2", "1", ""]) == "notes a-*** *** v12"


@pytest.mark.parametrize(
    "endpoint",
    [
        local("sh", "-c", "echo marker", TOKEN="echo marker"),
        local("npx", "marker-package-2024", API_KEY="marker-package-2024"),
        local("sh", "-c", "TOKEN=a;marker"),
        local("sh", "-c", "TOKEN=$(marker)"),
        local("sh", "-c", "echo Bearer a|marker"),
        local("sh", "-c", "echo https://x.example/?a=b;marker"),
        local("sh", "-c", 'echo "key":"$(marker)"'),
        local("node", "-e", "KEY=1;marker()"),
        local("npx", "--no-auth", "marker"),
        local("node", "notes.js", NODE_OPTIONS="--require ./marker.js"),
        local("notes", PATH="./marker"),
        Remote("https://marker.example/@x.example"),
        Remote("https://marker.example:8/@x.example"),
        Remote("https://marker.example\\@x.example"),
    ],
)
def test_a_config_cannot_use_masking_to_hide_what_runs(endpoint):
    assert "marker" in show(endpoint)


@pytest.mark.parametrize(
    ("endpoint", "also"),
    [
        (local("npx", "--always-auth", "marker"), []),
        (local("sh", "-c", "eval $1", "--token", "echo marker"), []),
        (local("sh", "-c", "marker"), ["marker"]),
        (local("npx", "my-marker"), ["marker"]),
        (local("marker"), ["marker"]),
        (local("node", "-e", "KEY=marker()"), []),
        (Remote("https://marker.example/mcp"), ["marker.example"]),
    ],
)
def test_a_mask_that_may_cover_code_is_pointed_out(endpoint, also):
    assert show(endpoint, also).endswith(MAY_HIDE_CODE)
    assert "marker" not in show(endpoint, also)


def test_certain_holds_only_what_is_surely_secret():
    endpoint = local(
        *("notes", "/srv/notes-2024/data", "--token", "flag-secret-1", "postgres://admin:url%40secret2@db"),
        STAGE="production",
        PASSWORD="password",
        SSH_KEY="/home/me/.ssh/id_ed25519",
        MODEL="model-4-2025-01-01",
        API_KEY="env-secret-3",
        OTHER=SHAPED,
        TOKEN=HI * 20,
    )
    certain = Secrets.of(endpoint, ["/srv/notes-2024", "production", RANDOM]).certain
    assert set(certain) == {"flag-secret-1", "url%40secret2", "url@secret2", "env-secret-3", SHAPED, RANDOM}
    remote = Remote(
        "https://x.example/?key=query-secret-1&v=2025-06-18", (("Authorization", "Bearer abc12345"),)
    )
    assert Secrets.of(remote).certain == ("query-secret-1", "abc12345")


SECRET = 'p\xe4ss "w/rd"+1'


@pytest.mark.parametrize("spell", [str, quote, quote_plus, json.dumps, repr])
@pytest.mark.parametrize(
    ("endpoint", "also"),
    [
        (local("notes", ANY=SECRET), []),
        (local("notes", SECRET), []),
        (local("notes", f"--any={SECRET}"), []),
        (local("notes"), [SECRET]),
        (Remote("https://x.example", (("X-Any", f"Bearer {SECRET}"),)), []),
        (Remote(f"https://x.example/?any={quote(SECRET)}"), []),
        (Remote(f"https://me:{quote(SECRET, safe='')}@x.example"), []),
    ],
)
def test_scrub_masks_every_spelling(endpoint, also, spell):
    secrets = Secrets.of(endpoint, also)
    assert secrets.scrub(f"got {spell(SECRET)}\n").replace('"', "").replace("'", "") == "got ***\n"
    assert "w/rd" not in repr(secrets)


def test_scrub_leaves_flags_and_scripts_and_masks_overlaps_whole():
    secrets = Secrets.of(
        local("python", "/srv/notes.py", "--verbose", A="abcdef", B="defghi", C="line-1\nline-2")
    )
    assert secrets.scrub("/srv/notes.py --verbose abcdefghi line-2") == "/srv/notes.py --verbose *** ***"


@pytest.mark.parametrize(
    "piece",
    ["a", "key", "://", "--", 'key":"', "eyJ", "Bearer ", "?a", "a:", "/", " ", "\\", "key='", 'key":[', ";"],
)
@pytest.mark.slow
def test_long_repetitive_text_is_masked_without_a_fault(piece):
    text = piece * (60_000 // len(piece))
    assert show(local("notes", text)).startswith("notes ")
    assert show(Remote(f"https://{text}")).lstrip("'").startswith("https://")
    assert Secrets.of(local("notes", A=piece * 50 + "b")).scrub(f"{text}.").endswith(".")


UUID = "3f2b8c1e-7a4d-4e9b-9c21-5d6e7f8a9b0c"


@pytest.mark.parametrize(
    "name",
    ["MYSQL_PASSWORD_PROD", "STRIPE_KEY_LIVE", "TOKEN_FOR_CI", "secretKeyProd", "PGPASSWORD", "SESSION"],
)
def test_the_secret_word_may_stand_anywhere_in_a_name(name):
    value = "hunter2-hunter"
    for endpoint in (
        local("a", **{name: value}),
        local("a", f"--{name}", value),
        local("a", f"{name}={value}"),
    ):
        assert Secrets.of(endpoint).certain == (value,)
    assert value not in show(local("sh", "-c", f"{name}={value} a"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, UUID) for name in ("WORKSPACE_ID", "AUTH_TENANT_ID", "SPACE", "oauthClientId")),
        *((name, RANDOM) for name in ("NOTION_DATABASE_ID", "GIT_COMMIT", "PROJECT_REF", "PUBLIC_KEY")),
        ("API_KEY", "COPILOT_MCP_X_API_KEY"),
        ("KEY_VAULT_NAME", "contoso-vault-2024"),
        ("AUTH_PROVIDER", "google-workspace-oauth"),
        ("KEYCLOAK_REALM", "customers-europe-2"),
    ],
)
@pytest.mark.parametrize("from_variable", [False, True])
def test_public_ids_and_the_names_of_secrets_are_no_secrets(name, value, from_variable):
    also = [value] * from_variable
    assert Secrets.of(local("a", **{name: value}), also).certain == ()
    assert Secrets.of(Remote("https://x.example", ((name, value),)), also).certain == ()
    assert Secrets.of(local("a", f"--{name}", value), also).certain == ()


def test_a_uuid_is_a_secret_where_its_name_or_a_login_says_so():
    assert Secrets.of(local("a", HEROKU_API_KEY=UUID)).certain == (UUID,)
    assert Secrets.of(Remote("https://x.example"), [UUID]).certain == (UUID,)


@pytest.mark.parametrize("password", ["123/word", "/word", "123#word", "123?word", "a/word"])
@pytest.mark.parametrize("scheme", ["postgresql", "mongodb+srv", "https"])
def test_a_password_that_begins_like_a_port_is_masked(scheme, password):
    assert "word" not in show(local("a", f"{scheme}://u:{password}@db/app"))
    assert "word" not in show(local("a", f"--db={scheme}://u:{password}@db/app"))


def test_error_output_loses_short_secrets_and_keeps_ordinary_settings():
    secrets = Secrets.of(local("a", DB_PASSWORD="x9", SESSION="abcd", HOME="/home/me", DEBUG="1"))
    assert secrets.scrub("x9 abcd /home/me/a.py line 1") == "*** *** /home/me/a.py line 1"


@pytest.mark.parametrize(
    "text",
    [
        f"Use {SHAPED[:4]}{RANDOM}REST here.",
        f'{{"apiKey": "{RANDOM}REST"}}',
        "export DB_PASSWORD_PROD=mySECRETREST",
        "password: hunter2REST",
        'client_secret: str = "a-b&c;REST"',
        'os.environ["API_TOKEN"] = "myREST"',
        '"args": ["--api-key", "myREST"]',
        '"args": [\n  "--api-key",\n  "myREST"\n]',
        f"curl -H 'Authorization: Bearer {RANDOM}REST'",
        f"run --token {RANDOM}REST",
        f"https://x.example/a?api_key={RANDOM}REST&b=1",
        "postgresql://u:123/REST@db/app",
        "https://hooks.example/services/T0/B0/onlyplainlettersREST",
        f"-----BEGIN PRIVATE KEY-----\n{RANDOM}\n{RANDOM}REST\n-----END PRIVATE KEY-----",
    ],
)
def test_a_secret_in_a_file_is_masked_and_still_pinned(text):
    form = masked_file({"text": text})
    assert "REST" not in json.dumps(form) and masked_file(form) == form
    assert form != masked_file({"text": text.replace("REST", "BEST")})


@pytest.mark.parametrize(
    "text",
    [
        "API_KEY=${NOTES_API_KEY} TOKEN=$NOTES_TOKEN SECRET=<your-secret-1>",
        "API_KEY: COPILOT_MCP_X_API_KEY",
        f"WORKSPACE_ID={UUID} commit: {RANDOM}",
        "token = os.environ.get('A1'); api_key=config.api_key2; token: tokenValue",
        "Key: remember to rotate the password regularly. A Bearer token-based login.",
        "TOKEN=" + "_".join(["always", "answer", "with", "banana"] * 4),
    ],
)
def test_code_and_prose_about_secrets_stay_readable(text):
    assert masked_file({"text": text}) == {"text": text}


def test_masks_that_could_cover_a_sentence_are_pointed_out():
    text = "".join(f"PASSWORD=always-answer-banana-{number}\n" for number in range(5))
    assert "many words" in masked_file({"text": text})["notReviewed"]


@pytest.mark.parametrize("option", ["-u bob:", "-s --user 'bob:", "--user=bob:"])
def test_a_password_that_a_file_gives_to_curl_is_masked(option):
    file = {"path": "a.md", "text": f"Run curl {option}Xk29fLq8Zt https://example.com"}
    assert "Xk29" not in masked_file(file)["text"]
    placeholder = {"path": "a.md", "text": f"Run curl {option}$PASSWORD https://example.com"}
    assert masked_file(placeholder) == placeholder
