"""What the released code wrote. README.md describes the folders. Copy what you want to change."""

import shutil
from pathlib import Path

import pytest


def _unpacked(commit, factory):
    folder = factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name(f"{commit}.tar.xz"), folder)
    return folder


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The files of 0.1.0."""
    return _unpacked("78ada3a", tmp_path_factory)


@pytest.fixture(scope="session")
def stored_020(tmp_path_factory):
    """The files of 0.2.0."""
    return _unpacked("5225e44", tmp_path_factory)
