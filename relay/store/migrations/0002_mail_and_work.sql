-- Mail and work get a table each, with their invariants. Columns are in the order of the fields
-- in deliveries.py. The checks spell out OR, since IN builds a table each time that it runs.

CREATE TABLE mail (
    id INTEGER PRIMARY KEY,
    message INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    thread INTEGER NOT NULL,
    recipient INTEGER NOT NULL,
    asker INTEGER,
    since REAL NOT NULL,
    state TEXT NOT NULL,
    open INTEGER NOT NULL,
    reason TEXT,
    detail TEXT,
    answer INTEGER,
    contract INTEGER NOT NULL,
    due REAL,
    overdue INTEGER NOT NULL,
    accepted INTEGER NOT NULL,
    blocker INTEGER NOT NULL,
    verdict TEXT,
    kind TEXT NOT NULL,
    announced INTEGER NOT NULL,
    CONSTRAINT known_state CHECK (CASE WHEN open THEN state = 'queued'
        ELSE state = 'acknowledged' OR state = 'replied' OR state = 'cancelled' END),
    CONSTRAINT replied_has_an_answer CHECK (state != 'replied' OR answer IS NOT NULL),
    CONSTRAINT stopped_has_a_reason CHECK (state != 'cancelled' OR reason IS NOT NULL),
    CONSTRAINT terms_need_a_contract CHECK (contract OR coalesce(due, verdict) IS NULL)
) STRICT;

INSERT INTO mail
SELECT id, message, channel, thread, recipient, asker, since, state, open, reason, detail, answer,
    contract, due, overdue, accepted, blocker, verdict, kind, announced
FROM deliveries WHERE kind != 'work';

CREATE UNIQUE INDEX mail_one_per_recipient ON mail (message, recipient);
CREATE INDEX mail_inbox ON mail (recipient) WHERE open;
CREATE INDEX mail_inbox_by_channel ON mail (recipient, channel, message) WHERE open;
CREATE INDEX mail_news ON mail (recipient) WHERE open AND NOT announced;
CREATE INDEX mail_fyi ON mail (recipient, channel) WHERE kind = 'fyi' AND open;
CREATE INDEX mail_contracts ON mail (channel) WHERE contract AND verdict IS NULL;

CREATE TABLE work (
    id INTEGER PRIMARY KEY,
    message INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    thread INTEGER NOT NULL,
    recipient INTEGER NOT NULL,
    asker INTEGER NOT NULL,
    since REAL NOT NULL,
    state TEXT NOT NULL,
    open INTEGER NOT NULL,
    reason TEXT,
    detail TEXT,
    answer INTEGER,
    contract INTEGER NOT NULL,
    due REAL,
    overdue INTEGER NOT NULL,
    accepted INTEGER NOT NULL,
    blocker INTEGER NOT NULL,
    verdict TEXT,
    lane INTEGER NOT NULL,
    digest BLOB,
    agent_worded INTEGER NOT NULL,
    origin TEXT NOT NULL,
    live_origin TEXT NOT NULL,
    level TEXT,
    tier TEXT,
    parent INTEGER,
    depth INTEGER NOT NULL,
    rounds INTEGER NOT NULL,
    reported_in INTEGER,
    stalled_since REAL,
    attempts INTEGER NOT NULL,
    in_attempt INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    retries INTEGER NOT NULL,
    not_before REAL NOT NULL,
    continued INTEGER NOT NULL,
    interrupted INTEGER NOT NULL,
    restored INTEGER NOT NULL,
    fence INTEGER NOT NULL,
    via TEXT,
    home TEXT,
    turns INTEGER NOT NULL,
    seconds REAL,
    tokens INTEGER,
    cost_usd REAL,
    CONSTRAINT known_state CHECK (CASE WHEN open
        THEN state = 'queued' OR state = 'claimed' OR state = 'running' OR state = 'uncertain'
            OR state = 'waiting_owner' OR state = 'waiting_agents'
        ELSE state = 'replied' OR state = 'acknowledged' OR state = 'failed'
            OR state = 'cancelled' END),
    CONSTRAINT replied_has_an_answer CHECK (state != 'replied' OR answer IS NOT NULL),
    CONSTRAINT stopped_has_a_reason
        CHECK (state != 'failed' AND state != 'cancelled' OR reason IS NOT NULL),
    CONSTRAINT a_claim_has_a_runner
        CHECK (state != 'claimed' OR via IS 'serve' AND home IS NOT NULL AND fence > 0),
    CONSTRAINT a_turn_has_a_taker
        CHECK (state != 'running' AND state != 'uncertain' OR via IS NOT NULL AND fence > 0),
    CONSTRAINT someone_is_behind_it CHECK (origin != ''),
    CONSTRAINT no_chain_is_a_circle CHECK (parent < id),
    CONSTRAINT terms_need_a_contract CHECK (contract OR coalesce(due, verdict) IS NULL)
) STRICT;

