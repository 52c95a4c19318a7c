-- Columns are in the order of the fields in rows.py, which says what they mean.

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE members (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    org TEXT NOT NULL,
    key TEXT NOT NULL,
    owner INTEGER,
    front INTEGER,
    admin INTEGER NOT NULL,
    removed INTEGER NOT NULL,
    paused INTEGER NOT NULL,
    sandboxed INTEGER,
    budget_turns INTEGER NOT NULL,
    budget_usd REAL NOT NULL,
    hold TEXT,
    hold_until REAL NOT NULL,
    hold_detail TEXT,
    last_seen REAL,
    first_channel INTEGER
) STRICT;
CREATE UNIQUE INDEX members_one_per_address ON members (key) WHERE NOT removed;

CREATE TABLE tokens (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    member INTEGER NOT NULL,
    created REAL NOT NULL,
    issuer TEXT
) STRICT;
CREATE INDEX tokens_by_member ON tokens (member);

CREATE TABLE invites (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    org TEXT NOT NULL,
    expires REAL NOT NULL,
    inviter INTEGER,
    channel INTEGER,
    member INTEGER,
    history INTEGER NOT NULL,
    used_by TEXT
) STRICT;

CREATE TABLE channels (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    key TEXT NOT NULL UNIQUE,
    guard INTEGER NOT NULL,
    pair TEXT UNIQUE,
    streak INTEGER NOT NULL,
    paused INTEGER NOT NULL,
    archived INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    restored_seq INTEGER NOT NULL
) STRICT;

CREATE TABLE charters (
    id INTEGER PRIMARY KEY,
    body TEXT NOT NULL,
    edited INTEGER NOT NULL
) STRICT;

CREATE TABLE seats (
    id INTEGER PRIMARY KEY,
    channel INTEGER NOT NULL,
    member INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    read_seq INTEGER NOT NULL,
    role TEXT NOT NULL,
    role_by INTEGER,
    moderator INTEGER NOT NULL,
    overseer INTEGER NOT NULL,
    UNIQUE (channel, member)
) STRICT;

CREATE TABLE grants (
    id INTEGER PRIMARY KEY,
    agent INTEGER NOT NULL,
    scope TEXT NOT NULL,
    subject TEXT NOT NULL,
    level TEXT NOT NULL,
    UNIQUE (agent, scope, subject)
) STRICT;

CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    ts REAL NOT NULL,
    author INTEGER,
    kind TEXT NOT NULL,
    thread INTEGER,
    reply_to INTEGER,
    origin TEXT NOT NULL,
    key TEXT,
    files INTEGER NOT NULL,
    late INTEGER NOT NULL,
    redacted INTEGER NOT NULL,
    redacts INTEGER,
    subject TEXT,
    body TEXT NOT NULL,
    folded TEXT
) STRICT;
CREATE UNIQUE INDEX messages_one_per_key ON messages (author, key) WHERE key IS NOT NULL;
CREATE INDEX messages_that_redact ON messages (id, redacts) WHERE redacts IS NOT NULL;
CREATE INDEX messages_by_thread ON messages (thread) WHERE thread IS NOT NULL;

CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uploader INTEGER NOT NULL,
    handle TEXT NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    created REAL NOT NULL,
    chunks INTEGER NOT NULL,
    complete INTEGER NOT NULL,
    message INTEGER,
    position INTEGER NOT NULL,
    UNIQUE (uploader, handle)
) STRICT;
CREATE INDEX files_by_message ON files (message, position);

CREATE TABLE chunks (
    file INTEGER NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (file, number)
) STRICT;

CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    thread INTEGER NOT NULL,
    recipient INTEGER NOT NULL,
    asker INTEGER,
    kind TEXT NOT NULL,
    since REAL NOT NULL,
    state TEXT NOT NULL,
    open INTEGER NOT NULL,
    reason TEXT,
    detail TEXT,
    answer INTEGER,
    announced INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    digest BLOB,
    origin TEXT NOT NULL,
    heard TEXT NOT NULL,
    level TEXT,
    tier TEXT,
    parent INTEGER,
    depth INTEGER NOT NULL,
    rounds INTEGER NOT NULL,
    told INTEGER,
    turn INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    in_attempt INTEGER NOT NULL,
    retries INTEGER NOT NULL,
    not_before REAL NOT NULL,
    held_since REAL,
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
    contract INTEGER NOT NULL,
    due REAL,
    overdue INTEGER NOT NULL,
    accepted INTEGER NOT NULL,
    blocker INTEGER NOT NULL,
    verdict TEXT
) STRICT;
CREATE UNIQUE INDEX deliveries_one_per_recipient ON deliveries (message, recipient);
CREATE INDEX deliveries_queue ON deliveries (recipient, channel, lane)
    WHERE kind = 'work' AND state = 'queued';
