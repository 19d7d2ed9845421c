"""A real Dovecot on loopback. Any name has a mailbox there, with the one password."""

import grp
import imaplib
import os
import pwd
import shutil
import ssl
import subprocess

from tests.ports import free_port
from tests.servers.process import Server

PASSWORD = "correct-horse"
_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
listen = 127.0.0.1
protocols = imap
ssl_cert = <{folder}/cert.pem
ssl_key = <{folder}/key.pem
auth_failure_delay = 0
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:~/Maildir
mail_max_userip_connections = 100
mail_fsync = never
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/mail/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot(Server):
    def __init__(self):
        super().__init__()
        self.tls_port, self.certificate = free_port(), self.folder / "cert.pem"
        user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        self.folder.chmod(0o755)
        (self.folder / "mail").mkdir()
        os.chown(self.folder / "mail", user.pw_uid, user.pw_gid)
        request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem"
        names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
        command = f"openssl {request} {names}".split()
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        names = {"user": user.pw_name, "group": grp.getgrgid(user.pw_gid).gr_name}
        config = _CONFIG.format(**vars(self) | names, password=PASSWORD)
        (self.folder / "dovecot.conf").write_text(config)

    def command(self):
        program = shutil.which("dovecot") or shutil.which("dovecot", path="/usr/sbin")
        assert program, "these tests need Dovecot 2.3: apt-get install dovecot-imapd"
        return [program, "-F", "-c", str(self.folder / "dovecot.conf")]

    async def answers(self):
        try:
            self.login("probe").logout()
        except OSError:
            return False
        return True

    def login(self, user):
        client = imaplib.IMAP4("127.0.0.1", self.port, timeout=30)
        client.login(user, PASSWORD)
        return client

    def tls(self):
        """A context for another server, with the same certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.folder / "key.pem")
        return context

    def doveadm(self, *arguments):
        command = ["doveadm", "-c", str(self.folder / "dovecot.conf"), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout
