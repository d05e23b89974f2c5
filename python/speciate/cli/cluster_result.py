"""The result of `speciate cluster` as sentences, tables, JSON and a report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from speciate._messages import counted, listed
from speciate.cli.output import Listing, readable
from speciate.io import Table
from speciate.tables.features import Category, Flag, Place, Vector, name_of
from speciate.tables.fit import TableFit
from speciate.tables.notes import notes_on_fit

_SCALINGS = {
    "auto": "Each column was scaled by its range without far values, and flags and categories were "
    "held down (--scale auto).",
    "cosine": "Only each row's direction counts, and centres have length 1 (--metric cosine).",
    "vector": "The vectors were taken as they are; for their directions, see --metric cosine.",
    "none": "Columns were not scaled, so those with the widest spread count most.",
    "max": "Each column was divided by its largest magnitude (--scale max).",
    "range": "Each column was scaled to run from 0 to 1 (--scale range).",
    "standard": "Each column was scaled to a standard deviation of 1 (--scale standard).",
}
_SIDE_BY_SIDE = 8  # with more clusters, each gets a row
_TERMINAL_CLUSTERS, _TERMINAL_ROWS, _REPORT_ROWS, _REPORT_COLUMNS = 20, 60, 500, 50
_STABLE, _UNSTABLE = 0.75, 0.6  # Hennig's marks for a cluster that holds, and one not to trust


def _cut(text: str, most: int) -> str:
    return text.strip() if len(text.strip()) <= most else text.strip()[: most - 1] + "…"


@dataclass
class ClusterResults:
    """A table, its clusters, and the settings that found them."""

    table: Table
    fit: TableFit
    settings: dict[str, Any]

    def findings(self, most: int = _TERMINAL_CLUSTERS) -> list[str]:
        """Say what was found, with a sentence for the `most` first clusters, and from what."""
        model, choice = self.fit.model, self.fit.choice
        n_rows = sum(cluster.rows for cluster in model.clusters)
        terms = "1 - cosine" if model.metric else "squared distances"
        lines = [
            f"{counted(n_rows, 'row')} in {counted(len(model.clusters), 'cluster')}, with inertia "
            f"{readable(model.inertia)} (the sum of {terms} to the centres; "
            "lower is better).",
        ]
        if choice:
            tried = f"{min(choice.scores)} to {max(choice.scores)}"
            lines += [f"k was chosen from {tried} by its mean silhouette.", choice.message]
        lines += map(self._sentence, range(min(len(model.clusters), most)))
        used = [repr(name) if "," in name else name for name in model.columns]
        lines.append(f"Columns used: {listed(used)}.")
        if left_out := self.fit.selection.left_out:
            others = listed([f"{name} ({reason})" for name, reason in left_out.items()])
            lines.append(f"Columns not used: {others}.")
        if len(describing := self.fit.selection.describing) > len(model.columns):
            said = f"{len(describing)} columns of categories only describe the clusters"
            lines.append(f"{said}; see --categories.")
        lines += [
            f"{name_of(each)} were read as a place."
            for each in model.features
            if isinstance(each, Place)
        ]
        if self.settings.keys() & {"size_min", "size_max"}:
            lines.append(
                "The sizes are limited, so a row near a border may not be in its nearest cluster."
            )
        is_one_vector = len(model.features) == 1 and isinstance(model.features[0], Vector)
        scaling = model.metric or ("vector" if is_one_vector else model.scale or "none")
        return [*lines, *self._notes(), _SCALINGS[scaling]]

    def _notes(self) -> list[str]:
        return notes_on_fit(self.table, self.fit.model, self.fit.coordinates)

    def _sentence(self, at: int) -> str:
        cluster = self.fit.model.clusters[at]
        if not cluster.rows:
            return f"Cluster {at}: no row belongs to it."
        facts = counted(cluster.rows, "row")
        if cluster.weight is not None:
            facts += f" of weight {readable(cluster.weight)}"
        if cluster.stability is not None:
            share = round(cluster.stability, 2)
            word = "stable" if share >= _STABLE else "unstable" if share < _UNSTABLE else "doubtful"
            facts += f"; {word} under resampling, {share:.2f}"
        typical = ", ".join(map(self._row_name, self.fit.typical_rows[at]))
        return f"Cluster {at} ({facts}): {cluster.description} Typical rows: {typical}."

    def _row_name(self, row: int) -> str:
        naming = self.fit.selection.naming
        name = naming and _cut(self.table.row(row)[self.table.names.index(naming)], 30)
        name = f"{naming} {name}" if name and name.isdecimal() else name
        return f"{self.table.row_numbers[row]}{f' ({name})' if name else ''}"

    def _centres(self, most_rows: int, most_columns: int) -> Listing:
        model = self.fit.model
        is_transposed = len(model.clusters) <= _SIDE_BY_SIDE
        k, d = (most_columns, most_rows) if is_transposed else (most_rows, most_columns)
        shares = {
            name: share
            for each, share in zip(model.features, model.separation, strict=True)
            for name in each.columns
        }
        first = set(sorted(shares, key=lambda name: -shares[name])[:d])
        names = [name for name in model.columns if name in first]
        seconds = {name for each in model.features for name in each.columns[1:]}  # of a pair
        units = dict(zip(self.table.names, self.table.units, strict=True))
        grid: list[list[Any]] = [
            [
                "cluster",
                "rows",
                *(_cut(name, 50) + f" [{units[name]}]" * bool(units[name]) for name in names),
            ],
            *(
                [str(at), each.rows, *self._cells(model.values_of(each), each.center, names)]
                for at, each in enumerate(model.clusters[:k])
            ),
            [
                "all",
                sum(each.rows for each in model.clusters),
                *self._cells(model.values_at(model.mean), model.mean, names),
            ],
            [
                "separation",
                "",
                *("" if name in seconds else f"{shares[name]:.0%}" for name in names),
            ],
        ]
        header, *rows = zip(*grid, strict=True) if is_transposed else grid
        title = "Centres in the table's units, and each column's share of the separation"
        if len(names) < len(shares) or k < len(model.clusters):
            title += " (a part; --json has all)"
        return Listing(title, header, rows)

    def _cells(self, values: dict[str, Any], point: list[float], names: list[str]) -> list[object]:
        model = self.fit.model
        shares = model.shares_at(point)
        for feature in model.features:
            name = feature.columns[0]
            if values[name] is None:
                continue
            if isinstance(feature, Flag):
                values[name] = f"{values[name]:z.0%}"
            elif isinstance(feature, Vector):
                values[name] = f"{feature.width:,} values"
            elif isinstance(feature, Category):
                values[name] = f"{_cut(values[name], 20)} {shares[name][values[name]]:.0%}"
        return [values[name] for name in names]

    def _typical(self) -> Listing:
        rows = [
            [
                str(at),
                str(self.table.row_numbers[row]),
                *(_cut(cell, 60) for cell in self.table.row(row)[:_REPORT_COLUMNS]),
            ]
            for at, typical in enumerate(self.fit.typical_rows[:_TERMINAL_ROWS])
            for row in typical
        ]
        return Listing(
            "Typical rows", ["cluster", "row", *self.table.names[:_REPORT_COLUMNS]], rows
        )

    def terminal_listings(self) -> list[Listing]:
        """Return as much of the centres as fits a terminal."""
        return [self._centres(_TERMINAL_ROWS, _SIDE_BY_SIDE)]

    def as_json(self) -> dict[str, Any]:
        """Return the whole result, but for each row's cluster, which `-o` writes."""
        model, coordinates = self.fit.model, self.fit.coordinates
        clusters, names = model.clusters, list(map(name_of, model.features))
        numbers, changes = (
            np.asarray(self.table.row_numbers),
            dict(zip(names, coordinates.changes, strict=True)),
        )
        result = {
            "n_rows": self.table.n_rows,
            "n_unclustered": self.table.n_rows - sum(each.rows for each in clusters),
            "n_clusters": len(clusters),
            "columns": model.columns,
            "columns_not_used": self.fit.selection.left_out,
            "inertia": model.inertia,
            "sizes": [each.rows for each in clusters],
            "centers": [list(model.values_of(each).values()) for each in clusters],
            "overall": list(model.values_at(model.mean).values()),
            "category_shares": [model.shares_of(each) for each in clusters],
            "descriptions": [each.description for each in clusters],
            "stability": [each.stability for each in clusters],
            "typical_rows": [numbers[rows] for rows in self.fit.typical_rows],
            "separation": dict(zip(names, model.separation, strict=True)),
            "gaps": {name: n for name, n in zip(names, coordinates.gaps, strict=True) if n},
            "gap_codes": {name: list(each.codes) for name, each in changes.items() if each.codes},
            "far_values": {
                name: numbers[each.far_rows] for name, each in changes.items() if each.far_rows.size
            },
            "notes": self._notes(),
            "generations": self.fit.search.n_iter_,
            "stop_reason": self.fit.search.stop_reason_,
            **self.settings,
        }
        if "weights" in self.settings:
            result["cluster_weights"] = [each.weight for each in clusters]
        if choice := self.fit.choice:
            fields = ("clear", "message", "scores", "ties", "lone_columns")
            result["k_choice"] = {name: getattr(choice, name) for name in fields}
        return result

    def write_report(self, path: Path) -> None:
        """Write the findings, with figures, as one page."""
        from speciate.cli.report import write_report
        from speciate.plot import clustering as plot

        model, figures = self.fit.model, {}
        figures["The rows, coloured by cluster, and the centres."] = plot.clusters(
            self.table, model
        )
        if len(model.factor) > 2:
            figures["What sets each cluster apart."] = plot.cluster_profiles(self.table, model)
        if self.fit.choice:
            figures["How each number of clusters scored."] = plot.k_scores(self.fit.choice)
        figures["The search, generation by generation."] = plot.convergence(self.fit.search)
        write_report(
            path,
            title=f"Clusters in {Path(self.table.source).name}",
            findings=self.findings(_TERMINAL_ROWS),
            listings=[self._centres(_REPORT_ROWS, _REPORT_COLUMNS), self._typical()],
            figures=figures,
            settings={
                "input": self.table.description,
                "clusters": len(model.clusters),
                **self.settings,
                "stopped by": self.fit.search.stop_reason_,
            },
        )
