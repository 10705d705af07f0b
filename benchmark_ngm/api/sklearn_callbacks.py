"""scikit-learn's callbacks, which `set_callbacks` takes from its version 1.9 on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from benchmark_ngm.api.running import Run, Watcher


@contextmanager
def fit_tasks(
    estimator: Any, max_iter: int, attributes: Callable[[Any], dict[str, Any]], **data: Any
) -> Iterator[Watcher]:
    """The fit is one task, with a subtask for each iteration. `attributes` are those for a θ.

    Nothing says that an iteration is the last until the next has begun, so the last task is empty.
    """
    from sklearn.callback._callback_support import callback_management_context

    with callback_management_context(estimator):
        root = estimator._init_callback_context(max_subtasks=max_iter + 1)
        root.call_on_fit_task_begin(estimator=estimator, **data)
        task = root.subcontext("arngm-iteration")
        task.call_on_fit_task_begin(estimator=estimator, **data)
        done = 0

        def watch(run: Run) -> bool:
            nonlocal task, done
            if run.iteration == done:
                return False
            done = run.iteration
            state = data | {"reconstruction_attributes": lambda: attributes(run.theta())}
            stops = task.call_on_fit_task_end(estimator=estimator, **state)
            task = root.subcontext("arngm-iteration")
            task.call_on_fit_task_begin(estimator=estimator, **state)
            return bool(stops)

        yield watch
        task.call_on_fit_task_end(estimator=estimator, **data)
        root.call_on_fit_task_end(estimator=estimator, reconstruction_attributes={}, **data)
