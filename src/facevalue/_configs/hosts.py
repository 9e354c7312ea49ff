"""All that differs between hosts. A new host is a row here, and a test.

A place is a path that begins with a folder that `discovery` knows (`~`, `<app>`, `<config>`, `<system>`,
`<project>`) or with a variable, and may hold `*`. A prefix such as `windows:` limits it to those systems.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

Keys = tuple[str, ...]
Transport = Literal["auto", "http", "sse"]


@dataclass(frozen=True)
class Host:
    name: str
    places: tuple[str, ...] = ()
    # Where the servers are. "*" stands for a project's path.
    tables: tuple[Keys, ...] = (("mcpServers",),)
    # Whether a table may be a list, in which each entry has a `name`.
    lists_servers: bool = False
    # Lists of the names that are switched off, each beside a table.
    off_lists: tuple[Keys, ...] = ()
    # Whether `enabled: false` or `disabled: true` counts. A host that ignores one still runs the server.
    off_switches: tuple[str, ...] = ()

    command: str = "command"
    # `None` where the command and its arguments are one list.
    args: str | None = "args"
    env: str = "env"
    env_file: str | None = None
    # A list of the variables that the host passes on from its own environment or store.
    passed: str | None = None

    # Each key that may hold the URL, with the transport that it means when no type is given.
    urls: Mapping[str, Transport] = field(default_factory=lambda: {"url": "auto"})
    headers: Keys = ("headers",)
    # Keys that name the variables which hold headers, and a bearer token.
    header_variables: str | None = None
    bearer_variable: str | None = None

    # The host's words for the types of entry.
    stdio_type: str = "stdio"
    http_type: str = "http"
    sse_type: str = "sse"
    # "auto" where the host falls back to SSE when Streamable HTTP is refused.
    http_means: Transport = "http"
    # An entry that has no command or URL is built in if it has one of these as its type, or as a key.
    built_in: tuple[str, ...] = ()

    # The forms in `variables.FORMS` that the host expands.
    variables: tuple[str, ...] = ()
    # Where it expands them only in a URL and its headers, and looks in the entry's own variables first.
    expands_remote_only: bool = False
    # Files of variables that it reads besides its environment.
    dotenv: tuple[str, ...] = ()


def _managed(macos: str, linux: str, windows: str, *names: str) -> tuple[str, ...]:
    folders = (
        f"macos:<system>/Library/Application Support/{macos}",
        f"linux:<system>/etc/{linux}",
        f"windows:{windows}",
    )
    return tuple(f"{folder}/{name}" for folder in folders for name in names)


def _in_vs_code(*names: str) -> tuple[str, ...]:
    return tuple(f"<app>/{build}/User/{name}" for build in ("Code", "Code - Insiders") for name in names)


_OPENCODE_FILES = ("opencode.json", "opencode.jsonc")
_OPENCODE_FOLDERS = ("<config>/opencode", "$OPENCODE_CONFIG_DIR", "<project>/.opencode", "<project>")

_CLAUDE_CODE = Host(
    "Claude Code",
    (
        "~/.claude.json",
        "$CLAUDE_CONFIG_DIR/.claude.json",
        *_managed("ClaudeCode", "claude-code", "$ProgramFiles/ClaudeCode", "managed-mcp.json"),
    ),
    tables=(("mcpServers",), ("projects", "*", "mcpServers")),
    off_lists=(("disabledMcpServers",),),
    built_in=("sdk",),
    variables=("${CLAUDE_PLUGIN_ROOT}", "${VAR}"),
)

HOSTS = (
    Host("Claude Desktop", ("<app>/Claude/claude_desktop_config.json",)),
    _CLAUDE_CODE,
    replace(
        _CLAUDE_CODE,
        places=(
            "~/.claude/plugins/cache/**/.mcp.json",
            "$CLAUDE_CONFIG_DIR/plugins/cache/**/.mcp.json",
            "<project>/.mcp.json",
        ),
        tables=(("mcpServers",), ()),
        off_lists=(),
    ),
    Host(
        "Cursor",
        ("~/.cursor/mcp.json", "<project>/.cursor/mcp.json"),
        env_file="envFile",
        variables=("${workspaceFolder}", "${env:VAR}"),
    ),
    Host(
        "VS Code",
        (*_in_vs_code("mcp.json", "profiles/*/mcp.json", "settings.json"), "<project>/.vscode/mcp.json"),
        tables=(("servers",), ("mcp", "servers")),
        env_file="envFile",
        http_means="auto",
        variables=("${workspaceFolder}", "${env:VAR}", "${input:ID}"),
    ),
    Host(
        "Copilot CLI",
        ("~/.copilot/mcp-config.json", "$COPILOT_HOME/mcp-config.json", "<project>/.github/mcp.json"),
        tables=(("mcpServers",), ()),
        variables=("${VAR}", "$VAR"),
    ),
    Host(
        "Windsurf",
        ("~/.codeium/windsurf/mcp_config.json",),
        off_switches=("disabled",),
        urls={"serverUrl": "auto", "url": "auto"},
        variables=("${env:VAR}", "${file:PATH}"),
    ),
    Host(
        "Gemini CLI",
        (
            "~/.gemini/settings.json",
            "<project>/.gemini/settings.json",
            *_managed(
                "GeminiCli", "gemini-cli", "$ProgramData/gemini-cli", "settings.json", "system-defaults.json"
            ),
        ),
        off_lists=(("mcp", "excluded"),),
        urls={"httpUrl": "http", "url": "auto"},
        variables=("${VAR}", "$VAR"),
    ),
    Host(
        "Codex",
        (
            "~/.codex/config.toml",
            "~/.codex/*.config.toml",
            "$CODEX_HOME/config.toml",
            "$CODEX_HOME/*.config.toml",
            "<project>/.codex/config.toml",
            "linux,macos:<system>/etc/codex/config.toml",
            "windows:$ProgramData/OpenAI/Codex/config.toml",
        ),
        tables=(("mcp_servers",),),
        off_switches=("enabled",),
        passed="env_vars",
        urls={"url": "http"},
        headers=("http_headers",),
        header_variables="env_http_headers",
        bearer_variable="bearer_token_env_var",
    ),
    Host(
        "Zed",
        (
            "linux:<config>/zed/settings.json",
            "macos:~/.config/zed/settings.json",
            "windows:<app>/Zed/settings.json",
            "<project>/.zed/settings.json",
        ),
        tables=(("context_servers",),),
        off_switches=("enabled",),
        built_in=("settings", "source", "enabled"),
    ),
    Host(
        "Goose",
        ("linux,macos:<config>/goose/config.yaml", "windows:<app>/Block/goose/config/config.yaml"),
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
    Host(
        "opencode",
        (
            "$OPENCODE_CONFIG",
            *(f"{folder}/{name}" for folder in _OPENCODE_FOLDERS for name in _OPENCODE_FILES),
            *_managed("opencode", "opencode", "$ProgramData/opencode", *_OPENCODE_FILES),
        ),
        tables=(("mcp", "servers"), ("mcp",)),
        off_switches=("enabled", "disabled"),
        args=None,
        env="environment",
        stdio_type="local",
        http_type="remote",
        sse_type="remote",
        http_means="auto",
        # An entry that only switches on a server which an organisation supplies.
        built_in=("enabled",),
        variables=("{env:VAR}", "{file:PATH}"),
    ),
    Host(
        "Cline",
        (
            "~/.cline/data/settings/cline_mcp_settings.json",
            "$CLINE_MCP_SETTINGS_PATH",
            *_in_vs_code("globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
        ),
        off_switches=("disabled",),
        urls={"url": "sse"},
        http_type="streamableHttp",
        variables=("${env:VAR}",),
    ),
    Host(
        "Continue",
        (
            "~/.continue/config.yaml",
            "~/.continue/config.json",
            *(f"<project>/.continue/mcpServers/*.{suffix}" for suffix in ("yaml", "yml", "json")),
        ),
        tables=(("mcpServers",), ("experimental", "modelContextProtocolServers")),
        lists_servers=True,
        headers=("requestOptions", "headers"),
        http_type="streamable-http",
        variables=("${{ secrets.NAME }}", "${{ inputs.NAME }}"),
        dotenv=("~/.continue/.env", "<project>/.continue/.env", "<project>/.env"),
    ),
    Host(
        "Kiro",
        ("~/.kiro/settings/mcp.json", "<project>/.kiro/settings/mcp.json"),
        off_switches=("disabled",),
        variables=("${VAR}",),
    ),
    Host(
        "Antigravity",
        ("~/.gemini/antigravity/mcp_config.json", "~/.gemini/config/mcp_config.json"),
        off_switches=("disabled",),
        urls={"serverUrl": "auto", "url": "auto"},
    ),
    Host(
        "Amazon Q",
        ("~/.aws/amazonq/mcp.json", "~/.aws/amazonq/agents/default.json", "<project>/.amazonq/mcp.json"),
        off_switches=("disabled",),
        variables=("${env:VAR}",),
    ),
    Host(
        "Roo Code",
        ("<project>/.roo/mcp.json",),
        off_switches=("disabled",),
        http_type="streamable-http",
        variables=("${workspaceFolder}", "${env:VAR}"),
    ),
)

# Most hosts share the `mcpServers` shape, so a copy of such a file is read by the rules of them all.
UNKNOWN = Host(
    "unknown host",
    off_switches=("enabled", "disabled"),
    off_lists=(("mcp", "excluded"),),
    env_file="envFile",
    urls={"url": "auto", "serverUrl": "auto", "httpUrl": "http"},
    variables=(
        *("${workspaceFolder}", "${CLAUDE_PLUGIN_ROOT}", "${VAR}"),
        *("${env:VAR}", "${file:PATH}", "${input:ID}"),
    ),
)
