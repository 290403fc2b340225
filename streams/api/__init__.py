"""A module for each kind of object that is watched. `registry` lists them, and `kind` says what each holds."""
