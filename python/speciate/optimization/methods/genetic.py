"""Park, Kim and Lee's reinforced genetic algorithm, and the plain one that it is compared with.

Each generation's similar candidates form groups, and one of each group is evaluated. The paper
leaves the GA open: this one uses binary tournaments, simulated binary crossover, polynomial
mutation, and keeps the best of parents and children. docs/methods/similarity.md has the details.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate import schedules
from speciate._validation import FloatArray
from speciate.operators._genetic import polynomial_mutation, select, simulated_binary_crossover
from speciate.operators._similarity import drop_out, z_for_share
from speciate.optimization.history import Evaluation, Generation
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.methods.convergence import GenerationStop

# Measured: see docs/benchmarks/similarity.md.
DEFAULT_Z = schedules.exponential(2.0, 0.02)
_UNIT_BOX = (0.0, 1.0)


class _Member(NamedTuple):
    """A member of the population. Members are ranked by the first three fields, in order."""

    violation: float  # of the constraint functions
    outcome_violation: float  # of the constraints that the objective returned
    value: float
    genes: FloatArray


@dataclass
class _Offspring:
    """One generation's candidates, and the outcomes of those that represent a group."""

    candidates: FloatArray
    representatives: NDArray[np.int64]
    z: float
    survivors: list[int]
    n_proposed: int = 0
    n_evaluated: int = 0
    has_start: bool = False
    outcomes: dict[int, _Member] = field(default_factory=dict)


class GeneticSearch(Search):
    """`method="similarity"`, and `method="plain"`, which drops nothing.

    `as_printed` leaves out this package's corrections. Similarity is then judged in the user's
    coordinates by Eq. 5, and dropped candidates are not replaced, so the population shrinks.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options, dimension = setup.options, setup.options.space.dimension
        self._setup, self._as_printed = setup, bool(options.as_printed)
        self._z = schedules.resolve(DEFAULT_Z if options.z is None else options.z)
        self._size = options.population_size or min(max(5 * dimension, 20), 100)
        self._stop, self._has_converged = None, False
        if options.tolerances:
            self._stop = GenerationStop(setup.history, options.tolerances, options.confidence)
        self._random = np.random.default_rng([setup.seed, 2])
        self._reference = np.full(dimension, 0.5) if setup.start is None else setup.start
        self._elite: list[_Member] = []
        self._latest: _Offspring | None = None
        self._unfinished: deque[_Offspring] = deque()
        self._tickets: dict[int, tuple[_Offspring, int]] = {}

    def propose(self, ticket: int) -> FloatArray | None:
        """Return the next survivor, breeding a new generation when this one has none left."""
        offspring = self._latest
        if offspring is None or offspring.n_proposed == len(offspring.survivors):
            bred = len(self.generations) + len(self._unfinished)
            # Breed once half the results are in. Later ones join the population on arrival.
            n_finished = len(offspring.outcomes) if offspring else 0
            too_early = offspring is not None and n_finished < len(offspring.survivors) / 2
            if too_early or bred >= self._setup.generation_limit:
                return None
            offspring = self._latest = self._breed()
            self._unfinished.append(offspring)
        index = offspring.survivors[offspring.n_proposed]
        offspring.n_proposed += 1
        self._tickets[ticket] = offspring, index
        candidate: FloatArray = offspring.candidates[index]
        return candidate

    def observe(self, ticket: int | None, evaluation: Evaluation) -> None:
        """Record a result, and close the generations that it completes."""
        if evaluation.is_fresh:
            self._setup.history.add_to_archive(evaluation)
        value = math.inf if evaluation.violation else evaluation.outcome.value
        genes = self._setup.options.space.to_unit(evaluation.row)
        # A failure ranks below any success, however infeasible that is.
        outcome_violation = evaluation.outcome.violation if value < math.inf else math.inf
        member = _Member(evaluation.violation, outcome_violation, value, genes)
        if ticket in self._tickets:
            offspring, index = self._tickets.pop(ticket)
            member = offspring.outcomes[index] = member._replace(genes=offspring.candidates[index])
            offspring.n_evaluated += evaluation.is_fresh
        if evaluation.is_fresh or evaluation.violation:
            self._elite.append(member)
        while self._unfinished and _is_complete(self._unfinished[0]):
            done = self._unfinished.popleft()
            counts = len(done.candidates) + done.has_start, done.n_evaluated + done.has_start
            self.generations.append(Generation(done.z, *counts))
            if self._stop is not None:
                self._has_converged = self._stop.test_generation()

    def has_converged(self) -> bool:
        return self._has_converged

    def _breed(self) -> _Offspring:
        if self._as_printed and self._latest:
            self._size = len(self._latest.survivors)
        self._elite = _best(self._elite, self._size)
        # A warm start can stand in for the random first generation, and x0 is one of its members.
        is_random = len(self._elite) < (1 if self._latest else self._size)
        has_start = is_random and self._latest is None and self._setup.start is not None
        shape = self._size - has_start, len(self._reference)
        candidates = self._random.random(shape) if is_random else self._children()
        representatives, z = self._groups(candidates)
        self._reference = candidates.mean(axis=0)  # Eq. 1
        survivors = np.unique(representatives).tolist()
        return _Offspring(candidates, representatives, z, survivors, has_start=has_start)

    def _children(self) -> FloatArray:
        # A dropped candidate competes once with its group's value; only evaluated members are kept.
        members = _best(self._elite + self._dropped(), self._size)
        ranked, rng = np.array([member.genes for member in members]), self._random
        chosen = select(-np.arange(len(ranked)), "tournament", size=self._size, rng=rng)
        parents = ranked[chosen]
        crossed = simulated_binary_crossover(parents, _UNIT_BOX, rng=rng)
        children = polynomial_mutation(crossed, _UNIT_BOX, rng=rng)
        known = {genes.tobytes() for genes in parents}
        if copies := [index for index, child in enumerate(children) if child.tobytes() in known]:
            children[copies] = polynomial_mutation(children[copies], _UNIT_BOX, 1.0, rng=rng)
        return children

    def _dropped(self) -> list[_Member]:
        offspring = self._latest
        if offspring is None or self._as_printed:
            return []
        return [
            member._replace(genes=offspring.candidates[index])
            for index, survivor in enumerate(offspring.representatives.tolist())
            if index != survivor and (member := offspring.outcomes.get(survivor))
        ]

    def _groups(self, candidates: FloatArray) -> tuple[NDArray[np.int64], float]:
        options, keep = self._setup.options, self._setup.options.keep or "farther"
        if options.method == "plain":
            return np.arange(len(candidates)), 0.0
        points, reference = candidates, self._reference
        if self._as_printed:
            from_unit = options.space.from_unit
            points, reference = np.array([*map(from_unit, points)]), np.array(from_unit(reference))
        if options.keep_share is None:
            z = self._z(self._setup.progress(len(self.generations)))
        else:
            z = z_for_share(points, reference, options.keep_share, keep=keep)
        return drop_out(points, reference, z, keep=keep, as_printed=self._as_printed), z


def _is_complete(offspring: _Offspring) -> bool:
    return len(offspring.outcomes) == len(offspring.survivors)


def _best(members: list[_Member], count: int) -> list[_Member]:
    return sorted(members, key=lambda member: member[:3])[:count]
