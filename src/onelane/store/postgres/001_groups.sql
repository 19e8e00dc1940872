-- Names in key columns are case-folded, and `body` is the value's JSON form. Nothing here decides anything.
-- An `id` of type uuid is a digest of (repo, name), which together may be too long for an index.

CREATE TABLE onelane.groups (
    id uuid PRIMARY KEY,
    repo text NOT NULL,
    name text NOT NULL,
    revision bigint NOT NULL,
    held boolean NOT NULL,
    body text NOT NULL,
    order_revision bigint NOT NULL,  -- A renewal neither reads nor writes the order.
    ticket_order text NOT NULL
);
ALTER TABLE onelane.groups ALTER ticket_order SET STORAGE EXTERNAL;  -- Random ids do not compress.
CREATE INDEX groups_by_name ON onelane.groups USING hash (name);
CREATE INDEX held_groups ON onelane.groups (id) WHERE held;

-- Live tickets stand apart from history, so that no decision gets slower as history grows.
CREATE TABLE onelane.live (
    id text COLLATE "C" PRIMARY KEY,
    group_id uuid NOT NULL,
    revision bigint NOT NULL,
    woken bigint NOT NULL,  -- The revision that last woke it, or 0 once its own client has been here since.
    alone boolean NOT NULL,  -- Set for a holder that allows no other: the index below refuses what a bug might grant.
    body text NOT NULL
);
CREATE INDEX live_by_group ON onelane.live (group_id, revision);
CREATE UNIQUE INDEX one_holder ON onelane.live (group_id) WHERE alone;

CREATE TABLE onelane.history (
    id text COLLATE "C" PRIMARY KEY,
    group_id uuid NOT NULL,
    state text NOT NULL,
    created_at float8 NOT NULL,
    ended_at float8 NOT NULL,
    run_id bigint,
    body text NOT NULL
);
CREATE INDEX history_by_time ON onelane.history (created_at);
CREATE INDEX history_by_group ON onelane.history (group_id, created_at);
CREATE INDEX history_by_state ON onelane.history (state, created_at) WHERE state <> 'succeeded';
CREATE INDEX history_by_run ON onelane.history (run_id) WHERE run_id IS NOT NULL;

CREATE TABLE onelane.attempts (
    group_id uuid NOT NULL,
    request_id text COLLATE "C" NOT NULL,
    state text NOT NULL,
    ticket text COLLATE "C" NOT NULL,
    at float8 NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (group_id, request_id)
);
CREATE INDEX unsettled_attempts ON onelane.attempts (ticket) WHERE state = 'unsettled';

CREATE TABLE onelane.environments (
    id uuid PRIMARY KEY,
    repo text NOT NULL,
    name text COLLATE "C" NOT NULL,
    body text NOT NULL
);
CREATE INDEX environments_by_repo ON onelane.environments USING hash (repo);

CREATE TABLE onelane.tokens (
    id text PRIMARY KEY,
    digest text NOT NULL UNIQUE,
    created_at float8 NOT NULL,
    body text NOT NULL
);

CREATE FUNCTION onelane.clock() RETURNS float8 LANGUAGE sql AS $$ SELECT date_part('epoch', clock_timestamp()) $$;

-- Any change of an environment gives a new stamp, so a write can tell from one row that its gates are as it read them.
ALTER TABLE onelane.version ADD gates_stamp bigint NOT NULL DEFAULT 0;
CREATE FUNCTION onelane.stamp_gates() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE onelane.version SET gates_stamp = greatest(gates_stamp + 1, onelane.clock() * 1000000);
    RETURN NULL;
END $$;
CREATE TRIGGER stamp_gates BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON onelane.environments
EXECUTE FUNCTION onelane.stamp_gates();

