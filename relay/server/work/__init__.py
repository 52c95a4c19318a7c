"""The ledger: mail to be read, work that is owed, and all that moves it."""
