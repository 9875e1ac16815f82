"""A Sphinx extension: the Binder, Colab and repository buttons appear once `_config.yml` names a repository."""

from typing import Any


def setup(app: Any) -> dict[str, bool]:
    app.connect("config-inited", _choose_buttons, priority=1)
    app.connect("html-page-context", _without_thebe, priority=900)
    return {"parallel_read_safe": True}


def _choose_buttons(_: Any, config: Any) -> None:
    options = config.html_theme_options
    if options.get("repository_url"):
        options["use_repository_button"] = True
    else:
        options["launch_buttons"] = {}


def _without_thebe(app: Any, page: str, template: str, context: Any, tree: Any) -> None:
    """Its button is off, but its scripts are still added, one of them twice, which is an error in the browser."""
    scripts = context.get("script_files", [])
    scripts[:] = [one for one in scripts if "thebe" not in f"{one.filename} {one.attributes.get('body')}".lower()]