-- Format 1 did not say who worded an ending. Once a turn had the work, it may have been the agent.
INSERT INTO work
SELECT id, message, channel, thread, recipient, asker, since, state, open, reason, detail, answer,
    contract, due, overdue, accepted, blocker, verdict,
    lane, digest, fence > 0 AND state != 'cancelled' AND coalesce(reason, detail) IS NOT NULL,
    origin, heard, level, tier, parent, depth, rounds, told, held_since,
    attempts, in_attempt, turn, retries, not_before, continued, interrupted, restored,
    fence, via, home, turns, seconds, tokens, cost_usd
FROM deliveries WHERE kind = 'work';

CREATE UNIQUE INDEX work_one_per_recipient ON work (message, recipient);
CREATE INDEX work_queue ON work (recipient, channel, lane) WHERE state = 'queued';
CREATE INDEX work_twins ON work (recipient, digest) WHERE state = 'queued';
CREATE INDEX work_active ON work (recipient) WHERE state = 'claimed' OR state = 'running';
CREATE INDEX work_inbox ON work (recipient) WHERE open;
CREATE INDEX work_inbox_by_channel ON work (recipient, channel, message) WHERE open;
CREATE INDEX work_board ON work (channel) WHERE open;
CREATE INDEX work_by_channel ON work (channel);
CREATE INDEX work_contracts ON work (channel) WHERE contract AND verdict IS NULL;
CREATE INDEX work_by_parent ON work (parent) WHERE parent IS NOT NULL;

INSERT INTO settings
SELECT 'delivery_floor', CAST(seq AS TEXT) FROM sqlite_sequence WHERE name = 'deliveries';

DROP TABLE deliveries;

ALTER TABLE decisions RENAME COLUMN told TO reported_in;
ALTER TABLE channels DROP COLUMN restored_seq;
ALTER TABLE members ADD COLUMN hold_since REAL NOT NULL DEFAULT 0;

-- A restore numbers messages by the time since then.
INSERT INTO settings
SELECT 'created', CAST(coalesce(
    (SELECT min(ts) FROM channels JOIN messages ON messages.id = (channels.id << 40) + 1),
    (SELECT min(created) FROM tokens),
    strftime('%s')
) AS TEXT) FROM settings WHERE name = 'id';

-- Which texts each stored reply repeats, so that erasing one can erase the reply.
-- `text` is a message's id, or one of the others that `erasure.py` lists.
CREATE TABLE quotes (
    text INTEGER NOT NULL,
    member INTEGER NOT NULL,
    key TEXT NOT NULL,
    PRIMARY KEY (text, member, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX quotes_by_receipt ON quotes (member, key);

INSERT INTO quotes SELECT 0, member, key FROM receipts WHERE length(reply) > 4;

-- Files whose chunks are still being erased.
CREATE TABLE dropped_files (id INTEGER PRIMARY KEY) STRICT;

-- The bytes that each owner of the relay's org, and each guest org, keeps here.
CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    stored INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO accounts
SELECT iif(org = (SELECT value FROM settings WHERE name = 'org'),
    'owner:' || coalesce(owner, members.id), 'org:' || org), sum(size)
FROM (
    SELECT author AS member, sum(length(CAST(body AS BLOB)) + 256) AS size FROM messages GROUP BY 1
    UNION ALL
    SELECT uploader, sum(size) FROM files GROUP BY 1
) JOIN members ON members.id = member
GROUP BY 1;
