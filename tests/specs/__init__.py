"""Holds our requests, and the emulators' answers, to the services' published specs.

`make test-specs SPECS=FOLDER` checks every service, and `ARGS=discord` only that one.

A service is a module here that is named in `__main__.SERVICES`, and defines
`SERVICE = Service(...)` (see `service.py`). Its `suites` run under pytest while the emulators
record each HTTP exchange (`tests/emulators/traffic.py`). Its `check` is then given the parsed spec
and the exchanges that it `selects`, and yields a `Problem` for each mismatch. For an OpenAPI spec,
`openapi.OpenApi(spec).check` does that. `schema.problems` checks one value against a JSON Schema.

A service fails if its suites fail, if it has no traffic, if a problem matches none of its
`exceptions`, or if an exception matches no problem.

An emulator that spoils an answer on purpose calls `traffic.mark_malformed(request)`, and only the
request of that exchange is checked. A test that sends a bad request on purpose is named by the
`test` of an exception.

A test that needs a spec itself, such as a property test, calls `service.spec_for_test(file)` and is
listed in `suites`. Without the specs, as in `make test`, it is skipped.
"""
