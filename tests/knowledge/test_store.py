"""Choosing a database, migrations, dumps, and what survives a failure."""

import json
import signal
import subprocess
import sys
import time

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from synthetic import write_collection

from kb.errors import StoreError
from kb.store import schema
from kb.store.database import Database, bulk_insert, migrate
from kb.store.knowledge_base import KnowledgeBase
from loaders import tallies
from loaders.ingest import ingest
from loaders.maintenance import upgrade, verify
from loaders.transfer import dump, restore


def status_of(kb, *options):
    return json.loads(kb(*options, "status", "--json").stdout)


def start_loader(db, folder):
    code = "import sys, kb; kb.ingest(sys.argv[1], db=sys.argv[2], batch_residues=200)"
    return subprocess.Popen([sys.executable, "-c", code, folder, db])


def entries_in(db):
    try:
        with KnowledgeBase(db) as knowledge:
            return knowledge.status().entries
    except StoreError:
        return 0


def test_migrations_give_the_schema(db):
    upgrade(db)
    with Database(db) as database, database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_upgrading_fills_a_statistic_that_a_set_lacks(db, collection):
    before = ingest(collection, db=db).status
    with Database(db) as database, database.writing() as connection:
        connection.execute(schema.tally.delete().where(schema.tally.c.name == "composition"))
    upgrade(db)
    assert verify(db=db) == before


def test_a_database_from_before_the_non_local_tables_is_migrated_whole(kb, db, collection, tmp_path):
    expected = ingest(collection, db=tmp_path / "new.sqlite").status.checksum
    with (
        Database(tmp_path / "new.sqlite") as new,
        new.reading() as source,
        Database(db) as old,
        old.connect() as target,
    ):
        migrate(target, "0001")
        for table in set(schema.metadata.tables.values()) - {schema.tally}:
            bulk_insert(target, table, source.execute(sa.select(table)).all())
    assert "kb db upgrade" in kb("--db", db, "status", status=1).stderr
    kb("--db", db, "db", "upgrade")
    assert verify(db=db).checksum == expected


def test_the_default_database(kb, collection, tmp_path, monkeypatch):
    assert status_of(kb)["source"] == "bundled"
    kb("ingest", collection[0], "--max-resolution", 0.5)
    kb("db", "upgrade")
    assert status_of(kb)["source"] == "bundled"
    kb("ingest", collection[0])
    assert status_of(kb)["entries"] == 1
    assert status_of(kb, "--db", "bundled")["entries"] > 2000
    monkeypatch.setenv("KB_DATABASE_URL", str(tmp_path / "missing.sqlite"))
    assert "does not exist" in kb("status", status=1).stderr
    assert not (tmp_path / "missing.sqlite").exists()
    assert "read-only" in kb("--db", "bundled", "ingest", collection[0], status=1).stderr


def test_a_small_set_is_refused_for_a_protein(kb, db, collection, tmp_path):
    ingest(collection, db=db)
    export = "--db", db, "export", "bounds", "--sequence", "WWGCC", "-o", tmp_path / "out.tsv"
    message = kb(*export, status=1).stderr
    assert "--db bundled" in message and "--allow-small" in message
    kb(*export, "--allow-small")
    assert "nan" not in (tmp_path / "out.tsv").read_text()


def test_a_file_that_is_no_database_is_left_alone(kb, collection, tmp_path):
    (tmp_path / "notes").write_text("my notes\n" * 100)
    assert "not a database" in kb("--db", tmp_path / "notes", "ingest", collection[0], status=1).stderr
    assert (tmp_path / "notes").read_text() == "my notes\n" * 100


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://kb:s3cret@{place}",
        "postgresql://kb:s3cret@s3cret@{place}",
        "postgresql://kb@{place}?password=s3cret",
        "postgresql://kb:s3cret@127.0.0.1:port/kb",
        "postgresql:/kb:s3cret@{place}",
        "mysql://kb:s3cret@{place}",
        "host=127.0.0.1 password=s3cret",
    ],
)
def test_passwords_never_show(kb, postgres, url):
    server = sa.make_url(postgres)
    result = kb("--db", url.format(place=f"{server.host}:{server.port}/absent"), "status", status=1)
    assert "s3cret" not in result.output


