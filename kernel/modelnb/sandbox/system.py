"""The parts of the operating system that programs need. /etc is named piece by piece: it holds secrets."""

import sys
from pathlib import Path

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store")
_HARDWARE = ("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/fs/cgroup")
# Not all of /System: the user's files lie below /System/Volumes/Data.
_MACOS = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/Library/Fonts"),
    *("/var/db/dyld", "/var/db/timezone", "/var/select", "/etc/apache2/mime.types"),
    *("/opt/homebrew/Cellar", "/opt/homebrew/lib", "/opt/homebrew/opt", "/opt/local/lib"),
)
_ETC = (
    "alternatives",
    "crypto-policies",
    "fonts",
    "group",
    "hosts",
    "ld.so.cache",
    "locale.alias",
    "localtime",
    "matplotlibrc",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "pki/tls/openssl.cnf",
    "ssl/openssl.cnf",
    "timezone",
    f"python3.{sys.version_info.minor}",
)
_ETC_FOR_NETWORK = (
    "ca-certificates",
    "gai.conf",
    "host.conf",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "protocols",
    "resolv.conf",
    "services",
    "ssl/ca-bundle.pem",
    "ssl/cert.pem",
    "ssl/certs",
)


def system_paths(network: bool) -> list[Path]:
    etc = _ETC + _ETC_FOR_NETWORK if network else _ETC
    own = _MACOS if sys.platform == "darwin" else _HARDWARE
    return [Path(path) for path in (*_PROGRAMS, *own, *(f"/etc/{name}" for name in etc))]
