-- A tool call in plain words, and the rule that its owner may keep as a row of `grants`.
ALTER TABLE decisions ADD COLUMN summary TEXT;
ALTER TABLE decisions ADD COLUMN keeps TEXT;