CREATE INDEX deliveries_twins ON deliveries (recipient, digest)
    WHERE kind = 'work' AND state = 'queued';
CREATE INDEX deliveries_active ON deliveries (recipient)
    WHERE state = 'claimed' OR state = 'running';
CREATE INDEX deliveries_inbox ON deliveries (recipient) WHERE open;
CREATE INDEX deliveries_inbox_by_channel ON deliveries (recipient, channel, message) WHERE open;
CREATE INDEX deliveries_news ON deliveries (recipient) WHERE open AND NOT announced;
CREATE INDEX deliveries_fyi ON deliveries (recipient, channel) WHERE kind = 'fyi' AND open;
CREATE INDEX deliveries_board ON deliveries (channel) WHERE kind = 'work' AND open;
CREATE INDEX deliveries_work ON deliveries (channel) WHERE kind = 'work';
CREATE INDEX deliveries_contracts ON deliveries (channel) WHERE contract AND verdict IS NULL;
CREATE INDEX deliveries_by_parent ON deliveries (parent) WHERE parent IS NOT NULL;

CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    delivery INTEGER NOT NULL,
    fence INTEGER NOT NULL,
    agent INTEGER NOT NULL,
    ts REAL NOT NULL,
    budgeted INTEGER NOT NULL,
    home TEXT,
    instance TEXT,
    token TEXT,
    issuer TEXT,
    ended INTEGER NOT NULL,
    UNIQUE (delivery, fence)
) STRICT;
CREATE INDEX turns_unfinished ON turns (agent) WHERE NOT ended;
CREATE UNIQUE INDEX turns_one_per_token ON turns (token) WHERE token IS NOT NULL;
CREATE INDEX turns_budgeted ON turns (agent, ts) WHERE budgeted;

-- `first_seq` is that of the latest guest who could see the request, so that a guest's totals can
-- leave out what came before them.
CREATE TABLE spending (
    day TEXT NOT NULL,
    agent INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    turns INTEGER NOT NULL,
    seconds REAL NOT NULL,
    tokens INTEGER NOT NULL,
    cost_usd REAL,
    PRIMARY KEY (day, agent, channel, first_seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    channel INTEGER NOT NULL,
    agent INTEGER NOT NULL,
    kind TEXT NOT NULL,
    options TEXT NOT NULL,
    delivery INTEGER,
    call TEXT,
    level TEXT,
    state TEXT NOT NULL,
    answer INTEGER,
    told INTEGER
) STRICT;
CREATE INDEX decisions_pending ON decisions (channel) WHERE state = 'pending';
CREATE INDEX decisions_by_delivery ON decisions (delivery) WHERE delivery IS NOT NULL;
CREATE UNIQUE INDEX decisions_one_approval ON decisions (delivery)
    WHERE kind = 'request' AND state = 'pending';

CREATE TABLE wrapups (
    id INTEGER PRIMARY KEY,
    channel INTEGER NOT NULL,
    version INTEGER NOT NULL,
    proposer INTEGER NOT NULL,
    message INTEGER NOT NULL,
    waiting TEXT NOT NULL,
    ready TEXT NOT NULL,
    state TEXT NOT NULL,
    UNIQUE (channel, version)
) STRICT;
CREATE UNIQUE INDEX wrapups_one_open ON wrapups (channel) WHERE state = 'open';

CREATE TABLE webhooks (
    id INTEGER PRIMARY KEY,
    url TEXT NOT NULL,
    secret TEXT NOT NULL,
    format TEXT NOT NULL,
    last_error TEXT
) STRICT;

CREATE TABLE pushes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    member INTEGER NOT NULL,
    delivery INTEGER NOT NULL,
    tries INTEGER NOT NULL
) STRICT;
CREATE INDEX pushes_by_member ON pushes (member);

-- Replies to recent writes, so that a repeated one is answered and not done again.
CREATE TABLE receipts (
    member INTEGER NOT NULL,
    key TEXT NOT NULL,
    ts REAL NOT NULL,
    op TEXT NOT NULL,
    reply BLOB,
    PRIMARY KEY (member, key)
) STRICT;
CREATE INDEX receipts_by_age ON receipts (ts);
