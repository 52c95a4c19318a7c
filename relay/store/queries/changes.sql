-- name: changes_of
SELECT * FROM changes WHERE delivery = ? ORDER BY fence;

-- name: changes_in_thread
SELECT * FROM changes WHERE thread = ? ORDER BY id;
