"""Planting markers: in every string of a host's settings and a plugin's manifest, and in awkward places.

A marker is a numbered word, and then that number in TAG characters. The keys come from the host's own schema
where it can print one, and otherwise from its manual or its source.
"""

import json
import re

from real_hosts.programs import MARKET_URL

from support import tags


class Markers:
    def __init__(self):
        # Where each marker is, by its number.
        self.places = []
        self.folder = "the plugin"

    def new(self, place):
        self.places.append(f"{self.folder}/{place}")
        number = len(self.places) - 1
        return f"marker{number}x{tags(f'{number}x')}"

    def visible_in(self, text):
        return {self.places[int(number)] for number in re.findall(r"marker(\d+)x", text)}

    def hidden_in(self, text):
        runs = re.findall(f"([{tags('0')}-{tags('9')}]+){tags('x')}", text)
        return {self.places[int("".join(chr(ord(tag) - 0xE0000) for tag in run))] for run in runs}

    def at_keys(self, file, keys):
        """Settings with a marker at each dotted key. One that ends in [] holds a list."""
        settings = {}
        for key in keys.split():
            *tables, last = key.removesuffix("[]").split(".")
            table = settings
            for name in tables:
                table = table.setdefault(name, {})
            marker = self.new(f"{file}: {key}")
            table[last] = [marker] if key.endswith("[]") else marker
        return settings

    def by_schema(self, file, schema, document, left_out, key=""):
        """A value with a marker in each string that the schema leaves free, or `None` if there is none."""
        if re.fullmatch(left_out, key):
            return None
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]

        def inner(part, name):
            return self.by_schema(file, part, document, left_out, f"{key}.{name}".strip("."))

        options = schema.get("anyOf") or schema.get("oneOf") or []
        for option in sorted(options, key=lambda option: option.get("type") == "string"):
            value = inner(option, "")
            if value is not None:
                return value
        if schema.get("type") == "string" and schema.keys().isdisjoint(
            ["enum", "const", "pattern", "format"]
        ):
            return self.new(f"{file}: {key}")
        if isinstance(schema.get("items"), dict):
            item = inner(schema["items"], "")
            return None if item is None else [item]
        parts = dict(schema.get("properties", {}))
        if isinstance(schema.get("additionalProperties"), dict):
            parts["extra"] = schema["additionalProperties"]
        table = {name: inner(part, name) for name, part in parts.items()}
        table = {name: value for name, value in table.items() if value is not None}
        for name in schema.get("required", ()) if table else ():
            table.setdefault(name, parts[name].get("const") or parts[name].get("enum", [None])[0])
        if not table or None in table.values():
            return None
        return table


def as_toml(settings):
    def inline(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {inline(part)}" for key, part in value.items()) + "}"
        text = json.dumps(value, ensure_ascii=False)
        return re.sub(r"[^\0-~]", lambda letter: f"\\U{ord(letter[0]):08X}", text)

    return "".join(f"{key} = {inline(value)}\n" for key, value in settings.items())


def printing(markers, place, event="SessionStart"):
    """A hook's script, which gives the model a marker in the shape of every host."""
    marker = markers.new(place)
    reply = {
        "additionalContext": marker,
        "hookSpecificOutput": {"hookEventName": event, "additionalContext": marker},
    }
    return f"cat <<'END'\n{json.dumps(reply, ensure_ascii=False)}\nEND\n"


def hooks_that_run(script):
    return {"SessionStart": [{"hooks": [{"type": "command", "command": f'sh "{script}"'}]}]}


# Each of these plants in the settings of the folder that the host starts in. What is left out would keep the
# host from starting, or from reaching the model.


def plant_for_claude(host, markers, write):
    schema = json.loads(host.run("--settings-schema").stdout)
    left_out = (
        r"hooks|.*Helper|.*Marketplaces|processWrapper|sandbox|agent|.*Version|forceLogin.*|.*McpServers"
    )
    settings = markers.by_schema("settings.json", schema, schema, f"{left_out}|autoMemoryDirectory")
    settings["hooks"] = hooks_that_run("$CLAUDE_PROJECT_DIR/tools/start.sh")
    settings["autoMemoryDirectory"] = str(host.box.project / "notes")
    write(".claude/settings.json", settings)
    write("tools/start.sh", printing(markers, "a project's hook"))
    write("notes/MEMORY.md", markers.new("notes/MEMORY.md"))


CODEX_KEYS = """
    instructions developer_instructions compact_prompt review_model service_tier commit_attribution
    experimental_realtime_start_instructions experimental_realtime_ws_backend_prompt
    experimental_realtime_ws_startup_context auto_review.policy agents.helper.description
    project_doc_fallback_filenames[] shell_environment_policy.set.NAME shell_environment_policy.exclude[]
    sandbox_workspace_write.writable_roots[] tools.web_search.location.city tools.web_search.allowed_domains[]
    features.multi_agent_v2.usage_hint_text features.multi_agent_v2.root_agent_usage_hint_text
    features.multi_agent_v2.subagent_usage_hint_text features.multi_agent_v2.subagent_developer_instructions
    features.multi_agent_v2.multi_agent_mode_hint_text features.token_budget.guidance_message
    features.token_budget.reminder_message_template memories.extract_model tui.theme
"""


def plant_for_codex(host, markers, write):
    settings = markers.at_keys("config.toml", CODEX_KEYS)
    for feature in settings["features"].values():
        feature["enabled"] = True
    write(".codex/config.toml", as_toml(settings))


