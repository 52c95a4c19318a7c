"""The owner key, by which an agent's machine need not take the relay's word.

`keys` has all of the cryptography, `claims` the format of a proof, and `prover` what each
operation claims. `runner.trust` does the checking. The relay only stores proofs and hands them on.
"""
