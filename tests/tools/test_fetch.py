import contextlib
import datetime
import gzip
import socket
import ssl
import threading
import time
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelnb
from modelnb.config import config_file
from modelnb.errors import InputError
from modelnb.tools.sources import fetch as source
from modelnb.tools.tool import Limits, ToolError
from pdfs import SCAN, pdf
from support import answer, ask, python


class Site(ThreadingHTTPServer):
    """`pages` holds, by path, a function that writes the whole response."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.pages, self.requests, self.connections = {"/": page("home")}, [], 0
        self.port, self.host = self.server_port, f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def verify_request(self, *_):
        self.connections += 1
        return True

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def get(self, response, **limits):
        self.pages["/it"] = response
        return fetcher([self.host], **limits)(f"http://{self.host}/it")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        with contextlib.suppress(ConnectionError):
            self.server.pages[self.path](self.wfile.write)


def page(body="", kind="text/plain", status=200, **headers):
    body = body.encode() if isinstance(body, str) else body
    headers = {"Content_Type": kind, "Content_Length": len(body)} | headers
    head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items() if value is not None)
    return lambda write: write(f"HTTP/1.0 {status} X\r\n{head}\r\n".encode() + body)


def redirect(target, **headers):
    return page(status=302, Location=target, **headers)


def fetcher(hosts=(), seconds=20, size=10**6, **config):
    (tool,) = source.load({"hosts": list(hosts), **config}, Limits(seconds, size))
    return lambda url: tool.run(tool.check({"url": url}), None)


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other():
    with Site() as site:
        yield site


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """Every name leads to loopback, so that even a broken guard reaches only the tests' own servers."""
    names = []

    def resolve(host, port, *_, **__):
        names.append(host)
        if host == "missing.test":
            raise socket.gaierror("no such name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names


def test_a_page_comes_as_readable_text(site):
    html = """<!doctype html><title>Rates</title><style>p {}</style><script>let a = "<p>"</script>
        <h1>Caf&eacute;   rates</h1><p>Up <b>5</b>% on 10<sup>2</sup> m, see <a href="more?a=1">more</a>.
        <ul><li><p>one<li>two</ul><table><tr><th>a<th>b<th>c<tr><td><p>1</p><td><td>3</table><pre>x\n  y</pre>"""
    assert site.get(page(html, "Text/HTML; charset=utf-8")) == {
        "url": f"http://{site.host}/it",
        "status": 200,
        "content_type": "text/html",
        "text": f"Rates\n\n# Café rates\n\nUp 5% on 10^2 m, see more <http://{site.host}/more?a=1>.\n\n"
        "- one\n- two\n\na | b | c\n1 | | 3\n\nx\n  y",
    }


@pytest.mark.parametrize(
    ("response", "text"),
    [
        (page('{"a":  "<b>"}\n', "application/problem+json"), '{"a":  "<b>"}\n'),
        (page("a,é\r\n1,2\r\n".encode("utf-8-sig"), "text/csv; charset=utf-8"), "a,é\r\n1,2\r\n"),
        (page("a,b", "application/octet-stream"), "a,b"),
        (page("Łódź".encode("iso8859-2"), "text/plain; charset=iso-8859-2"), "Łódź"),
        (page("é", "text/plain; charset=iso-8859-1"), "é"),
        (page("é", "text/plain; charset=zlib"), "é"),
        (page("<meta charset=koi8-r>да".encode("koi8-r"), "text/html"), "да"),
        (page("<html><p>bare", None), "bare"),
        (page(gzip.compress(b"packed"), Content_Encoding="gzip"), "packed"),
        (page(pdf("One", SCAN), "application/octet-stream"), "[page 1]\nOne\n\n[page 2: no readable text]"),
        (page("", None, 204), ""),
    ],
)
def test_text_is_decoded_and_otherwise_left_alone(site, response, text):
    assert site.get(response)["text"] == text


def test_an_error_page_keeps_its_status(site):
    assert site.get(page("No such thing", status=404))["status"] == 404


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (page(b"\x89PNG", "image/png"), "'image/png'. is not text"),
        (page(bytes(range(256)), "text/plain"), "is not text"),
        (page(pdf(SCAN), "application/pdf"), "no readable text"),
        (page(pdf("x", password="y"), "application/pdf"), "is encrypted"),
        (page("cut", Content_Length=99), "Can't fetch"),
        (page(gzip.compress(b"cut short")[:-9], Content_Encoding="gzip"), "Can't fetch"),
        (page("x", Content_Encoding="gzip, gzip"), "is packed as"),
        (lambda write: write(b"no HTTP\r\n\r\n"), "Can't fetch"),
        (redirect("/it"), "redirects more than 5 times"),
        (redirect("file:///canary"), "must start with http"),
        (redirect("http://[bad"), "is refused"),
        (page("x" * 2_000_000, Content_Length=None), "over 1 MB"),
    ],
)
def test_a_response_that_cannot_be_used_is_explained(site, response, message):
    with pytest.raises(ToolError, match=message):
        site.get(response)


