"""VS Code, served by code-server and driven through Chromium. Both run inside the sandbox."""

import contextlib
import json
import re
import shlex
import shutil
from tempfile import TemporaryDirectory

from playwright.sync_api import TimeoutError as TimedOut
from playwright.sync_api import sync_playwright
from real_hosts.model import LAST_WORD, text_of
from real_hosts.sandbox import MODEL_URL, TIMEOUT, WORK, lacking

from support.servers import eventually

PACKAGE = WORK / "vs-code" / "node_modules" / "code-server"
ADDRESS = "127.0.0.1:8703"
# The user's folder is where the desktop build keeps it, so that facevalue finds it there.
USER_FOLDER = ".config/Code/User"

SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Light Modern",
    # Chromium draws without a graphics card here, so animations would take the time of a whole core.
    "workbench.reduceMotion": "on",
    "editor.cursorBlinking": "solid",
    "telemetry.telemetryLevel": "off",
    "extensions.autoCheckUpdates": False,
    "git.enabled": False,
    "chat.disableAIFeatures": False,
}
MODEL = {
    "id": "mock",
    "name": "Mock",
    "url": f"{MODEL_URL}/v1/chat/completions",
    "toolCalling": True,
    "vision": False,
    "maxInputTokens": 128000,
    "maxOutputTokens": 4000,
}
PROVIDER = {"name": "Mock", "vendor": "customendpoint", "apiType": "chat-completions", "models": [MODEL]}

# In a browser, VS Code saves its state to IndexedDB every few seconds.
_READ_SAVED_CACHE = """async () => {
  const result = request => new Promise(resolve => { request.onsuccess = () => resolve(request.result); });
  let saved = "";
  for (const { name } of await indexedDB.databases()) {
    if (!name.startsWith("vscode-web-state-db")) continue;
    const database = await result(indexedDB.open(name));
    saved += await result(database.transaction("ItemTable").objectStore("ItemTable").get("mcpToolCache"));
    database.close();
  }
  return saved;
}"""


