"""Certificates and tokens are read without the kubernetes package, and mean the same as with it."""

import base64
import json
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mpibootstrap.kube import plain
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import NoConfig, Unreachable


class Mirror(BaseHTTPRequestHandler):
    """Answers with who has asked."""

    def do_GET(self):
        subject = (getattr(self.connection, "getpeercert", dict)() or {}).get("subject")
        seen = {"token": self.headers["Authorization"], "user": subject and subject[0][0][1]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(seen | {"path": self.path}).encode())

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    for name in ("api", "alice"):
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        named = f"-subj /CN={name} -addext subjectAltName=DNS:{name} -keyout {name}.key -out {name}.crt"
        subprocess.run(f"{new} {named}".split(), cwd=folder, check=True, capture_output=True)
    (folder / "token").write_text("from-file\n")
    return folder


def serve(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def server(folder):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "api.crt", folder / "api.key")
    context.load_verify_locations(folder / "alice.crt")
    context.verify_mode = ssl.CERT_OPTIONAL
    yield from serve(context)


@pytest.fixture
def proxy():
    yield from serve()


@pytest.fixture(params=["directly", "by the package"])
def reader(request, monkeypatch):
    if request.param == "directly":
        monkeypatch.setitem(sys.modules, "kubernetes.client", None)
    else:
        monkeypatch.setattr(plain, "find", lambda files, context: None)


TRUSTED = {"certificate-authority": "api.crt", "tls-server-name": "api"}


def kubeconfig(folder, server, cluster, user):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server + "/", **cluster}}],
        "users": [{"name": "u", "user": user}],
    }
    (folder / "config").write_text(json.dumps(config))
    return str(folder / "config")


def test_each_kind_of_credential_reaches_the_server(folder, server, reader):
    def inline(name):
        return base64.b64encode((folder / name).read_bytes()).decode()

    embedded = {"certificate-authority-data": inline("api.crt"), "tls-server-name": "api"}
    pair = {"client-certificate-data": inline("alice.crt"), "client-key-data": inline("alice.key")}
    for cluster, user, token, name in (
        (TRUSTED, {"token": "t"}, "Bearer t", None),
        (TRUSTED, {"tokenFile": "token"}, "Bearer from-file", None),
        (TRUSTED, {"client-certificate": "alice.crt", "client-key": "alice.key"}, None, "alice"),
        (embedded, pair, None, "alice"),
    ):
        api = Api(kubeconfig(folder, server, cluster, user))
        assert api.request("GET", "/x") == {"token": token, "user": name, "path": "/x"}
        assert api.namespace == "default"


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_a_server_is_verified_unless_the_file_says_not_to(folder, server, reader):
    stranger = TRUSTED | {"certificate-authority": "alice.crt"}
    for cluster in ({}, stranger, {"certificate-authority": "api.crt"}, TRUSTED | {"tls-server-name": "b"}):
        with pytest.raises(Unreachable, match="certificate"):
            Api(kubeconfig(folder, server, cluster, {"token": "t"})).request("GET", "/")
    api = Api(kubeconfig(folder, server, {"insecure-skip-tls-verify": True}, {"token": "t"}))
    assert api.request("GET", "/")["token"] == "Bearer t"


def test_a_missing_file_is_named(folder, server):
    with pytest.raises(NoConfig, match=r"absent\.crt"):
        Api(kubeconfig(folder, server, {"certificate-authority": "absent.crt"}, {"token": "t"}))


def test_a_proxy_is_not_bypassed(folder, server, proxy, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    target = server.replace("https", "http")
    api = Api(kubeconfig(folder, target, {"proxy-url": proxy}, {"token": "t"}))
    assert api.request("GET", "/x")["path"] == f"{target}/x"
    monkeypatch.setenv("HTTP_PROXY", proxy)
    assert Api(kubeconfig(folder, target, {}, {"token": "t"})).request("GET", "/x")["path"] == f"{target}/x"


def test_a_pod_follows_its_account_as_the_token_is_replaced(folder, tmp_path, monkeypatch):
    for name, text in {"ca.crt": (folder / "api.crt").read_text(), "namespace": "ns", "token": "old"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(plain, "ACCOUNT", tmp_path)
    monkeypatch.setattr(plain, "_TOKEN_SECONDS", -1)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    access = plain.find([], None)
    assert (access.server, access.namespace) == ("https://[::1]:443", "ns")
    (tmp_path / "token").unlink()
    assert access.authorization() == "Bearer old"
    (tmp_path / "token").write_text("new")
    assert access.authorization() == "Bearer new"
