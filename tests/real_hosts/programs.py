"""The hosts that run in a terminal: how each gets the mock model, a server and a prompt."""

import json
import re
import time

from real_hosts.model import text_of
from real_hosts.sandbox import MADE_UP_KEY, MODEL_URL, TIMEOUT, WORK

from support.servers import eventually

MARKET_URL = "https://127.0.0.1/market.git"


class Host:
    """One host, in one sandbox."""

    title: str
    packages = WORK / "hosts" / "node_modules"
    program: str  # A pattern, under `packages`.
    variables: tuple = ()
    prompt = "Go on."
    # The rule file of a project, and the folder of a user's skills.
    rules = "AGENTS.md"
    skills = ".agents/skills"
    # The flags that start its own interface with a first prompt.
    prompt_flags: tuple = ()
    says_when_held = "facevalue held this prompt"  # With no terminal. `None` if it gives no reason there.
    shows_news = True  # A hook's message about a prompt that it lets go.
    keeps_plugins_protected = False  # Through their updates.
    # What it does with no facevalue. The tests' controls hold it to these.
    passes_instructions = True
    lists_again = True  # On `list_changed`.
    reconnects = True  # When a remote server has lost its session.
    passes_handshake_errors_of: tuple = ()

    def __init__(self, box):
        self.box, self.servers = box, []
        self.environment = dict(self.variables)
        self.argv = [min(self.packages.glob(self.program))]
        self.configure()

    def configure(self):
        """Write the settings that a first start would ask for."""

    def run(self, *arguments, **options):
        return self.box.run(*self.argv, *arguments, env=self.environment, **options)

    @property
    def version(self):
        return re.search(r"\d+\.\d+\.\d+", self.run("--version").stdout)[0]

    def add(self, name, *, remote=False):
        """Add a server with the host's own command."""
        self.servers.append(name)
        if remote:
            self.run("mcp", "add", *self.remote(name, self.box.url_of(name)))
        else:
            self.run("mcp", "add", *self.local(name, self.box.command_of(name)))

    def local(self, name, command):
        return [name, "--", *command]

    def remote(self, name, url):
        return ["--transport", "http", name, url]

    def turn(self, *script, expect=0):
        """Run one turn with no terminal. Gives all the text of each request that the model got."""
        self.box.play(script)
        done = self.run(*self.headless(self.prompt), expect=expect)
        self.printed = done.stdout + done.stderr
        return [text_of(request) for request in self.box.requests()]

    def open(self):
        """Start the host's own interface in the sandbox's terminal, and send a prompt."""
        # It is an argument, because on a busy machine a host can miss the Enter after a typed one.
        self.box.play([])
        self.box.open_terminal([*self.argv, *self.prompt_flags, self.prompt], self.environment)

    def type(self, prompt):
        """Send another prompt in that interface."""
        self.box.tmux("send-keys", prompt)
        self.box.wait_for_screen(prompt)
        time.sleep(1)  # An Enter that follows at once is taken for part of a paste.
        self.box.tmux("send-keys", "Enter")

    def install_plugin(self, market):
        """Install "kit" from a Git repository, as from a public marketplace."""
        self.run("plugin", "marketplace", "add", MARKET_URL)
        self.run("plugin", "install", "kit@market")

    def update_plugin(self, market):
        self.run("plugin", "marketplace", "update", "market")
        self.run("plugin", "update", "kit@market")

    def accept_hook(self):
        """Answer what the host asks before it first runs a new hook."""


class ClaudeCode(Host):
    title = "Claude Code"
    rules, skills = "CLAUDE.md", ".claude/skills"
    passes_handshake_errors_of = ("local",)
    program = "@anthropic-ai/claude-code-linux-*/claude"
    variables = (
        ("ANTHROPIC_API_KEY", MADE_UP_KEY),
        ("ANTHROPIC_BASE_URL", MODEL_URL),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("ENABLE_TOOL_SEARCH", "false"),
        # By default it begins a turn without a server that is slow to start, as any is on a busy machine.
        ("CLAUDE_CODE_MCP_STARTUP_WAIT_MS", "60000"),
        ("MCP_TIMEOUT", "60000"),
    )

    def configure(self):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [MADE_UP_KEY[-20:]]},
            "projects": {str(each): {"hasTrustDialogAccepted": True} for each in self.box.repositories},
        }
        self.box.write(".claude.json", state)

    def headless(self, prompt):
        return ["-p", prompt, "--allowedTools", ",".join(f"mcp__{name}" for name in self.servers)]


