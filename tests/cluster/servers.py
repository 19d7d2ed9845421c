"""PostgreSQL and Temporal's dev server, on free loopback ports.

Each can be stopped, killed or frozen, and comes back on the same port with its data.
"""

import asyncio
import os
import pwd
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

import asyncpg

from kt_gateway.db.storage import postgres_store
from tests.servers.process import Server

PASSWORD = "not-for-any-log"


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [os.environ.get("KT_CLUSTER_BIN"), os.environ["PATH"], *map(str, debian)]
    if found := shutil.which(name, path=os.pathsep.join(filter(None, folders))):
        return str(Path(found).absolute())
    raise RuntimeError(f"{name} is not installed. Put its folder on PATH or in KT_CLUSTER_BIN")


class PostgresServer(Server):
    def __init__(self, fsync=True):
        """Without `fsync` it is much quicker, and still loses nothing when it is killed."""
        super().__init__()
        self._fsync = fsync
        self._has_template = False
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)

    def url(self, database="postgres"):
        return f"postgresql://kt:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def command(self):
        if not (self.folder / "data").exists():
            self._initialise()
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"port={self.port}"]
        settings.append(f"fsync={self._fsync}")
        return [program("postgres"), "-D", "data", *(f"--{setting}" for setting in settings)]

    def _initialise(self):
        """In a locale that sorts text otherwise than SQLite does, as most servers' do."""
        (self.folder / "password").write_text(PASSWORD)
        options = "-D data -U kt --pwfile=password --auth=password --no-sync --encoding=UTF8"
        options += " --locale=C --locale-provider=icu --icu-locale=en-US"
        command = [program("initdb"), *options.split()]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.user)
        assert done.returncode == 0, done.stderr

    async def answers(self):
        with suppress(OSError, asyncpg.PostgresError):
            await self.execute("SELECT 1")
            return True

    async def execute(self, sql):
        connection = await asyncpg.connect(self.url())
        try:
            await connection.execute(sql)
        finally:
            await connection.close()

    async def new_database(self, *, tables=True):
        """Returns its URL."""
        if tables and not self._has_template:
            await self.execute("CREATE DATABASE migrated")
            async with postgres_store(self.url("migrated")):
                self._has_template = True
        name, template = f"test_{token_hex(4)}", "migrated" if tables else "template0"
        await self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    async def drop_database(self, url):
        await self.start()
        await self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class TemporalServer(Server):
    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def command(self):
        options = f"--headless --ip 127.0.0.1 --port {self.port} --db-filename temporal.db"
        return [program("temporal"), "server", "start-dev", *options.split()]

    async def answers(self):
        ask = f"operator namespace describe -n default --address {self.address}"
        command = [program("temporal"), *ask.split()]
        return not (
            await asyncio.to_thread(subprocess.run, command, capture_output=True)
        ).returncode