@pytest.mark.parametrize("name", ["set.dump", "set.dump.gz"])
def test_dump_and_restore(db, collection, tmp_path, name):
    source, file = tmp_path / "source.sqlite", tmp_path / name
    checksum = ingest(collection[:8], db=source, set_name="mine").status.checksum
    dump(file, db=source, set_name="mine")
    assert restore(file, db=db).checksum == checksum
    grown = ingest(collection, db=db).status
    assert grown.checksum == ingest(collection, db=source, set_name="mine").status.checksum
    dump(tmp_path / "back", db=db)
    assert restore(tmp_path / "back", db=source, set_name="copy").checksum == grown.checksum
    with pytest.raises(StoreError, match="--replace"):
        restore(file, db=db)
    assert restore(file, db=db, replace=True).checksum == verify(db=db).checksum == checksum


def test_a_dump_replaces_an_earlier_dump_but_no_database(kb, collection, tmp_path):
    db, file = tmp_path / "kb.sqlite", tmp_path / "set.dump"
    ingest(collection[0], db=db)
    dump(file, db=db)
    dump(file, db=db)
    grown = ingest(collection[3], db=file).status
    for action in ("dump", "snapshot"):
        assert "is a database" in kb("--db", db, "db", action, file, status=1).stderr
    assert verify(db=file) == grown


def test_a_snapshot_opens_by_its_name(kb, collection, tmp_path):
    db, file = tmp_path / "kb.sqlite", tmp_path / "set.npz"
    checksum = ingest(collection[0], db=db).status.checksum
    assert "not a readable snapshot" in kb("--db", file, "status", status=1).stderr
    kb("--db", db, "db", "snapshot", file)
    assert checksum in kb("--db", file, "status").stdout
    assert "read-only" in kb("--db", file, "ingest", collection[1], status=1).stderr
    assert "before the command" in kb("status", "--db", file, status=2).stderr


def test_a_damaged_dump_replaces_nothing(kb, collection, tmp_path):
    db, file = tmp_path / "kb.sqlite", tmp_path / "set.dump"
    before = ingest(collection, db=db).status
    dump(file, db=db)
    whole = file.read_bytes()
    with Database(file) as database, database.writing() as connection:
        connection.execute(schema.distance_counts.delete().where(schema.distance_counts.c.residue1 == "ALA"))
    for content in (file.read_bytes(), whole[: len(whole) // 2], b"", b"text"):
        file.write_bytes(content)
        assert "not a usable dump" in kb("--db", db, "db", "restore", file, "--replace", status=1).stderr
    assert "database itself" in kb("--db", db, "db", "dump", db, status=1).stderr
    assert verify(db=db) == before


def test_an_open_knowledge_base_follows_loads_but_never_sees_half_of_one(db, collection, monkeypatch):
    ingest(collection[:3], db=db)
    with KnowledgeBase(db) as knowledge:
        before, during, write = knowledge.query("X:CA", "A:CA"), [], tallies.write_tallies

        def spy(*arguments):
            during.append(knowledge.query("X:CA", "A:CA"))
            write(*arguments)

        monkeypatch.setattr(tallies, "write_tallies", spy)
        ingest(collection[3], db=db)
        after = knowledge.query("X:CA", "A:CA")
    assert (during[0].count, during[0].statistics) == (before.count, before.statistics)
    assert after.count > before.count
    with KnowledgeBase(db) as knowledge:
        assert after.probability.tolist() == knowledge.query("X:CA", "A:CA").probability.tolist()


def test_a_killed_loader_leaves_a_consistent_set_and_two_at_once_finish_it(db, tmp_path):
    files = write_collection(tmp_path / "in", 30)
    loader = start_loader(db, tmp_path / "in")
    while not entries_in(db) and loader.poll() is None:
        time.sleep(0.01)
    loader.send_signal(signal.SIGKILL)
    loader.wait()
    assert verify(db=db).entries > 0
    assert [own.wait() for own in [start_loader(db, tmp_path / "in") for _ in range(2)]] == [0, 0]
    assert verify(db=db).checksum == ingest(files, db=tmp_path / "fresh.sqlite").status.checksum


def test_a_full_disk_loses_nothing(collection, tmp_path):
    import resource

    db = tmp_path / "kb.sqlite"
    before = ingest(collection[:2], db=db).status
    limit = db.stat().st_size + 50_000
    result = subprocess.run(
        [sys.executable, "-m", "kb", "--db", db, "ingest", collection[0].parent],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "disk" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert verify(db=db) == before
    assert ingest(collection, db=db).loaded == 10
