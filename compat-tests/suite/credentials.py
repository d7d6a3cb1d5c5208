"""The broker's secured listeners, and the certificates and tokens for them, made with openssl."""

import base64
import copy
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

PLAIN_USER, PASSWORD = "alice", "pass,word=1"
SESSION_MS = 3000
PROTOCOLS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "BRIEF": "SASL_PLAINTEXT"}
MODULES = {
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "OAUTHBEARER": "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
}
_VALIDATOR = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
_ISSUER, _AUDIENCE = "https://issuer.test", "kafka"


class Credentials:
    """`stranger.pem` and `forged.jwt` are like `client.pem` and `good.jwt`, by another signer."""

    def __init__(self, directory: Path, free_port: Callable[[], int]) -> None:
        self.directory = directory
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in PROTOCOLS}
        directory.mkdir()
        for signer in ("ca", "other"):
            self._request(signer, f"{signer}.key", "-subj", f"/CN={signer}")
        for name, signer in (("broker", "ca"), ("client", "ca"), ("stranger", "other")):
            self._keystore(name, signer)
        for name, signer in (("good", "ca"), ("forged", "other")):
            (directory / f"{name}.jwt").write_text(self._token(signer))
        modulus = self._openssl("rsa", "-in", "ca.key", "-noout", "-modulus").decode()
        key = {"kty": "RSA", "kid": "one", "alg": "RS256", "use": "sig", "e": "AQAB"}
        key["n"] = _encode(bytes.fromhex(modulus.partition("=")[2]))
        (directory / "jwks.json").write_text(json.dumps({"keys": [key]}))
        self.key_set_url = f"file:{directory / 'jwks.json'}"

    def at_other_ports(self, free_port: Callable[[], int]) -> "Credentials":
        """The same files, for another node."""
        other = copy.copy(self)
        other.addresses = {name: f"127.0.0.1:{free_port()}" for name in PROTOCOLS}
        return other

    @property
    def listeners(self) -> list[str]:
        return [f"{name}://{address}" for name, address in self.addresses.items()]

    @property
    def settings(self) -> list[str]:
        """As they are written for Apache Kafka, which needs more of them than Trunkline does."""
        protocols = PROTOCOLS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        options = {
            "PLAIN": f' user_{PLAIN_USER}="{PASSWORD}"',
            "OAUTHBEARER": ' unsecuredLoginStringClaim_sub="unused"',
        }
        jaas = {m: f"{module} required{options.get(m, '')};" for m, module in MODULES.items()}
        return [
            "listener.security.protocol.map=" + ",".join(map(":".join, protocols.items())),
            "ssl.keystore.type=PEM",
            f"ssl.keystore.location={self.directory / 'broker.pem'}",
            "ssl.truststore.type=PEM",
            f"ssl.truststore.location={self.directory / 'ca.pem'}",
            "listener.name.mutual.ssl.client.auth=required",
            f"listener.name.login.sasl.enabled.mechanisms={','.join(MODULES)}",
            *(f"listener.name.login.{m.lower()}.sasl.jaas.config={jaas[m]}" for m in MODULES),
            f"listener.name.login.oauthbearer.sasl.server.callback.handler.class={_VALIDATOR}",
            f"sasl.oauthbearer.jwks.endpoint.url={self.key_set_url}",
            f"sasl.oauthbearer.expected.audience={_AUDIENCE}",
            f"sasl.oauthbearer.expected.issuer={_ISSUER}",
            "listener.name.brief.sasl.enabled.mechanisms=PLAIN",
            f"listener.name.brief.plain.sasl.jaas.config={jaas['PLAIN']}",
            f"listener.name.brief.plain.connections.max.reauth.ms={SESSION_MS}",
        ]

    def _openssl(self, *words: str, stdin: bytes = b"") -> bytes:
        command = ["openssl", *words]
        return subprocess.run(
            command, input=stdin, cwd=self.directory, capture_output=True, check=True
        ).stdout

    def _request(self, name: str, key_file: str, *words: str) -> None:
        files = ("-keyout", key_file, "-out", f"{name}.pem")
        self._openssl("req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *words)

    def _keystore(self, name: str, signer: str) -> None:
        extensions = ("basicConstraints=CA:FALSE", "subjectAltName=IP:127.0.0.1,DNS:localhost")
        self._request(
            name,
            f"{name}.key",
            *("-subj", f"/CN={name}", "-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"),
            *(word for extension in extensions for word in ("-addext", extension)),
        )
        key, keystore = (self.directory / f"{name}.{kind}" for kind in ("key", "pem"))
        keystore.write_text(key.read_text() + keystore.read_text())

    def _token(self, signer: str) -> str:
        now = int(time.time())
        claims = {"sub": "alice", "iss": _ISSUER, "aud": _AUDIENCE, "iat": now, "exp": now + 86400}
        parts = ({"alg": "RS256", "kid": "one"}, claims)
        signed = ".".join(_encode(json.dumps(part).encode()) for part in parts)
        signature = self._openssl(
            "dgst", "-sha256", "-sign", f"{signer}.key", stdin=signed.encode()
        )
        return f"{signed}.{_encode(signature)}"


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
