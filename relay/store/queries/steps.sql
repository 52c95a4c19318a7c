-- Turns' steps, steers, and the digest.

-- name: step_batches_after
SELECT * FROM step_batches WHERE delivery = ? AND (fence, stop) > (?, ?) ORDER BY fence, stop;

-- name: latest_step_places
SELECT fence, start, stop, last FROM step_batches WHERE delivery = ?
ORDER BY fence DESC, stop DESC LIMIT 2;

-- name: pieces_stored
SELECT max(stop) FROM step_batches WHERE delivery = ? AND fence = ?;

-- name: old_step_logs
SELECT * FROM step_logs INDEXED BY step_logs_by_age WHERE NOT erased AND updated < ? LIMIT 200;

-- name: step_log_to_erase
SELECT * FROM step_logs INDEXED BY step_logs_to_erase WHERE erased AND size > 0 AND id > 0 LIMIT 1;

-- name: step_batch_sizes
SELECT id, length(tools) + length(box) FROM step_batches WHERE delivery = ? LIMIT 200;

-- name: drop_step_batch
DELETE FROM step_batches WHERE id = ?;

-- name: waiting_steers
SELECT * FROM work INDEXED BY work_steers WHERE steers = ? AND steer_state = 'waiting' ORDER BY id;

-- name: work_ended_since
SELECT * FROM work INDEXED BY work_ended WHERE channel = ? AND NOT open AND since > ?
ORDER BY since DESC LIMIT ?;

-- name: looked
SELECT looked FROM looks WHERE member = ?;

-- name: mark_looked
INSERT INTO looks VALUES (?1, ?2) ON CONFLICT DO UPDATE SET looked = max(looked, ?2);
