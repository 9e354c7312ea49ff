"""Reading a host's config. Whatever the file holds, the only error is `Unreadable`."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from facevalue._base.errors import FacevalueError, Problem, Unreadable
from facevalue._base.reveal import reveal
from facevalue._hosts.editing.allow_lists import AllowLists
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.host import EntryProblem, Format, Host, Plugin
from facevalue._hosts.machine import Machine, short_path, table_in
from facevalue._hosts.reading import remote_fields, shapes
from facevalue._hosts.reading.discovery import Layers, Origin, discover, origin_of, plugin_files
from facevalue._hosts.reading.entry import Entry
from facevalue._hosts.reading.launcher import ProxyLine, proxy_line, would_not_start
from facevalue._hosts.reading.shapes import Fields, Slot
from facevalue._hosts.reading.variables import Resolver
from facevalue._hosts.syntax import Document, at, front_matter_has_servers, parse
from facevalue._policy.options import BadFlags, Mode, Options, server_environment
from facevalue._protocol.endpoint import OAUTH_VARIABLES, PLACEHOLDER, Endpoint, Local, OAuth, Remote
from facevalue._store.files import decode, read_file
from facevalue._store.git import main_checkout

# It marks a user's entry as a stand-in for a plugin's server, and holds the plugin's key.
PLUGIN_VARIABLE = "FACEVALUE_PLUGIN"
_UNUSED = Problem(
    "its host does not run it from this file", "`facevalue servers` shows the files that it does"
)
_DOES_NOT_FIT = Problem("its host has settings for it that do not fit the proxy's command", "unwrap it")


class NotAConfig(Unreadable):
    """Valid syntax, but no host keeps its servers in this shape."""


@dataclass(frozen=True, repr=False)
class Config:
    """A parsed file, and where its entries are."""

    path: Path
    document: Document
    origin: Origin
    slots: list[tuple[Slot, Plugin | None]]


def open_config(path: Path, text: str, machine: Machine) -> Config:
    """The host is told by the file's path, and failing that by its shape."""
    origin = origin_of(path, machine)
    if origin and path.suffix == ".md" and not front_matter_has_servers(text):
        return Config(path, parse("{}"), origin, [])
    document = parse(text, path.suffix.lower())
    root = document.value
    if not isinstance(root, dict):
        raise _not_a_config()
    if origin and origin.plugins:
        # Two hosts may share a plugin's file. It counts as switched on if either has it on, so the plugins
        # that are on go last, and replace the others at the same route.
        plugins = sorted(origin.plugins, key=lambda plugin: plugin.enabled)
        slots = {
            slot.route: (slot, plugin) for plugin in plugins for slot in shapes.slots(root, plugin.format)
        }
        return Config(path, document, origin, list(slots.values()))

    if origin is None or not shapes.slots(root, origin.format):
        if told := shapes.told_by_shape(root):
            host, format = told
            origin = replace(origin or Origin(host, format), host=host, format=format)
        # Text that happens to parse in another syntax is not a host's settings.
        elif origin is None or path.suffix.lower() not in document.suffixes:
            raise _not_a_config()
    return Config(path, document, origin, [(slot, None) for slot in shapes.slots(root, origin.format)])


def _not_a_config() -> NotAConfig:
    return NotAConfig("it is not the config of an MCP host", 'give a file with a table such as "mcpServers"')


def read_config(path: Path, text: str | None = None, *, machine: Machine | None = None) -> list[Entry]:
    """The entries of the config at `path`, or of `text` when that is given."""
    machine = machine or Machine.current()
    text = decode(read_file(path)) if text is None else text.removeprefix("\ufeff")
    return entries_of(open_config(path, text, machine), machine)


def entries_of(config: Config, machine: Machine) -> list[Entry]:
    """One entry for each of the config's slots, in their order."""
    reader = _Reader(config, machine)
    return [reader.entry(slot, plugin) for slot, plugin in config.slots]


