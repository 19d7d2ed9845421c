"""`query_table`: SQL over a CSV file or a workbook."""

from functools import partial

from pydantic import NonNegativeInt

from kt_engine.tools.documents.columns import DateOrder, DecimalMark
from kt_engine.tools.documents.query import QueryResult, run_query
from kt_engine.tools.documents.reader import whole_file
from kt_engine.tools.documents.records import UnreadableError
from kt_engine.tools.documents.tables import Spelling
from kt_engine.tools.documents.workers import in_child
from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ToolContext, ToolError, ToolResult
from kt_engine.util.threads import in_thread

_SECONDS = 15.0


@file_tool(read_only=True, repeatable=True, tracked=False)
async def query_table(
    setup: ToolSetup,
    context: ToolContext,
    path: str,
    sql: str,
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
    header_row: NonNegativeInt | None = None,
) -> ToolResult:
    """Run a SQLite SELECT on a CSV (table `data`) or workbook (a table per sheet).

    Every answer lists the tables and their columns. Dates are YYYY-MM-DD, empty cells are NULL,
    and `rowid` is the row's number in the file. Dividing whole numbers drops the remainder, so
    multiply by 1.0 first. Pass `decimal`, `dates` or `header_row` only when an answer asks for it.
    """

    def load() -> bytes:
        with scope_of(setup, context).open(path) as file:
            return whole_file(file)

    spelling = Spelling(decimal, dates, header_row)
    try:
        query = partial(run_query, await in_thread(load), path, sql, spelling, _SECONDS)
        result = await in_child(query, QueryResult)
    except UnreadableError as error:
        raise ToolError(f"{path} cannot be queried: {error}.") from error
    return ToolResult(result.output, result.error)
