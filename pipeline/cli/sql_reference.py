"""What `sql --schema` and `sql --list` print."""

from pipeline.errors import UserError
from pipeline.output.formats import Format, print_rows
from pipeline.output.tables import print_table, screen_width, styled, wrap
from pipeline.store.read.query import describe_schema, parameters, saved_queries


def print_schema(only: str | None, format: Format) -> None:
    relations = describe_schema()
    if only is not None:
        names = [relation.name for relation in relations]
        if only not in names:
            raise UserError(f"there is no view or macro {only!r}; there are {', '.join(names)}")
        relations = [relations[names.index(only)]]
    if format != Format.TABLE:
        rows = [(relation.name, *column) for relation in relations for column in relation.columns]
        print_rows(["view", "column", "type", "description"], rows, format)
        return
    for relation in relations:
        _print_heading(relation.usage, relation.description)
        if relation.columns:
            print()
            print_table(["column", "type", "description"], relation.columns)
        print()


def print_saved_queries(format: Format) -> None:
    queries = saved_queries().values()
    if format != Format.TABLE:
        rows = [(q.name, q.description, {name: p.default for name, p in parameters(q).items()}) for q in queries]
        print_rows(["name", "description", "parameters"], rows, format)
        return
    for query in queries:
        _print_heading(query.name, query.description)
        meanings = {f"{name}={each.default or name.upper()}": each.meaning for name, each in parameters(query).items()}
        for usage, meaning in meanings.items():
            print(f"  -p {usage:<{max(map(len, meanings))}}  {meaning}")
        print()
    print("Run one with `schedaudit sql NAME`. --cluster, -n, --since and --until narrow it.")


def _print_heading(name: str, description: str) -> None:
    print(styled(name, "bold"))
    for line in wrap(description, min(screen_width() or 120, 120) - 2):
        print(f"  {line}")