class _Reader:
    """Reads the entries of one file, together with what its host's other files say about them."""

    def __init__(self, config: Config, machine: Machine) -> None:
        self._config, self._machine = config, machine
        self._host, self._format = config.origin.host, config.origin.format
        self._resolver = Resolver(self._host, self._format, machine.cwd / config.path, machine)
        self._layers = Layers(config.origin, config.path, machine)
        self._allow_lists = AllowLists(
            self._host, machine, in_plugin=bool(config.origin.plugins), config=config.path
        )

    def entry(self, slot: Slot, plugin: Plugin | None) -> Entry:
        """The entry in one slot. Its faults are in the result, and are not raised."""
        config, resolver = self._config, self._resolver
        fields = self._layers.merged(slot.name, slot.fields)
        # Each step adds to this, so that a fault in a later one does not lose what is known by then.
        self._entry = Entry(
            name=slot.name,
            host=self._host.name,
            path=config.path,
            line=config.document.line(slot.route),
            project=slot.project,
            folder=Path(slot.project) if slot.project else config.origin.project,
            disabled=self._is_off(slot, fields, plugin),
            plugin=plugin.name if plugin else None,
            plugin_key=plugin.key if plugin else None,
            managed=config.origin.managed,
        )
        if config.origin.unused:
            self._note(not_run=_UNUSED, obstacle=_UNUSED)
        resolver.begin(self._project(slot) or self._machine.cwd, plugin)
        try:
            self._read(slot, fields, plugin)
        except EntryProblem as problem:
            resolver.problem = resolver.problem or problem
        if resolver.problem:
            self._note(endpoint=None, problem=resolver.problem)
        key = at(fields, (self._format.env, PLUGIN_VARIABLE))
        if isinstance(key, str) and is_for_stand_ins(config.path, self._host, self._machine):
            # It stands in for a plugin's server, whose command may have changed since.
            is_same = False
            found = plugins_entry(self._host, key, slot.name, self._machine)
            if found:
                _, original = found
                is_same = original.endpoint == self._entry.endpoint
            self._note(plugin=key.partition(":")[2], plugin_key=key, outdated=not is_same)
        return replace(
            self._entry, expanded=tuple(filter(None, resolver.expanded)), sends=tuple(resolver.sent)
        )

    def _is_off(self, slot: Slot, fields: object, plugin: Plugin | None) -> bool:
        if plugin and self._is_replaced(slot):
            return True
        # Its command still runs where a partial entry in another file switches it on again.
        if shapes.has_address(slot.fields, self._format) and self._layers.switched_on_elsewhere(slot.name):
            return False
        if plugin and not plugin.enabled:
            return True
        return slot.disabled or shapes.is_off(fields, self._format)

    def _is_replaced(self, slot: Slot) -> bool:
        """Whether an entry of the user's takes the place of this one of a plugin's."""
        host, format = self._host, self._host.formats[0]
        if not host.replaces_plugins_in:
            return False
        own = table_in(host.home(self._machine) / host.replaces_plugins_in, *format.tables[0], slot.name)
        if not shapes.has_address(own, format):
            return False
        if not host.keeps_plugins_keys:
            return True
        # This host keeps the plugin's URL unless the user's entry has that key, and a URL beats a command.
        keeps_a_url = any(at(slot.fields, (key,)) for key in format.urls if key not in own)
        return not keeps_a_url

    def _note(self, **changes: Any) -> None:
        self._entry = replace(self._entry, **changes)

    def _project(self, slot: Slot) -> Path | None:
        """The project's folder in which the entry's server starts, or `None` for the working folder."""
        if slot.project and os.path.isdir(slot.project):
            return Path(slot.project)
        project, machine = self._config.origin.project, self._machine
        # A file above the repository belongs to no one project, and its servers start where the host does.
        if project in machine.cwd.parents and project not in machine.projects():
            return None
        return project

    def _read(self, slot: Slot, fields: object, plugin: Plugin | None) -> None:
        format, resolver = self._format, self._resolver
        with self._problems_prevent_wrapping():
            written = shapes.as_written(fields, replace(format, splits_command=True) if slot.lone else format)
            if isinstance(written, Local):
                proxy_line(written.argv)  # This raises if it runs the proxy with flags that are not valid.
        if written is None or not isinstance(fields, dict):
            self._note(built_in=True)
            return
        self._note(obstacle=self._entry.obstacle or self._obstacle(slot, fields, written))

        # What the host starts, and the server. They differ once the entry is wrapped.
        started: Endpoint
        server: Endpoint
        if isinstance(written, Remote):
            started = server = _remote(written, fields, format, resolver)
            if resolver.kept_back:
                self._note(obstacle=remote_fields.keeps_back(resolver.kept_back[0]))
        else:
            command = _local(written, fields, format, resolver, self._project(slot), plugin)
            started = command
            server = self._server_behind(command, written, slot, fields)
        self._apply_allow_lists(slot.name, started, server)
        self._note(endpoint=_usable(server))

    def _server_behind(self, command: Local, written: Local, slot: Slot, fields: Fields) -> Endpoint:
        """The server that a command leads to: the one behind the proxy, or else the command itself."""
        resolver = self._resolver
        line = proxy_line(command.argv)
        if not line:
            return command
        with self._problems_prevent_wrapping():
            options = _options_of(line, command, _start_of(command, written, self._machine))
        self._note(
            wrapped=options,
            launcher=command._replace(argv=line.launcher),
            lock_is_shared=_is_shared(line.flags.options.lock, written),
        )
        if self._format.only_with_a_url & fields.keys() or self._clash(slot):
            self._note(not_run=_DOES_NOT_FIT, obstacle=_DOES_NOT_FIT)
        if not line.flags.command:
            # The host would keep some variables out of a URL or a header, and does not keep them from us.
            for value in remote_fields.moved_values(written):
                resolver.expand(value, to_send=True)
        if resolver.kept_back:
            leak = remote_fields.keeps_back(resolver.kept_back[0])
            self._note(not_run=leak, obstacle=leak)
            raise leak
        return _behind(line, command, resolver)

    @contextlib.contextmanager
    def _problems_prevent_wrapping(self) -> Iterator[None]:
        try:
            yield
        except EntryProblem as problem:
            self._note(obstacle=problem)
            raise

    def _obstacle(self, slot: Slot, fields: Fields, written: Endpoint) -> Problem | None:
        if slot.lone:
            return Problem("its host gives it no entry that could run the proxy", "make it an ordinary entry")
        if other := self._clash(slot):
            return Problem(
                f"its host merges it with the entry in {reveal(short_path(other))}", "rename one of them"
            )
        if isinstance(written, Local):
            return _obstacle_in_command(written, self._format)
        return remote_fields.obstacle(fields, written, self._format, self._resolver)

    def _clash(self, slot: Slot) -> Path | None:
        if isinstance(slot.fields, dict) and shapes.has_address(slot.fields, self._format):
            return self._layers.clash(slot.name, slot.fields)
        return None

    def _apply_allow_lists(self, name: str, started: Endpoint, server: Endpoint) -> None:
        """`started` is what the host sees, which is the proxy's command once `server` is wrapped."""
        if problem := self._allow_lists.problem(name, started, server):
            self._note(obstacle=problem)
            if self._entry.wrapped is not None:
                self._note(not_run=problem)


