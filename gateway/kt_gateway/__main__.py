from kt_gateway.cli import app

app(prog_name="kt-gateway")
