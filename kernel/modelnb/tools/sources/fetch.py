"""The `fetch` tool: GET from the hosts that the user lists under [fetch]."""

import asyncio
import contextlib
import functools
import ipaddress
import re
import socket
import ssl
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, NamedTuple

import httpx2
from pydantic import Field

from modelnb.config import values
from modelnb.config.file import invalid, parse_table
from modelnb.files import format_size
from modelnb.tools.tool import Limits, Tool, ToolError, from_function

from .documents.text import Pdf, Unreadable, text_of
from .documents.webpage import page_text

MOST_REDIRECTS = 5
MOST_BYTES = 20_000_000
# The call gives up this early, so that it can say why before the host ends it.
_SHARE_OF_TIME = 0.8
_PORTS = {"http": 80, "https": 443}
_HEADERS = {"User-Agent": "modelnb", "Accept": "*/*", "Accept-Encoding": "gzip"}
_ENTRY = re.compile(r"(\*\.)?(\[[0-9A-Fa-f:.]+\]|[^\s/\\:@?#*\[\]]+)(?::([0-9]{1,5}))?")
# A resolver would read a name that ends in a number, such as 0x7f.1, as an address.
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?![0-9]+$|0x[0-9a-f]*$)[a-z0-9_-]{1,63}")
_TEXT = re.compile(r"text/.*|.*[/+](?:json|xml)|application/(?:x-)?(?:ndjson|jsonl|csv|yaml|toml|javascript|sql)")
_UNLABELLED = ("", "application/octet-stream", "binary/octet-stream", "application/vnd.ms-excel")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class _Rule(NamedTuple):
    written: str
    host: str
    subdomains: bool
    port: int | None
    private: bool

    def covers(self, host: str, url: httpx2.URL) -> bool:
        named = host.endswith(f".{self.host}") if self.subdomains else host == self.host
        return named and _port(url) == (self.port or _PORTS[url.scheme])


def load(config: Any, limits: Limits) -> list[Tool]:
    if not (rules := _rules(config)):
        return []
    own = Limits(limits.seconds * _SHARE_OF_TIME, min(limits.size, MOST_BYTES))

    def fetch(url: Annotated[str, Field(max_length=8000)]) -> dict[str, str | int]:
        """GET an http or https URL on a host that the user has listed.

        Returns a dict with `url` (after redirects), `status` (check it), `content_type` and `text`.
        HTML and PDF come as readable text; JSON, CSV and plain text as they are.
        """
        deadline = time.monotonic() + own.seconds
        final, response, body = asyncio.run(_get(url, rules, own))
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()[:100]
        try:
            text = _text(body, kind, response.charset_encoding, str(final), deadline)
        except Unreadable as fault:
            raise ToolError(
                f"What {final.host} sent (status {response.status_code}, type {kind!r}) {fault}. "
                "fetch reads HTML, text, JSON, CSV and PDF: try another URL, or ask the user for the file."
            ) from None
        return {"url": str(final), "status": response.status_code, "content_type": kind, "text": text}

    return [from_function(fetch, "read", context=lambda: f"Hosts that fetch can reach: {_listed(rules)}")]


def _rules(config: object) -> list[_Rule]:
    if not isinstance(config, dict):
        raise invalid("fetch", 'there must be a table with a line such as hosts = ["example.org"]')
    found = parse_table("fetch", config, {"hosts": values.texts, "private_hosts": values.texts})
    return [_rule(entry, key) for key in sorted(found) for entry in found[key]]


def _rule(entry: str, key: str) -> _Rule:
    if found := _ENTRY.fullmatch(entry.strip()):
        with contextlib.suppress(ValueError, httpx2.InvalidURL):
            host, port = _host(httpx2.URL(f"http://{found[2]}")), int(found[3]) if found[3] else None
            if (port is None or 0 < port < 2**16) and (not found[1] or ("." in host and _NAME.fullmatch(host))):
                return _Rule(found[0], host, bool(found[1]), port, key == "private_hosts")
    examples = "example.org, example.org:8443, *.example.org or [::1]:8000"
    raise invalid("fetch", f"{key} has {entry!r}. Write a host with no scheme or path, such as {examples}")


def _listed(rules: list[_Rule]) -> str:
    return ", ".join(rule.written for rule in rules)


def _host(url: httpx2.URL) -> str:
    """Return the one spelling of the host that is both checked and looked up. Raises ValueError."""
    host = url.raw_host.decode("ascii").lower().removesuffix(".")
    if "%" in host:
        raise ValueError("its host has a % sign")
    return host if _NAME.fullmatch(host) else str(ipaddress.ip_address(host))


def _port(url: httpx2.URL) -> int:
    return _PORTS[url.scheme] if url.port is None else url.port


