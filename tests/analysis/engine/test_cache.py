import weakref

from advisor.analysis.engine.cache import ResultCache


class Input:
    def __eq__(self, other):
        return True


def build_result(_):
    return object()


def test_a_result_is_cached_by_function_and_by_the_identity_of_the_argument():
    cache, first = ResultCache(), Input()
    result = cache.get(build_result, first)
    assert cache.get(build_result, Input()) is not result
    assert cache.get(id, first) == id(first)
    assert cache.get(build_result, first) is result
    assert ResultCache().get(build_result, first) is not result


def test_the_least_recently_used_argument_is_released():
    cache, recurring, references = ResultCache(), Input(), []
    result = cache.get(build_result, recurring)
    for _ in range(10):
        argument = Input()
        references.append(weakref.ref(argument))
        cache.get(build_result, argument)
        assert cache.get(build_result, recurring) is result
    assert sum(reference() is not None for reference in references) == 1
