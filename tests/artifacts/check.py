"""Checks a bundle for Maven Central: its POMs, its jars, and the native libraries in the engine's jar.

Usage: check.py BUNDLE_OR_ENGINE_JAR [PLATFORM...]
It must hold the platforms' libraries. A bundle with platforms is a release, and must be signed.
"""

import hashlib
import io
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

MODULES = {
    "corten-engine": "dev.corten",
    "corten-models": "dev.corten.models",
    "corten-kotlin": "dev.corten.kotlin",
    "corten-spark": "dev.corten.spark",
    "corten-langchain4j": "dev.corten.langchain4j",
    "corten-spring-ai": "dev.corten.spring",
}
POM_FIELDS = (
    "groupId artifactId version name description url licenses/license/name licenses/license/url "
    "developers/developer/name scm/url scm/connection scm/developerConnection"
).split()
MIB_FOR_A_PLATFORM = 15
NEWEST_GLIBC = (2, 17)
PART_OF_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d+|ld-linux-.*")
PART_OF_WINDOWS = re.compile(
    r"(api-ms-win-[\w-]+|advapi32|bcrypt(primitives)?|kernel32|msvcrt|ntdll|userenv|ws2_32)\.dll", re.I
)
OLDEST_MACOS = 11
MACHINES = {"x86_64": "X86-64", "aarch64": "AArch64"}


def read(bundle: ZipFile, artifact: str, ending: str) -> bytes:
    pattern = f"dev/corten/{artifact}/([^/]+)/{artifact}-\\1{re.escape(ending)}"
    for name in bundle.namelist():
        if re.fullmatch(pattern, name):
            return bundle.read(name)
    sys.exit(f"{artifact} has no file that ends in {ending}")


def pom_faults(artifact: str, pom: ElementTree.Element) -> Iterator[str]:
    for field in POM_FIELDS:
        if not pom.findtext("/".join("{*}" + part for part in field.split("/"))):
            yield f"{artifact}'s POM has no {field}"
    for dependency in pom.iterfind(".//{*}dependency"):
        if not dependency.findtext("{*}version"):
            yield f"{artifact}'s POM has no version for {dependency.findtext('{*}artifactId')}"


def jar_faults(bundle: ZipFile, artifact: str) -> Iterator[str]:
    jar, sources, javadoc = (
        ZipFile(io.BytesIO(read(bundle, artifact, f"{kind}.jar"))) for kind in ("", "-sources", "-javadoc")
    )
    manifest = jar.read("META-INF/MANIFEST.MF").decode().splitlines()
    if "module-info.class" in jar.namelist():
        is_named = f"module {MODULES[artifact]} {{" in sources.read("module-info.java").decode()
    else:
        is_named = f"Automatic-Module-Name: {MODULES[artifact]}" in manifest
    if not is_named:
        yield f"{artifact} is not the module {MODULES[artifact]}"
    if "META-INF/LICENSE" not in jar.namelist():
        yield f"{artifact} has no licence"
    if not any(name.endswith((".java", ".kt")) for name in sources.namelist()):
        yield f"{artifact}'s sources jar has no sources"
    if any("corten_native" in name for name in sources.namelist()):
        yield f"{artifact}'s sources jar has a native library"
    if "index.html" not in javadoc.namelist():
        yield f"{artifact}'s Javadoc jar has no index.html"


def facts_of(library: bytes, *command: str) -> str:
    with tempfile.NamedTemporaryFile() as file:
        file.write(library)
        file.flush()
        return subprocess.check_output([*command, file.name], text=True, env=os.environ | {"LC_ALL": "C"})


def elf_faults(platform: str, library: bytes) -> Iterator[str]:
    facts = facts_of(library, "readelf", "--wide", "--file-header", "--dynamic", "--version-info")
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", facts)
    versions = sorted(set(re.findall(r"Name: (\S+)\s+Flags", facts)))
    print(f"{platform} needs {' '.join(needed)}, with {' '.join(versions)}")
    if not re.search(f"Machine:.*{MACHINES[platform.split('-')[-1]]}", facts):
        yield f"the library for {platform} is for another processor"
    if "musl" in platform:
        if needed != ["libc.so"] or versions:
            yield f"the library for {platform} needs more than musl"
        return
    if not needed or not versions:
        yield f"readelf did not say what the library for {platform} needs"
    for name in needed:
        if not PART_OF_GLIBC.fullmatch(name):
            yield f"the library for {platform} needs {name}"
    for version in versions:
        number = re.fullmatch(r"GLIBC_([\d.]+)", version)
        if not number or tuple(map(int, number[1].split("."))) > NEWEST_GLIBC:
            yield f"the library for {platform} needs {version}"


