# With no `models`, KT_MODEL and a provider's key in .env choose one.
http:
  host: 0.0.0.0  # the container's own loopback cannot be published
  port: 8750  # the health check asks here
  token: ${KT_TOKEN}
  # public_url: https://bots.example.com

# platforms:
#   telegram: {token: "${TELEGRAM_BOT_TOKEN}", owners: [1001]}
