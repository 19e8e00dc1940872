"""The file's format. A store's version is the number of migrations that it has had, so only ever append one."""

APPLICATION_ID = 0x4F4E454C  # "ONEL"

# Names in key columns are case-folded. `body` is the value's JSON form.
MIGRATIONS = [
    """
    CREATE TABLE groups (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        repo TEXT NOT NULL,
        revision INTEGER NOT NULL,
        held INTEGER NOT NULL,
        ticket_order TEXT NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (name, repo)
    );
    CREATE INDEX held_groups ON groups (id) WHERE held;

    -- Live tickets stand apart from history, so that no decision gets slower as history grows.
    -- They are few, and each index would cost every commit a page.
    CREATE TABLE live (
        id TEXT NOT NULL,
        group_id INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        -- Set for a holder that allows no other: the index below refuses what a bug might grant.
        alone INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (group_id, id)
    ) WITHOUT ROWID;
    CREATE UNIQUE INDEX one_holder ON live (group_id) WHERE alone;

    CREATE TABLE history (
        id TEXT NOT NULL PRIMARY KEY,
        group_id INTEGER NOT NULL,
        state TEXT NOT NULL,
        created_at REAL NOT NULL,
        ended_at REAL NOT NULL,
        run_id INTEGER,
        body TEXT NOT NULL
    );
    CREATE INDEX history_by_time ON history (created_at);
    CREATE INDEX history_by_group ON history (group_id, created_at);
    CREATE INDEX history_by_run ON history (run_id) WHERE run_id IS NOT NULL;

    CREATE TABLE attempts (
        group_id INTEGER NOT NULL,
        request_id TEXT NOT NULL,
        state TEXT NOT NULL,
        ticket TEXT NOT NULL,
        at REAL NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (group_id, request_id)
    ) WITHOUT ROWID;
    CREATE INDEX unsettled_attempts ON attempts (ticket) WHERE state = 'unsettled';

    CREATE TABLE environments (
        repo TEXT NOT NULL,
        name TEXT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (repo, name)
    ) WITHOUT ROWID;

    CREATE TABLE tokens (
        id TEXT NOT NULL PRIMARY KEY,
        digest TEXT NOT NULL UNIQUE,
        created_at REAL NOT NULL,
        body TEXT NOT NULL
    );
    """,
]