def mach_faults(library: bytes) -> Iterator[str]:
    """Apple's processors run only signed code, though the linker's own signature will do."""
    arm64, load_library, signature, build_version = 0x0100000C, 0xC, 0x1D, 0x32
    _, processor, _, _, count = struct.unpack_from("<5I", library)
    commands, start = [], 32
    for _ in range(count):
        kind, size = struct.unpack_from("<2I", library, start)
        commands.append((kind, library[start : start + size]))
        start += size
    needed = [body[24:].rstrip(b"\0").decode() for kind, body in commands if kind == load_library]
    oldest = [struct.unpack_from("<I", body, 12)[0] >> 16 for kind, body in commands if kind == build_version]
    print(f"mac-aarch64 needs {' '.join(needed)}, of macOS {oldest}")
    if processor != arm64:
        yield "the library for macOS is for another processor"
    if signature not in dict(commands):
        yield "the library for macOS is not signed"
    if oldest != [OLDEST_MACOS]:
        yield f"the library for macOS needs version {oldest}"
    for name in needed:
        if not name.startswith(("/usr/lib/", "/System/Library/")):
            yield f"the library for macOS needs {name}"


def windows_faults(library: bytes) -> Iterator[str]:
    needed = sorted(set(re.findall(r"DLL Name: (\S+)", facts_of(library, "objdump", "--private-headers"))))
    print(f"windows-x86_64 needs {' '.join(needed)}")
    if not needed:
        yield "objdump did not say what the library for Windows needs"
    for name in needed:
        if not PART_OF_WINDOWS.fullmatch(name):
            yield f"the library for Windows needs {name}"


def engine_faults(engine: bytes, required: list[str]) -> Iterator[str]:
    jar = ZipFile(io.BytesIO(engine))
    libraries = {
        PurePosixPath(entry.filename).parent.name: entry
        for entry in jar.infolist()
        if re.search(r"corten_native\.(so|dylib|dll)$", entry.filename)
    }
    if not libraries:
        yield "the engine has no native library"
    for platform in set(required) - libraries.keys():
        yield f"the engine has no library for {platform}"
    common = len(engine) - sum(entry.compress_size for entry in libraries.values())
    for platform, entry in libraries.items():
        mib = (common + entry.compress_size) / 2**20
        print(f"{platform} takes {mib:.1f} MiB, with the engine's classes")
        if mib >= MIB_FOR_A_PLATFORM:
            yield f"the engine for {platform} is not under {MIB_FOR_A_PLATFORM} MiB"
        library = jar.read(entry)
        record = jar.read(f"dev/corten/internal/{platform}/corten_native.properties").decode()
        if hashlib.sha256(library).hexdigest() not in record:
            yield f"the digest for {platform} is not its library's"
        if platform.startswith("linux"):
            yield from elf_faults(platform, library)
        elif platform == "mac-aarch64":
            yield from mach_faults(library)
        elif platform.startswith("windows"):
            yield from windows_faults(library)


def faults(bundle: ZipFile, platforms: list[str]) -> Iterator[str]:
    poms = {name: ElementTree.fromstring(read(bundle, name, ".pom")) for name in [*MODULES, "corten-bom"]}
    for artifact, pom in poms.items():
        yield from pom_faults(artifact, pom)
    managed = {name.text for name in poms["corten-bom"].iterfind(".//{*}dependency/{*}artifactId")}
    if managed != MODULES.keys():
        yield f"the BOM lists {sorted(managed)}"
    for artifact in MODULES:
        yield from jar_faults(bundle, artifact)
    names = set(bundle.namelist())
    if platforms and any(
        name.endswith((".jar", ".pom", ".module")) and f"{name}.asc" not in names for name in names
    ):
        yield "the bundle is not signed: set SIGNING_KEY"
    yield from engine_faults(read(bundle, "corten-engine", ".jar"), platforms)


if __name__ == "__main__":
    path, *platforms = sys.argv[1:]
    found = (
        engine_faults(Path(path).read_bytes(), platforms)
        if path.endswith(".jar")
        else faults(ZipFile(path), platforms)
    )
    sys.exit("\n".join(found) or None)
