"""Traversals of a directed graph. All are iterative, so depth is unlimited."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence

type Edges[T] = Mapping[T, Sequence[T]]


def find_reachable[T: Hashable](
    sources: Iterable[T], edges: Edges[T], excluded: Container[T] = ()
) -> dict[T, T]:
    """Maps each vertex at least one edge from `sources` to the first source that reaches it."""
    reached: dict[T, T] = {}
    for source in sources:
        pending = [source]
        for vertex in pending:
            for target in edges.get(vertex, ()):
                if target not in reached and target not in excluded:
                    reached[target] = source
                    pending.append(target)
    return reached


def sort_vertices[T: Hashable](vertices: Iterable[T], edges: Edges[T]) -> list[T]:
    """Reverse postorder: a topological order in which a loop begins at its entry vertex."""
    finished: list[T] = []
    visited: set[T] = set()
    for vertex in vertices:
        if vertex in visited:
            continue
        visited.add(vertex)
        path = [(vertex, iter(edges.get(vertex, ())))]
        while path:
            for target in path[-1][1]:
                if target not in visited:
                    visited.add(target)
                    path.append((target, iter(edges.get(target, ()))))
                    break
            else:
                finished.append(path.pop()[0])
    finished.reverse()
    return finished


def find_loops[T: Hashable](order: Sequence[T], reversed_edges: Edges[T]) -> dict[T, T]:
    """Maps each vertex on a loop to the loop's head. `order` is from `sort_vertices`."""
    loop_heads: dict[T, T] = {}
    visited: set[T] = set()
    for vertex in order:
        if vertex not in visited:
            loop = find_reachable([vertex], reversed_edges, visited)
            loop_heads |= loop
            visited.update(loop, [vertex])
    return loop_heads


def reverse_edges[T: Hashable](edges: Edges[T]) -> dict[T, list[T]]:
    reversed_edges: dict[T, list[T]] = {}
    for vertex, targets in edges.items():
        for target in targets:
            reversed_edges.setdefault(target, []).append(vertex)
    return reversed_edges
