"""The answers of `why` and `what-if`, from the history."""
