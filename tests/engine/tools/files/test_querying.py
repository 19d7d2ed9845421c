import pytest

from kt_engine.tools.files import querying
from tests.documents import edited, workbook, zipped

BY_MONTH = "SELECT strftime('%Y-%m', day) AS month, sum(amount) AS sum FROM data GROUP BY 1"
TOTALS = "| month | sum |\n|---|---|\n| 2024-01 | 1254.75 |\n| 2024-02 | -3 |\n\n"
CLEAN = "day,amount\n2024-01-05,1234.5\n2024-01-17,20.25\n2024-02-03,-3\n"


@pytest.fixture
def query(call, workspace):
    async def query(content, sql=BY_MONTH, **options):
        (workspace / "a").write_bytes(content.encode() if isinstance(content, str) else content)
        return await call.result("query_table", path="a", sql=sql, **options)

    return query


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "day;amount\n05.01.2024;1.234,50\n17.01.2024;20,25\n03.02.2024;-3,00\n",
        'day,amount\n1/5/2024,"$1,234.50"\n1/17/2024,$20.25\n2/3/2024,($3.00)\n',
        "day\tamount\n5 Jan 2024\t1 234,5\n17/01/2024\t20,25\n03/02/2024\t−3\n",
        "Sales\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        "Sales, 2024\n\n" + CLEAN.replace(",", ";"),
        "Exported,today\n\n" + CLEAN,
        CLEAN + "Total,1251.75\n\nMade by Ana\n",
        CLEAN + ",1251.75\n",
        CLEAN + "Total,1251.75\nAverage,417.25\n",
        "day;amount\n2024-01-05;1 234,50 SEK\n2024-01-17;SEK 20,25\n2024-02-03;-3 SEK\n",
        'day,amount\n2024-01-05,"CA$1,234.50"\n2024-01-17,CA$20.25\n2024-02-03,-CA$3.00\n',
        "day,amount\n2024-01-05 10:00:00+00,1234.5\n2024-01-17T10:00:00.000+0000,20.25\n"
        "2024-01-31 22:00:00 -0500,-3\n",
        CLEAN.replace("2024-02", "Subtotal,1254.75\nday,amount\n2024-02") + "Total,1251.75\n",
    ],
)
async def test_an_untidy_file_gives_the_clean_files_result(query, content):
    assert (await query(content)).output.startswith(TOTALS)


@pytest.mark.parametrize(
    "content, doubt, option, row",
    [
        ("day,amount\n01/02/2024,5", "'01/02/2024' in row 2", {"dates": "dmy"}, "2024-02 | 5"),
        ("day;amount\n2024-02-01;1.234", "'1.234' in row 2", {"decimal": ","}, "2024-02 | 1234"),
        ("day,amount,7\n2024-02-01,5,6", "'7' in it", {"header_row": 1}, "2024-02 | 5"),
    ],
)
async def test_a_doubt_is_named_with_the_argument_that_settles_it(
    query, content, doubt, option, row
):
    error = (await query(content)).error
    assert doubt in error and next(iter(option)) in error
    assert f"| {row} |" in (await query(content, **option)).output


@pytest.mark.parametrize(
    "rows, said",
    [
        ("2024-02-04,pending", "'pending' in row 5"),
        ("Total,99", "counted as data: 5"),
        ("2024-02-04,1,000", "row 5 has more cells"),
    ],
)
async def test_a_row_that_would_falsify_a_sum_is_named(query, rows, said):
    result = await query(CLEAN + rows)
    assert said in (result.error or result.output)


@pytest.mark.parametrize("title", ["", "Stock\n", "Stock, March\n\n"])
@pytest.mark.parametrize("tags", ["red;blue", '"red;blue"', "red|blue|green", "red\tblue"])
async def test_a_column_of_lists_does_not_decide_the_delimiter(query, title, tags):
    content = f"{title}id,amount,tags\n" + "".join(f"{n},10,{tags}\n" for n in range(20))
    assert "| 200 |" in (await query(content, "SELECT sum(amount) FROM data")).output


