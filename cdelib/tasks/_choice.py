"""Which task some data sets."""

from typing import Any

from cdelib.data import Images
from cdelib.tasks._images import ImageTask
from cdelib.tasks._pairs import PairTask
from cdelib.tasks._task import Task

TASKS: dict[str, type[Task]] = {task.noun: task for task in (PairTask, ImageTask)}


def task_for(data: Any) -> type[Task]:
    return ImageTask if isinstance(data, Images) else PairTask
