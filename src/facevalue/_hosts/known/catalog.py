"""The hosts that we know. A plain host is a row here, and one that needs code has a module of its own."""

from dataclasses import replace

from facevalue._hosts.known.claude_code import CLAUDE_CODE, NEVER_SENT
from facevalue._hosts.known.claude_code import PROJECT_SETTINGS as CLAUDE_SETTINGS
from facevalue._hosts.known.codex import CODEX
from facevalue._hosts.known.copilot import COPILOT_CLI, VS_CODE, VS_CODE_FOLDERS
from facevalue._hosts.known.gemini_cli import GEMINI_CLI, QWEN_CODE
from facevalue._hosts.known.host import Format, Host, SettingsFiles, oauth_keys
from facevalue._hosts.known.opencode import OPENCODE
from facevalue._hosts.machine import on_system, under

_CLAUDE_DESKTOP = ("<app>/Claude", "windows:$LOCALAPPDATA/Packages/Claude_*/LocalCache/Roaming/Claude")
_DEVIN_HOMES = ("linux,macos:<config>/devin", "windows:<app>/devin")
_DEVIN = (*_DEVIN_HOMES, "<project>/.devin")
_GOOSE = ("linux,macos:<config>/goose", "windows:<app>/Block/goose/config", "$GOOSE_PATH_ROOT/config")
_ZED = ("linux:<config>/zed", "macos:~/.config/zed", "windows:<app>/Zed")
_AMAZON_Q = ("~/.aws/amazonq", "<project>/.amazonq")
_ANTIGRAVITY = ("~/.gemini/antigravity", "~/.gemini/config")
_HOME_AND_PROJECT = ("~", "<project>")
_CONTINUE_CONFIGS = (
    *under(["~/.continue"], "config.yaml", "config.json"),
    *under(under(_HOME_AND_PROJECT, ".continue/mcpServers"), "*.yaml", "*.yml", "*.json"),
)

_WINDSURF = Format(
    ("~/.codeium/windsurf/mcp_config.json",),
    off_switches=("disabled",),
    urls={"serverUrl": "auto", "url": "auto"},
    variables=("${env:VAR}", "${file:PATH}"),
)

