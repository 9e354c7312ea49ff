"""Where configs are: from a host's places to files, and from a file back to its host."""

import glob
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from facevalue._configs.hosts import HOSTS, Host

_MANAGED = ("<system>", "$ProgramFiles", "$ProgramData")


@dataclass(frozen=True, repr=False)
class Machine:
    """What finding and reading a config depend on. `system` is linux, macos or windows."""

    system: str
    environ: Mapping[str, str]
    cwd: Path

    @classmethod
    def current(cls) -> "Machine":
        return cls({"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux"), os.environ, Path.cwd())

    @property
    def home(self) -> Path:
        return Path(self.environ.get("USERPROFILE" if self.system == "windows" else "HOME") or Path.home())

    def folder(self, base: str) -> Path | None:
        """The folder that a place begins with, or `None` for a variable that is not set."""
        get = self.environ.get
        config = Path(get("XDG_CONFIG_HOME") or self.home / ".config")
        if base == "<app>":
            windows = Path(get("APPDATA") or self.home / "AppData/Roaming")
            return {"macos": self.home / "Library/Application Support", "windows": windows}.get(
                self.system, config
            )
        if root := get("FACEVALUE_SYSTEM_ROOT") if base in _MANAGED else None:
            return Path(root, base[1:]) if base.startswith("$") else Path(root)
        if base.startswith("$"):
            return self.cwd / value if (value := get(base[1:])) else None
        return {"~": self.home, "<config>": config, "<system>": Path("/")}[base]

    def projects(self) -> list[Path]:
        """The working folder, and those above it as far as the top of its repository."""
        folders = [self.cwd, *self.cwd.parents]
        top = next((i for i, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
        return folders[: top + 1]


@dataclass(frozen=True)
class Origin:
    """What a file's path says about it."""

    host: Host
    project: Path | None = None
    # An administrator or a plugin manager writes it, not the user.
    managed: bool = False


def _places(system: str | None) -> Iterator[tuple[Host, str, str]]:
    for host in HOSTS:
        for place in host.places:
            systems, _, path = place.rpartition(":")
            if not systems or not system or system in systems.split(","):
                base, _, rest = path.partition("/")
                yield host, base, rest


def discover(machine: Machine | None = None) -> list[Path]:
    """The config files that exist for this user, system and project, each once, in the order of `HOSTS`."""
    machine = machine or Machine.current()
    projects = machine.projects()
    found: dict[str, Path] = {}
    for _, base, rest in _places(machine.system):
        for folder in filter(None, projects if base == "<project>" else [machine.folder(base)]):
            # A plugin's file is at most four folders down; below that lie its dependencies.
            for pattern in dict.fromkeys(rest.replace("**/", "*/" * depth) for depth in range(1, 5)):
                for name in sorted(glob.glob(pattern, root_dir=folder)) if "*" in pattern else [pattern]:
                    if os.path.isfile(folder / name):
                        found.setdefault(os.path.realpath(folder / name), folder / name)
    return list(found.values())


def origin_of(path: Path, machine: Machine) -> Origin | None:
    """The host that keeps a config at this path, here or on a machine that the file was copied from."""
    path = Path(os.path.abspath(machine.cwd / path))
    for host, base, rest in _places(machine.system):
        folder = None if base == "<project>" else machine.folder(base)
        if folder and fnmatchcase(path.as_posix(), Path(glob.escape(str(folder)), rest).as_posix()):
            return Origin(host, managed=base in _MANAGED or "**" in rest)
    places = sorted(_places(None), key=lambda place: place[1] != "<project>")
    for host, base, rest in places:
        # A name such as config.toml says nothing when its folder comes from a variable.
        if not base.startswith("$") and "**" not in rest and path.match(rest):
            return Origin(host, path.parents[rest.count("/")] if base == "<project>" else None)
    by_name = {Path(rest).name: host for host, _, rest in places}
    if path.name in ("claude_desktop_config.json", "cline_mcp_settings.json", "managed-mcp.json"):
        return Origin(by_name[path.name])
    return None


def short_path(path: Path) -> str:
    """The path as a person would type it. It is not escaped."""
    machine = Machine.current()
    if path.is_absolute():
        for folder, prefix in ((machine.cwd, ""), (machine.home, "~")):
            if path.is_relative_to(folder) and folder != folder.parent:
                return str(prefix / path.relative_to(folder))
    return str(path)
