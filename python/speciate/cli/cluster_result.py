"""The result of `speciate cluster` as a text summary, as JSON and as an HTML report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from speciate._messages import counted, listed
from speciate.cli.output import write_report
from speciate.io import Table
from speciate.report.listing import Listing, readable
from speciate.tables import features
from speciate.tables.fit import TableFit
from speciate.tables.notes import fit_notes
from speciate.tables.selection import format_left_out

_SCALING_SENTENCES = {
    "auto": "Each column was scaled by its range, ignoring outliers. Any Boolean and categorical "
    "columns were down-weighted, so that they do not dominate the clusters (--scale auto).",
    "cosine": "Rows were compared by cosine similarity, and the centres have length 1 "
    "(--metric cosine).",
    "vector": "The vectors were not scaled, and were compared by Euclidean distance. For cosine "
    "similarity, use --metric cosine.",
    "none": "The columns were not scaled, so those with the largest variance have most influence.",
    "max": "Each column was divided by its maximum absolute value (--scale max).",
    "range": "Each column was scaled to the range from 0 to 1 (--scale range).",
    "standard": "Each column was scaled to a standard deviation of 1 (--scale standard).",
}
_TERMINAL_MAX_DESCRIPTIONS = 20
_TERMINAL_MAX_ROWS = 60
_TERMINAL_MAX_COLUMNS = 8
_REPORT_MAX_DESCRIPTIONS = 60
_REPORT_MAX_ROWS = 500
_REPORT_MAX_COLUMNS = 50


def _truncate(text: str, max_length: int) -> str:
    """Strip `text`, and shorten it with an ellipsis if it is longer than `max_length`."""
    text = text.strip()
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


@dataclass
class ClusterResults:
    """A table, the clusters that were fitted to it, and the settings to report."""

    table: Table
    fit: TableFit
    settings: dict[str, Any]

    def summary_lines(self, max_descriptions: int = _TERMINAL_MAX_DESCRIPTIONS) -> list[str]:
        """Return the summary: the fit, the first clusters, the columns and notes on the data."""
        model, choice = self.fit.model, self.fit.k_choice
        k = len(model.clusters)
        n_rows = sum(cluster.rows for cluster in model.clusters)
        distances = "cosine distances" if model.metric == "cosine" else "squared distances"
        lines = [
            f"{counted(n_rows, 'row')} in {counted(k, 'cluster')}, with inertia "
            f"{readable(model.inertia)} (the sum of {distances} to the centres; lower is better).",
        ]
        if choice:
            tried = f"{min(choice.scores)} to {max(choice.scores)}"
            lines.append(f"Values of k (the number of clusters) from {tried} were tried.")
            lines.append(choice.message)
        lines += map(self._cluster_line, range(min(k, max_descriptions)))
        lines.append("Row numbers refer to the file, and count any header rows.")
        lines += self._column_lines()
        if "size_min" in self.settings or "size_max" in self.settings:
            lines.append("To meet the size limits, some rows may not be in their nearest cluster.")
        lines += fit_notes(self.table, model, self.fit.encoded)
        is_one_vector = [feature.kind for feature in model.features] == ["vector"]
        scaling = "vector" if is_one_vector else model.scale or "none"
        return [*lines, _SCALING_SENTENCES[model.metric or scaling]]

    def _column_lines(self) -> list[str]:
        """Return sentences on which columns were used for clustering, and which were not."""
        model, selection = self.fit.model, self.fit.selection
        used = [repr(name) if "," in name else name for name in model.columns]
        lines = [f"Columns used: {listed(used)}."]
        if selection.left_out:
            lines.append(f"Columns not used: {format_left_out(selection.left_out)}.")
        if len(selection.describing) > len(model.columns):  # Many categorical columns are unused.
            lines.append(
                f"{len(selection.describing)} categorical columns were used only to describe the "
                "clusters. To cluster by them too, name them in --categories."
            )
        for feature in model.features:
            if isinstance(feature, features.LocationFeature):
                name = features.feature_name(feature)
                lines.append(f"The columns {name} were treated as a latitude and longitude.")
        return lines

    def _cluster_line(self, index: int) -> str:
        """Return one cluster's size, stability, description and typical rows as a line of text."""
        cluster = self.fit.model.clusters[index]
        if not cluster.rows:
            return f"Cluster {index} is empty."
        facts = counted(cluster.rows, "row")
        if cluster.weight is not None:
            facts += f", total weight {readable(cluster.weight)}"
        if cluster.stability is not None:
            stability = round(cluster.stability, 2)
            # These are Hennig's thresholds for the mean bootstrap Jaccard similarity.
            word = "high" if stability >= 0.75 else "moderate" if stability >= 0.6 else "low"
            facts += f"; bootstrap stability {stability:.2f}, {word}"
        typical = ", ".join(map(self._row_label, self.fit.typical_rows[index]))
        return f"Cluster {index} ({facts}): {cluster.description} Typical rows: {typical}."

    def _row_label(self, row: int) -> str:
        """Return a row's number, with its name or ID if it has one: "14 (Customer ID 10013)"."""
        number, name_column = self.table.row_numbers[row], self.fit.selection.naming
        if not name_column:
            return str(number)
        name = _truncate(self.table.row(row)[self.table.names.index(name_column)], 30)
        if name.isdecimal():
            name = f"{name_column} {name}"
        return f"{number} ({name})" if name else str(number)

    def centres_listing(
        self, max_rows: int = _TERMINAL_MAX_ROWS, max_columns: int = _TERMINAL_MAX_COLUMNS
    ) -> Listing:
        """Return a table of the centres. Each cluster is a column if there are few, else a row."""
        model = self.fit.model
        clusters_as_columns = len(model.clusters) <= _TERMINAL_MAX_COLUMNS
        max_clusters = max_columns if clusters_as_columns else max_rows
        max_names = max_rows if clusters_as_columns else max_columns
        separation: dict[str, float] = {}  # The fraction of the between-cluster sum of squares.
        separation_text = {}
        for feature, fraction in zip(model.features, model.separation, strict=True):
            separation |= dict.fromkeys(feature.columns, fraction)
            # A location has two columns, but its separation is shown only once.
            separation_text[feature.columns[0]] = f"{fraction:.0%}"
        most_separating = set(sorted(separation, key=lambda name: -separation[name])[:max_names])
        names = [name for name in model.columns if name in most_separating]

        units = zip(self.table.names, self.table.units, strict=True)
        suffixes = {name: f" [{unit}]" for name, unit in units if unit}
        headings = [_truncate(name, 50) + suffixes.get(name, "") for name in names]
        grid: list[list[Any]] = [["cluster", "rows", *headings]]
        for index, cluster in enumerate(model.clusters[:max_clusters]):
            cells = self._format_centre(model.centre_values(cluster), cluster.center, names)
            grid.append([str(index), cluster.rows, *cells])
        overall = self._format_centre(model.decode(model.mean), model.mean, names)
        grid.append(["all", sum(cluster.rows for cluster in model.clusters), *overall])
        grid.append(["separation", "", *(separation_text.get(name, "") for name in names)])
        header, *rows = zip(*grid, strict=True) if clusters_as_columns else grid
        title = "Cluster centres in original units, and how much each column separates the clusters"
        if len(names) < len(separation) or max_clusters < len(model.clusters):
            title += " (shortened; use --json to see all)"
        return Listing(title, header, rows)

    def _format_centre(
        self, values: dict[str, Any], point: list[float], names: list[str]
    ) -> list[object]:
        """Format the columns `names` of a centre: `values` by column, `point` one-hot encoded."""
        model = self.fit.model
        fractions = model.decode_fractions(point)
        cells = dict(values)
        for feature in model.features:
            name = feature.columns[0]
            value = values[name]
            if value is None:
                continue
            if isinstance(feature, features.BooleanFeature):
                cells[name] = f"{value:z.0%}"
            elif isinstance(feature, features.VectorFeature):
                cells[name] = f"{feature.width:,} values"
            elif isinstance(feature, features.CategoricalFeature):
                cells[name] = f"{_truncate(value, 20)} {fractions[name][value]:.0%}"
        return [cells[name] for name in names]

    def _typical_rows_listing(self) -> Listing:
        """Return a table of the input rows that are typical of each cluster (near its centre)."""
        rows = []
        for index, typical in enumerate(self.fit.typical_rows[:_REPORT_MAX_DESCRIPTIONS]):
            for row in typical:
                cells = [_truncate(cell, 60) for cell in self.table.row(row)[:_REPORT_MAX_COLUMNS]]
                rows.append([str(index), str(self.table.row_numbers[row]), *cells])
        header = ["cluster", "row", *self.table.names[:_REPORT_MAX_COLUMNS]]
        return Listing("Typical rows", header, rows)

    def as_json(self) -> dict[str, Any]:
        """Return the result for `--json`. The rows' labels are not included: `-o` writes them."""
        model, encoded = self.fit.model, self.fit.encoded
        clusters = model.clusters
        row_numbers = np.asarray(self.table.row_numbers)
        names = list(map(features.feature_name, model.features))
        n_missing, codes, outlier_rows = {}, {}, {}
        for name, change in zip(names, encoded.changes, strict=True):
            if change.missing_rows.size:
                n_missing[name] = change.missing_rows.size
            if change.code_counts:
                codes[name] = list(change.code_counts)
            if change.outlier_rows.size:
                outlier_rows[name] = row_numbers[change.outlier_rows]
        result = {
            "n_rows": self.table.n_rows,
            "n_unclustered": self.table.n_rows - sum(cluster.rows for cluster in clusters),
            "n_clusters": len(clusters),
            "columns": model.columns,
            "columns_not_used": self.fit.selection.left_out,
            "inertia": model.inertia,
            "sizes": [cluster.rows for cluster in clusters],
            "centers": [list(model.centre_values(cluster).values()) for cluster in clusters],
            "overall": list(model.decode(model.mean).values()),
            "category_shares": [model.category_fractions(cluster) for cluster in clusters],
            "descriptions": [cluster.description for cluster in clusters],
            "stability": [cluster.stability for cluster in clusters],
            "typical_rows": [row_numbers[rows] for rows in self.fit.typical_rows],
            "separation": dict(zip(names, model.separation, strict=True)),
            "gaps": n_missing,  # The file format calls missing values "gaps".
            "gap_codes": codes,
            "far_values": outlier_rows,
            "notes": fit_notes(self.table, model, encoded),
            "generations": self.fit.search.n_iter_,
            "stop_reason": self.fit.search.stop_reason_,
            **self.settings,
        }
        if "weights" in self.settings:
            result["cluster_weights"] = [cluster.weight for cluster in clusters]
        if choice := self.fit.k_choice:
            fields = ("clear", "message", "scores", "ties", "lone_columns")
            result["k_choice"] = {name: getattr(choice, name) for name in fields}
        return result

    def write_report(self, path: Path) -> None:
        """Write the summary, tables and figures as one HTML page."""
        from speciate.plot import clustering as plot

        table, model, choice = self.table, self.fit.model, self.fit.k_choice
        figures = {"The rows, coloured by cluster, and the centres.": plot.clusters(table, model)}
        if len(model.factor) > 2:  # One factor per coordinate. The scatter plot shows only two.
            caption = "How each cluster's centre differs from the overall mean."
            figures[caption] = plot.cluster_profiles(table, model)
        if choice:
            caption = "The silhouette score and the inertia for each number of clusters."
            figures[caption] = plot.k_scores(choice)
        caption = "Each generation's best inertia, and its number of candidate clusterings."
        figures[caption] = plot.convergence(self.fit.search)
        centres = self.centres_listing(_REPORT_MAX_ROWS, _REPORT_MAX_COLUMNS)
        write_report(
            path,
            title=f"Clusters in {Path(table.source).name}",
            findings=self.summary_lines(_REPORT_MAX_DESCRIPTIONS),
            listings=[centres, self._typical_rows_listing()],
            figures=figures,
            settings={
                "input": table.description,
                "clusters": len(model.clusters),
                **self.settings,
                "stop reason": self.fit.search.stop_reason_,
            },
        )
