"""A Sphinx extension: the Binder, Colab and repository buttons appear once `_config.yml` names a repository."""

from typing import Any


def setup(app: Any) -> dict[str, bool]:
    app.connect("config-inited", _choose_buttons, priority=1)
    return {"parallel_read_safe": True}


def _choose_buttons(_: Any, config: Any) -> None:
    options = config.html_theme_options
    options.update({"use_repository_button": True} if options.get("repository_url") else {"launch_buttons": {}})