async def test_titles_with_commas_do_not_decide_the_delimiter(query):
    content = "Shop, Ltd\nStock, March\nitem;amount\n" + "nail;0,5\n" * 20
    assert "| 10 |" in (await query(content, "SELECT sum(amount) FROM data")).output


async def test_codes_keep_their_zeros_and_sheets_can_be_joined(query):
    book = workbook(
        Towns=[["zip", "town"], ["01067", "Dresden"]], Sales=[["zip", "n"], ["01067", 2]]
    )
    result = await query(book, 'SELECT * FROM "Towns" JOIN Sales USING (zip)')
    assert "| 01067 | Dresden | 2 |" in result.output


@pytest.mark.parametrize(
    "cells",
    [
        ["192.168.100.101", "192.168.1.5", "172.16.10.200"],
        ["10.15.200", "11.20.300"],
        ["CAD-101", "CAD 102", "AUD 7"],
        ["02134", "90210", "n.a."],
        ["12345678901234567890", "12345678901234567891", "lost, sorry"],
    ],
)
async def test_addresses_and_codes_stay_as_they_are_written(query, cells):
    content = "code;n\n" + "".join(f"{cell};1\n" for cell in cells)
    output = (await query(content, "SELECT code FROM data")).output
    assert "".join(f"| {cell} |\n" for cell in cells) in output


@pytest.mark.parametrize(
    "rows, total",
    [
        ("A,192.168.100.101,1.250\nB,10.0.0.1,2.500", 3.75),
        ("Crest,1,3.5\nColgate Total,1,4.5\nOral B,2,5", 13),
        ("Crest,1,3.5\nColgate Total,2,3.5\nOral B,2,5", 12),
        ("Crest,1,3\nAim,1,2\nColgate Total,2,4", 9),
        ("Shell,1,3\nTotal,1,4\nEsso,2,5", 12),
        ("N,1,10\nS,1,25\n,2,70", 105),
        ("N,10%,1200\nTotal,12%,1200", 1200),
        ("A,1,10\nB,2,20\nN Total,1.5,30\nC,3,5\nD,1,6\nS Total,2,11\nGrand Total,1.75,41", 41),
        ("N,10%,1\nS,20%,2\nGrand total:,15%,3", 3),
        ("N,10%,100\nS,20%,250\nTotal sales,15%,350", 350),
        ("Good,1,10\nAverage,2,20\nPoor,3,5\nTotal,6,35", 35),
        ("A,1,5\nB,2,7\nSubtotal,3,12\nAverage,1,4\nC,2,3\nSubtotal,3,7\nTotal,6,19", 19),
        ("N,1,10\nN Total,1,10\nS,2,5\nS Total,2,5", 15),
    ],
)
async def test_a_sum_has_every_row_of_data_and_no_total(query, rows, total):
    assert f"| {total} |" in (await query(f"a,b,c\n{rows}", "SELECT sum(c) FROM data")).output


@pytest.mark.parametrize(
    "content",
    [
        "order,note\n#1001,gift\n#1002,\n# Checked\n#1003,rush\n#1004",
        "order,note\n#1001,\n#1002,\n#1003,\n1004,gift\n#checked",
        "tag,note\n#red,a\n#green,\n#blue,b\n#pink,",
        ",Mon,Tue\n" + "Ann,early,late\n" * 4,
        ",Q1,Q1\nname,in,out\n" + "Ann,1,2\n" * 4,
    ],
)
async def test_no_row_of_data_is_taken_for_a_note_or_the_header(query, content):
    assert "| 4 |" in (await query(content, "SELECT count(*) FROM data")).output


async def test_a_column_of_times_warns_against_a_sum(query):
    result = await query("name,hours\nAnn,7:30\nBob,8:45", "SELECT sum(hours) FROM data")
    assert "times are text" in result.output


