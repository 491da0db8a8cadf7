"""advisor.toml for labs."""

import tomli_w


def write_profile(path, **labs):
    """`write_profile(path, production=one, staging=other)` names each lab as a stack."""
    path.write_text(tomli_w.dumps({"stacks": {name: lab.profile for name, lab in labs.items()}}))
    return path