def is_for_stand_ins(path: Path, host: Host, machine: Machine) -> bool:
    """Whether this is the config in which an entry can stand in for a plugin's."""
    file = host.home(machine) / (host.replaces_plugins_in or "")
    return os.path.realpath(machine.cwd / path) == os.path.realpath(file)


def plugins_entry(host: Host, key: str, name: str, machine: Machine) -> tuple[Slot, Entry] | None:
    """The server of this name, if the plugin with this key is switched on and has one."""
    for path, plugins in plugin_files(host, machine).items():
        if any(plugin.key == key and plugin.enabled for plugin in plugins):
            with contextlib.suppress(Unreadable):
                config = open_config(path, decode(read_file(path)), machine)
                for (slot, _), entry in zip(config.slots, entries_of(config, machine), strict=True):
                    if slot.name == name:
                        return slot, entry
    return None


def _is_shared(lock: str | None, written: Local) -> bool:
    """Whether the lock may be a repository's. Only an absolute path that is written out names one file."""
    if lock is None:
        return False
    came_from_a_variable = lock not in written.argv and f"--lock={lock}" not in written.argv
    # A path such as /proc/self/cwd/facevalue.lock is relative in all but name.
    depends_on_the_process = Path(os.path.normpath(lock)).parts[1:2] in (("proc",), ("dev",))
    return came_from_a_variable or depends_on_the_process or not os.path.isabs(lock)


def _obstacle_in_command(written: Local, format: Format) -> Problem | None:
    program = written.argv[0]
    if re.match(r"[^\s/\\]+\s", program):
        return Problem("its command holds arguments, which the proxy would not split", "list them apart")
    if format.expands_home == "command" and re.search(r"^~|\$", program):
        return Problem("its host expands its command, but not an argument of the proxy", "write the path out")
    return None


