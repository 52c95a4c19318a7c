-- The advice to serve a stopped agent again needs this, after a restart of the relay too.
ALTER TABLE profiles ADD COLUMN worktree INTEGER NOT NULL DEFAULT 0;
