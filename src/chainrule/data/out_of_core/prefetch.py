"""Reading the next item on a thread while the current one is in use."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch_items[T](items: Iterable[T]) -> Iterator[T]:
    """Yield ``items``, none of which may be None, each produced one step ahead by a thread."""
    iterator = iter(items)
    with ThreadPoolExecutor(1, "chainrule-reader") as executor:
        next_item = executor.submit(next, iterator, None)
        while (item := next_item.result()) is not None:
            next_item = executor.submit(next, iterator, None)
            yield item
