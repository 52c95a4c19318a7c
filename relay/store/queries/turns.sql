-- Turns, and what they cost.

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
