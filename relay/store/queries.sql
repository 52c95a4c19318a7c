-- Every query that is not a plain insert, update or delete of one row.
-- One marked "scans" may read a whole table; a test holds all the others to an index.

-- ## Start-up and settings

-- name: settings (scans)
SELECT name, value FROM settings;

-- name: set_setting
INSERT OR REPLACE INTO settings VALUES (?, ?);

-- name: drop_setting
DELETE FROM settings WHERE name = ?;

-- name: all_members (scans)
SELECT * FROM members;

-- name: all_channels (scans)
SELECT * FROM channels;

-- name: all_seats (scans)
SELECT * FROM seats ORDER BY id;

-- name: all_webhooks (scans)
SELECT * FROM webhooks;

-- name: members_with_pushes (scans)
SELECT DISTINCT member FROM pushes;

-- name: open_wrapups (scans)
SELECT * FROM wrapups WHERE state = 'open';

-- name: queue_lengths (scans)
SELECT recipient, channel, lane, count(*) FROM deliveries INDEXED BY deliveries_queue
WHERE kind = 'work' AND state = 'queued' GROUP BY recipient, channel, lane;

-- name: live_work (scans)
SELECT * FROM deliveries INDEXED BY deliveries_board
WHERE kind = 'work' AND open AND via != 'serve';

-- name: stored_bytes (scans)
SELECT coalesce(sum(size), 0) FROM files;

-- name: any_human (scans)
SELECT 1 FROM members WHERE owner IS NULL LIMIT 1;

-- ## Signing in

-- name: token
SELECT * FROM tokens WHERE hash = ?;

-- name: tokens_of
SELECT * FROM tokens WHERE member = ?;

-- name: tokens_starting
SELECT * FROM tokens WHERE hash >= ?1 AND hash < ?1 || 'g';

-- name: turn_by_token
SELECT * FROM turns WHERE token = ?;

-- name: turns_with_token
SELECT * FROM turns INDEXED BY turns_unfinished WHERE agent = ? AND issuer = ? AND NOT ended;

-- name: invite
SELECT * FROM invites WHERE hash = ?;

-- name: unused_invites (scans)
SELECT * FROM invites WHERE used_by IS NULL AND expires > ? ORDER BY id;

-- name: receipt
SELECT op, reply FROM receipts WHERE member = ? AND key = ?;

-- name: keep_receipt
INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?, ?);

-- ## Grants

-- name: all_grants (scans)
SELECT agent, scope, subject, level FROM grants;

-- name: set_grant
INSERT OR REPLACE INTO grants VALUES (NULL, ?, ?, ?, ?);

-- name: drop_grant
DELETE FROM grants WHERE agent = ? AND scope = ? AND subject = ?;

-- ## The log

-- name: last_message
SELECT max(id) FROM messages WHERE id BETWEEN ? AND ?;

-- name: message_by_key
SELECT * FROM messages WHERE author = ? AND key = ?;

-- name: messages_forward
SELECT * FROM messages WHERE id BETWEEN ? AND ? ORDER BY id;

-- name: messages_backward
SELECT * FROM messages WHERE id BETWEEN ? AND ? ORDER BY id DESC;

-- name: thread_forward
SELECT * FROM messages WHERE id = ?3 AND id BETWEEN ?1 AND ?2
UNION ALL
SELECT * FROM messages WHERE thread = ?3 AND id BETWEEN ?1 AND ?2
ORDER BY id;

-- name: thread_backward
SELECT * FROM messages WHERE id = ?3 AND id BETWEEN ?1 AND ?2
UNION ALL
SELECT * FROM messages WHERE thread = ?3 AND id BETWEEN ?1 AND ?2
ORDER BY id DESC;

-- name: erased
SELECT id, redacts FROM messages INDEXED BY messages_that_redact
WHERE id BETWEEN ? AND ? AND redacts IS NOT NULL ORDER BY id DESC LIMIT 500;

-- name: message_start
SELECT coalesce(subject, substr(body, 1, 400)) FROM messages WHERE id = ?;

-- name: message_envelope
SELECT ts, kind, subject, length(CAST(body AS BLOB)), reply_to FROM messages WHERE id = ?;

-- name: unread_count
SELECT count(*) FROM (
    SELECT 1 FROM (SELECT author FROM messages WHERE id BETWEEN ? AND ? LIMIT 2000)
    WHERE author IS NOT ? LIMIT 999
);