@dataclass(frozen=True)
class Survey:
    """What was found. `paths` includes the files that could not be read."""

    paths: list[Path]
    entries: list[Entry]
    unread: list[tuple[Path, Unreadable]]


def each_once(paths: Iterable[Path]) -> list[Path]:
    """The paths, without those that lead to the same file as another."""
    return list({os.path.realpath(path): path for path in paths}.values())


def survey(paths: Iterable[Path] = (), machine: Machine | None = None, *, host: Host | None = None) -> Survey:
    """Read these configs, or with none, those of this user, system and project.

    With `host`, it is only what that host would run in the working folder.
    """
    machine, named = machine or Machine.current(), each_once(paths)
    found = Survey(named or discover(machine, host), [], [])
    for path in found.paths:
        try:
            entries = read_config(path, machine=machine)
        except Unreadable as error:
            found.unread.append((path, error))
            continue
        # A check of named configs is for the whole team, so one person's answers to their host do not count.
        declined = set() if named else _declined_in(path, host, machine)
        for entry in entries:
            if host and not applies_here(entry, machine):
                continue
            is_off = entry.disabled or (entry.name in declined and not entry.plugin)
            found.entries.append(replace(entry, named=bool(named), disabled=is_off))
    return found


def _declined_in(path: Path, host: Host | None, machine: Machine) -> set[str]:
    """The servers in this config that the person declined in `host`, or else in every host that runs it."""
    if host:
        return set(host.declined_servers(path, machine))
    declined = {name for each in HOSTS for name in each.declined_servers(path, machine)}
    # Another installed host that runs this file still starts a server, unless it was declined there too.
    for each in HOSTS:
        if declined and path in machine.files_at(each.also_runs) and each.is_installed(machine):
            declined.intersection_update(each.declined_servers(path, machine))
    return declined


def applies_here(entry: Entry, machine: Machine) -> bool:
    """False for another project's entry, in a file that holds those of several."""
    here = (*machine.projects(), main_checkout(machine.projects()[-1]))
    return not entry.project or os.path.realpath(entry.project) in map(os.path.realpath, here)


def _local(
    written: Local,
    fields: Fields,
    format: Format,
    resolver: Resolver,
    project: Path | None,
    plugin: Plugin | None,
) -> Local:
    """The command that the host starts."""
    resolver.spend(16 * (len(written.argv) + len(written.env)))

    def expand(text: str) -> str:
        if format.expands_remote_only:
            return text
        return resolver.expand(text)

    env = _passed(fields, format, resolver)
    # The host sets these variables for every server. Outside a plugin we add one only if the command names
    # it, so that a command which several hosts share is still one server to list.
    for name in format.sets:
        if plugin or name in " ".join(written.argv):
            env[name] = resolver.folder(name)
    if file := shapes.text_of(fields, format.env_file):
        env |= resolver.env_file(file)
    for name, value in written.env:
        # `wrap` hands network settings such as HTTPS_PROXY on to the proxy. It is no fault if one is unset.
        if resolver.lookup(name) is None and remote_fields.is_passed_on(name, value, format):
            continue
        env[name] = expand(value)

    argv = list(map(expand, written.argv))
    if format.expands_home == "command":
        argv[0] = re.sub(r"\$\{?(\w+)\}?", lambda use: resolver.lookup(use[1]) or use[0], argv[0])
        argv[0] = _with_home(argv[0], resolver)
    elif format.expands_home == "command and arguments":
        argv = [_with_home(word, resolver) for word in argv]

    cwd = project
    if written.cwd:
        cwd = resolver.path(expand(written.cwd), plugin.root if plugin else None)
    elif plugin and format.starts_in_plugin:
        cwd = plugin.root
    return Local(tuple(argv), tuple(env.items()), str(cwd) if cwd else None)


def _with_home(word: str, resolver: Resolver) -> str:
    if re.match(r"~(?:[/\\]|$)", word):
        return str(resolver.path("~")) + word[1:]
    return word


