-- What the relay loads as it starts, and its settings.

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

-- name: any_human (scans)
SELECT 1 FROM members WHERE owner IS NULL LIMIT 1;

-- name: queue_lengths (scans)
SELECT recipient, channel, lane, count(*) FROM work INDEXED BY work_queue
WHERE state = 'queued' GROUP BY recipient, channel, lane;

-- name: live_work (scans)
SELECT * FROM work INDEXED BY work_board WHERE open AND via != 'serve';

-- name: last_delivery
SELECT max(coalesce((SELECT max(id) FROM work), 0), coalesce((SELECT max(id) FROM mail), 0));

-- name: file_bytes (scans)
SELECT uploader, sum(size) FROM files GROUP BY uploader;

-- name: all_accounts (scans)
SELECT name, stored FROM accounts;

-- name: unused_bytes
SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size;