HOSTS = (
    Host(
        "Claude Desktop",
        (
            Format(
                under(_CLAUDE_DESKTOP, "claude_desktop_config.json"),
                file_names=("claude_desktop_config.json",),
            ),
            Format(
                managed_places=under(_CLAUDE_DESKTOP, "Claude Extensions/*/manifest.json"),
                tables=(),
                lone=("server", "mcp_config"),
                variables=("${extensionPath}", "${user_config.KEY}", "${VAR}"),
            ),
        ),
    ),
    CLAUDE_CODE,
    Host(
        "Cursor",
        (
            Format(
                under(_HOME_AND_PROJECT, ".cursor/mcp.json"),
                env_file="envFile",
                splits_command=True,
                oauth=oauth_keys(
                    "auth", client_id="CLIENT_ID", client_secret="CLIENT_SECRET", scopes="scopes"
                ),
                variables=("${workspaceFolder}", "${env:VAR}"),
            ),
        ),
        instructions=(
            *under(["<project>"], ".cursorrules", "AGENTS.md", "CLAUDE.md"),
            *under(under(_HOME_AND_PROJECT, ".cursor"), "rules", "commands", "agents", "skills"),
            *under(_HOME_AND_PROJECT, ".agents/skills", ".claude/skills", ".codex/skills"),
            *under(_HOME_AND_PROJECT, ".claude/agents", ".codex/agents"),
        ),
        built_in_skills=("~/.cursor/skills-cursor", "~/.codex/skills/.system"),
        settings_files=(SettingsFiles(("<project>/.cursor/hooks.json",)), CLAUDE_SETTINGS),
        own_manifest=".cursor-plugin/plugin.json",
        plugin_folders=under(["~/.cursor/plugins"], "cache/*/*/*", "local/*"),
        plugin_format=Format(variables=("${CLAUDE_PLUGIN_ROOT}", "${env:VAR}", "${VAR}")),
    ),
    VS_CODE,
    COPILOT_CLI,
    Host(
        "Windsurf",
        (_WINDSURF,),
        instructions=(
            *under(["<project>"], "AGENTS.md", ".windsurfrules"),
            *under(["<project>/.windsurf"], "rules", "skills", "workflows"),
            *under(["~/.codeium/windsurf"], "memories/global_rules.md", "skills", "global_workflows"),
        ),
    ),
    Host(
        "Devin Desktop",
        (
            replace(
                _WINDSURF,
                places=(*under(_DEVIN, "mcp_config.json"), "<project>/.devin/mcp_config.local.json"),
            ),
            replace(_WINDSURF, places=(*under(_DEVIN, "config.json"), "<project>/.devin/config.local.json")),
        ),
        instructions=(
            *under(["<project>"], "AGENTS.md", "AGENTS.local.md", "AGENT.md", "CLAUDE.md"),
            *under(["<project>"], ".cursor/rules", ".windsurf/rules", ".claude/commands", ".claude/agents"),
            *under(_DEVIN, "rules", "skills", "agents"),
            *under(_DEVIN_HOMES, "AGENTS.md"),
        ),
    ),
    GEMINI_CLI,
    QWEN_CODE,
    CODEX,
    Host(
        "Zed",
        (
            Format(
                under([*_ZED, "<project>/.zed"], "settings.json"),
                told_by="key",
                tables=(("context_servers",),),
                off_switches=("enabled",),
                built_in=("settings", "source", "enabled"),
            ),
        ),
        instructions=(
            *under(["<project>"], ".rules", ".cursorrules", ".windsurfrules", ".clinerules", "AGENT.md"),
            *under(["<project>"], ".github/copilot-instructions.md", "CLAUDE.md", "GEMINI.md"),
            *under(["<project>", *_ZED], "AGENTS.md"),
        ),
    ),
    Host(
        "Goose",
        (
            Format(
                under(_GOOSE, "config.yaml"),
                told_by="entries",
                tables=(("extensions",),),
                off_switches=("enabled",),
                command="cmd",
                env="envs",
                passed="env_keys",
                urls={"uri": "http"},
                http_type="streamable_http",
                built_in=("builtin", "platform", "frontend", "inline_python"),
                variables=("${VAR}", "$VAR"),
                expands_remote_only=True,
            ),
        ),
        instructions=(
            *under(["<project>", *_GOOSE], ".goosehints", "AGENTS.md"),
            *under(["<project>/.goose", *_GOOSE, "~/.config/agents"], "skills"),
            *under(_HOME_AND_PROJECT, ".agents/skills", ".claude/skills"),
        ),
    ),
    OPENCODE,
    Host(
        "Cline",
        (
            Format(
                (
                    *("~/.cline/data/settings/cline_mcp_settings.json", "$CLINE_MCP_SETTINGS_PATH"),
                    *under(
                        VS_CODE_FOLDERS,
                        "globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
                    ),
                ),
                file_names=("cline_mcp_settings.json",),
                off_switches=("disabled",),
                filters_environment=True,
                urls={"url": "sse"},
                http_type="streamableHttp",
                variables=("${env:VAR}",),
            ),
        ),
        instructions=(
            *under(["<project>"], "AGENTS.md", ".clinerules", ".clinerules/**/*.txt"),
            *under(under(_HOME_AND_PROJECT, ".cline"), "rules", "workflows", "skills", "agents"),
            *under(["~/Documents/Cline"], "Rules", "Rules/**/*.txt", "Workflows"),
            *under(_HOME_AND_PROJECT, ".agents/skills"),
            "<project>/.claude/skills",
        ),
    ),
    Host(
        "Continue",
        (
            Format(
                _CONTINUE_CONFIGS,
                told_by="key",
                tables=(("mcpServers",), ("experimental", "modelContextProtocolServers")),
                lists_servers=True,
                headers=("requestOptions", "headers"),
                bearer_token="apiKey",
                http_type="streamable-http",
                variables=("${{ secrets.NAME }}", "${{ inputs.NAME }}"),
                dotenv=("~/.continue/.env", "<project>/.continue/.env", "<project>/.env"),
            ),
        ),
        instructions=(
            *under(["<project>"], "AGENTS.md", "AGENT.md", "CLAUDE.md", "CODEX.md"),
            *under(under(_HOME_AND_PROJECT, ".continue"), "rules", "prompts", "skills", "agents", "checks"),
        ),
        settings_files=(SettingsFiles(_CONTINUE_CONFIGS, text_keys=(("rules",), ("systemMessage",))),),
    ),
    Host(
        "Kiro",
        (
            Format(
                under(_HOME_AND_PROJECT, ".kiro/settings/mcp.json", ".kiro/agents/*.json"),
                off_switches=("disabled",),
                variables=("${VAR}",),
            ),
        ),
        instructions=(
            "<project>/AGENTS.md",
            *under(under(_HOME_AND_PROJECT, ".kiro"), "steering", "skills", "prompts", "agents"),
        ),
    ),
    Host(
        "Antigravity",
        (
            Format(
                under([*_ANTIGRAVITY, "<project>/.agents"], "mcp_config.json"),
                off_switches=("disabled",),
                urls={"serverUrl": "auto", "url": "auto"},
            ),
        ),
        instructions=(
            *("<project>/AGENTS.md", "<project>/GEMINI.md", "~/.gemini/GEMINI.md"),
            *under(["<project>/.agents", "<project>/.agent"], "rules", "skills", "workflows"),
            *under(_ANTIGRAVITY, "skills", "global_workflows"),
        ),
    ),
    Host(
        "Amazon Q",
        (
            Format(
                under(_AMAZON_Q, "mcp.json", "agents/default.json", "cli-agents/*.json"),
                expands_home="command",
                off_switches=("disabled",),
                variables=("${env:VAR}",),
            ),
        ),
        instructions=(
            *under(["<project>"], "AGENTS.md", "AmazonQ.md"),
            *under(_AMAZON_Q, "rules", "prompts"),
        ),
    ),
    Host(
        "Roo Code",
        (
            Format(
                (
                    *under(
                        VS_CODE_FOLDERS, "globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"
                    ),
                    "<project>/.roo/mcp.json",
                ),
                filters_environment=True,
                off_switches=("disabled",),
                http_type="streamable-http",
                variables=("${workspaceFolder}", "${env:VAR}"),
            ),
        ),
        instructions=(
            *under(["<project>"], "AGENTS.md", "AGENT.md", ".roorules*", ".roomodes"),
            *under(under(_HOME_AND_PROJECT, ".roo"), "rules*/**", "commands", "skills*"),
        ),
    ),
)

