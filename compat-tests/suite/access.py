"""How a client reaches a secured listener, in words that each driver turns into its own."""

from dataclasses import dataclass
from typing import Any

from .client import Client, Stream
from .credentials import MODULES

_TOKEN_HANDLER = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"


@dataclass(frozen=True)
class Access:
    bootstrap: str
    # Paths of PEM files. There is no TLS without a truststore.
    truststore: str = ""
    keystore: str = ""
    mechanism: str = ""
    user: str = ""
    password: str = ""
    token_file: str = ""

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.mechanism else "") + ("SSL" if self.truststore else "PLAINTEXT")

    @property
    def librdkafka(self) -> dict[str, str]:
        settings = {
            "bootstrap.servers": self.bootstrap,
            "security.protocol": self.protocol,
            "ssl.ca.location": self.truststore,
            "ssl.certificate.location": self.keystore,
            "ssl.key.location": self.keystore,
            "sasl.mechanism": self.mechanism,
            "sasl.username": self.user,
            "sasl.password": self.password,
        }
        return {name: value for name, value in settings.items() if value}

    @property
    def java(self) -> dict[str, str]:
        settings = {"bootstrap.servers": self.bootstrap, "security.protocol": self.protocol}
        for store, path in (("truststore", self.truststore), ("keystore", self.keystore)):
            if path:
                settings |= {f"ssl.{store}.type": "PEM", f"ssl.{store}.location": path}
        if self.mechanism:
            options = f'username="{self.user}" password="{self.password}"' if self.user else ""
            settings["sasl.mechanism"] = self.mechanism
            settings["sasl.jaas.config"] = f"{MODULES[self.mechanism]} required {options};"
        if self.token_file:
            settings["sasl.login.callback.handler.class"] = _TOKEN_HANDLER
            settings["sasl.oauthbearer.token.endpoint.url"] = f"file:{self.token_file}"
        return settings


class Through(Client):
    """A client, all of whose operations go to a secured listener."""

    def __init__(self, client: Client, access: Access) -> None:
        self._client = client
        self._access = vars(access) | {"java": access.java, "librdkafka": access.librdkafka}
        self.sets_timestamp = client.sets_timestamp

    def start(self, op: str, **arguments: Any) -> Stream:
        return self._client.start(op, access=self._access, **arguments)

    def call(self, op: str, **arguments: Any) -> Any:
        return self._client.call(op, access=self._access, **arguments)
