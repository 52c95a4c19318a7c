-- Clients' keys begin with the time. With the key first, everyone's newest share a page, so a
-- commit of many members' messages writes that one page, and not one for each member.
DROP INDEX messages_one_per_key;
CREATE UNIQUE INDEX messages_one_per_key ON messages (key, author) WHERE key IS NOT NULL;
