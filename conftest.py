"""Without the plugin, `pytest` would pass over properties/ and regressions/ in silence."""

import pytest

from chatfuzz import plugin


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # The entry point has done this already, unless loading is turned off or the install is out of date.
    if not pluginmanager.is_registered(plugin):
        pluginmanager.register(plugin, "chatfuzz")
