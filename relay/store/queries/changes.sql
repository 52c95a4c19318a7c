-- name: changes_of
SELECT * FROM changes WHERE delivery = ? ORDER BY fence;

-- name: changes_in_thread
SELECT * FROM changes WHERE thread = ? ORDER BY id;

-- name: work_with_change
SELECT * FROM work WHERE message = ? AND recipient = ? AND (changed_files OR branch IS NOT NULL);
