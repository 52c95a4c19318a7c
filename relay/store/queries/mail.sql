-- Mail: what is only to be read.

-- name: mail_of
SELECT * FROM mail WHERE message = ?;

-- name: mail_of_many
SELECT * FROM mail WHERE message IN (SELECT value FROM json_each(?));

-- name: mail_to
SELECT * FROM mail WHERE message = ? AND recipient = ?;

-- name: mail_inbox
SELECT * FROM mail INDEXED BY mail_inbox WHERE recipient = ? AND open ORDER BY id;

-- name: mail_inbox_in_channel
SELECT * FROM mail INDEXED BY mail_inbox_by_channel
WHERE recipient = ? AND channel = ? AND message <= ? AND open ORDER BY message;

-- name: newest_open_mail
SELECT * FROM mail INDEXED BY mail_inbox_by_channel
WHERE recipient = ? AND channel = ? AND open ORDER BY message DESC LIMIT 50;

-- name: newest_mentions
SELECT * FROM mail INDEXED BY mail_inbox_by_channel
WHERE recipient = ? AND channel = ? AND open AND kind = 'mention' ORDER BY message DESC LIMIT ?;

-- name: open_mail_count
SELECT count(*) FROM (
    SELECT 1 FROM mail INDEXED BY mail_inbox_by_channel
    WHERE recipient = ? AND channel = ? AND open LIMIT 999
);

-- name: mail_contracts
SELECT * FROM mail INDEXED BY mail_contracts
WHERE channel = ? AND contract AND verdict IS NULL AND state != 'cancelled' ORDER BY id DESC;

-- name: news
SELECT * FROM mail INDEXED BY mail_news
WHERE recipient = ?1 AND ?2 IN (0, channel) AND open AND NOT announced ORDER BY id LIMIT 1;

-- name: unread_fyi_count
SELECT count(*) FROM (
    SELECT 1 FROM mail INDEXED BY mail_fyi WHERE recipient = ? AND kind = 'fyi' AND open LIMIT ?
);

-- name: unread_fyi
SELECT messages.id, messages.thread, author, origin
FROM mail INDEXED BY mail_fyi CROSS JOIN messages ON messages.id = message
WHERE recipient = ? AND channel = ? AND mail.kind = 'fyi' AND open ORDER BY mail.id DESC LIMIT 2000;
