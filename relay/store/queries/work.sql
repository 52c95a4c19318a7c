-- Work: what an agent owes.

-- name: work_of
SELECT * FROM work WHERE message = ?;

-- name: work_of_many
SELECT * FROM work WHERE message IN (SELECT value FROM json_each(?));

-- name: work_to
SELECT * FROM work WHERE message = ? AND recipient = ?;

-- name: work_inbox
SELECT * FROM work INDEXED BY work_inbox WHERE recipient = ? AND open ORDER BY id;

-- name: work_inbox_in_channel
SELECT * FROM work INDEXED BY work_inbox_by_channel
WHERE recipient = ? AND channel = ? AND message <= ? AND open ORDER BY message;

-- name: newest_open_work
SELECT * FROM work INDEXED BY work_inbox_by_channel
WHERE recipient = ? AND channel = ? AND open ORDER BY message DESC LIMIT 50;

-- name: open_work_count
SELECT count(*) FROM (
    SELECT 1 FROM work INDEXED BY work_inbox_by_channel
    WHERE recipient = ? AND channel = ? AND open LIMIT 999
);

-- name: work_contracts
SELECT * FROM work INDEXED BY work_contracts
WHERE channel = ? AND contract AND verdict IS NULL AND state != 'cancelled' ORDER BY id DESC;

-- name: children
SELECT * FROM work WHERE parent = ? ORDER BY id;

-- name: queued_twin
SELECT * FROM work INDEXED BY work_twins
WHERE recipient = ? AND digest = ? AND state = 'queued' AND turn = 1 LIMIT 1;

-- name: lane
SELECT id, thread, since, not_before, turn = 1 AND NOT continued FROM work
INDEXED BY work_queue
WHERE recipient = ? AND channel = ? AND lane = ? AND state = 'queued'
    AND steer_state IS NOT 'waiting'
ORDER BY id;

-- name: active
SELECT * FROM work INDEXED BY work_active
WHERE recipient = ? AND (state = 'claimed' OR state = 'running');

-- name: interruption
SELECT * FROM work INDEXED BY work_queue
WHERE recipient = ?1 AND channel IN (SELECT value FROM json_each(?2))
    AND state = 'queued'
    AND (id > ?3 OR asker IN (SELECT value FROM json_each(?4)))
LIMIT 1;

-- name: open_work
SELECT * FROM work INDEXED BY work_board
WHERE channel = ? AND open ORDER BY id;

-- name: open_states
SELECT id, state FROM work INDEXED BY work_board
WHERE channel = ?1 AND open AND message >= ?2 AND steer_state IS NOT 'taken' AND (
    recipient IN (SELECT value FROM json_each(?3)) OR asker IN (SELECT value FROM json_each(?3))
) LIMIT ?4;

-- name: open_work_of
SELECT * FROM work INDEXED BY work_board
WHERE channel = ?1 AND open AND (?2 IS NULL OR ?2 IN (recipient, asker)) ORDER BY id;

-- name: backlog
SELECT * FROM work INDEXED BY work_board
WHERE channel = ?1 AND open AND state = 'queued' AND turn = 1 AND parent IS NULL AND (
    ?2 IS NULL
    OR recipient IN (SELECT value FROM json_each(?2)) OR asker IN (SELECT value FROM json_each(?2))
) ORDER BY id LIMIT ?3;

-- name: started_work
SELECT * FROM work INDEXED BY work_board
WHERE channel = ? AND open AND state != 'queued';

-- name: expired_work
SELECT * FROM work INDEXED BY work_board
WHERE channel = ? AND open AND since < ? LIMIT 200;

-- name: all_work
SELECT * FROM work INDEXED BY work_by_channel
WHERE channel = ? AND id < ? ORDER BY id DESC;

-- name: failed_lately
SELECT * FROM work WHERE id IN (
    SELECT id FROM work INDEXED BY work_by_channel WHERE channel = ?1 ORDER BY id DESC LIMIT 200
) AND id < ?2 AND state = 'failed' AND since > ?3 AND NOT (contract AND verdict IS NULL)
ORDER BY id DESC;

-- name: chain_totals
WITH RECURSIVE chain (id, turns, seconds, tokens, cost_usd) AS (
    SELECT id, turns, seconds, tokens, cost_usd FROM work WHERE id = ?
    UNION ALL
    SELECT child.id, child.turns, child.seconds, child.tokens, child.cost_usd
    FROM chain JOIN work AS child ON child.parent = chain.id
)
SELECT sum(turns), total(seconds), coalesce(sum(tokens), 0), sum(cost_usd) FROM chain;

-- name: board
SELECT * FROM work INDEXED BY work_board WHERE channel = ?1 AND id < ?2 AND open
UNION ALL
SELECT * FROM work INDEXED BY work_contracts
WHERE channel = ?1 AND id < ?2 AND contract AND verdict IS NULL AND state != 'cancelled' AND NOT open
ORDER BY id DESC;
