# With no `models`, KT_MODEL and a provider's key in .env choose one.
http:
  host: 0.0.0.0  # for the proxy and the other nodes
  port: 8750
  token: ${KT_TOKEN}
  public_url: ${KT_PUBLIC_URL:-http://localhost:8750}

cluster:
  database: postgresql://kt@postgres:5432/kt  # its password is in PGPASSWORD
  temporal: temporal:7233

# platforms:
#   telegram: {token: "${TELEGRAM_BOT_TOKEN}", owners: [1001]}
