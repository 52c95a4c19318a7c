-- Decisions, wrap-ups and webhooks.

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

-- name: latest_proposals
SELECT message FROM wrapups WHERE channel = ? ORDER BY version DESC LIMIT ?;