def test_the_size_limit_holds_while_unpacking(site):
    bomb = page(gzip.compress(bytes(50_000_000)), Content_Encoding="gzip")
    site.get(page())
    tracemalloc.start()
    try:
        with pytest.raises(ToolError, match="over 1 MB"):
            site.get(bomb)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 X\r\nSlow: ", b"HTTP/1.0 200 X\r\n\r\n"])
def test_a_slow_drip_meets_the_time_limit(site, start):
    def drip(write):
        write(start)
        for _ in range(500):
            write(b"x")
            time.sleep(0.02)

    with pytest.raises(ToolError, match=r"took more than 0\.24 s"):
        site.get(drip, seconds=0.3)


def test_each_redirect_is_checked(site, other):
    site.pages |= {"/a": redirect("b#part"), "/b": redirect(f"//{other.host}/")}
    with pytest.raises(ToolError, match=f"The redirect from .* {other.host} is not listed"):
        fetcher([site.host])(f"http://{site.host}/a")
    site.pages["/c"] = redirect(f"http://inner.test:{other.port}/")
    with pytest.raises(ToolError, match="private or local"):
        fetcher([site.host, f"inner.test:{other.port}"])(f"http://{site.host}/c")
    assert other.connections == 0
    assert fetcher([site.host, other.host])(f"http://{site.host}/a")["url"] == f"http://{other.host}/"


def test_no_cookie_credential_or_proxy_is_used(site, other, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login canary password canary")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://{other.host}")
    monkeypatch.setenv("no_proxy", "")
    assert site.get(redirect("/", Set_Cookie="a=b"))["text"] == "home"
    assert [set(each) for each in site.requests] == [{"Host", "User-Agent", "Accept", "Accept-Encoding"}] * 2
    assert other.connections == 0


@pytest.mark.parametrize(
    "url",
    [
        "http://good.test:{port}@evil.test:{port}/",
        "http://user:word@good.test:{port}/",
        "http://evil.test:{port}\\@good.test:{port}/",
        "http://evil.test\\.wild.test:{port}/",
        "http://evil.test:{port}#@good.test:{port}/",
        "http://evil.test%2f.wild.test:{port}/",
        "http://good.test.evil.test:{port}/",
        "http://EVIL.test.:{port}/",
        "http://good.test..:{port}/",
        "http://gоod.test:{port}/",
        "http://good.test\n:{port}/",
        "http://sub.good.test:{port}/",
        "http://notwild.test:{port}/",
        "http://wild.test:{port}/",
        "http://.wild.test:{port}/",
        "http://2130706433:{port}/",
        "http://0x7f.1:{port}/",
        "http://127.1:{port}/",
        "http://0177.0.0.1:{port}/",
        "http://[::ffff:127.0.0.1]:{port}/",
        "http://portless.test:{port}/",
        "ftp://good.test:{port}/",
        "good.test:{port}",
        "",
    ],
)
def test_no_spelling_gets_past_the_list(site, looked_up, url):
    hosts = [site.host, f"good.test:{site.port}", f"*.wild.test:{site.port}", "portless.test"]
    with pytest.raises(ToolError, match="is refused"):
        fetcher(private_hosts=hosts)(url.format(port=site.port))
    assert (looked_up, site.connections) == ([], 0)


@given(st.lists(st.sampled_from(["good.test", "good.test", "evil.test", *"@:/\\#?.%[] \t。", ":80", "0", "%40"])))
def test_another_parser_agrees_on_each_url_that_passes(parts):
    try:
        url = source._checked("http://" + "".join(parts), source._rules({"hosts": ["good.test"]}))
    except ToolError as error:
        assert "is refused" in str(error)
    else:
        assert urlsplit(str(url)).netloc == "good.test"