-- Everything that a decision usually needs, from one snapshot. Of the tickets, only those that changed `since`.
-- `epoch` changes with a restart, a failover or a restore, after which nothing that a client remembers is trusted.
CREATE FUNCTION onelane.load(
    in_group uuid, in_repo text, known_epoch text, since bigint, ticket_id text, request text,
    OUT version integer, OUT epoch text, OUT now float8, OUT revision bigint, OUT body text, OUT ticket_order text,
    OUT changed text, OUT ticket text, OUT attempt text, OUT environments text, OUT gates_stamp bigint
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    order_revision bigint;
BEGIN
    epoch := date_part('epoch', pg_postmaster_start_time()) || '/' || 'onelane.live'::regclass::oid;
    SELECT v.version, v.gates_stamp, g.revision, g.body, g.order_revision, g.ticket_order,
        (SELECT string_agg(e.body, ',' ORDER BY e.name) FROM onelane.environments e WHERE e.repo = in_repo)
    INTO version, gates_stamp, revision, body, order_revision, ticket_order, environments
    FROM onelane.version v LEFT JOIN onelane.groups g ON g.id = in_group;
    IF epoch <> known_epoch OR revision < since THEN
        since := 0;
    END IF;
    IF order_revision <= since THEN
        ticket_order := NULL;
    END IF;
    IF revision > since THEN
        SELECT string_agg(l.body, ',') INTO changed FROM onelane.live l WHERE l.group_id = in_group AND l.revision > since;
    END IF;
    IF ticket_id IS NOT NULL THEN
        SELECT l.body INTO ticket FROM onelane.live l WHERE l.id = ticket_id
        UNION ALL SELECT h.body FROM onelane.history h WHERE h.id = ticket_id;
    END IF;
    IF request IS NOT NULL THEN
        SELECT a.body INTO attempt FROM onelane.attempts a WHERE a.group_id = in_group AND a.request_id = request;
    END IF;
    now := onelane.clock();
END $$;

-- Say whether an id is free, and keep it so. It may be joining another group, whose revision says nothing to this one.
CREATE FUNCTION onelane.reserve(ticket_id text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtextextended(ticket_id, 0)) THEN
        RETURN false;
    END IF;
    PERFORM FROM onelane.live l WHERE l.id = ticket_id UNION ALL SELECT FROM onelane.history h WHERE h.id = ticket_id;
    RETURN NOT FOUND;
END $$;

-- Keep a decision and return the time. If what it rested on has changed, or it is too old, write and return nothing.
-- `turn` is the lock at which the group's writers queue, and `new_order` is NULL if the order stays.
-- `tickets` and `records` have a line for each row, with tabs between its columns. JSON text holds neither character,
-- and the server reads this much faster than arrays of rows.
CREATE FUNCTION onelane.save(
    known_version integer, known_gates bigint, decided_at float8, slack float8, turn bigint,
    in_group uuid, old_revision bigint, new_revision bigint, is_held boolean, new_body text, new_order text,
    new_ticket text, tickets text, records text, wake text, in_repo text, in_name text
) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    line text;
    cells text[];
    woken_id text;
BEGIN
    IF onelane.clock() - decided_at NOT BETWEEN -0.001 AND slack OR NOT coalesce(pg_try_advisory_xact_lock(turn), true) THEN
        RETURN NULL;
    END IF;
    IF new_ticket IS NOT NULL AND NOT onelane.reserve(new_ticket) THEN
        RETURN NULL;
    END IF;

    IF old_revision = 0 THEN
        INSERT INTO onelane.groups
        SELECT in_group, in_repo, in_name, new_revision, is_held, new_body, new_revision, new_order
        FROM onelane.version WHERE version = known_version AND gates_stamp = known_gates ON CONFLICT DO NOTHING;
    ELSE
        UPDATE onelane.groups g SET revision = new_revision, held = is_held, body = new_body,
            order_revision = CASE WHEN new_order IS NULL THEN g.order_revision ELSE new_revision END,
            ticket_order = coalesce(new_order, g.ticket_order)
        WHERE g.id = in_group AND g.revision = old_revision
            AND (SELECT gates_stamp FROM onelane.version WHERE version = known_version) = known_gates;
    END IF;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    FOREACH line IN ARRAY string_to_array(tickets, chr(10)) LOOP
        cells := string_to_array(line, chr(9), '');  -- id, body, alone; once ended, state, created_at, ended_at, run_id
        IF cells[4] IS NULL AND cells[1] = new_ticket THEN
            INSERT INTO onelane.live VALUES (cells[1], in_group, new_revision, 0, cells[3]::boolean, cells[2]);
        ELSIF cells[4] IS NULL THEN
            UPDATE onelane.live l SET revision = new_revision, woken = 0, alone = cells[3]::boolean, body = cells[2]
            WHERE l.id = cells[1];
        ELSE
            DELETE FROM onelane.live l WHERE l.id = cells[1];
            IF FOUND OR cells[1] = new_ticket THEN
                INSERT INTO onelane.history
                VALUES (cells[1], in_group, cells[4], cells[5]::float8, cells[6]::float8, cells[7]::bigint, cells[2]);
            ELSE
                UPDATE onelane.history h SET body = cells[2] WHERE h.id = cells[1];
            END IF;
        END IF;
    END LOOP;
    FOREACH line IN ARRAY string_to_array(records, chr(10)) LOOP
        cells := string_to_array(line, chr(9));  -- request_id in hex, state, ticket, at, body
        INSERT INTO onelane.attempts
        VALUES (in_group, convert_from(decode(cells[1], 'hex'), 'UTF8'), cells[2], cells[3], cells[4]::float8, cells[5])
        ON CONFLICT (group_id, request_id) DO UPDATE
        SET state = excluded.state, ticket = excluded.ticket, at = excluded.at, body = excluded.body;
    END LOOP;
    FOREACH woken_id IN ARRAY string_to_array(wake, ' ') LOOP
        UPDATE onelane.live l SET woken = new_revision WHERE l.id = woken_id;
        PERFORM pg_notify(left('onelane ' || woken_id, 63), '');
    END LOOP;
    RETURN onelane.clock();
END $$;

-- Go through a join, a start and a release, and undo them. A new connection takes a millisecond to plan those, which it
-- had better spend while its ticket waits than during the hand-over.
CREATE FUNCTION onelane.rehearse() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    id text := md5(pg_backend_pid()::text);
    lines text[] := ARRAY[E'\t{}\tfalse', E'\t{}\ttrue', E'\t{}\tfalse\tsucceeded\t0\t0\t'];
BEGIN
    FOR step IN 1..3 LOOP
        PERFORM onelane.save(
            v.version, v.gates_stamp, onelane.clock(), 60, NULL, id::uuid, step - 1, step, false, '{}', '',
            CASE step WHEN 1 THEN id END, id || lines[step], '', id, '', ''
        ) FROM onelane.version v;
    END LOOP;
    RAISE 'undo';
EXCEPTION WHEN OTHERS THEN  -- A full disk, say, is no reason to stop waiting.
    RETURN;
END $$;

-- Queue behind a group's other writers. This is only for fairness, so a turn that does not come is simply skipped.
CREATE FUNCTION onelane.await_turn(turn bigint) RETURNS void LANGUAGE plpgsql SET lock_timeout = '3s' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(turn);
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;
