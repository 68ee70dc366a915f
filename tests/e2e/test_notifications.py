"""Mail, Slack and webhooks, against real servers on loopback."""

import email
import email.policy
import getpass
import socket
import ssl

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from harness import wait_until

QUICK_RETRY = '[notify]\nretry = "50ms"\n'
HOSTILE_NAME = "é\r\nBcc: x@evil.test\r\n\r\n.\r\n<!channel> & =?utf-8?q?a?="


class MailServer:
    """Takes mail only after STARTTLS and a password."""

    def __init__(self, sandbox):
        subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
        key = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:prime256v1",
            "-nodes",
            "-keyout",
            "key.pem",
        ]
        assert (
            sandbox.call(["openssl", "req", "-x509", *key, *subject, "-out", "ca.pem"]).returncode
            == 0
        )
        self.ca_file = sandbox.folder / "ca.pem"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca_file, sandbox.folder / "key.pem")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.received = []
        self.refusals = []
        self.controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            ready_timeout=30,
            server_hostname="localhost",
            tls_context=context,
            require_starttls=True,
            auth_required=True,
            authenticator=self.authenticate,
        )
        self.controller.start()

    def authenticate(self, server, session, envelope, mechanism, data):
        return AuthResult(
            success=(data.login, data.password) == (b"queue", b"s3cret"), handled=False
        )

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop(0)
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.received.append((envelope.rcpt_tos, message))
        return "250 OK"

    def config(self, password="s3cret", trusted=True):
        return (
            f'[email]\nserver = "smtp://127.0.0.1:{self.port}"\nfrom = "queue@lab.test"\n'
            f'username = "queue"\npassword = "{password}"\n'
            + trusted * f'ca_file = "{self.ca_file}"\n'
        )


@pytest.fixture
def mail(sandbox):
    server = MailServer(sandbox)
    yield server
    server.controller.stop()


def await_count(items, count):
    wait_until(lambda: len(items) >= count, f"{count} messages")
    return items


def await_all_sent(server):
    server.output("history")  # Writes whatever is pending.
    wait_until(lambda: server.query("SELECT count(*) FROM notices") == [[0]])


def test_mail_goes_through_starttls_and_a_jobs_text_stays_text(make_either, mail):
    server = make_either(config=mail.config() + QUICK_RETRY)
    mail.refusals.append("451 Try later")
    server.submit_line(
        "exit 3 # " + "x" * 2000, "--email", "me@example.com", "--name", HOSTILE_NAME
    )
    ((recipients, message),) = await_count(mail.received, 1)
    assert recipients == ["me@example.com"] and "Bcc" not in message
    shown = HOSTILE_NAME.replace("\r", "\\x0d").replace("\n", "\\n")
    assert message["Subject"].startswith(f"[gpu-lease] Job 1 ({shown}) failed on ")
    assert "exited with status 3" in message.get_content()


def test_a_mapped_user_gets_one_summary_of_a_sweep_and_nothing_of_a_run(
    make_server, mail, ordinary_user
):
    user = ordinary_user or getpass.getuser()
    server = make_server(config=mail.config() + f'[email.addresses]\n"{user}" = "own@lab.test"\n')
    server.output("run", "true")
    assert server.wait(server.submit_line("[ %{task.index} != 4 ]", "--array", "0-19")) == 1
    await_all_sent(server)
    ((recipients, message),) = mail.received
    assert recipients == ["own@lab.test"]
    assert "Sweep 2 failed" in message["Subject"] and "19 of 20 tasks" in message.get_content()


def test_the_local_sendmail_is_used_where_no_server_is_set(make_either, sandbox):
    sendmail = sandbox.folder / "sendmail"
    sendmail.write_text(
        f'#!/bin/sh\ncd {sandbox.folder}; (id -u; echo "$@"; cat) > draft; mv draft sent\n'
    )
    sendmail.chmod(0o755)
    server = make_either(config=f'[email]\nsendmail = "{sendmail}"\nfrom = "q@lab.test"\n')
    server.submit("--email", "me@example.com", "true")
    uid, arguments, text = sandbox.read("sent").split("\n", 2)
    assert uid != "0" and arguments == "-i -f q@lab.test -- me@example.com"
    assert "Job 1 succeeded" in email.message_from_string(text)["Subject"]