def _checked(text: str, rules: list[_Rule], origin: httpx2.URL | None = None) -> httpx2.URL:
    subject = f"The redirect from {origin.host} to {text[:200]!r}" if origin else f"The URL {text[:200]!r}"
    try:
        url = origin.join(text.strip()) if origin else httpx2.URL(text.strip())
        if url.scheme not in _PORTS or "\\" in text.partition("?")[0]:
            raise ValueError("it must start with http:// or https://, and have no backslash")
        if url.userinfo:
            raise ValueError("fetch sends no user name or password")
        url = url.copy_with(host=_host(url), fragment=None)
        host = _host(url)
    except (ValueError, httpx2.InvalidURL) as error:
        raise ToolError(f"{subject} is refused: {str(error)[:200]}. Use a plain URL on {_listed(rules)}.") from None
    if not any(rule.covers(host, url) for rule in rules):
        raise ToolError(
            f"{subject} is refused: {url.netloc.decode()[:200]} is not listed. Use {_listed(rules)}, "
            "or ask the user to add it to fetch.hosts in config.toml."
        )
    return url


async def _addresses(url: httpx2.URL, rules: list[_Rule]) -> list[str]:
    host = _host(url)
    found = await asyncio.get_running_loop().getaddrinfo(host, _port(url), type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
    if any(rule.private and rule.covers(host, url) for rule in rules):
        return addresses
    if not (allowed := [each for each in addresses if _is_public(each) or _is_listed(each, url, rules)]):
        raise ToolError(
            f"{host} is refused: it leads to a private or local address. "
            "If that is meant, the user can move it to fetch.private_hosts in config.toml."
        )
    return allowed


def _is_listed(address: str, url: httpx2.URL, rules: list[_Rule]) -> bool:
    names = [address, "localhost"] if address in ("127.0.0.1", "::1") else [address]
    return any(rule.covers(name, url) for rule in rules for name in names)


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return _is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


async def _get(text: str, rules: list[_Rule], limits: Limits) -> tuple[httpx2.URL, httpx2.Response, bytes]:
    url = _checked(text, rules)
    try:
        # One limit for it all: a limit for each read would let a slow drip go on for ever.
        async with asyncio.timeout(limits.seconds):
            for _ in range(MOST_REDIRECTS + 1):
                async with _response(url, await _addresses(url, rules), limits.seconds) as response:
                    if not response.has_redirect_location:
                        return url, response, await _body(response, limits.size)
                url = _checked(response.headers["Location"], rules, url)
    except TimeoutError:
        raise ToolError(f"{url.host} took more than {limits.seconds:.3g} s. Ask for less, or try later.") from None
    except (OSError, httpx2.HTTPError) as error:
        cause = str(error)[:200] or type(error).__name__
        raise ToolError(f"Can't fetch from {url.host} ({cause}). Check the URL, or try later.") from None
    raise ToolError(f"The URL redirects more than {MOST_REDIRECTS} times. Try another.")


@contextlib.asynccontextmanager
async def _response(url: httpx2.URL, addresses: list[str], seconds: float) -> AsyncIterator[httpx2.Response]:
    """Send a request to one of the checked addresses, so that no second look-up can give another.

    It uses a bare transport, which knows nothing of cookies, proxies, .netrc or redirects.
    """
    extensions = {"sni_hostname": _host(url), "timeout": {"connect": seconds / min(len(addresses), 4)}}
    headers = _HEADERS | {"Host": url.netloc.decode()}
    async with httpx2.AsyncHTTPTransport(verify=_certificates()) as transport:
        for address in addresses:
            request = httpx2.Request("GET", url.copy_with(host=address), headers=headers, extensions=extensions)
            try:
                response = await transport.handle_async_request(request)
                break
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if address == addresses[-1]:
                    raise
        async with contextlib.aclosing(response):
            yield response


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _body(response: httpx2.Response, limit: int) -> bytes:
    packing = response.headers.get("Content-Encoding", "").strip().lower()
    if packing not in ("", "identity", "gzip", "deflate"):
        raise ToolError(f"The response is packed as {packing[:50]!r}, which fetch didn't ask for. Try another URL.")
    body = bytearray()
    # httpx2 unpacks in bounded pieces.
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > limit:
            raise ToolError(f"The response is over {format_size(limit)}. Ask for less, or ask the user for the file.")
    return bytes(body)


def _text(body: bytes, kind: str, charset: str | None, url: str, deadline: float) -> str:
    if not body:
        return ""
    if kind == "application/pdf" or body.startswith(b"%PDF-"):
        return _pdf_text(Pdf(body), deadline)
    if kind in ("text/html", "application/xhtml+xml") or (not kind and re.match(rb"(?i)\s*<(!doctype )?html", body)):
        return page_text(body, charset, url)
    if kind in _UNLABELLED or _TEXT.fullmatch(kind):
        return text_of(body, charset)
    raise Unreadable("is not text")


def _pdf_text(pdf: Pdf, deadline: float) -> str:
    pages = []
    for index in range(pdf.count):
        if time.monotonic() > deadline:
            raise Unreadable("takes too long to read")
        pages.append(pdf.text(index))
    if not any(pages):
        raise Unreadable("has no readable text (scanned or damaged)")
    return "\n\n".join(
        f"[page {number}: no readable text]" if text is None else f"[page {number}]\n{text}"
        for number, text in enumerate(pages, 1)
    )
