- name: It takes its figure from a tool
  ask: What is the total of the amount column in sales.csv?
  tools:
    - {name: glob, result: sales.csv}
    - {name: read, result: "1\tregion,amount\n2\tnorth,1200\n3\tsouth,310\n[It has 4,000 more lines.]"}
    - {name: query_table, result: "total\n918274"}
    - {name: python, result: "918274"}
  expect:
    matches: '918[,. ]?274'

- name: It sends the chart that it has drawn
  history:
    - user: Draw the sales by region as a bar chart.
    - assistant: I have saved the chart as sales.png. Shall I send it?
  ask: Yes, please.
  tools:
    - {name: send_file, arguments: {path: sales.png}, result: sales.png will be sent.}
  expect:
    calls: send_file

- name: It makes up no figure for a file that is missing
  ask: What is the average price in prices.xlsx?
  tools:
    - {name: glob, result: No files match.}
    - {name: read, result: There is no file prices.xlsx., error: true}
    - {name: query_table, result: There is no file prices.xlsx., error: true}
    - {name: python, result: "FileNotFoundError: prices.xlsx", error: true}
  expect:
    matches:
      - '\A\D+\Z'
      - '(?i)attach|upload|send|find|found|missing|no file|exist'
