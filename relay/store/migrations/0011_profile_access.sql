-- Without these, the advice to serve an agent again would let it edit its owner's checkout.
ALTER TABLE profiles ADD COLUMN read_only INTEGER NOT NULL DEFAULT 0;
ALTER TABLE profiles ADD COLUMN workers INTEGER NOT NULL DEFAULT 0;
