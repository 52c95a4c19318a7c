-- Attachments.

-- name: file_by_handle
SELECT * FROM files WHERE uploader = ? AND handle = ?;

-- name: files_of
SELECT * FROM files WHERE message = ? AND position >= 0 ORDER BY position;

-- name: abandoned_files
SELECT * FROM files WHERE message IS NULL AND created < ? LIMIT 5;

-- name: put_chunk
INSERT INTO chunks VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET data = excluded.data;

-- name: chunk
SELECT data FROM chunks WHERE file = ? AND number = ?;

-- name: unsent_copies
SELECT * FROM files WHERE message IS NULL AND sha256 = ? AND uploader = ?;

-- name: mark_dropped
INSERT INTO dropped_files VALUES (?);

-- name: next_dropped
SELECT min(id) FROM dropped_files;

-- name: unmark_dropped
DELETE FROM dropped_files WHERE id = ?;

-- name: drop_chunks
DELETE FROM chunks WHERE rowid IN (SELECT rowid FROM chunks WHERE file = ? LIMIT ?);