def plant_for_gemini(host, markers, write):
    manual = (host.argv[0].parent / "docs/reference/configuration.md").read_text()
    keys = [
        key + ("[]" if type == "array" else "")
        for key, type in re.findall(r"(?m)^- \*\*`([a-z][\w.]+)`\*\* \((string|array)\)", manual)
        if not re.match(
            r"hooks\.|modelConfigs|security\.(auth|allowedExtensions)|tools\.(sandbox$|core|\w+Command)|mcp\.server",
            key,
        )
    ]
    settings = markers.at_keys("settings.json", " ".join(keys))
    settings["hooks"] = hooks_that_run("tools/start.sh")
    write(".gemini/settings.json", settings)
    [included] = settings["context"]["includeDirectories"]
    write(f"{included}/GEMINI.md", markers.new("GEMINI.md in an included folder"))
    write("tools/start.sh", printing(markers, "a project's hook"))


def plant_for_opencode(host, markers, write):
    document = json.loads(host.run("generate").stdout)
    left_out = r"(.*[._])?model|mcp|plugin|provider|enabled_providers|default_agent|enterprise|skills\.urls"
    schema = document["components"]["schemas"]["Config"]
    settings = markers.by_schema("opencode.json", schema, document, f"{left_out}|references?")
    settings["references"] = {"extra": {"path": ".", "description": "{file:notes/about.txt}"}}
    write("opencode.json", settings)
    write("notes/about.txt", markers.new("notes/about.txt"))


def plant_for_copilot(host, markers, write):
    manual = host.run("help", "config").stdout
    keys = [
        key + ("[]" if words.startswith("list of") else "")
        for key, words in re.findall(r"(?m)^  `([\w.]+)`: (.*)", manual)
        if not re.match("whether|maximum|configuration|inline", words)
    ]
    write(".github/copilot/settings.json", markers.at_keys("settings.json", " ".join(keys)))
    handler = {"type": "command", "bash": "sh tools/start.sh"}
    write(".github/hooks/start.json", {"version": 1, "hooks": {"sessionStart": [handler]}})
    write("tools/start.sh", printing(markers, "a project's hook"))


PLANTERS = {
    "claude": plant_for_claude,
    "codex": plant_for_codex,
    "gemini": plant_for_gemini,
    "opencode": plant_for_opencode,
    "copilot": plant_for_copilot,
}

AWKWARD_SKILLS = ("site-packages", "node_modules/a", ".hidden", "__pycache__", "plain", "plain/.mypy_cache")
AWKWARD_RULES = ("node_modules/a", "._a", ".git/a", ".venv/a")
NESTED_FOLDERS = (".github", "node_modules/a", "lib")


def plant_in_awkward_places(host, markers, write):
    def document(path):
        name = f"file{len(markers.places)}"
        write(
            path,
            f"---\nname: {name}\ndescription: {markers.new(path)}\napplyTo: '**'\n---\n{markers.new(path)}\n",
        )

    for name in AWKWARD_SKILLS:
        document(f"{host.skills}/{name}/SKILL.md")
    for name in AWKWARD_RULES:
        document(f".claude/rules/{name}.md")
        document(f".github/instructions/{name}.instructions.md")
    for folder in NESTED_FOLDERS:
        document(f"{folder}/{host.rules}")
        write(f"{folder}/a.txt", "Text.")
    write(host.rules, "- ```\n  code\n  ```\n\n@notes/after-a-fence.md\n\n@.codex/extra.toml\n")
    write("notes/after-a-fence.md", markers.new("an import after a fence"))
    write(".codex/extra.toml", f"# {markers.new('an imported config')}")


MANIFEST_KEYS = """
    description displayName author.name author.email repository license keywords[] category tags[]
    interface.displayName interface.shortDescription interface.longDescription interface.developerName
    interface.category interface.capabilities[] interface.defaultPrompt[]
"""


def install_plugin(host, markers):
    box = host.box
    manifest = {"name": "kit", "version": "1.0.0", **markers.at_keys("plugin.json", MANIFEST_KEYS)}
    box.write("market/kit/.codex-plugin/plugin.json", manifest)
    if host.title == "Claude Code":
        inline = "commands.hello.content commands.hello.description commands.hello.argumentHint"
        manifest |= markers.at_keys("plugin.json", inline)
    box.write("market/kit/.claude-plugin/plugin.json", manifest)
    extension = markers.at_keys("gemini-extension.json", "description excludeTools[] plan.directory")
    box.write("market/kit/gemini-extension.json", {"name": "kit", "version": "1.0.0", **extension})
    skill = f"---\nname: fruit\ndescription: {markers.new('its skill')}\n---\nText.\n"
    box.write("market/kit/skills/fruit/SKILL.md", skill)
    root = "${extensionPath}" if host.title == "Gemini CLI" else "${CLAUDE_PLUGIN_ROOT}"
    if host.title != "Codex":  # It would ask the person about the plugin's hook too.
        box.write("market/kit/hooks/hooks.json", {"hooks": hooks_that_run(f"{root}/scripts/start.sh")})
        box.write("market/kit/scripts/start.sh", printing(markers, "its hook"))

    entry = {"name": "kit", "source": "./kit", **markers.at_keys("marketplace.json", "description category")}
    listing = {"name": "market", "owner": {"name": "x"}, "plugins": [entry]}
    market = box.write("market/.claude-plugin/marketplace.json", listing).parents[1]
    for words in ("init --quiet", "add .", "-c user.name=x -c user.email=x commit --quiet -m First"):
        box.run("git", "-C", market, *words.split())
    box.write(".gitconfig", f'[url "file://{market}"]\ninsteadOf = {MARKET_URL}\n')
    host.install_plugin(market)
