-- The address of the member's web page, for a link to what is pushed.
ALTER TABLE webhooks ADD COLUMN page TEXT NOT NULL DEFAULT '';
