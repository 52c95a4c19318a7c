"""The parts of `tests.mock_model`."""