-- name: search
-- ?3 is the longest word, which rules out most rows before the whole list (?4) is tried.
SELECT id FROM messages
WHERE id BETWEEN ?1 AND ?2
    AND (coalesce(folded, body) LIKE ?3 ESCAPE '\' OR subject LIKE ?3 ESCAPE '\')
    AND NOT EXISTS (
        SELECT 1 FROM json_each(?4)
        WHERE coalesce(folded, coalesce(subject, '') || ' ' || body) NOT LIKE value ESCAPE '\'
    )
ORDER BY id DESC LIMIT ?5;

-- name: forget_receipts_about
UPDATE receipts SET reply = NULL
WHERE ts >= ?1 AND instr(reply, ?2) AND (instr(reply, ?3) OR instr(reply, ?4));

-- ## Files

-- name: file_by_handle
SELECT * FROM files WHERE uploader = ? AND handle = ?;

-- name: files_of
SELECT * FROM files WHERE message = ? ORDER BY position;

-- name: abandoned_files
SELECT * FROM files WHERE message IS NULL AND created < ? LIMIT 5;

-- name: add_chunk
INSERT INTO chunks VALUES (?, ?, ?);

-- name: chunk
SELECT data FROM chunks WHERE file = ? AND number = ?;

-- name: drop_chunks
DELETE FROM chunks WHERE file = ?;

-- ## The ledger

-- name: deliveries_of
SELECT * FROM deliveries WHERE message = ? ORDER BY id;

-- name: deliveries_of_many
SELECT * FROM deliveries WHERE message IN (SELECT value FROM json_each(?)) ORDER BY id;

-- name: delivery_to
SELECT * FROM deliveries WHERE message = ? AND recipient = ?;

-- name: children
SELECT * FROM deliveries WHERE parent = ? ORDER BY id;

-- name: queued_twin
SELECT * FROM deliveries INDEXED BY deliveries_twins
WHERE recipient = ? AND digest = ? AND kind = 'work' AND state = 'queued' AND turn = 1 LIMIT 1;

-- name: lane
SELECT id, thread, not_before, turn = 1 AND NOT continued FROM deliveries
INDEXED BY deliveries_queue
WHERE recipient = ? AND channel = ? AND lane = ? AND kind = 'work' AND state = 'queued'
ORDER BY id;

-- name: active
SELECT * FROM deliveries INDEXED BY deliveries_active
WHERE recipient = ? AND (state = 'claimed' OR state = 'running');

-- name: interruption
SELECT * FROM deliveries INDEXED BY deliveries_queue
WHERE recipient = ?1 AND channel IN (SELECT value FROM json_each(?2))
    AND kind = 'work' AND state = 'queued'
    AND (id > ?3 OR asker IN (SELECT value FROM json_each(?4)))
LIMIT 1;

-- name: inbox
SELECT * FROM deliveries INDEXED BY deliveries_inbox WHERE recipient = ? AND open ORDER BY id;

-- name: inbox_in_channel
SELECT * FROM deliveries INDEXED BY deliveries_inbox_by_channel
WHERE recipient = ? AND channel = ? AND message <= ? AND open ORDER BY message;

-- name: newest_in_inbox
SELECT * FROM deliveries INDEXED BY deliveries_inbox_by_channel
WHERE recipient = ? AND channel = ? AND open ORDER BY message DESC LIMIT 50;

-- name: mail_count
SELECT count(*) FROM (
    SELECT 1 FROM deliveries INDEXED BY deliveries_inbox_by_channel
    WHERE recipient = ? AND channel = ? AND open LIMIT 999
);

-- name: news
SELECT * FROM deliveries INDEXED BY deliveries_news
WHERE recipient = ?1 AND ?2 IN (0, channel) AND open AND NOT announced ORDER BY id LIMIT 1;

-- name: unread_fyi
SELECT * FROM deliveries INDEXED BY deliveries_fyi
WHERE recipient = ? AND channel = ? AND kind = 'fyi' AND open ORDER BY id DESC LIMIT 40;

-- name: open_work
SELECT * FROM deliveries INDEXED BY deliveries_board
WHERE channel = ? AND kind = 'work' AND open ORDER BY id;

-- name: started_work
SELECT * FROM deliveries INDEXED BY deliveries_board
WHERE channel = ? AND kind = 'work' AND open AND state != 'queued';

-- name: expired_work
SELECT * FROM deliveries INDEXED BY deliveries_board
WHERE channel = ? AND kind = 'work' AND open AND since < ? LIMIT 200;

-- name: open_contracts
SELECT * FROM deliveries INDEXED BY deliveries_contracts
WHERE channel = ? AND contract AND verdict IS NULL AND state != 'cancelled';

-- name: board
SELECT * FROM deliveries INDEXED BY deliveries_board
WHERE channel = ?1 AND id < ?2 AND kind = 'work' AND open
UNION ALL
SELECT * FROM deliveries INDEXED BY deliveries_contracts
WHERE channel = ?1 AND id < ?2 AND contract AND verdict IS NULL AND state != 'cancelled'
    AND NOT (kind = 'work' AND open)
ORDER BY id DESC;

-- name: all_work
SELECT * FROM deliveries INDEXED BY deliveries_work
WHERE channel = ? AND id < ? AND kind = 'work' ORDER BY id DESC;

-- name: chain_totals
WITH RECURSIVE chain (id, turns, seconds, tokens, cost_usd) AS (
    SELECT id, turns, seconds, tokens, cost_usd FROM deliveries WHERE id = ?
    UNION ALL
    SELECT child.id, child.turns, child.seconds, child.tokens, child.cost_usd
    FROM chain JOIN deliveries AS child ON child.parent = chain.id
)
SELECT sum(turns), total(seconds), coalesce(sum(tokens), 0), sum(cost_usd) FROM chain;

-- ## Turns and what they cost

-- name: turn
SELECT * FROM turns WHERE delivery = ? AND fence = ?;

-- name: unfinished_turns
SELECT * FROM turns INDEXED BY turns_unfinished WHERE agent = ? AND home = ? AND NOT ended;

-- name: budgeted_turns
SELECT count(*) FROM turns WHERE agent = ? AND ts > ? AND budgeted;

-- name: nth_newest_budgeted_turn
SELECT ts FROM turns WHERE agent = ? AND ts > ? AND budgeted ORDER BY ts DESC LIMIT 1 OFFSET ?;

-- name: spend
INSERT INTO spending VALUES (?1, ?2, ?3, ?4, 1, ?5, ?6, ?7)
ON CONFLICT DO UPDATE SET
    turns = turns + 1,
    seconds = seconds + ?5,
    tokens = tokens + ?6,
    cost_usd = coalesce(cost_usd + ?7, cost_usd, ?7);

-- name: dollars_spent
SELECT total(cost_usd) FROM spending WHERE day = ? AND agent = ?;

-- name: spending_since
SELECT agent, day, sum(turns), sum(seconds), sum(tokens), sum(cost_usd) FROM spending
WHERE day >= ? AND channel = ? AND first_seq >= ? GROUP BY day, agent;

-- ## Decisions, wrap-up and webhooks

-- name: pending_decisions
SELECT * FROM decisions WHERE channel = ? AND state = 'pending' ORDER BY id;

-- name: settled_decisions
SELECT * FROM decisions WHERE id BETWEEN ? AND ? AND state != 'pending' ORDER BY id DESC LIMIT 50;

-- name: decisions_of
SELECT * FROM decisions WHERE delivery = ? ORDER BY id;

-- name: latest_wrapup
SELECT * FROM wrapups WHERE channel = ? ORDER BY version DESC LIMIT 1;

-- name: pushes_for
SELECT * FROM pushes WHERE member = ? ORDER BY id;

-- ## Housekeeping

-- name: drop_old_receipts
DELETE FROM receipts WHERE rowid IN (SELECT rowid FROM receipts WHERE ts < ? LIMIT 2000);

-- name: drop_old_invites (scans)
DELETE FROM invites WHERE expires < ?;

-- ## Restoring a backup

-- name: mark_restored_logs (scans)
UPDATE channels SET restored_seq = coalesce(
    (SELECT max(id) FROM messages WHERE id >> 40 = channels.id AND id >= channels.id << 40
        AND id < (channels.id + 1) << 40) & ((1 << 40) - 1),
    0
);

-- name: mark_restored_work (scans)
UPDATE deliveries SET restored = 1 WHERE kind = 'work' AND open;

-- name: skip_used_ids (scans)
-- Ids handed out after the backup live on in homes and journals, so none may come round again.
INSERT OR REPLACE INTO sqlite_sequence (rowid, name, seq)
SELECT (SELECT rowid FROM sqlite_sequence WHERE name = ?1), ?1,
    max(coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?1), 0) + 1000000, ?2);
