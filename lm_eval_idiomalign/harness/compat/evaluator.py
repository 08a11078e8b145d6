"""Where our tasks reach into the evaluator. Each change leaves other people's tasks as they were."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lm_eval import evaluator_utils
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM, CachingLM
from lm_eval.api.task import ConfigurableTask

REQUEST_TYPE = "idiomalign"


@dataclass(eq=False)
class Request(Instance):
    task: Any = field(default=None, repr=False)
    kind: str = "generate_until"
    """The harness's own type for this request."""
    filler: bool = False
    """Evens out the ranks' counts, and is never sent."""


class RoutedTask(ConfigurableTask):
    """A task whose requests and scores the evaluator hands to us."""

    def submit(self, requests: Sequence[Instance], fillers: Sequence[Instance]) -> list[Request]:
        """Give the evaluator this rank's requests. Returns the objects that will hold their responses."""
        routed = [self._route(request, filler=False) for request in requests]
        self._instances = routed + [self._route(request, filler=True) for request in fillers]
        return routed

    def _route(self, request: Instance, filler: bool) -> Request:
        fields = vars(request) | {"request_type": REQUEST_TYPE}
        return Request(**fields, task=self, kind=request.request_type, filler=filler)

    @property
    def predict_only(self) -> bool:
        return "bypass" in self._metric_fn_list

    def aggregate(self, raw_metrics: dict[tuple[str, str], list[Any]]) -> tuple[dict[str, Any], int]:
        """The subtask's row of the results, and the number of docs scored."""
        raise NotImplementedError


@cache
def install(answer: Callable[[Any, list[Any]], list[Any]]) -> None:
    """Route our requests to `answer(lm, requests)`, and our scores to each task's `aggregate`."""
    # Tasks get no handle on the model, but the evaluator calls the method named by a request's type.
    setattr(LM, REQUEST_TYPE, answer)
    setattr(CachingLM, REQUEST_TYPE, answer)

    stock = evaluator_utils._compute_task_aggregations

    def aggregate(task: Any, raw_metrics: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(task, RoutedTask) and not task.predict_only:
            return task.aggregate(raw_metrics)
        return stock(task, raw_metrics, *args, **kwargs)

    evaluator_utils._compute_task_aggregations = aggregate


def allow_idle_ranks(lm: Any) -> None:
    """Let a rank have no item of a task. The evaluator expects every metric from every rank."""
    if "gather_object" in vars(lm):
        return
    stock_gather = lm.gather_object

    def gather_object(obj: Any, dst: int = 0) -> Any:
        if isinstance(obj, dict):
            obj = {task: defaultdict(list) if metrics == {} else metrics for task, metrics in obj.items()}
        return stock_gather(obj, dst=dst)

    lm.gather_object = gather_object