@pytest.mark.parametrize(
    ("listed", "written", "sent"),
    [
        ("Good.test.", "GOOD.TEST", "good.test"),
        ("good.test", "good.test.", "good.test"),
        ("*.wild.test", "a.b.wild.test", "a.b.wild.test"),
        ("bücher.test", "BÜCHER.test", "xn--bcher-kva.test"),
    ],
)
def test_a_listed_host_is_looked_up_once_in_one_spelling(site, looked_up, listed, written, sent):
    assert fetcher(private_hosts=[f"{listed}:{site.port}"])(f"http://{written}:{site.port}/")["text"] == "home"
    assert (looked_up, site.requests[0]["Host"]) == ([sent], f"{sent}:{site.port}")


def test_a_name_may_lead_to_a_local_address_only_if_the_user_says_so(site, other):
    name = f"inner.test:{site.port}"
    with pytest.raises(ToolError, match=r"fetch\.private_hosts"):
        fetcher([name, other.host], private_hosts=[f"else.test:{site.port}"])(f"http://{name}/")
    assert site.connections == 0
    assert fetcher([name, site.host])(f"http://{name}/")["text"] == "home"
    assert fetcher([f"localhost:{site.port}"])(f"http://localhost:{site.port}/")["text"] == "home"


def test_addresses_are_classed_without_connecting():
    local = ["10.0.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fe80::1", "fc00::1", "fec0::1"]
    local += ["::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::127.0.0.1", "2002:7f00:1::"]
    public = ["1.2.3.4", "2a00::1", "64:ff9b::1.2.3.4"]
    assert list(filter(source._is_public, local + public)) == public


def test_an_unknown_name_is_explained():
    with pytest.raises(ToolError, match=r"Can't fetch from missing\.test \(no such name"):
        fetcher(["missing.test"])("https://missing.test/")


def certificate(name):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    owner, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(owner, owner, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return signed.public_bytes(pem) + secret


def test_a_certificate_must_be_for_the_name(tmp_path, monkeypatch):
    (tmp_path / "site.pem").write_bytes(certificate("good.test"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
    monkeypatch.setattr(source, "_certificates", source._certificates.__wrapped__)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "site.pem")
    with Site(tls) as site:
        fetch = fetcher(private_hosts=[f"good.test:{site.port}", f"else.test:{site.port}"])
        assert fetch(f"https://good.test:{site.port}/")["text"] == "home"
        with pytest.raises(ToolError, match="Hostname mismatch"):
            fetch(f"https://else.test:{site.port}/")


def test_the_model_is_told_the_hosts():
    (tool,) = source.load({"hosts": ["a.test", "*.b.test:8443"], "private_hosts": ["[::1]:80"]}, Limits(1, 1))
    assert (tool.name, tool.effect) == ("fetch", "read")
    assert tool.context() == "Hosts that fetch can reach: a.test, *.b.test:8443, [::1]:80"
    assert source.load({"hosts": []}, Limits(1, 1)) == []


@pytest.mark.parametrize(
    "config",
    [[], {"host": []}, {"hosts": "a.test"}]
    + [{"hosts": [each]} for each in (1, "*", "*.org", "https://a.test", "a.test:0", "127.1", "*.0.0.1", "u@a.test")],
)
def test_a_bad_config_is_explained(config):
    with pytest.raises(InputError, match="fetch") as raised:
        source.load(config, Limits(1, 1))
    assert raised.value.code == "config-invalid"


def test_an_answer_from_a_page_replays_without_the_server(project):
    with Site() as site:
        site.pages["/rate"] = page('{"rate": 4.25}', "application/json")
        config_file().parent.mkdir(parents=True, exist_ok=True)
        config_file().write_text(f'[fetch]\nhosts = ["{site.host}"]')
        step = f"import json\nfrom modelnb_tools import fetch\npage = fetch('http://{site.host}/rate')\n"
        step += "rate = json.loads(page['text'])['rate']\nrate"
        result, _, sent = ask([python(step), answer("It is {{ rate }} ({{ page['url'] }}).")], "What is the rate?")
    assert result.answer == f"It is 4.25 (http://{site.host}/rate)."
    assert f"Hosts that fetch can reach: {site.host}" in "".join(sent)
    assert modelnb.replay("report.ipynb").verdict == "reproduced"