@pytest.mark.slow
async def test_every_one_of_100_000_rows_counts(query):
    content = "day;amount\n" + "".join(f"13.01.2024;{n % 500},10\n" for n in range(100_000))
    assert "| 2024-01 | 24960000 |" in (await query(content)).output


async def test_a_long_result_says_that_it_is_cut(query):
    result = await query("n\n" + "\n".join(map(str, range(600))), "SELECT * FROM data")
    assert "Only the first 500 rows" in result.output


@pytest.mark.parametrize(
    "sql, cause",
    [
        ("DELETE FROM data", "not authorized"),
        ("ATTACH '{folder}/new' AS other", "not authorized"),
        ("VACUUM INTO '{folder}/new'", "authoriz"),
        ("PRAGMA temp_store = FILE", "not authorized"),
        ('SELECT sum("amuont") FROM data', "no such column"),
        (
            "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n",
            "longer",
        ),
    ],
)
async def test_only_a_sound_select_runs(query, tmp_path, monkeypatch, sql, cause):
    monkeypatch.setattr(querying, "_SECONDS", 0.1)
    result = await query(CLEAN, sql.format(folder=tmp_path))
    assert cause in result.error
    assert '"amount" number' in result.output
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "content, sql, result",
    [
        ("a;c\nA;2.100.100.100\nB;950.000.000", "sum(c)", 3050100100),
        ("Sales, March\nname;c, EUR\n" + "Ann;1,5\n" * 20, 'sum("c, EUR")', 30),
        (",Contact,Contact\nname,mail,city\nAnn,a@b,Oslo\nBob,b@b,Rome", "count(*)", 2),
        (",Mon,Tue,\nAnn,early,late,\nBob,late,off,", "count(Mon)", 2),
        (",Name,Phone,Name\nA,Ann,none,Lee\nB,Bob,none,Ray", "count(Phone)", 2),
        ("id,items\n" + "1,10;11\n" * 20, "sum(id)", 20),
        ("ip,n\n192.168.100.101,1\n192.168.100.102,1\n0,1", "max(ip)", "192.168.100.102"),
    ],
    ids=lambda value: str(value)[:16],
)
async def test_a_table_is_not_taken_for_one_that_it_resembles(query, content, sql, result):
    assert f"| {result} |" in (await query(content, f"SELECT {sql} FROM data")).output


async def test_a_merged_label_counts_for_each_of_its_rows_and_a_merged_number_once(query):
    rows = [["Sales", 7, "Ann", 100], ["", "", "Bob", 200], ["", "", "Total", 300]]
    book = workbook(A=[["team", "budget", "name", "pay"], *rows, ["", 1, "Cy", 50]])
    merges = '<mergeCells><mergeCell ref="A2:A4"/><mergeCell ref="B2:B4"/></mergeCells>'
    book = edited(book, "xl/worksheets/sheet0.xml", "</sheetData>", f"</sheetData>{merges}")
    result = await query(book, "SELECT team, sum(budget), sum(pay) FROM data GROUP BY 1")
    assert "| NULL | 1 | 50 |\n| Sales | 7 | 300 |" in result.output


async def test_a_mix_of_currency_codes_is_named(query):
    result = await query("id,c\na,5 SEK\nb,7 NOK", "SELECT sum(c) FROM data")
    assert "mixes the currencies NOK, SEK" in result.output


async def test_an_opendocument_workbook_is_queried_though_it_gives_no_merges(query):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    rows = "".join(
        f'<table:table-row><table:table-cell office:value-type="string" office:string-value="{v}"/>'
        "</table:table-row>"
        for v in ("n", 2, 3)
    )
    content = (
        f'<office:document-content xmlns:office="{space}:office:1.0"'
        f' xmlns:table="{space}:table:1.0"><office:body><office:spreadsheet>'
        f'<table:table table:name="A">{rows}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    files = {"content.xml": content, "META-INF/manifest.xml": "<manifest/>"}
    book = zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"} | files)
    assert "| 5 |" in (await query(book, "SELECT sum(n) FROM data")).output