def test_with_no_way_to_send_mail_the_submitter_is_told(make_server):
    server = make_server(config='[email]\nsendmail = "/no/such/sendmail"\n')
    result = server.call("submit", "--email", "me@example.com", "true")
    assert result.returncode == 0 and "no mail will be sent" in result.stderr


def test_slack_is_retried_no_sooner_than_it_asks(make_server, web):
    server = make_server(config=web.config("slack") + QUICK_RETRY)
    web.answers += [(500, {}), (429, {"Retry-After": "1"})]
    server.submit("--name", HOSTILE_NAME, "true")
    _, limited, sent = await_count(web.posts, 3)
    assert sent["at"] - limited["at"] >= 0.99
    text = sent["body"]["text"]
    assert "&lt;!channel&gt; &amp;" in text and "<" not in text and sent["body"]["mrkdwn"] is False


def test_a_webhook_hears_of_a_near_limit_and_the_end_and_a_refusal_is_final(make_server, web):
    server = make_server(config=web.config("webhook") + QUICK_RETRY)
    web.answers.append((404, {}))
    assert server.wait(server.submit("--time", "5s", "sleep", "600")) == 124
    await_all_sent(server)
    events = [(post["body"]["event"], post["body"]["job"]["state"]) for post in web.posts]
    assert events == [("near_limit", "running"), ("failed", "timed_out")]


def test_a_silent_server_holds_nothing_up_and_notices_survive_a_crash(make_server, web):
    server = make_server(config=web.config("webhook") + QUICK_RETRY)
    web.answering.clear()
    jobs = [server.submit("true") for _ in range(5)]
    assert server.wait(*jobs) == 0
    server.crash()
    server.start()
    web.answering.set()
    await_all_sent(server)
    assert {post["body"]["job"]["id"] for post in web.posts} == set(jobs)


def test_the_admin_chooses_the_events(make_server, web):
    server = make_server(config=web.config("webhook") + '[notify]\nevents = ["failed"]\n')
    server.wait(server.submit("true"), server.submit("false"))
    await_all_sent(server)
    assert [post["body"]["job"]["id"] for post in web.posts] == [2]


def test_notify_test_tries_every_channel(make_server, mail, web):
    server = make_server(config=mail.config() + web.config("slack") + web.config("webhook"))
    printed = server.output("admin", "notify-test", "--email", "admin@lab.test")
    assert sorted(printed.splitlines()) == ["email: sent", "slack: sent", "webhook: sent"]
    assert mail.received[0][0] == ["admin@lab.test"] and len(web.posts) == 2


@pytest.mark.parametrize(
    "fault, words", [({"password": "wrong"}, "denied"), ({"trusted": False}, "certificate")]
)
def test_notify_test_names_what_is_wrong(make_server, mail, fault, words):
    server = make_server(config=mail.config(**fault))
    result = server.call("admin", "notify-test", "--email", "admin@lab.test")
    assert result.returncode == 1 and words in result.stdout
    assert mail.received == []


def test_mail_alone_has_the_errors_and_a_sweeps_failed_tasks(make_either, mail, web):
    server = make_either(config=mail.config() + web.config("webhook"))
    line = "echo ValueError: $((6 * 7)) >&2; false"
    for flags in ([], ["--output", "own.log"], ["--param", "lr=1,2"]):
        server.wait(server.submit_line(line, "--email", "me@example.com", *flags))
    plain, own_file, sweep = (message.get_content() for _, message in await_count(mail.received, 3))
    assert all(
        "End of stderr:\n  ValueError: 42" in "\n".join(text.splitlines())
        for text in (plain, own_file)
    )
    assert all(words in sweep for words in ("> ValueError: 42", "lr=1", "lr=2", "rerun --failed 3"))
    assert "ValueError: 42" not in str(await_count(web.posts, 3))