def _passed(fields: Fields, format: Format, resolver: Resolver) -> dict[str, str]:
    # One that is not set is left out: the host does the same, or has it in a keychain that we do not open.
    names = shapes.passed_names(fields, format)
    resolver.spend(64 * len(names))
    return {name: resolver.variable(name) for name in names if resolver.lookup(name) is not None}


def _remote(written: Remote, fields: Fields, format: Format, resolver: Resolver) -> Remote:
    """The URL that the host contacts."""
    for helper in ("headersHelper", "http_headers_helper"):
        if fields.get(helper):
            raise EntryProblem(
                f"its headers come from a command ({reveal(helper)})", "check its URL with --header"
            )
    own = dict(shapes.pairs_of(fields, format.env)) if format.expands_remote_only else None
    headers = [(name, resolver.expand(value, own, to_send=True)) for name, value in written.headers]
    if format.header_variables:
        for name, variable in shapes.pairs_of(fields, format.header_variables):
            if resolver.lookup(variable) and resolver.may_send(variable):
                headers.append((name, resolver.variable(variable)))
    bearer = shapes.text_of(fields, format.bearer_variable)
    if bearer and resolver.may_send(bearer):
        headers.append(("Authorization", f"Bearer {resolver.variable(bearer)}"))
    client = OAuth(*map(resolver.expand, remote_fields.oauth_of(fields, format)))
    return Remote(resolver.expand(written.url, own, to_send=True), tuple(headers), written.transport, client)


def _start_of(started: Local, written: Local, machine: Machine) -> Path:
    """Where the proxy starts. A host that is started in a subfolder of the project starts it there."""
    if not started.cwd:
        return machine.cwd
    if not written.cwd and machine.cwd.is_relative_to(started.cwd):
        return machine.cwd
    return Path(started.cwd)


def _options_of(line: ProxyLine, started: Local, start: Path) -> Options:
    """The options with which the host's command `started` runs the proxy."""
    options = line.flags.options
    try:
        options.message_limit()  # This raises if the limit is not valid.
        mode = options.mode or Mode.from_environment(dict(started.env))
    except BadFlags as error:
        raise would_not_start(error) from None
    except FacevalueError:
        raise EntryProblem("its FACEVALUE_STRICT is neither on nor off", "set it to 1 or 0") from None
    lock, log = options.lock, options.log
    if lock is not None and not os.path.isabs(lock):
        from facevalue._store.lock import find_lock

        found = find_lock(lock, start, name=options.name)
        # A slash at the end marks a folder, and `Path` has dropped it.
        lock = os.path.join(found, "") if lock.endswith("/") else str(found)
    if log:
        log = os.path.join(started.cwd or "", log)
    return options._replace(mode=mode, lock=lock, log=log)


def _behind(line: ProxyLine, started: Local, resolver: Resolver) -> Endpoint:
    """The server behind a proxy that the host starts as `started`."""
    own = {
        name: value
        for name, value in started.env
        if name not in (remote_fields.NOTE_VARIABLE, PLUGIN_VARIABLE)
    }
    if line.flags.command:
        return Local(line.flags.command, tuple(server_environment(own).items()), started.cwd)
    headers = "\n".join(line.flags.all("--header") + line.flags.all("--header-env"))
    names = [*PLACEHOLDER.findall(headers), *line.flags.all("--url-env")]
    resolver.sent |= dict.fromkeys(name for name in names if name not in own)
    environment = {name: value for name in names if (value := resolver.lookup(name, own)) is not None}
    try:
        server, taken = line.flags.remote(environment)
    except BadFlags as error:
        raise would_not_start(error) from None
    resolver.expanded |= dict.fromkeys(taken)
    return server._replace(oauth=OAuth(*(own.get(variable, "") for variable in OAUTH_VARIABLES.values())))


def _usable(endpoint: Endpoint) -> Endpoint:
    """The same endpoint, unless it could not be started or contacted."""
    if isinstance(endpoint, Remote):
        shapes.require_http(endpoint.url)
        return endpoint
    words = [*endpoint.argv, *(word for pair in endpoint.env for word in pair), endpoint.cwd or ""]
    if not endpoint.argv[0] or any("\0" in word for word in words):
        raise EntryProblem("its command is empty, or holds a NUL character", "correct the entry")
    if any(not name or "=" in name for name, _ in endpoint.env):
        raise EntryProblem('one of its variables has no name, or "=" in its name', "correct the entry")
    return endpoint