class VsCode:
    """One window, on the sandbox's project. A context manager, which starts the editor's server.

    If a test fails, `vs-code.png` in the sandbox's folder shows the window as it was.
    """

    title = "VS Code"
    prompt = "Add 2 and 3."

    def __init__(self, box, settings=None, scale=1):
        if not PACKAGE.exists():
            lacking("needs VS Code; run .ci/peers and .ci/hosts to install it")
        if not shutil.which("chromium"):
            lacking("needs chromium on PATH")
        self.box = box
        self.scale = scale
        self.servers = {}
        self._cleanup = contextlib.ExitStack()
        box.write(f"{USER_FOLDER}/settings.json", SETTINGS | (settings or {}))
        box.write(f"{USER_FOLDER}/chatLanguageModels.json", [PROVIDER])

    def __enter__(self):
        log = self.box.folder / "vs-code.log"
        self.box.start(
            WORK / "node-24" / "bin" / "node",
            PACKAGE / "out" / "node" / "entry.js",
            "--auth=none",
            f"--bind-addr={ADDRESS}",
            "--disable-telemetry",
            "--disable-update-check",
            "--disable-workspace-trust",
            f"--user-data-dir={(self.box.home / USER_FOLDER).parent}",
            f"--extensions-dir={self.box.home / '.vscode/extensions'}",
            log=log,
        )
        self.browser = self._launch_browser()
        self.page = self.browser.new_page(
            viewport={"width": 1200, "height": 900}, device_scale_factor=self.scale, reduced_motion="reduce"
        )
        self.page.set_default_timeout(TIMEOUT / 2 * 1000)
        self._chat = self.page.locator(".part.auxiliarybar")
        self._palette = self.page.locator(".quick-input-widget")
        self.dialog = self._chat.locator(".chat-confirmation-widget2")
        eventually(lambda: "HTTP server listening" in log.read_text(), TIMEOUT)
        return self

    def __exit__(self, failure, *details):
        with self._cleanup:
            if failure:
                self.page.screenshot(path=self.box.folder / "vs-code.png")

    def _launch_browser(self):
        # Playwright talks to Chromium through pipes, which reach into the sandbox where a port would not.
        command = shlex.join(self.box.inside(shutil.which("chromium")))
        launcher = self.box.write("../chromium", f'#!/bin/sh\nexec {command} "$@"\n')
        launcher.chmod(0o755)
        with contextlib.ExitStack() as started:
            # Chromium keeps a socket in this folder, and a socket's path must be short.
            environment = self.box.environment | {"TMPDIR": started.enter_context(TemporaryDirectory())}
            playwright = started.enter_context(sync_playwright())
            browser = playwright.chromium.launch(
                executable_path=launcher, env=environment, args=["--disable-gpu"]
            )
            started.enter_context(browser)
            self._cleanup.push(started.pop_all())
        return browser

    @property
    def version(self):
        return json.loads((PACKAGE / "lib/vscode/package.json").read_text())["version"]

    def add(self, name, *, remote=False):
        """Add a server to the project's config."""
        if remote:
            self.servers[name] = {"type": "http", "url": self.box.url_of(name)}
        else:
            command, *args = self.box.command_of(name)
            self.servers[name] = {"type": "stdio", "command": command, "args": args}
        self.box.write(self.box.project / ".vscode/mcp.json", {"servers": self.servers})

    def open(self):
        self.page.goto(f"http://{ADDRESS}/?folder={self.box.project}")
        self._chat.get_by_text("Agent", exact=True).wait_for()
        # With no account, nothing loads the mock model until this list has been opened once.
        self.run_command("Chat: Manage Language Models")
        self._chat.get_by_text("Mock", exact=True).first.wait_for()
        self.page.keyboard.press("Escape")
        self._wait_until_ready()

    def reload(self):
        self.run_command("Developer: Reload Window")

    def _wait_until_ready(self):
        # The extension that answers prompts shows this notice once it has started.
        self._chat.get_by_text("Set BYOK utility models").wait_for()
        # A prompt starts only the servers that VS Code has already read from their configs.
        for name in self.servers:
            self.run_command("MCP: List Servers")
            self._palette.get_by_text(name, exact=True).wait_for()
            self.page.keyboard.press("Escape")

    def run_command(self, title):
        """Run a command from the palette, as a person would."""
        row = self._palette.locator(".monaco-list-row").filter(has=self.page.get_by_text(title, exact=True))

        def is_offered():
            # A command is missing until its part of VS Code has loaded, and the palette does not refresh.
            self.page.keyboard.press("F1")
            with contextlib.suppress(TimedOut):
                self._palette.locator("input").fill(f">{title}", timeout=5000)
                row.first.wait_for(timeout=5000)
                return True
            self.page.keyboard.press("Escape")
            return False

        eventually(is_offered, TIMEOUT)
        if title != "Developer: Reload Window":
            self.page.keyboard.press("Enter")
            return
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")
        self._wait_until_ready()

    def saved_cache(self):
        """What the next window would know of the servers, before it has started any."""
        return self.page.evaluate(_READ_SAVED_CACHE)

    def send(self, *script):
        """Send the prompt in a new conversation. model.py describes `script`."""
        self.box.play(script)
        editor = self._chat.locator(".interactive-input-part .monaco-editor").first
        earlier = self._chat.locator(".interactive-request")
        if earlier.count():
            editor.click()
            self.page.keyboard.press("Control+n")
            earlier.first.wait_for(state="hidden")
        editor.click()
        self.page.keyboard.insert_text(self.prompt)
        self._chat.get_by_role("button", name=re.compile("^Send"), disabled=False).first.click()

    def finish(self):
        """Allow each call, until the turn ends. Gives all the text of each request that the model got."""
        allow = self._chat.get_by_text("Allow in this Session")
        ending = self._chat.get_by_text(re.compile(f"^{LAST_WORD}$|^Blocked by"))
        while True:
            allow.or_(ending).first.wait_for()
            if ending.count():
                return [text_of(request) for request in self.box.requests()]
            # The button may be the last call's, which is about to go.
            with contextlib.suppress(TimedOut):
                allow.first.click(timeout=2000)

    def turn(self, *script):
        self.send(*script)
        return self.finish()

    def reason_for_holding(self):
        """What a person reads after a click on the notice that a hook held their prompt."""
        self._chat.get_by_text("Blocked by").first.click()
        return self._chat.get_by_text("A hook prevented chat").first.inner_text()