class Codex(Host):
    title = "Codex"
    says_when_held = "Blocked"
    prompt = "Go on, with $fruit"  # It gives the mock model only the skills that a prompt names.
    lists_again, keeps_plugins_protected = False, True
    passes_handshake_errors_of = ("local", "remote")
    program = "@openai/codex-linux-*/vendor/*/bin/codex"
    variables = (("MOCK_KEY", MADE_UP_KEY),)

    def configure(self):
        lines = [
            'model = "mock"',
            'model_provider = "mock"',
            "check_for_update_on_startup = false",
            # By default it begins a turn without a server that has not started within a second.
            "mcp_optional_startup_grace_ms = 60000",
            "[analytics]",
            "enabled = false",
            "[model_providers.mock]",
            'name = "mock"',
            f'base_url = "{MODEL_URL}/v1"',
            'env_key = "MOCK_KEY"',
            *(
                f'[projects.{json.dumps(str(each))}]\ntrust_level = "trusted"'
                for each in self.box.repositories
            ),
        ]
        self.box.write(".codex/config.toml", "\n".join(lines) + "\n")

    def remote(self, name, url):
        return [name, "--url", url]

    def install_plugin(self, market):
        self.run("plugin", "marketplace", "add", MARKET_URL)
        self.run("plugin", "add", "kit@market")

    def update_plugin(self, market):
        self.run("plugin", "marketplace", "upgrade")

    def accept_hook(self):
        self.box.open_terminal(self.argv, self.environment)

        def is_selected():
            # Codex drops a key that comes just as it draws the question.
            self.box.tmux("send-keys", "Down")
            time.sleep(1)
            return "\u203a 2. Trust all" in self.box.wait_for_screen("Trust all and continue")

        self.box.wait_for_screen("Trust all and continue")
        eventually(is_selected, TIMEOUT)
        self.box.tmux("send-keys", "Enter")
        eventually(lambda: "trusted_hash" in (self.box.home / ".codex/config.toml").read_text(), TIMEOUT)
        self.box.close_terminal()

    def headless(self, prompt):
        allowed = [f'-cmcp_servers.{name}.default_tools_approval_mode="approve"' for name in self.servers]
        return ["exec", *allowed, prompt]


class GeminiCli(Host):
    title = "Gemini CLI"
    rules, prompt_flags = "GEMINI.md", ("-i",)
    reconnects, keeps_plugins_protected = False, True
    program = "@google/gemini-cli/bundle/gemini.js"
    variables = (
        ("GEMINI_API_KEY", MADE_UP_KEY),
        ("GOOGLE_GEMINI_BASE_URL", MODEL_URL),
        ("GEMINI_MODEL", "gemini-2.5-flash"),
        ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
        ("GEMINI_CLI_NO_RELAUNCH", "true"),
    )

    def configure(self):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self.box.write(".gemini/settings.json", settings)

    def local(self, name, command):
        return ["--scope", "user", "--trust", name, command[0], "--", *command[1:]]

    def remote(self, name, url):
        return ["--scope", "user", "--trust", *super().remote(name, url)]

    def install_plugin(self, market):
        self.run("extensions", "install", "--consent", market / "kit")

    def update_plugin(self, market):
        self.run("extensions", "update", "kit", stdin="y\n")

    def headless(self, prompt):
        return ["-p", prompt]


class QwenCode(Host):
    title = "Qwen Code"
    rules, skills, prompt_flags = "QWEN.md", ".qwen/skills", ("-i",)
    lists_again = False
    reconnects = False
    says_when_held = None
    shows_news = False
    packages = WORK / "qwen-code" / "node_modules"
    program = "@qwen-code/qwen-code/cli-entry.js"
    variables = (
        ("OPENAI_API_KEY", MADE_UP_KEY),
        ("OPENAI_BASE_URL", f"{MODEL_URL}/v1"),
        ("OPENAI_MODEL", "mock"),
        ("QWEN_CODE_NO_RELAUNCH", "true"),
    )

    def configure(self):
        settings = {
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "openai"}},
            # By default the model must search for a server's tools, and the mock model does not.
            "tools": {"toolSearch": {"enabled": False}},
        }
        self.box.write(".qwen/settings.json", settings)

    def local(self, name, command):
        return ["--scope", "user", "--trust", name, command[0], "--", *command[1:]]

    def remote(self, name, url):
        return ["--scope", "user", "--trust", *super().remote(name, url)]

    def headless(self, prompt):
        return ["-p", prompt]


class Opencode(Host):
    title = "opencode"
    prompt_flags = ("--prompt",)
    program = "opencode-linux-*/bin/opencode"
    variables = (
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("npm_config_offline", "true"),
    )

    def configure(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{MODEL_URL}/v1", "apiKey": MADE_UP_KEY},
            "models": {"mock": {}},
        }
        self.box.write(
            ".config/opencode/opencode.json", {"model": "mock/mock", "provider": {"mock": provider}}
        )
        # Before it loads any plugin, it waits until this package is installed, as it is after a first start.
        installed = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        self.box.write(".config/opencode/package-lock.json", installed)
        (self.box.home / ".config/opencode/node_modules").mkdir()

    def remote(self, name, url):
        return [name, "--url", url]

    def headless(self, prompt):
        return ["run", prompt]


class CopilotCli(Host):
    title = "Copilot CLI"
    prompt_flags = ("-i",)
    reconnects = False
    passes_instructions = False
    passes_handshake_errors_of = ("local",)
    program = "@github/copilot-linux-*/copilot"
    variables = (
        ("COPILOT_AUTO_UPDATE", "false"),
        ("COPILOT_MODEL", "mock"),
        ("COPILOT_OFFLINE", "true"),
        ("COPILOT_PROVIDER_API_KEY", MADE_UP_KEY),
        ("COPILOT_PROVIDER_BASE_URL", f"{MODEL_URL}/v1"),
    )

    def configure(self):
        # It unpacks 200 MB of itself at its first start, so the tests share that.
        self.environment["COPILOT_PKG_CACHE_HOME"] = str(self.box.folder.parent / "copilot-program")
        self.box.write(".copilot/config.json", {"trustedFolders": list(map(str, self.box.repositories))})

    def headless(self, prompt):
        return ["-p", prompt, *(f"--allow-tool={name}" for name in self.servers)]


HOSTS = {
    "claude": ClaudeCode,
    "codex": Codex,
    "gemini": GeminiCli,
    "opencode": Opencode,
    "copilot": CopilotCli,
    "qwen": QwenCode,
}
