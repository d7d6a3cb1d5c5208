"""Clients work over TLS and each SASL mechanism, and are refused with wrong credentials."""

import time
from dataclasses import replace

from ..access import Access, Through
from ..case import Case, expect_next
from ..checks import eventually, expect_refusal
from ..client import Client
from ..credentials import PASSWORD, PLAIN_USER, SESSION_MS
from ..kcat import Kcat
from ..scenario import scenario
from ..tool_output import expect_text, tool

# kcat's librdkafka is one that repeats its nonce in SCRAM.
CLIENTS = ("java", "kcat", "confluent-kafka", "franz-go")
BAD_LOGIN = "authentication fail|authentication_failed|invalid_token|unexpected data in oauth"


def path(case: Case, name: str) -> str:
    return str(case.credentials.directory / name)


def over_tls(case: Case, listener: str, **fields: str) -> Access:
    return Access(case.credentials.addresses[listener], path(case, "ca.pem"), **fields)


def with_password(case: Case, mechanism: str, user: str) -> Access:
    return over_tls(case, "LOGIN", mechanism=mechanism, user=user, password=PASSWORD)


def check(case: Case, good: Access, bad: Access, error: str) -> None:
    """Produces and consumes in a group with the one, and is refused with the other."""
    case.create_topic()
    client = Through(case.client, good)
    case.produce(client, case.records(3))
    member = case.join(client)
    expect_next(member, 0, case.logs[0])
    member.stop()
    case.await_commits()
    expect_refusal("a stranger", lambda: _knock(case, Through(case.client, bad)), error)


def _knock(case: Case, client: Client) -> None:
    """Does something that a client gives up once it is refused."""
    if isinstance(case.client, Kcat):
        case.produce(client, case.records(1))
    else:
        client.call("list_topics")


def await_login(case: Case, access: Access) -> None:
    witness = Through(case.witness, access)
    eventually("a login", lambda: bool(witness.call("cluster_id")), True)


@scenario("tls", only=CLIENTS, secured=True)
def tls_and_a_broker_that_is_not_trusted(case: Case) -> None:
    access = over_tls(case, "TLS")
    distrustful = replace(access, truststore=path(case, "other.pem"))
    check(case, access, distrustful, "certificate|SSL handshake failed")


@scenario("mutual-tls", only=CLIENTS, secured=True)
def a_certificate_of_the_wrong_authority_is_refused(case: Case) -> None:
    access = over_tls(case, "MUTUAL", keystore=path(case, "client.pem"))
    stranger = replace(access, keystore=path(case, "stranger.pem"))
    check(case, access, stranger, "certificate|unknown ca|SslAuthentication|SSL handshake failed")


@scenario("sasl-plain", only=CLIENTS, secured=True)
def plain(case: Case) -> None:
    access = with_password(case, "PLAIN", PLAIN_USER)
    check(case, access, replace(access, password="wrong"), BAD_LOGIN)


@scenario("sasl-handshake-0", only="sarama", secured=True)
def plain_after_the_old_handshake(case: Case) -> None:
    access = with_password(case, "PLAIN", PLAIN_USER)
    check(case, access, replace(access, password="wrong"), "EOF")


def _scram(mechanism: str) -> None:
    @scenario(mechanism.lower(), only=CLIENTS, secured=True)
    def scram(case: Case) -> None:
        access = with_password(case, mechanism, case.topic)
        case.witness.call(
            "add_scram_user", user=access.user, password=PASSWORD, mechanism=mechanism
        )
        await_login(case, access)
        check(case, access, replace(access, password="wrong"), BAD_LOGIN)


_scram("SCRAM-SHA-256")
_scram("SCRAM-SHA-512")


@scenario("oauthbearer", only=CLIENTS, secured=True)
def a_token_of_the_wrong_signer_is_refused(case: Case) -> None:
    access = over_tls(case, "LOGIN", mechanism="OAUTHBEARER", token_file=path(case, "good.jwt"))
    check(case, access, replace(access, token_file=path(case, "forged.jwt")), BAD_LOGIN)


@scenario("reauthentication", only=CLIENTS, secured=True)
def a_consumer_outlasts_its_logins(case: Case) -> None:
    access = replace(with_password(case, "PLAIN", PLAIN_USER), truststore="")
    access = replace(access, bootstrap=case.credentials.addresses["BRIEF"])
    case.create_topic()
    reader = case.follow(Through(case.client, access), 0, 0)
    end = None
    while end is None or time.monotonic() < end:
        case.produce(case.witness, case.records(1))
        expect_next(reader, 0, case.logs[0])
        end = end or time.monotonic() + 2 * SESSION_MS / 1000
        time.sleep(0.5)
    reader.stop()


@scenario("scram-tool", only="tools", secured=True)
def kafka_configs_manages_scram_users(case: Case) -> None:
    def configs(*words: str) -> str:
        return tool(case, "configs", "--entity-type=users", f"--entity-name={case.topic}", *words)

    access = replace(with_password(case, "SCRAM-SHA-512", case.topic), password="secret")
    configs("--alter", "--add-config=SCRAM-SHA-512=[iterations=8192,password=secret]")
    await_login(case, access)
    expect_text(configs("--describe"), "SCRAM-SHA-512=iterations=8192")
    configs("--alter", "--delete-config=SCRAM-SHA-512")
    witness = Through(case.witness, access)
    eventually(
        "a refusal",
        lambda: expect_refusal("a deleted user", lambda: witness.call("cluster_id"), BAD_LOGIN),
        None,
    )


@scenario("keystore-tool", only="tools", secured=True)
def kafka_configs_names_another_keystore(case: Case) -> None:
    def name(keystore: str, status: int = 0) -> str:
        setting = f"--add-config=listener.name.tls.ssl.keystore.location={keystore}"
        return tool(case, "configs", "--broker=1", "--alter", setting, status=status)

    expect_text(name(str(case.write_file("bad.pem", "nonsense")), status=1), "InvalidRequest")
    copy = case.write_file("good.pem", (case.credentials.directory / "broker.pem").read_text())
    name(str(copy))
    eventually(
        "the new keystore",
        lambda: "ssl.keystore.location=" in tool(case, "configs", "--broker=1", "--describe"),
        True,
    )
    await_login(case, over_tls(case, "TLS"))
