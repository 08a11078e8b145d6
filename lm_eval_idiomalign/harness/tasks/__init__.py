"""The classes that the task YAML names. They hold no protocol of their own."""

from lm_eval_idiomalign.harness.compat.version import check_version

check_version()