# Most hosts share the `mcpServers` shape, so a copy of such a file is read by the rules of them all.
ANY_FORMAT = Format(
    told_by="key",
    off_switches=("enabled", "disabled"),
    off_lists=(("mcp", "excluded"),),
    env_file="envFile",
    urls={"url": "auto", "serverUrl": "auto", "httpUrl": "http"},
    variables=(
        *("${workspaceFolder}", "${CLAUDE_PLUGIN_ROOT}", "${extensionPath}", "${VAR}"),
        *("${env:VAR}", "${file:PATH}", "${input:ID}"),
    ),
    never_sent=NEVER_SENT,
)
UNKNOWN = Host("unknown host", (ANY_FORMAT,), homes=CLAUDE_CODE.homes)


def host_with_id(id: str) -> Host | None:
    return next((host for host in HOSTS if host.id == id), None)


def loading_variables() -> list[str]:
    """The environment variables that decide what some host loads. Each holds paths, and none is a secret."""
    names = {"XDG_CONFIG_HOME", "APPDATA"}  # These give <config> and <app>.
    for host in HOSTS:
        names.update(host.loading_variables)
        places = [*host.homes, *host.instructions, *host.built_in_skills, *host.plugin_folders]
        places += [place for format in host.formats for place in format.all_places]
        for base, _ in on_system(None, places):
            if base.startswith("$"):
                names.add(base.removeprefix("$"))
    return sorted(names)
