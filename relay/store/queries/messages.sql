-- The log.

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
SELECT id, thread, author, origin, ts FROM messages
WHERE id BETWEEN ?1 AND ?2
    AND (coalesce(folded, body) LIKE ?3 ESCAPE '\' OR subject LIKE ?3 ESCAPE '\')
    AND NOT EXISTS (
        SELECT 1 FROM json_each(?4)
        WHERE coalesce(folded, coalesce(subject, '') || ' ' || body) NOT LIKE value ESCAPE '\'
    )
ORDER BY id DESC;

-- name: envelopes_forward
SELECT id, thread, author, origin FROM messages WHERE id BETWEEN ? AND ? ORDER BY id;

-- name: envelopes_backward
SELECT id, thread, author, origin FROM messages WHERE id BETWEEN ? AND ? ORDER BY id DESC;

-- name: latest_authored
SELECT id FROM messages WHERE id BETWEEN ? AND ? AND author IS NOT NULL ORDER BY id DESC LIMIT ?;
